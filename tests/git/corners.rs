//! Uncommon states in which work could be lost, or everyday git refused.

use crate::common::{Ran, Shell, repository, script};

pub fn after(setup: &str, text: &str) -> Ran {
    let sandbox = repository();
    sandbox.setup(setup).expect("the setup");
    sandbox.guarded(text)
}

pub const RESTORE: &str =
    "ai-sandbox saved restore $(ai-sandbox saved list | cut -d' ' -f1) >/dev/null";

#[test]
fn a_stash_saves_what_stands_where_a_tracked_file_was() {
    let setup = "rm README.md; mkdir README.md; echo precious >README.md/notes";
    assert_eq!(
        after(
            setup,
            &format!("git stash -q && {RESTORE} && cat README.md/notes")
        )
        .succeeded(),
        "precious\n"
    );
}

#[test]
fn removing_a_worktree_loses_nothing_that_git_overlooks() {
    let hidden = "git worktree add -q ../other; cd ../other; git update-index --assume-unchanged README.md; echo precious >README.md";
    assert_eq!(
        after(
            hidden,
            &format!("git worktree remove ../other && {RESTORE} && cat ../other/README.md")
        )
        .succeeded(),
        "precious\n"
    );
    let submodule = "submodule lib; git worktree add -q ../other; cd ../other; git -c protocol.file.allow=always submodule -q update --init";
    after(submodule, "git worktree remove --force ../other").succeeded();
    let unpushed = format!("{submodule}; (cd lib; commit notes.txt); git commit -qam 'Bump lib'");
    assert!(
        after(&unpushed, "git worktree remove --force ../other")
            .was_refused("git.worktree.remove")
            .contains("unpushed commits")
    );
}

#[test]
fn a_known_tools_discard_saves_files_and_branches_alike() {
    let sandbox = repository();
    sandbox
        .setup("unmerged topic; echo edit >>README.md")
        .unwrap();
    script(
        &sandbox.root().join("lefthook"),
        "git checkout -qf -B topic main || exit",
    );
    assert_eq!(
        sandbox
            .guarded("../lefthook")
            .stderr
            .matches("ai-sandbox: saved:")
            .count(),
        2
    );
}

#[test]
fn a_file_named_through_a_link_is_a_named_discard() {
    let ran = after(
        "ln -s work ../link; echo edit >>README.md",
        "git restore $FIXTURE/link/README.md",
    );
    assert!(
        ran.code == Some(0) && ran.stderr.starts_with("ai-sandbox: saved:"),
        "{ran:#?}"
    );
}

#[test]
fn a_copied_repository_restores_into_itself() {
    let text = format!(
        "git restore README.md && cp -R . ../copy && cd ../copy && {RESTORE} && grep -l edit README.md ../work/README.md"
    );
    assert_eq!(
        after("echo edit >>README.md", &text).succeeded(),
        "README.md\n"
    );
}

#[test]
fn a_save_cannot_be_pushed_by_its_id() {
    let text = "git restore README.md; git push origin $(git rev-parse --glob=refs/ai-sandbox):refs/heads/leak";
    after("echo edit >>README.md", text).was_refused("git.push.saved-work");
}

#[test]
fn a_caller_may_ignore_sigchld() {
    after("", "bash -c \"trap '' CHLD; exec git checkout -q main\"").succeeded();
}

#[test]
fn a_second_restore_finds_no_newer_work() {
    let text =
        format!("git restore README.md && {RESTORE} && {RESTORE} && ai-sandbox saved list | wc -l");
    assert_eq!(after("echo edit >>README.md", &text).succeeded(), "1\n");
}

#[test]
fn a_line_break_in_the_repositorys_path_hides_no_work() {
    let text = format!(
        "git clone -q . '../a\nb'; cd '../a\nb'; echo precious >README.md
        git restore README.md && {RESTORE} && cat README.md"
    );
    assert_eq!(repository().guarded(&text).succeeded(), "precious\n");
}

#[test]
fn a_rebase_saves_an_ignored_file_that_one_of_its_commits_once_added() {
    let setup = "echo example >.env; git add -f .env; git commit -qm Add; git rm -q --cached .env; git commit -qm Untrack; echo mine >.env";
    assert_eq!(
        after(
            setup,
            &format!("git rebase -q origin/review && test ! -e .env && {RESTORE} && cat .env")
        )
        .succeeded(),
        "mine\n"
    );
}

#[test]
fn a_worktree_that_is_out_of_sight_is_saved_before_git_forgets_it() {
    let setup = "git worktree add -q --detach ../other; (cd ../other; commit notes.txt; echo staged >README.md; git add .); mv ../other ../tmp";
    for text in [
        "git worktree prune",
        "git worktree remove other",
        "git -c gc.worktreePruneExpire=now gc -q",
        "git worktree add -qf ../other main",
    ] {
        let text = format!(
            "{text} && ai-sandbox saved restore $(ai-sandbox saved list | cut -d' ' -f1) | grep -c README.md && git log -1 --format=%s --branches=detached-*"
        );
        assert_eq!(
            after(setup, &text).succeeded(),
            "1\nChange notes.txt\n",
            "{text}"
        );
    }
    assert_eq!(after(setup, "git gc -q").stderr, "");
}

#[test]
fn update_ref_answers_a_caller_that_waits_and_saves_first() {
    for opening in ["", "start\\n"] {
        let dialogue = format!(
            r#"mkfifo ../in ../out; git update-ref --stdin <../in >../out & exec 3>../in 4<../out
            printf '{opening}delete refs/heads/topic\nprepare\n' >&3; timeout 60 grep -qm1 'prepare: ok' <&4 || exit
            echo commit >&3; exec 3>&-; wait; test -z "$(git branch --list topic)" && {RESTORE} && git log -1 --format=%s topic"#
        );
        assert_eq!(
            after("unmerged topic", &dialogue).succeeded(),
            "Change topic.txt\n"
        );
    }
    after(
        "saved_work",
        "{ sleep 1.5; echo delete refs/ai-sandbox/saved/draft; } | git update-ref --stdin",
    )
    .was_refused("git.saved.delete");
}
