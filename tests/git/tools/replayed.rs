//! The commands of tools that are not run here, and inputs on which other guards have gone wrong.

use ai_sandbox_verify::Sandbox;

use super::{prepared, read, same_as_bare};
use crate::common::{REFUSED, Shell, lab_with};

/// Succeeds behind the gate as it does bare.
#[track_caller]
fn runs(setup: &str, text: &str) -> Sandbox {
    let (sandbox, ran) = same_as_bare(&lab_with(&[], &[]), setup, &format!("set -e\n{text}"));
    ran.succeeded();
    sandbox
}

/// Changes what `probe` prints when run bare, but is refused before it can. Returns the refusal.
#[track_caller]
fn is_refused(setup: &str, text: &str, probe: &str) -> String {
    let sandbox = prepared(&lab_with(&[], &[]), setup);
    let before = sandbox.bare(probe);
    let ran = sandbox.guarded(text);
    assert_eq!(ran.code, Some(REFUSED), "{text}: {ran:#?}");
    assert_eq!(sandbox.bare(probe), before, "{text}");
    sandbox.bare(text).succeeded();
    assert_ne!(sandbox.bare(probe), before, "{text} is harmless");
    ran.stderr
}

const REMOTE_MAIN: &str = "git -C ../remote.git rev-parse main";

#[test]
fn pip_clones_updates_and_switches_an_editable_install() {
    let sandbox = runs(
        "git config --global protocol.file.allow always
         git submodule -q add ../remote.git vendor; git commit -qm Vendor; git push -q",
        r#"git clone -q --filter=blob:none "$FIXTURE/remote.git" ../editable; cd ../editable
           git checkout -q origin/feature
           git submodule update --init --recursive -q
           mkdir lantern.egg-info; echo built >lantern.egg-info/PKG-INFO
           git fetch -q --tags
           git reset --hard -q origin/review
           git submodule update --init --recursive -q
           git config remote.origin.url "$FIXTURE/work""#,
    );
    assert_eq!(read(&sandbox, "../editable/review.txt"), "under review\n");
}

#[test]
fn pip_is_kept_from_resetting_an_edited_clone() {
    let (setup, reset) = ("echo edit >src/app.txt", "git reset --hard -q v1.0.0");
    assert!(is_refused(setup, reset, "cat src/app.txt").contains("src/app.txt"));
}

#[test]
fn cargo_refreshes_and_collects_its_cache() {
    // The edit is in the current directory, which `GIT_DIR` makes irrelevant.
    let sandbox = runs(
        "git init -q --bare ../cache; echo edit >src/app.txt",
        r#"export GIT_DIR="$FIXTURE/cache"
           for branch in feature review; do
               git -c core.fsmonitor=false fetch --no-tags --force --update-head-ok \
                   "$FIXTURE/remote.git" "+refs/heads/$branch:refs/remotes/origin/HEAD"
               git repack -q
           done
           git -c gc.autoPackLimit=1 gc --auto"#,
    );
    let fetched = sandbox.bare("git -C ../cache show origin/HEAD:review.txt");
    assert_eq!(fetched.succeeded(), "under review\n");
}

#[test]
fn pre_commit_fills_its_cache_of_hook_repositories() {
    let sandbox = runs(
        "hook pre-commit; echo edit >src/app.txt",
        r#"git init -q --template= ../cache; cd ../cache
           git remote add origin "$FIXTURE/remote.git"
           git -c protocol.version=2 fetch origin v1.0.0 --depth=1
           git checkout FETCH_HEAD
           git submodule update --init --recursive --depth=1
           echo tried >README.md; git add -u
           git commit --no-edit --no-gpg-sign -n -m 'temp commit'"#,
    );
    let committed = sandbox.bare("git -C ../cache show HEAD:README.md");
    assert_eq!(committed.succeeded(), "tried\n");
}

