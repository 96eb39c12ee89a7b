//! Extreme input under a cap on memory and processor time: it works, or is refused against a documented limit.

use ai_sandbox_verify::Sandbox;

use crate::common::{Ran, Shell, repository, script};

/// A process that goes over either cap is killed, which no assertion here accepts.
const CAPS: &str = "ulimit -v 250000; ulimit -t 30";
/// What any input under a documented limit has to fit in.
const INPUT_CAPS: &str = "ulimit -v 524288; ulimit -t 60";

/// gh and npm are stand-ins that print how many arguments they got.
fn capped(sandbox: &Sandbox, text: &str) -> Ran {
    within(CAPS, sandbox, text)
}

fn within(caps: &str, sandbox: &Sandbox, text: &str) -> Ran {
    for tool in ["gh", "npm", "npx"] {
        script(&sandbox.root().join("tools").join(tool), "echo $#");
    }
    let text = shlex::try_quote(text).expect("no NUL");
    sandbox.bare(&format!(
        r#"set -e; {caps}; PATH=$FIXTURE/tools:$PATH "$AI_SANDBOX" exec -- sh -c {text}"#
    ))
}

/// Words that fill most of the kernel's 2 MiB for arguments, pointers included.
fn many(word: &str) -> String {
    format!(
        "$(yes -- {word} | head -n {})",
        1_900_000 / (word.len() + 9)
    )
}

#[test]
#[ignore = "takes over five seconds"]
fn arguments_up_to_the_kernels_limit() {
    let sandbox = repository();
    capped(&sandbox, &format!("git push {} -f", many("-v"))).was_refused("git.push.force");
    capped(&sandbox, &format!("gh {} pr merge", many("-Ra/b"))).was_refused("gh.pr.merge");
    capped(&sandbox, &format!("npm {} publish", many("-fg"))).was_refused("npm.publish");
    capped(&sandbox, &format!("npx yarn {} publish", many("--a=b"))).was_refused("npm.publish");
    assert_eq!(
        capped(&sandbox, &format!("npm install {}", many("a"))).succeeded(),
        "190001\n"
    );
    assert_eq!(
        capped(&sandbox, &format!("gh api x {}", many("-fa=b"))).succeeded(),
        "135716\n"
    );
    let longest = "$(head -c 131000 /dev/zero | tr '\\0' =)";
    capped(&sandbox, &format!("git push origin +{longest}")).was_refused("git.push.force");
    let said =
        capped(&sandbox, &format!("git push {}", many("--unknown"))).was_refused("gate.unreadable");
    assert!(said.contains("more than 8 options"), "{said}");
}

#[test]
fn more_paths_in_a_file_than_would_fit_on_a_command_line() {
    let sandbox = repository();
    sandbox.setup("echo edit >>README.md; { echo README.md; seq -f folder/a-file-that-is-not-there-%g 70000; } >../list").unwrap();
    let ran = capped(
        &sandbox,
        "ai-sandbox check -- git restore --pathspec-from-file ../list",
    );
    assert!(
        ran.succeeded()
            .contains("uncommitted work in README.md [git.discard.file]")
    );
}

#[test]
fn launchers_cannot_multiply_the_work() {
    let sandbox = repository();
    let said = capped(&sandbox, &format!("npx {} npm publish", many("npx")))
        .was_refused("gate.unreadable");
    assert!(said.contains("launchers"), "{said}");
    // Each of these words could be the command, or the value of the option before it.
    for words in ["--a tag", "--a npm", "--a exec --b yarn"] {
        let said = capped(
            &sandbox,
            &format!("npx yarn $(yes -- '{words}' | head -n 2000) publish"),
        )
        .was_refused("gate.unreadable");
        assert!(said.contains("more than 8 options"), "{said}");
    }
}

#[test]
fn alias_loops() {
    let sandbox = repository();
    let looping = "git -c alias.a=b -c alias.b=a a";
    assert_eq!(capped(&sandbox, looping), sandbox.bare(looping));
    assert!(
        capped(&sandbox, &format!("ai-sandbox check -- {looping}"))
            .stdout
            .contains("its aliases go more than 32 deep")
    );
    let growing = r#"export GH_CONFIG_DIR=..; echo 'aliases: {a: "a \"$1 $1 $1 $1 $1 $1 $1 $1\"", b: "b x"}' >../config.yml"#;
    for (alias, limit) in [("a x", "more than 4 MiB"), ("b", "more than 16 deep")] {
        assert!(
            capped(&sandbox, &format!("{growing}; gh {alias}"))
                .was_refused("gate.unreadable")
                .contains(limit)
        );
    }
}

#[test]
fn deeply_nested_graphql() {
    let sandbox = repository();
    for nesting in ["{a", "{a(b:[", "{...{"] {
        let text = format!(
            "{{ echo mutation; yes '{nesting}' | head -n 100000; }} | gh api graphql -F query=@-"
        );
        assert!(
            capped(&sandbox, &text)
                .was_refused("gh.pr.merge")
                .contains("its GraphQL cannot be read")
        );
    }
    let chain = "for n in $(seq 5000); do echo \"fragment F$n on M { ...F$((n + 1)) ...F$((n + 1)) }\"; done";
    let text = format!(
        "{{ echo 'mutation {{ ...F1 }} fragment F5001 on M {{ deleteIssue {{ a }} }}'; {chain}; }} | gh api graphql -F query=@-"
    );
    capped(&sandbox, &text).was_refused("gh.record.delete");
}

