//! No variable or setting takes a command past the gate, or turns a repository's hooks off.

use crate::corners::after;

#[test]
#[ignore = "needs root"]
fn a_repository_that_only_an_override_makes_safe_is_still_judged() {
    let setup = "hook pre-commit; git worktree add -q ../other; echo edit >>../other/README.md; chown -R 1234 . ../other";
    let git = "git -c 'safe.directory=*'";
    after(setup, &format!("{git} worktree remove --force ../other"))
        .was_refused("git.worktree.remove");
    after(
        setup,
        &format!("{git} -c core.hooksPath=/dev/null commit --allow-empty -m x"),
    )
    .was_refused("git.hook.override");
}

#[test]
fn no_variable_makes_a_command_pass_for_gits_own_child() {
    let git = r#""$(git --exec-path)/git""#;
    for (parent, command) in [
        ("filter-branch", "clean -d -q -f -x"),
        ("stash", "clean --force"),
        ("stash push", "reset --hard"),
    ] {
        let forged = format!("AI_SANDBOX_GIT='{parent}' exec {git} {command}");
        for text in [
            forged.clone(),
            format!("git -c alias.x=!{} x", shlex::try_quote(&forged).unwrap()),
        ] {
            assert_eq!(
                after("echo edit | tee notes.txt >README.md", &text).code,
                Some(crate::common::REFUSED),
                "{text}"
            );
        }
    }
}

#[test]
fn hooks_cannot_be_turned_off_for_every_repository_from_outside() {
    for options in ["--global", "--file ~/.gitconfig", "--file work/.git/config"] {
        after(
            "hook pre-commit",
            &format!("cd ..; git config {options} core.hooksPath /dev/null"),
        )
        .was_refused("git.hook.config");
    }
    after("", "cd ..; git config --global user.name Someone").succeeded();
}

#[test]
fn the_reference_transaction_hook_cannot_be_turned_off() {
    let (setup, git) = (
        "git branch spare; hook reference-transaction",
        "git -c core.hooksPath=/dev/null",
    );
    for command in [
        "commit --allow-empty -m x",
        "branch -d spare",
        "tag v2",
        "update-ref refs/heads/x HEAD",
        "reset --soft main",
        "switch -c x",
    ] {
        after(setup, &format!("{git} {command}")).was_refused("git.hook.override");
    }
    after(
        setup,
        &format!(
            "{git} branch --list 's*' && {git} tag && {git} status && {git} reset -- README.md"
        ),
    )
    .succeeded();
}