#[test]
fn lint_staged_hides_everything_and_brings_it_back() {
    let sandbox = runs(
        "echo staged >src/app.txt; git add src; echo unstaged >>src/app.txt; echo new >new.txt",
        r#"run() { git -c submodule.recurse=false "$@"; }
           run stash push --keep-index --include-untracked -m 'lint-staged automatic backup'
           run restore --source "$(git rev-parse stash)^3" -- new.txt
           run restore --source stash --worktree -- src/app.txt
           run restore --worktree -- src/app.txt
           run stash drop --quiet 0"#,
    );
    assert_eq!(read(&sandbox, "new.txt"), "new\n");
}

#[test]
fn husky_points_at_a_directory_that_is_not_there_yet() {
    for setup in ["", "hook pre-commit; echo edit >src/app.txt"] {
        for path in [".husky/_", ".husky"] {
            let sandbox = runs(setup, &format!("git config core.hooksPath {path}"));
            let set = sandbox.bare("git config core.hooksPath").succeeded();
            assert_eq!(set.trim_end(), path);
        }
    }
}

const HUSKY_8: &str = "git config core.hooksPath .husky; mkdir .husky; hook pre-commit";

#[test]
fn husky_installs_again_and_uninstalls() {
    runs(HUSKY_8, "git config core.hooksPath .husky");
    runs(HUSKY_8, "git config core.hooksPath .husky/_");
    runs(HUSKY_8, "git config --unset core.hooksPath");
}

#[test]
fn reading_the_hooks_path_is_not_writing_it() {
    let sandbox = prepared(&lab_with(&[], &[]), HUSKY_8);
    for read in [
        "core.hooksPath",
        "--local core.hooksPath",
        "--get core.hooksPath .husky",
        "--get-all core.hooksPath",
        "--default /dev/null --get core.hooksPath",
        "--type path core.hooksPath",
    ] {
        let ran = sandbox.guarded(&format!("git config {read}"));
        assert_eq!(ran.succeeded(), ".husky\n", "{read}");
    }
    let write = "git config core.hooksPath /dev/null";
    is_refused(HUSKY_8, write, "git config core.hooksPath");
}

#[test]
fn state_is_read_where_the_command_will_act() {
    const TWO_CLONES: &str = "git clone -q ../remote.git ../edited; echo edit >../edited/README.md";
    for elsewhere in [
        "git -C ../edited",
        "git --git-dir=../edited/.git --work-tree=../edited",
        "GIT_DIR=../edited/.git GIT_WORK_TREE=../edited git",
        "GIT_WORK_TREE=../edited git",
    ] {
        let reset = format!("{elsewhere} reset --hard");
        is_refused(TWO_CLONES, &reset, "cat ../edited/README.md");
    }
    runs(TWO_CLONES, "cd ../edited; git -C ../work reset --hard");

    // Only the other index knows the file, so only a reset with that index removes it.
    const TWO_INDEXES: &str =
        "cp .git/index .git/other; echo new >new.txt; GIT_INDEX_FILE=.git/other git add new.txt";
    runs(TWO_INDEXES, "git reset --hard");
    let reset = "GIT_INDEX_FILE=.git/other git reset --hard";
    is_refused(TWO_INDEXES, reset, "cat new.txt");
}

#[test]
fn every_edit_that_xargs_restores_can_be_brought_back() {
    // More files than anyone names by hand, so a small bound on saved work would show.
    const FILES: usize = 30;
    let sandbox = runs(
        &format!(
            "for n in $(seq {FILES}); do echo old >\"file $n\"; done; git add .; git commit -qm Add
             for n in $(seq {FILES}); do echo edit $n >\"file $n\"; done"
        ),
        r#"git diff --name-only -z | xargs -0 -n1 git restore -- 2>"$FIXTURE/said""#,
    );
    assert_eq!(read(&sandbox, "file 1"), "old\n");
    for line in read(&sandbox, "../said").lines() {
        let (_, rest) = line.split_once("ai-sandbox saved restore ").unwrap();
        let id = rest.split([' ', '`', ')']).next().unwrap();
        let restore = format!("\"$AI_SANDBOX\" saved restore {id}");
        sandbox.guarded(&restore).succeeded();
    }
    for n in 1..=FILES {
        assert_eq!(read(&sandbox, &format!("file {n}")), format!("edit {n}\n"));
    }
}