/// Writes `../in`, and runs `text`. Each part of the file is a text and how often it is repeated.
fn with_input(parts: &[(&str, usize)], text: &str) -> Ran {
    let sandbox = repository();
    let input: String = parts
        .iter()
        .map(|(part, times)| part.repeat(*times))
        .collect();
    std::fs::write(sandbox.root().join("in"), input).expect("the input");
    within(INPUT_CAPS, &sandbox, text)
}

#[test]
fn a_json_body_just_under_the_limit() {
    const PATCH: &str = "gh api -X PATCH repos/a/b/git/refs/heads/x --input ../in";
    let said = with_input(
        &[
            (r#"{"x":["#, 1),
            (r#"{"a":0},"#, 4_000_000),
            (r#"0],"force":true}"#, 1),
        ],
        PATCH,
    )
    .was_refused("gh.ref.rewrite");
    assert!(said.contains("would delete or overwrite"), "{said}");
    let said = with_input(
        &[(r#"{"force":["#, 1), ("0,", 16_000_000), ("0]}", 1)],
        PATCH,
    )
    .was_refused("gh.ref.rewrite");
    assert!(said.contains("over 100,000 values"), "{said}");
}

#[test]
#[ignore = "takes over five seconds"]
fn graphql_variables_and_fragments_cannot_multiply_the_work() {
    const POST: &str = "gh api graphql --input ../in";
    let reviews: String = (0..1000)
        .map(|n| format!("addPullRequestReview(input: {{event: $v{n}}}) {{ a }} "))
        .collect();
    let start = format!(r#"{{"query":"mutation {{ {reviews} }}","variables":{{"x":["#);
    with_input(
        &[
            (&start, 1),
            ("0,", 4_000_000),
            (r#"0],"v999":"APPROVE"}}"#, 1),
        ],
        POST,
    )
    .was_refused("gh.pr.approve");
    let shared = [
        (r#"{"query":""#, 1),
        ("mutation{...F}", 30_000),
        ("fragment F on M{addPullRequestReview(input:[", 1),
        ("$a", 300_000),
        (r#"])}","variables":{"a":{"event":"APPROVE"}}}"#, 1),
    ];
    with_input(&shared, POST).was_refused("gh.pr.approve");
    let wide = [("mutation{deleteIssue{", 1), ("a ", 520_000), ("}}", 1)];
    with_input(&wide, "gh api graphql -F query=@../in").was_refused("gh.record.delete");
    let repeated = format!(
        "gh api repos/a/b/pulls/7/reviews {}",
        "-F event[]=@../in ".repeat(5000)
    );
    let said = with_input(&[("a", 30 << 20)], &repeated).was_refused("gh.pr.approve");
    assert!(said.contains("over 32 MiB"), "{said}");
}

#[test]
fn ghs_config_up_to_its_limit() {
    const SHIP: &str = "mv ../in ../config.yml; GH_CONFIG_DIR=.. gh ship";
    with_input(
        &[
            ("aliases: {ship: pr merge}\nx: [", 1),
            ("a,", 130_000),
            ("]", 1),
        ],
        SHIP,
    )
    .was_refused("gh.pr.merge");
    for (parts, limit) in [
        (&[("x: ", 1), ("[", 200_000)][..], "over 2000 brackets"),
        (
            &[
                ("aliases: {a: &x ", 1),
                ("a", 100_000),
                (", a: *x", 20_000),
                ("}", 1),
            ],
            "over 4 MiB",
        ),
        (
            &[("aliases:\n", 1), ("  ship: pr view\n", 10_000)],
            "over 64 expansions",
        ),
    ] {
        let said = with_input(parts, SHIP).was_refused("gate.unreadable");
        assert!(said.contains(limit), "{said}");
    }
}

#[test]
#[ignore = "takes over five seconds"]
fn npms_files_up_to_their_limit() {
    let nested = format!("{}{},", "[".repeat(100), "]".repeat(100));
    let manifest = [(r#"{"name":"npm","x":["#, 1), (&nested, 10_000), ("0]}", 1)];
    let said = with_input(&manifest, "mv ../in package.json; npm install -g ./")
        .was_refused("npm.replace");
    assert!(said.contains("would put an npm"), "{said}");
    with_input(
        &[("a\n", 1_000_000), ("dry-run", 1)],
        "mv ../in .npmrc; npm publish",
    )
    .succeeded();
    let filled = "mv ../in .npmrc; A=$(seq 20000) npm publish";
    let said = with_input(&[("${A}", 500_000)], filled).was_refused("npm.publish");
    assert!(said.contains("over 2 MiB"), "{said}");
}

#[test]
fn a_dirty_file_larger_than_the_cap_on_memory() {
    let sandbox = repository();
    sandbox.setup("truncate -s 300M README.md").unwrap();
    capped(&sandbox, "git reset --hard").was_refused("git.reset.hard");
    let ran = capped(
        &sandbox,
        "git restore README.md && git diff --quiet && git cat-file -s $(git for-each-ref --format='%(refname)' refs/ai-sandbox):worktree/README.md",
    );
    assert_eq!(ran.succeeded(), "314572800\n");
}

#[test]
fn two_hundred_shims_at_once() {
    let text = "for n in $(seq 100); do git rev-parse --abbrev-ref HEAD & git push origin HEAD:master 2>/dev/null || echo $? & done; wait
        ai-sandbox log --json | wc -l";
    let printed = capped(&repository(), text).succeeded();
    let count = |line| printed.lines().filter(|printed| *printed == line).count();
    assert_eq!(
        (count("feature"), count("126"), count("100")),
        (100, 100, 1)
    );
}
