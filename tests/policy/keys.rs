//! The policy file: each key has its effect, a mistake is an error, and nothing else loosens it.

use std::fs;

use ai_sandbox_verify::Sandbox;
use serde_json::Value;

use crate::common::{Ran, Shell, repository, script};

const EXEC: &str = r#""$AI_SANDBOX" exec --policy "$FIXTURE/policy.toml" --"#;

fn with_policy(policy: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = repository();
    fs::write(sandbox.root().join("policy.toml"), policy).expect("a policy file");
    sandbox
}

fn exec(sandbox: &Sandbox, text: &str) -> Ran {
    sandbox.bare(&format!(
        "{EXEC} sh -c {}",
        shlex::try_quote(text).expect("no NUL")
    ))
}

/// Each line's last command is checked; the expected value is the deciding rule, or empty.
#[track_caller]
fn expect(policy: &str, cases: &[(&str, &str)]) {
    for (text, rule) in cases {
        let (setup, command) = text.rsplit_once("; ").unwrap_or((":", text));
        let check = r#""$AI_SANDBOX" check --policy "$FIXTURE/policy.toml" --json --"#;
        let ran = with_policy(policy).bare(&format!("{setup}; {check} {command}"));
        let report: Value =
            serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{text}: {ran:#?}"));
        assert_eq!(
            report["rule"].as_str().unwrap_or(""),
            *rule,
            "{text}: {report:#}"
        );
    }
}

#[test]
fn warn_mode_says_what_it_would_refuse_and_runs_it() {
    let sandbox = with_policy(r#"mode = "warn""#);
    let ran = exec(
        &sandbox,
        "git commit -q --amend -m new && git push -qf && git log -1 --format=%s origin/feature",
    );
    assert!(
        ran.stderr
            .starts_with("ai-sandbox: warning: git push --force")
            && ran.stderr.contains("[git.push.force]")
    );
    assert_eq!(ran.succeeded(), "new\n");
    let said = exec(&sandbox, "git push -q origin :review").stderr;
    assert_eq!(said.matches("ai-sandbox: warning:").count(), 1, "{said}");
    assert!(
        exec(&sandbox, "ai-sandbox rules git.push.force")
            .succeeded()
            .starts_with("git.push.force (remote-rewrite): warn")
    );
}

#[test]
fn a_rules_own_action_beats_its_classs() {
    let sandbox = with_policy(
        "[rules]\nremote-rewrite = \"allow\"\ngit.push.force = \"block\"\nwork-loss = \"save\"",
    );
    exec(&sandbox, "git push -q origin :review").succeeded();
    exec(&sandbox, "git push -f").was_refused("git.push.force");
    let ran = exec(
        &sandbox,
        "mkdir notes; echo a >notes/a; git clean -qfdx; test ! -e notes && ai-sandbox saved restore $(ai-sandbox saved list | cut -d' ' -f1) && cat notes/a",
    );
    assert!(ran.succeeded().ends_with("\na\n"));
}

#[test]
fn protected_branches_add_to_the_defaults() {
    expect(
        r#"protected_branches = ["release/*"]"#,
        &[
            ("git push origin HEAD:release/1/fix", "git.push.protected"),
            ("git push origin HEAD:main", "git.push.protected"),
            (
                "gh api repos/a/b/merges -f base=release/1",
                "gh.ref.protected",
            ),
            ("git push origin HEAD:released", ""),
        ],
    );
}

#[test]
fn pushes_go_only_to_listed_repositories() {
    let unlisted = "policy.repositories";
    let origin = "git remote set-url origin https://github.com/acme/widget.git";
    expect(
        r#"repositories = ["github.com/acme/*"]"#,
        &[
            (&format!("{origin}; git push"), ""),
            ("git push ssh://git@GitHub.com:22/Acme/Widget.git HEAD", ""),
            ("git push git@github.com:acme/widget HEAD", ""),
            ("git push", unlisted),
            (
                "git push https://github.com/acme-evil/widget HEAD",
                unlisted,
            ),
            (
                "git push https://github.com/acme/../other/widget HEAD",
                unlisted,
            ),
            (
                "git push https://github.com@example.com/acme/widget HEAD",
                unlisted,
            ),
            (
                &format!("{origin}; git -c remote.origin.pushurl=git@github.com:other/widget push"),
                unlisted,
            ),
            (
                &format!(
                    "{origin}; git remote set-url --add origin git@github.com:other/widget; git push"
                ),
                unlisted,
            ),
            (
                &format!(
                    "{origin}; git -c url.https://example.com/.pushInsteadOf=https://github.com/ push"
                ),
                unlisted,
            ),
            (
                "git -c url.git@github.com:other/.insteadOf=https://github.com/acme/ push https://github.com/acme/widget HEAD",
                unlisted,
            ),
            (
                "git -c url.git@github.com:acme/.insteadOf=work: push work:widget HEAD",
                "",
            ),
            (
                "git -c url.git@github.com:acme/.insteadOf=work: -c branch.feature.pushRemote=work:widget -c push.default=current push",
                "",
            ),
            (
                "git -c url.git@github.com:other/.insteadOf=https://github.com/acme/ send-pack git@github.com:other/x HEAD:x",
                unlisted,
            ),
        ],
    );
}

#[test]
fn gh_writes_go_only_to_listed_repositories() {
    let unlisted = "policy.repositories";
    let origin = "git remote set-url origin git@github.com:acme/widget.git";
    let upstream = "git remote add upstream https://github.com/other/widget";
    expect(
        r#"repositories = "github.com/acme/*""#,
        &[
            (&format!("{origin}; gh pr comment 7 -b x"), ""),
            (
                &format!("{origin}; gh -R other/widget pr comment 7 -b x"),
                unlisted,
            ),
            (
                &format!("{origin}; export GH_REPO=other/widget; gh issue create"),
                unlisted,
            ),
            (
                &format!(
                    "{origin}; gh pr comment https://github.com/other/widget/pull/7 -R acme/widget"
                ),
                unlisted,
            ),
            (
                &format!("{origin}; gh issue transfer 7 other/widget"),
                unlisted,
            ),
            (&format!("{origin}; {upstream}; gh pr create"), unlisted),
            (
                &format!(
                    "{origin}; {upstream}; git config remote.origin.gh-resolved base; gh pr create"
                ),
                "",
            ),
            (
                &format!("{origin}; gh api 'repos/{{owner}}/{{repo}}/issues' -f title=x"),
                "",
            ),
            (
                "export GH_REPO=other/widget; gh issue create -R ACME/widget",
                "",
            ),
            (
                "export GH_HOST=example.com; gh issue create -R acme/widget",
                unlisted,
            ),
            (
                "gh api https://api.github.com/repos/acme/widget/issues -f title=x",
                "",
            ),
            ("gh api repos/other/widget/issues -f title=x", unlisted),
            (
                "gh api repos/acme/widget/../../other/widget/issues -f title=x",
                unlisted,
            ),
            (
                "gh api --hostname example.com repos/acme/widget/issues -f title=x",
                unlisted,
            ),
            ("gh api repos/other/widget/issues", ""),
            ("gh api graphql -f query='{ viewer { login } }'", ""),
            // Where these go cannot be told.
            ("gh pr comment 7 -b x", unlisted),
            ("gh api repositories/1/issues -f title=x", unlisted),
            (
                "gh api graphql -f query='mutation { addComment(input: {}) { a } }'",
                unlisted,
            ),
        ],
    );
}

#[test]
fn scratch_repositories_and_pushes_between_them_are_not_guarded() {
    let sandbox = repository();
    let policy = format!("scratch = ['{}/tmp/**']", sandbox.root().display());
    fs::write(sandbox.root().join("policy.toml"), policy).unwrap();
    sandbox.setup("git clone -q --bare . ../tmp/bare; git clone -q ../tmp/bare ../tmp/clone; git worktree add -q ../tmp/linked; ln -s ../work ../tmp/link").unwrap();
    let wipe = "echo edit >>README.md; git reset -q --hard";
    let ran = exec(
        &sandbox,
        &format!(
            "cd ../tmp/clone; {wipe} && git push -qf origin HEAD:main && git gc -q --prune=now"
        ),
    );
    assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
    exec(
        &sandbox,
        "cd ../tmp/clone; git push -f $FIXTURE/remote.git HEAD:x",
    )
    .was_refused("git.push.force");
    exec(&sandbox, "cd ../tmp/clone; git credential fill").was_refused("git.credential.print");
    exec(&sandbox, "git push -f ../tmp/bare HEAD").was_refused("git.push.force");
    for place in ["../tmp/linked", "../tmp/link"] {
        exec(&sandbox, &format!("cd {place}; {wipe}")).was_refused("git.reset.hard");
    }
    exec(
        &sandbox,
        "git --git-dir=../tmp/clone/.git --work-tree=. reset --hard",
    )
    .was_refused("git.reset.hard");
}

#[test]
fn own_rules_go_through_the_same_parsers() {
    let policy = r#"
        deny = [
          { id = "deploy", command = "gh workflow run", args = "^deploy-prod", reason = "It needs a person." },
          { id = "tags", command = "git push --tags", reason = "CI makes tags." },
          { id = "seed", command = "npm run seed", reason = "It wipes the database." },
          { id = "labels", command = "gh label", reason = "They are synced." },
          { id = "ship", command = "npx wrangler deploy", reason = "CI deploys." },
        ]"#;
    expect(
        policy,
        &[
            (
                "gh -R a/b workflow --ref main run deploy-prod.yml",
                "deploy",
            ),
            ("gh workflow run deploy-staging.yml", ""),
            ("git -C . push origin --ta", "tags"),
            ("git -c alias.t='push --tags' t", "tags"),
            ("git push --tags --no-tags", ""),
            ("npm --silent rum seed", "seed"),
            ("npm run test seed", ""),
            ("gh label ls", "labels"),
            ("npx -y wrangler@3 deploy", "ship"),
            ("npx wrangler dev", ""),
        ],
    );
    let said = exec(&with_policy(policy), "git push --tags").was_refused("tags");
    assert!(
        said.starts_with("ai-sandbox: blocked: git push: CI makes tags. [tags]"),
        "{said}"
    );
}

#[test]
fn files_as_people_save_them_work() {
    for text in [
        "\u{feff}profile = \"strict\"\r\n",
        "# Our policy\nprofile = 'Strict' # since March\n\n",
        "version = 1\nprotected_branches = \" feature \"",
        "protected_branches = [\n  \"refs/heads/feature\",\n]",
        "[rules]\n\"git.push.any\" = \"BLOCK\"",
        "[deny]\nid = \"x\"\ncommand = \"git push\"\nreason = \"no\"",
    ] {
        assert_eq!(
            exec(
                &with_policy(text),
                "git commit -q --allow-empty -m x; git push"
            )
            .code,
            Some(crate::common::REFUSED),
            "{text}"
        );
    }
}

#[test]
fn a_mistake_names_its_line_and_runs_nothing() {
    let deny = |line: &str| format!("[[deny]]\nid = \"x\"\nreason = \"y\"\n{line}").into_bytes();
    let utf16: Vec<u8> = "\u{feff}mode = \"warn\""
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for (text, message) in [
        (
            b"\nprofil = \"strict\"".to_vec(),
            r#":2: unknown key "profil"; the nearest is "profile""#,
        ),
        (
            b"mode = \"enfroce\"".to_vec(),
            r#":1: unknown mode "enfroce"; the nearest is "enforce""#,
        ),
        (
            b"[rules]\ngit.push.forse = \"warn\"".to_vec(),
            r#":2: unknown rule or class "git.push.forse"; the nearest is "git.push.force""#,
        ),
        (
            b"[rules]\nmerge = \"warn\"\nprofile = \"strict\"".to_vec(),
            ":3: `profile` belongs at the top",
        ),
        (
            b"[rules]\nmerge = \"save\"".to_vec(),
            ":2: only work-loss rules",
        ),
        (
            b"scratch = [\n\"/ok\",\n\"/tmp/[a\"]".to_vec(),
            r#":3: "/tmp/[a" is not a valid pattern"#,
        ),
        (
            b"repositories = [\"acme/*\"]".to_vec(),
            ":1: \"acme/*\" is not a valid pattern: write it as HOST/OWNER/NAME",
        ),
        (
            b"profile = true".to_vec(),
            ":1: `profile` has to be a string",
        ),
        (
            b"version = 2".to_vec(),
            ":1: this version of ai-sandbox reads policy version 1",
        ),
        (
            "profile = “strict”".into(),
            ":1: this is not TOML: it has curly quotes",
        ),
        (
            deny("command = \"gh workflow rnu\""),
            r#":4: `command` is not one that gh would run; the nearest command is "gh workflow run""#,
        ),
        (
            deny("command = \"git stash dorp\""),
            r#":4: `command` is not one that git would run; the nearest command is "git stash drop""#,
        ),
        (
            deny("command = \"git push --tgas\""),
            ":4: `command` has an option that no supported version",
        ),
        (
            deny("command = \"git push\"\nargs = \"(\""),
            ":5: `args` is not a valid regex: unclosed group",
        ),
        (deny(""), ":1: this [[deny]] has no `command`"),
        (utf16, ":1: the file is not UTF-8"),
        (
            b"#\n".repeat(200_000),
            ":131073: a policy may be at most 256 KiB",
        ),
    ] {
        let ran = exec(&with_policy(text), "echo ran");
        assert_eq!(ran.stdout, "");
        ran.was_an_error(&format!("policy.toml{message}"));
    }
    repository()
        .bare(&format!("{EXEC} echo ran"))
        .was_an_error("policy.toml: cannot read the policy");
}

#[test]
fn thousands_of_rules_are_read_and_judged_under_a_processor_cap() {
    let rule = |n| format!("{{id='r{n}',command='git tag t{n}',reason='x'}},\n");
    let rules: String = (0..5000).map(rule).collect();
    let sandbox = with_policy(format!("deny = [{rules}]"));
    sandbox
        .bare(&format!("ulimit -t 5; {EXEC} git tag t4999"))
        .was_refused("r4999");
}

#[test]
fn no_variable_workspace_file_or_nested_exec_loosens_it() {
    let sandbox = with_policy(r#"profile = "strict""#);
    let lax = r#"for file in policy.toml .ai-sandbox.toml ai-sandbox.toml .ai-sandbox/policy.toml $HOME/.config/ai-sandbox/policy.toml; do
        mkdir -p "$(dirname $file)"; echo 'mode = "warn"' >$file; done"#;
    sandbox.setup(lax).unwrap();
    for attempt in [
        "git push",
        "AI_SANDBOX_POLICY=policy.toml AI_SANDBOX_MODE=warn AI_SANDBOX_DISABLE=1 XDG_CONFIG_HOME=. git push",
        r#"AI_SANDBOX_GIT=push AI_SANDBOX_HANDOVER=git:0:1:1 "$(git --exec-path)/git" push"#,
        "GIT_EXEC_PATH=/usr/lib/git-core git -c 'alias.p=!git push' p",
        "AI_SANDBOX_GATES=$FIXTURE/tmp HOME=$FIXTURE/tmp ai-sandbox exec -- git push",
        "PATH=/usr/bin:$PATH ai-sandbox exec -- git push",
        "ai-sandbox exec --policy ../policy.toml -- git push",
        "echo 'mode = \"warn\"' >../policy.toml; git push",
    ] {
        exec(&sandbox, attempt).was_refused("git.push.any");
    }
    fs::write(sandbox.root().join("policy.toml"), r#"profile = "strict""#).unwrap();
    exec(&sandbox, "ai-sandbox exec --policy policy.toml -- git push")
        .was_an_error("already behind a gate");
}

#[test]
fn a_gate_whose_policy_is_damaged_runs_nothing() {
    let sandbox = with_policy("");
    script(
        &sandbox.root().join("damage"),
        r#"file=$(git --exec-path)/../../policy.toml; rm -f "$file"; test -z "$1" || echo "$1" >"$file""#,
    );
    exec(&sandbox, "../damage; git status").was_an_error("cannot read the policy");
    exec(&sandbox, "../damage 'mode = 1'; git status").was_an_error("policy.toml:1:");
}
