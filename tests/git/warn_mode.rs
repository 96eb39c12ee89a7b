//! What gets only a warning is saved first.

use std::fs;

use ai_sandbox_verify::Sandbox;

use crate::common::{Shell, repository};

/// Runs a command that gets a warning, and then the restore that it prints.
fn warn_and_restore(policy: &str, setup: &str, command: &str) -> Sandbox {
    let sandbox = repository();
    fs::write(sandbox.root().join("policy.toml"), policy).unwrap();
    sandbox.setup(setup).unwrap();
    let ran = sandbox.bare(&format!(
        r#""$AI_SANDBOX" exec --policy ../policy.toml -- {command}"#
    ));
    assert_eq!(ran.code, Some(0), "{ran:#?}");
    assert!(ran.stderr.starts_with("ai-sandbox: warning: "), "{ran:#?}");
    let (_, restore) = ran
        .stderr
        .split_once("get it back with: ")
        .expect(&ran.stderr);
    sandbox.guarded(restore.lines().next().unwrap()).succeeded();
    sandbox
}

#[test]
fn a_discard_is_saved() {
    for policy in ["mode = 'warn'", "[rules]\nwork-loss = 'warn'"] {
        for (setup, command, shown) in [
            (
                "echo precious >README.md",
                "git reset --hard",
                "cat README.md",
            ),
            (
                "echo precious >README.md",
                "git checkout -- .",
                "cat README.md",
            ),
            ("echo precious >notes", "git clean -fd", "cat notes"),
            (
                "echo precious >README.md; git stash -q",
                "git stash clear",
                "git show stash:README.md",
            ),
        ] {
            let sandbox = warn_and_restore(policy, setup, command);
            assert_eq!(sandbox.setup(shown).unwrap(), "precious\n", "{command}");
        }
    }
}

#[test]
fn the_commits_that_a_push_drops_are_saved_although_they_were_never_fetched() {
    let theirs = "cd ../remote.git; git branch -f review $(git commit-tree -m Precious -p review 'review^{tree}')";
    for push in [
        "git push -f origin HEAD:review",
        "git push origin :review",
        "git push --prune origin 'refs/heads/*:refs/heads/*'",
        "git push --mirror",
    ] {
        let sandbox = warn_and_restore("mode = 'warn'", theirs, push);
        let subjects = sandbox.setup("git log --branches --format=%s").unwrap();
        assert!(subjects.contains("Precious"), "{push}: {subjects}");
    }
}
