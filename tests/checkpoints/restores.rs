//! A restore loses nothing, and touches only what it is asked to.

use crate::Folder;

const REPOSITORY: &str =
    "git init -qb main; commit() { echo $1 >$1; git add $1; git commit -qm $1; }; commit first";

#[test]
#[ignore = "needs strace"]
fn an_edit_during_a_restore_is_kept() {
    let text = r#"echo old >changed; id=$(checkpoint save); echo agent | tee changed >added
        strace -fo ../trace -P /proc -e trace=openat -e inject=openat:delay_enter=1s "$AI_SANDBOX" checkpoint restore $id 2>../said &
        until grep -qs proc ../trace; do sleep 0.01; done; echo mine | tee changed >added; wait $!
        grep -c before-restore-1 ../said; grep . *"#;
    assert_eq!(
        Folder::new().sh(text).succeeded(),
        "2\nadded.before-restore-1:mine\nchanged:old\nchanged.before-restore-1:mine\n"
    );
}

#[test]
fn a_file_that_is_open_for_writing_keeps_a_name() {
    let text = "echo old >log; id=$(checkpoint save); exec 3>>log; echo new >&3; checkpoint restore $id; echo later >&3; cat log*";
    assert_eq!(Folder::new().sh(text).succeeded(), "old\nold\nnew\nlater\n");
}

#[test]
fn later_commits_stay_reachable_and_are_named() {
    for (work, name) in [
        ("commit later", "refs/heads/main"),
        ("commit later; git gc -q", "refs/heads/main"),
        ("git switch -qc topic; commit later", "refs/heads/topic"),
        ("git switch -q --detach; commit later", "HEAD"),
        (
            "echo a >first; git stash -qm later; echo b >first; git stash -q",
            "refs/stash-1",
        ),
        (
            "git worktree add -q --detach inner; (cd inner; commit later)",
            "worktrees/inner/HEAD",
        ),
    ] {
        for paths in ["", ".git"] {
            let text = format!(
                "{REPOSITORY}; id=$(checkpoint save); {work}; checkpoint restore $id {paths} 2>../said; checkpoint restore $id {paths}
                git gc -q --prune=now; git fsck --no-dangling; git log --format=%s; git log --all --format=%s | grep -c later
                grep -c 'later commits of {name} are kept' ../said"
            );
            assert_eq!(
                Folder::new().sh(&text).succeeded(),
                "first\n1\n1\n",
                "{work}"
            );
        }
    }
}

#[test]
fn a_worktree_elsewhere_keeps_its_commits_and_its_index() {
    let add = "git worktree add -q ../side";
    for (before, after) in [(add, "true"), ("true", add)] {
        let text = format!(
            "{REPOSITORY}; {before}; id=$(checkpoint save); {after}; (cd ../side; commit later; echo a >staged; git add staged); git gc -q
            checkpoint restore $id 2>../said; grep -c 'worktree .*side' ../said; cd ../side; git fsck --no-dangling; git log --format=%s; git status -s"
        );
        assert_eq!(
            Folder::new().sh(&text).succeeded(),
            "1\nlater\nfirst\nA  staged\n"
        );
    }
}

#[test]
fn undoing_a_run_names_the_files_that_came_after_it() {
    let text = r#""$AI_SANDBOX" exec --checkpoints -- touch by-agent 2>/dev/null; touch by-user; checkpoint restore $(checkpoint list | tail -1 | cut -c1-12)"#;
    let said = Folder::new().sh(text).stderr;
    assert!(
        said.contains("after the run had ended: by-user\n"),
        "{said}"
    );
}

#[test]
fn a_restore_of_one_path_and_its_undoing_touch_nothing_else() {
    let text = "mkdir a; echo good >a/f; id=$(checkpoint save); echo bad >a/f; head -c 2M /dev/urandom >a/junk
        checkpoint restore $id a/f; cat a/f; du -sm ~ | cut -f1; touch a/new new; checkpoint restore $(newest); cat a/f; echo * a/*";
    assert_eq!(
        Folder::new().sh(text).succeeded(),
        "good\n1\nbad\na new a/f a/junk a/new\n"
    );
}

#[test]
fn a_sparse_file_stays_sparse() {
    let text = "truncate -s 9M inner; echo end >>inner; echo start >trailing; truncate -s 3M trailing; state >../before
        id=$(checkpoint save); rm ./*; checkpoint restore $id; same; test $(du -sk | cut -f1) -lt 100";
    Folder::new().sh(text).succeeded();
}

#[test]
fn a_repository_comes_back_into_a_rebuildable_folder_and_the_rest_is_left_alone() {
    let text = "mkdir -p cache/lib; tag cache; git init -q cache/clone; touch cache/clone/work; id=$(checkpoint save)
        rm -r cache/clone; head -c 2M /dev/urandom | tee cache/new >cache/lib/new; checkpoint restore $id; du -sm ~ | cut -f1; echo cache*/new cache*/*/*";
    assert_eq!(
        Folder::new().sh(text).succeeded(),
        "1\ncache/new cache/clone/work cache/lib/new\n"
    );
}

#[test]
fn undoing_a_restore_brings_back_the_file_that_stood_in_its_way() {
    for obstacle in ["echo mine >a", "echo mine >b; ln -s b a"] {
        let text = format!(
            "mkdir a; echo old >a/f; id=$(checkpoint save); rm -r a; {obstacle}
            checkpoint restore $id a/f; cat a/f; checkpoint restore $(newest); cat a"
        );
        assert_eq!(Folder::new().sh(&text).succeeded(), "old\nmine\n");
    }
}

#[test]
fn a_later_commit_that_only_the_reflog_names_stays() {
    let text = format!(
        "{REPOSITORY}; id=$(checkpoint save); git switch -q --detach; commit later; later=$(git rev-parse HEAD)
        git switch -q main; checkpoint restore $id; git show $later:later"
    );
    assert_eq!(Folder::new().sh(&text).succeeded(), "later\n");
}

#[test]
fn work_that_was_saved_after_the_checkpoint_still_restores() {
    let text = format!(
        r#"{REPOSITORY}; echo key >.git/info/exclude; id=$(checkpoint save); echo secret >key; echo plan >notes
        "$AI_SANDBOX" exec -- git clean -qfx key notes; checkpoint restore $id; git gc -q --prune=now
        save=$(git for-each-ref --format='%(refname:lstrip=3)' refs/ai-sandbox); "$AI_SANDBOX" saved restore $save >/dev/null
        cat key notes; git for-each-ref refs/before-restore"#
    );
    assert_eq!(Folder::new().sh(&text).succeeded(), "secret\nplan\n");
}
