//! Extreme input under a cap on memory and processor time: it works, or is refused against a documented limit.

mod common;

use ai_sandbox_verify::Sandbox;
use common::{Ran, Shell, repository, script};

/// A process that goes over either cap is killed, which no assertion here accepts.
const CAPS: &str = "ulimit -v 250000; ulimit -t 30";

/// gh and npm are stand-ins that print how many arguments they got.
fn capped(sandbox: &Sandbox, text: &str) -> Ran {
    for tool in ["gh", "npm", "npx"] {
        script(&sandbox.root().join("tools").join(tool), "echo $#");
    }
    let text = shlex::try_quote(text).expect("no NUL");
    sandbox.bare(&format!(
        r#"{CAPS}; PATH=$FIXTURE/tools:$PATH "$AI_SANDBOX" exec -- sh -c {text}"#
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
        assert!(said.contains("over 64 of its words"), "{said}");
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
