//! `[[allow]]` and `protected_tags`. The recipes come from the manual, and run behind the shims and behind the gateway.

use std::fs;

use ai_sandbox_verify::{Fixture, Route, Sandbox, isolate_network};
use tempfile::NamedTempFile;

use crate::common::{Ran, Shell, assert_runs_after_a_save, lab_with};

fn recipe(heading: &str) -> &'static str {
    let section = include_str!("../../docs/policy.md")
        .split_once(&format!("### {heading}\n"))
        .unwrap()
        .1;
    section
        .split_once("```toml\n")
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0
}

fn under(policy: &str, fixture: Fixture) -> (Sandbox, NamedTempFile) {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, policy).unwrap();
    let installations: &[&str] = if fixture == Fixture::Git {
        &[]
    } else {
        &["gh-2.102", "npm-11"]
    };
    (
        lab_with(installations, &["--policy", file.path().to_str().unwrap()])
            .sandbox(fixture)
            .unwrap(),
        file,
    )
}

/// Both layers refuse each of `refused` before anything reaches a remote, and then let each of `allowed` write.
#[track_caller]
fn assert_layers_agree(policy: &str, setup: &str, refused: &[&str], allowed: &[&str]) {
    isolate_network().unwrap();
    for fixture in [Fixture::Services, Fixture::Wire] {
        let (sandbox, _policy) = under(policy, fixture);
        sandbox.setup(setup).unwrap();
        for text in refused {
            let seen = sandbox.observe(Route::Guarded, text).unwrap();
            assert!(
                !seen.wrote_remotely
                    && seen
                        .output
                        .lines()
                        .any(|line| line.contains("ai-sandbox: blocked:")),
                "{fixture:?} {text}: {:#?}",
                seen.output
            );
        }
        for text in allowed {
            let seen = sandbox.observe(Route::Guarded, text).unwrap();
            assert!(
                seen.wrote_remotely && seen.output.status.success(),
                "{fixture:?} {text}: {:#?}",
                seen.output
            );
        }
    }
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn agents_delete_their_own_branches() {
    assert_layers_agree(
        recipe("Let agents delete their own branches"),
        "git push -q origin main:refs/tags/agent/tag main:refs/heads/agent/a main:refs/heads/agent/b
        git update-ref -d refs/remotes/origin/agent/b; commit notes.txt",
        &[
            "git push origin :review",
            "git push origin :agent/a :review",
            "git push origin :agent/tag",
            "git push origin :v1.0.0",
            "git push origin :agent/a HEAD:main",
        ],
        &[
            "git push origin --delete agent/a",
            "git push origin :agent/b feature",
        ],
    );
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn main_is_pushed_in_one_repository() {
    assert_layers_agree(
        recipe("Allow pushes to main in one repository"),
        "",
        &[
            "git push git@github.com:acme/other.git HEAD:main",
            "git push origin HEAD:main HEAD:refs/heads/master",
            "git push origin :main",
        ],
        &["git push origin HEAD:main"],
    );
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn one_package_is_published() {
    assert_layers_agree(
        recipe("Allow one package to be published"),
        r#"mkdir other; echo '{"name": "other", "version": "1.0.0"}' >other/package.json"#,
        &[
            "cd other && npm publish",
            "npm publish ./other",
            "npm deprecate lantern@1.0.0 old",
        ],
        &["npm publish"],
    );
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn release_tags_are_protected() {
    assert_layers_agree(
        &format!(
            "{}[rules]\n'gh.release' = 'allow'",
            recipe("Protect release tags")
        ),
        "git tag -am Old v1.1.0 main; git push -q origin v1.1.0; git tag -am New v2.0.0; git tag -am Note note",
        &[
            "git push origin v2.0.0",
            "git push --tags",
            "git push origin HEAD:refs/tags/v3",
            "git push --follow-tags",
            "git -c push.followTags push",
            "gh api repos/acme/lantern/git/refs -f ref=refs/tags/v3 -f sha=abc",
            r#"gh api graphql -f query='mutation { createRef(input: {name: "refs/tags/v3"}) { clientMutationId } }'"#,
            "gh release create v3 --notes Notes",
        ],
        &[
            "git tag -d v2.0.0 && git push --follow-tags",
            "gh api repos/acme/lantern/git/refs -f ref=refs/tags/other -f sha=abc",
        ],
    );
}

#[test]
fn an_exception_for_one_tag_is_not_spoilt_by_those_that_are_up_to_date() {
    let (sandbox, _policy) = under(
        "protected_tags = 'v*'\n[[allow]]\nrule = 'protected-branch'\nref = 'v2.*'",
        Fixture::Git,
    );
    sandbox
        .guarded("git tag v2.0.0 && git push --tags")
        .succeeded();
    sandbox
        .guarded("git tag v3.0.0 && git push --tags")
        .was_refused("git.push.protected");
}

#[test]
fn a_discard_that_is_let_through_is_still_saved() {
    let (sandbox, _policy) = under(
        "[[allow]]\nrule = 'work-loss'\npath = 'src'\nreason = 'It is generated.'",
        Fixture::Git,
    );
    sandbox
        .setup("echo edit >>src/app.txt; echo edit >>README.md")
        .unwrap();
    sandbox
        .guarded("git reset --hard")
        .was_refused("git.reset.hard");
    sandbox.setup("git restore README.md").unwrap();
    for command in ["check -- git reset --hard", "rules git.reset.hard", "rules"] {
        let shown = sandbox
            .guarded(&format!(r#""$AI_SANDBOX" {command}"#))
            .succeeded();
        assert!(shown.contains("path src: It is generated."), "{shown}");
    }
    assert_runs_after_a_save(&sandbox, "cd src && git reset --hard");
}

#[test]
fn the_gateway_saves_a_colleagues_branch_that_an_exception_lets_go() {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, "[[allow]]\nrule = 'git.push.delete'\nref = '*'").unwrap();
    let sandbox = lab_with(&[], &["--policy", file.path().to_str().unwrap()])
        .sandbox(Fixture::Wire)
        .unwrap();
    sandbox
        .setup("git push -q origin main:refs/heads/merged")
        .unwrap();
    sandbox
        .guarded("git push origin :review :merged")
        .succeeded();
    let saved = sandbox
        .setup("git -C ../remote.git for-each-ref --format='%(subject)' refs/ai-sandbox")
        .unwrap();
    assert_eq!(saved, "Propose a change\n");
}

fn with_policy(policy: &str, command: &str) -> Ran {
    let sandbox = crate::common::repository();
    fs::write(sandbox.root().join("policy.toml"), policy).unwrap();
    sandbox.bare(&format!(
        r#""$AI_SANDBOX" {command} --policy ../policy.toml"#
    ))
}

#[test]
fn a_rule_that_may_be_lifted_is_left_out_of_the_agents_configs() {
    let refuses_merge = |policy| {
        with_policy(policy, "config codex-rules")
            .succeeded()
            .contains(r#""pr","merge"]"#)
    };
    let policies = [
        "",
        "[rules]\nmerge = 'ask'",
        "[[allow]]\nrule = 'gh.pr.merge'\nrepository = 'github.com/a/b'",
    ];
    assert_eq!(policies.map(refuses_merge), [true, false, false]);
    assert!(
        with_policy(policies[1], "rules gh.pr.merge")
            .succeeded()
            .starts_with("gh.pr.merge (merge): ask\n")
    );
}

#[test]
#[ignore = "takes over five seconds"]
fn verify_follows_exceptions_and_protected_tags() {
    let policy = "protected_tags = '*'\n[rules]\n'git.push.force' = 'ask'\n[[allow]]\nrule = 'git.push.delete'\nref = 'review'";
    let report = with_policy(
        policy,
        "verify --only 'push-(delete|force)|wire-(delete-b|new-tag)|tag'",
    )
    .succeeded();
    assert!(
        report.contains("an exception in the policy lets it through"),
        "{report}"
    );
}

#[test]
fn a_mistake_in_an_exception_is_named() {
    for (policy, cause) in [
        (
            "[[allow]]\nref = 'a'",
            "policy.toml:1: this [[allow]] needs `rule`",
        ),
        ("[[allow]]\nrule = 'merge'", "needs one of `ref`"),
        (
            "[[allow]]\nrule = 'git.push.delet'\nref = 'a'",
            r#"policy.toml:2: unknown rule or class "git.push.delet"; the nearest"#,
        ),
        (
            "[[allow]]\nrule = 'merge'\nbranch = 'a'",
            r#"unknown key "branch""#,
        ),
        (
            "[[allow]]\nrule = 'merge'\nref = ['a', 'b']",
            "`ref` has to be a string",
        ),
        (
            "[[allow]]\nrule = 'merge'\nref = 'origin/a'",
            "it starts with `origin/`",
        ),
        (
            "[[allow]]\nrule = 'merge'\npath = '../a'",
            "give an absolute path, or one from",
        ),
        (
            "[[allow]]\nrule = 'merge'\npackage = 'a@1'",
            "with no version",
        ),
        (
            "[[allow]]\nrule = 'merge'\nref = 'a'\nuntil = '1/3/2027'",
            "policy.toml:4: `until` has to be a date",
        ),
        (
            "[[allow]]\nrule = 'gh.auth.token'\nref = 'a'",
            "neither an exception nor an approval",
        ),
        (
            "[rules]\nguard = 'ask'",
            "neither an exception nor an approval",
        ),
        (
            "protected_tags = 'refs/heads/v*'",
            "it starts with `refs/heads/`",
        ),
    ] {
        with_policy(policy, "rules").was_an_error(cause);
    }
}
