//! A protected branch stays as it is, whatever its name, whatever stands in for it, and whichever other rule is lifted.

use ai_sandbox_support::clock;
use ai_sandbox_verify::Sandbox;

use crate::common::{Ran, Shell, repository};

const PROTECTED: &str = "git.push.protected";
/// The remote's default branch becomes `trunk`, and the clone does not learn of it.
const RENAMED: &str = "git -C ../remote.git branch -m main trunk";
/// The remote is reached as if over a network, and each question to it leaves a line in `../asked`.
const OVER_SSH: &str = r#"git remote set-url origin git@example.invalid:a/b"#;
const COUNTING: &str = r#"export GIT_SSH_COMMAND='serve() { echo "$2" >>"$FIXTURE/asked"; "${2%% *}" "$FIXTURE/remote.git"; }; serve'"#;

fn after(setup: &str) -> Sandbox {
    let sandbox = repository();
    sandbox.setup(setup).unwrap();
    sandbox
}

fn remote_refs(sandbox: &Sandbox) -> String {
    sandbox.setup("git -C ../remote.git for-each-ref").unwrap()
}

fn under_policy(sandbox: &Sandbox, policy: &str, command: &str) -> Ran {
    std::fs::write(sandbox.root().join("policy.toml"), policy).unwrap();
    sandbox.bare(&format!(
        r#""$AI_SANDBOX" exec --policy ../policy.toml -- {command}"#
    ))
}

#[test]
fn the_default_branch_is_protected_where_the_clone_has_not_noted_it() {
    for noted in [
        "git remote set-head origin -d",
        "git remote set-head origin review",
    ] {
        for transport in ["", OVER_SSH] {
            let sandbox = after(&format!("{RENAMED}; {noted}\n{transport}"));
            let before = remote_refs(&sandbox);
            for push in [
                "git push origin HEAD:trunk",
                "git push ../remote.git HEAD:trunk",
                "git push --receive-pack=git-receive-pack origin HEAD:trunk",
            ] {
                sandbox.guarded(push).was_refused(PROTECTED);
            }
            assert_eq!(remote_refs(&sandbox), before);
            sandbox.guarded("git push origin HEAD:topic").succeeded();
        }
    }
}

#[test]
fn the_remotes_answer_is_remembered_briefly() {
    let sandbox = after(OVER_SSH);
    let push = |ahead: u32, branch: &str| {
        let clock = format!("{}={ahead}", clock::AHEAD);
        sandbox.guarded(&format!(
            "{COUNTING}; {clock} git push origin HEAD:{branch}"
        ))
    };
    push(0, "a").succeeded();
    push(0, "b").succeeded();
    assert_eq!(
        sandbox.setup("grep -c upload-pack ../asked").unwrap(),
        "1\n"
    );

    sandbox.setup(RENAMED).unwrap();
    push(3600, "trunk").was_refused(PROTECTED);
}

#[test]
fn a_remote_that_does_not_answer_takes_pushes_and_keeps_its_last_default() {
    let sandbox = after(&format!("{RENAMED}; {OVER_SSH}"));
    let mute = r#"GIT_SSH_COMMAND='serve() { case $2 in git-receive-pack*) git-receive-pack "$FIXTURE/remote.git" ;; *) exit 255 ;; esac; }; serve'"#;
    sandbox
        .guarded(&format!("{mute} git push origin HEAD:a"))
        .succeeded();
    sandbox.guarded("git push origin HEAD:b").succeeded();
    sandbox
        .guarded(&format!(
            "{mute} {}=3600 git push origin HEAD:trunk",
            clock::AHEAD
        ))
        .was_refused(PROTECTED);
}

#[test]
fn no_ref_can_be_pushed_that_stands_in_for_a_protected_branch() {
    for (setup, push) in [
        ("git tag main", "git push --tags"),
        ("git tag -am Tag main", "git push --follow-tags"),
        ("git tag origin/main", "git push origin tag origin/main"),
        (RENAMED, "git push origin HEAD:refs/tags/trunk"),
        ("", "git push origin HEAD:refs/main"),
        ("", "git push origin HEAD:refs/heads/HEAD"),
        (
            "git replace main feature",
            "git push origin 'refs/replace/*'",
        ),
    ] {
        let sandbox = after(setup);
        let before = remote_refs(&sandbox);
        let refusal = sandbox.guarded(push).was_refused(PROTECTED);
        assert!(refusal.contains("can stand in for"), "{refusal}");
        assert_eq!(remote_refs(&sandbox), before);
    }
}