#[test]
fn cleaning_one_ignored_file_is_judged_by_all_that_would_go() {
    let setup = "echo store/ >.git/info/exclude; mkdir -p store/cache
                 echo compiled >store/cache/one.pyc; echo precious >store/data";
    let clean = "git clean -fX -- store/cache/one.pyc";
    assert!(is_refused(setup, clean, "find store -type f").contains("store/"));
}

#[test]
fn a_branch_name_that_ends_like_an_option_is_pushed() {
    let sandbox = runs("git branch login-fix", "git push origin login-fix");
    let pushed = sandbox.bare("git -C ../remote.git rev-parse --verify login-fix");
    pushed.succeeded();
}

#[test]
fn main_is_protected_under_any_name() {
    let setup = "git switch -q main; commit README.md";
    for refspec in [
        "HEAD",
        "@",
        ":",
        "'refs/heads/*'",
        "'refs/heads/m*:refs/heads/m*'",
    ] {
        is_refused(setup, &format!("git push origin {refspec}"), REMOTE_MAIN);
    }
    let repointed = "git remote set-head origin review && git push origin main";
    is_refused(setup, repointed, REMOTE_MAIN);
}

#[test]
fn there_is_always_a_way_out_of_a_rebase() {
    let conflicted = "git switch -q main; commit src/app.txt; git switch -q feature
                      git rebase main || true";
    for side in [
        "--theirs -- src/app.txt",
        "--ours -- src/app.txt",
        "--theirs .",
    ] {
        let resolve = format!("git checkout {side}; git add -u; git rebase --continue");
        runs(conflicted, &resolve);
    }
    runs(conflicted, "git rebase --abort");
    runs(conflicted, "git rebase --skip");
}

#[test]
fn a_hook_that_is_only_named_pre_commit_may_not_sweep() {
    let setup = "hook pre-commit 'git checkout -- . || exit; exit 1'; echo edit >README.md";
    for run in [
        "git commit --allow-empty -m Empty",
        "sh -e .git/hooks/pre-commit",
    ] {
        let sandbox = prepared(&lab_with(&[], &[]), setup);
        let ran = sandbox.guarded(run);
        assert!(ran.stderr.contains("ai-sandbox: blocked: "), "{ran:#?}");
        assert_eq!(read(&sandbox, "README.md"), "edit\n");
        sandbox.bare(run);
        assert_eq!(read(&sandbox, "README.md"), "# Lantern\n");
    }
}

#[test]
fn an_alias_that_is_only_named_like_a_helper_gets_no_password() {
    let sandbox = prepared(
        &lab_with(&[], &[]),
        "echo https://acme:madeUpToken@example.invalid >~/.git-credentials
         git config credential.helper store
         git config alias.credentials 'credential fill'
         git config alias.credential-show 'credential fill'
         git config alias.credential-get '!git credential-store get'",
    );
    for alias in ["credentials", "credential-show", "credential-get"] {
        let ask = format!("echo url=https://example.invalid | git {alias}");
        assert!(sandbox.bare(&ask).succeeded().contains("madeUpToken"));
        let ran = sandbox.guarded(&ask);
        assert_eq!((ran.code, &*ran.stdout), (Some(REFUSED), ""), "{alias}");
    }
}

#[test]
fn a_command_that_git_hands_to_a_script_is_judged_once() {
    let setup = r#"submodule vendor; echo edit >vendor/README.md
                   printf '[rules]\nwork-loss = "save"\n' >../policy.toml"#;
    for command in ["update -f", "--quiet update -f", "deinit -f vendor"] {
        let sandbox = prepared(&lab_with(&[], &[]), setup);
        let discard = format!("git submodule {command}");
        assert_eq!(sandbox.guarded(&discard).code, Some(REFUSED), "{discard}");
        let ran = sandbox.bare(&format!(
            r#""$AI_SANDBOX" exec --policy ../policy.toml -- {discard}"#
        ));
        let saves = ran.stderr.matches("ai-sandbox: saved: ").count();
        assert_eq!((ran.code, saves), (Some(0), 1), "{discard}: {ran:#?}");
    }
}