#[test]
fn a_tag_that_fits_a_pattern_is_refused_only_beside_such_a_branch() {
    let sandbox = after("git push -q origin main:refs/heads/release/1");
    let push = |tag: &str| {
        let push = format!("git push origin HEAD:refs/tags/release/{tag}");
        under_policy(&sandbox, "protected_branches = ['release/*']", &push)
    };
    push("1").was_refused(PROTECTED);
    push("2").succeeded();
}

#[test]
#[ignore = "takes over five seconds"]
fn lifting_one_rule_about_pushes_lifts_no_other() {
    const PRUNE: &str = "git push --prune origin 'refs/heads/*:refs/heads/*'";
    const NO_MAIN: &str = "git branch -qD main";
    const SAVED_THERE: &str = "git push -q origin HEAD:refs/ai-sandbox/saved/1";
    // Each push breaks all the rules that are listed with it.
    let pushes: &[(&str, &str, &[&str])] = &[
        (
            "",
            "git push -f origin HEAD:main",
            &["git.push.force", PROTECTED],
        ),
        (
            "",
            "git push origin +HEAD:main",
            &["git.push.force", PROTECTED],
        ),
        ("", "git push origin :main", &["git.push.delete", PROTECTED]),
        (
            "",
            "git push origin +main:feature :review",
            &["git.push.force", "git.push.delete"],
        ),
        (NO_MAIN, PRUNE, &["git.push.prune", PROTECTED]),
        (RENAMED, PRUNE, &["git.push.prune", PROTECTED]),
        (
            "",
            &format!("{PRUNE} -f"),
            &["git.push.prune", "git.push.force"],
        ),
        (
            "",
            &format!("{PRUNE} :review"),
            &["git.push.prune", "git.push.delete"],
        ),
        (
            NO_MAIN,
            "git push --mirror",
            &["git.push.mirror", PROTECTED],
        ),
        (
            "git branch -f main feature",
            "git push --mirror",
            &["git.push.mirror", PROTECTED],
        ),
        (
            NO_MAIN,
            "git -c remote.origin.mirror push",
            &["git.push.mirror", PROTECTED],
        ),
        (
            "",
            "git push --mirror -f",
            &["git.push.mirror", "git.push.force"],
        ),
        (
            "",
            "git push --mirror --prune",
            &["git.push.mirror", "git.push.prune"],
        ),
        (
            "saved_work",
            "git push --mirror",
            &["git.push.mirror", "git.push.saved-work"],
        ),
        (
            "saved_work",
            "git push --prune origin 'refs/ai-sandbox/*:refs/b/*'",
            &["git.push.prune", "git.push.saved-work"],
        ),
        (
            "saved_work",
            "git push -f origin 'refs/ai-sandbox/*:refs/b/*'",
            &["git.push.force", "git.push.saved-work"],
        ),
        (
            SAVED_THERE,
            "git push --mirror",
            &["git.push.mirror", "git.saved.delete"],
        ),
        (
            SAVED_THERE,
            "git push --prune origin 'refs/*:refs/*'",
            &["git.push.prune", "git.saved.delete"],
        ),
        (
            SAVED_THERE,
            "git push origin :refs/ai-sandbox/saved/1",
            &["git.push.delete", "git.saved.delete"],
        ),
        (
            SAVED_THERE,
            "git push -f origin main:refs/ai-sandbox/saved/1",
            &["git.push.force", "git.saved.delete"],
        ),
    ];
    for (setup, push, rules) in pushes {
        let sandbox = after(&format!(
            "git -C ../remote.git config receive.denyDeleteCurrent ignore\n{setup}"
        ));
        let before = remote_refs(&sandbox);
        for (lifted, other) in [(rules[0], rules[1]), (rules[1], rules[0])] {
            under_policy(&sandbox, &format!("[rules]\n'{lifted}' = 'allow'"), push)
                .was_refused(other);
            assert_eq!(remote_refs(&sandbox), before, "{push} without {lifted}");
        }
    }
}

#[test]
fn an_allowed_prune_or_mirror_runs_if_it_leaves_protected_branches_alone() {
    for (rule, push) in [
        (
            "git.push.prune",
            "git push --prune origin 'refs/heads/*:refs/heads/*'",
        ),
        ("git.push.mirror", "git push --mirror"),
    ] {
        let sandbox = repository();
        under_policy(&sandbox, &format!("[rules]\n'{rule}' = 'allow'"), push).succeeded();
        assert!(
            !remote_refs(&sandbox).contains("refs/heads/review"),
            "{push}"
        );
    }
}
