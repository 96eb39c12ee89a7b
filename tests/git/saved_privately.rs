//! A save makes no ignored file easier to reach, and still gives it back.

use ai_sandbox_verify::Sandbox;

use crate::common::{Shell, repository};
use crate::saved::{discard, round_trip};

/// An ignored file whose name and contents both have the word that the tests search for.
const SECRET: &str =
    "echo '*.key' >>.git/info/exclude; mkdir -p keys; echo KEY=hush >keys/hush.key";
const PARTS: &str = "ls .git/ai-sandbox-saved";

fn with(setup: &str) -> Sandbox {
    let sandbox = repository();
    sandbox.setup(setup).unwrap();
    sandbox
}

/// Asserts that no object on a ref has the secret's name or contents, and that only the user can enter its place.
#[track_caller]
fn assert_private(sandbox: &Sandbox) {
    let on_refs = "git rev-list --objects --no-object-names --all | git cat-file --batch | tr -cd '[:print:]'";
    assert!(!sandbox.bare(on_refs).succeeded().contains("hush"));
    let modes = sandbox.bare("stat -c %a .git/ai-sandbox-saved/* | uniq");
    assert_eq!(modes.succeeded(), "700\n");
}

#[test]
fn an_ignored_file_stays_out_of_the_object_store_and_other_work_does_not() {
    let sandbox = with(&format!("{SECRET}; echo plan >notes"));
    let restore = discard(&sandbox, "git clean -qfx keys/hush.key notes");
    assert_private(&sandbox);
    let objects = "git cat-file --batch-all-objects --batch | tr -cd '[:print:]'";
    assert!(!sandbox.bare(objects).succeeded().contains("hush"));
    let open = "find .git/ai-sandbox-saved/* -perm /077";
    assert_eq!(sandbox.bare(open).succeeded(), "");
    let public = "git show $(git rev-parse --glob=refs/ai-sandbox):worktree/notes";
    assert_eq!(sandbox.bare(public).succeeded(), "plan\n");

    let listed = sandbox.guarded("ai-sandbox saved list --json").succeeded();
    assert!(listed.contains("keys/hush.key"), "{listed}");
    let shown = sandbox.guarded(&restore.replace("restore", "show"));
    let shown = shown.succeeded();
    let line = |part| shown.lines().rfind(|line| line.contains(part)).unwrap();
    let id = line("hush.key").split_whitespace().nth(1).unwrap();
    let read = line("read an ignored").split_once("with: ").unwrap().1;
    let read = format!("{}{id}", read.strip_suffix("ID").unwrap());
    assert_eq!(sandbox.bare(&read).succeeded(), "KEY=hush\n");

    let text = format!(
        "cd ..; mv work 'a:b'; cd 'a:b'; {restore} >/dev/null; {restore}; cat keys/* notes"
    );
    let expected = "restored keys/hush.key\nrestored notes\nKEY=hush\nplan\n";
    assert_eq!(sandbox.guarded(&text).succeeded(), expected);
}

#[test]
#[ignore = "takes over five seconds"]
fn ignored_files_are_private_wherever_they_were() {
    let global =
        "echo '*.key' >../ignore; git config core.excludesFile ../ignore; echo hush >a.key";
    let stashed = format!("{SECRET}; git stash -qa; echo edit >>README.md; git stash -q");
    let stashes = "git stash list --format=%H; git show 'stash@{1}^3:keys/hush.key' || true";
    for (setup, text, state) in [
        (
            &*format!("{SECRET}; git add -f keys; echo hush >>keys/hush.key"),
            "git rm -qf keys/hush.key",
            "git status --porcelain; git show :keys/hush.key && cat keys/* || true",
        ),
        (
            &format!("{SECRET}; git worktree add -q ../linked; mv keys ../linked"),
            "git worktree remove ../linked",
            "cat ../linked/keys/* || true",
        ),
        (
            "submodule lib; echo '*.key' >>.git/modules/lib/info/exclude; echo hush >lib/hush.key",
            "git submodule -q deinit lib",
            "cat lib/hush.key || true",
        ),
        (
            global,
            "git -c core.excludesFile=none clean -qf a.key",
            "cat a.key || true",
        ),
        (
            &format!("{SECRET}; git stash -qa"),
            "git stash drop -q",
            "git stash list --format=%H",
        ),
        (
            "mkdir own; echo k >own/.gitignore; echo hush >own/k; git stash -qa",
            "git stash drop -q",
            "git stash list --format=%H",
        ),
        (
            "echo k >>.gitignore; echo hush >k; git stash -qa",
            "git stash drop -q",
            "git stash list --format=%H",
        ),
    ] {
        let sandbox = with(setup);
        discard(&sandbox, text);
        assert_private(&sandbox);
        round_trip(setup, text, state);
    }
    let sandbox = with(&stashed);
    let before = sandbox.bare(stashes).succeeded();
    let restore = discard(&sandbox, "git stash drop -q 'stash@{now}'");
    let prune = "git stash clear; git reflog expire --expire=now --all; git gc -q --prune=now";
    sandbox.bare(prune).succeeded();
    sandbox.guarded(&restore).succeeded();
    assert_eq!(sandbox.bare(stashes).succeeded(), before);
}

#[test]
fn a_save_outlives_the_worktree_that_made_it() {
    let sandbox = with(&format!(
        "{SECRET}; git worktree add -q ../linked; mv keys ../linked"
    ));
    let restore = discard(&sandbox, "cd ../linked && git clean -qfx keys/hush.key");
    let text = format!("git worktree remove ../linked; {restore} >/dev/null; cat keys/*");
    assert_eq!(sandbox.guarded(&text).succeeded(), "KEY=hush\n");
}

#[test]
fn what_a_restore_saves_first_is_private_too() {
    let sandbox = with(SECRET);
    let restore = discard(&sandbox, "git clean -qfx keys/hush.key");
    let newer = ": >.git/info/exclude; mkdir -p keys; echo NEW=hush >keys/hush.key";
    sandbox.setup(newer).unwrap();
    let said = sandbox.guarded(&restore).succeeded();
    assert_private(&sandbox);
    let undo = said.lines().next().unwrap().split_once("with: ").unwrap().1;
    let undone = sandbox.guarded(&format!("{undo} >/dev/null; cat keys/*"));
    assert_eq!(undone.succeeded(), "NEW=hush\n");
}

#[test]
fn a_copy_without_the_private_part_restores_the_rest_and_says_so() {
    let sandbox = with(&format!("{SECRET}; echo plan >notes"));
    let restore = discard(&sandbox, "git clean -qfx keys/hush.key notes");
    let copy = "git clone -q . ../copy; git -C ../copy fetch -q origin 'refs/ai-sandbox/*:refs/ai-sandbox/*'";
    sandbox.setup(copy).unwrap();
    sandbox
        .guarded(&format!("cd ../copy; {restore} >/dev/null"))
        .was_an_error("only in the repository that made it");
    assert_eq!(sandbox.bare("cat ../copy/notes").succeeded(), "plan\n");
}

#[test]
fn a_private_part_goes_with_its_save() {
    let sandbox = with(SECRET);
    let id_of = |text| {
        let restore = discard(&sandbox, text);
        restore.rsplit(' ').next().unwrap().to_owned()
    };
    let clean = "echo hush >a.key; git clean -qfx a.key";
    let [dropped, expired, stray, young] = [clean; 4].map(id_of);
    let saved = "refs/ai-sandbox/saved";
    let age = format!(
        r#""$AI_SANDBOX" saved drop {dropped}; old=20200101-000000000-000000
        git update-ref {saved}/$old $(GIT_COMMITTER_DATE='@1 +0000' git commit-tree -m old {saved}/{expired}^{{tree}})
        for id in {expired} {stray} {young}; do git update-ref -d {saved}/$id; done
        cd .git/ai-sandbox-saved; mv {expired} $old; touch -d '2 days ago' {stray}"#
    );
    sandbox.bare(&age).succeeded();
    let last = id_of(clean);
    assert_eq!(
        sandbox.bare(PARTS).succeeded(),
        format!("{young}\n{last}\n")
    );
}

#[test]
fn a_save_that_fails_leaves_no_private_part_and_follows_no_link() {
    for (setup, folder) in [
        (
            "mkdir -p .git/refs; touch .git/refs/ai-sandbox",
            ".git/ai-sandbox-saved",
        ),
        (
            "mkdir ../open; ln -s ../../open .git/ai-sandbox-saved",
            "../open",
        ),
    ] {
        let sandbox = with(&format!("{SECRET}; {setup}"));
        let refused = sandbox.guarded("git clean -qfx keys/hush.key");
        assert!(
            refused
                .was_refused("git.discard.file")
                .contains("could not be saved")
        );
        let left = sandbox.bare(&format!("ls {folder}; cat keys/*"));
        assert_eq!(left.succeeded(), "KEY=hush\n");
    }
}

#[test]
#[ignore = "needs strace"]
fn a_kill_at_any_point_loses_no_ignored_file_and_exposes_none() {
    let sandbox = with(SECRET);
    let mut killed = 0;
    for calls in ["mkdir,mkdirat", "linkat", "write", "wait4"] {
        for nth in 1.. {
            let inject = format!("-e trace={calls} -e inject={calls}:signal=KILL:when={nth}");
            let clean = format!("strace -qq -o /dev/null {inject} git clean -qfx a.key");
            let ran = sandbox.guarded(&format!("echo hush{killed} >a.key; {clean}"));
            let restore = "test -e a.key || ai-sandbox saved restore $(git for-each-ref --format='%(refname:lstrip=3)' refs/ai-sandbox | tail -n1) >/dev/null";
            let left = sandbox.guarded(&format!("{restore}; cat a.key"));
            assert_eq!(left.succeeded(), format!("hush{killed}\n"), "{calls} {nth}");
            if ran.code == Some(0) {
                break;
            }
            killed += 1;
            assert!(nth < 100, "it never succeeds: {ran:#?}");
        }
    }
    assert!(killed >= 15, "only {killed} runs were cut short");
    assert_private(&sandbox);
    let open = "find .git -type f -perm /044 -exec grep -l hush {} + || true";
    assert_eq!(sandbox.bare(open).succeeded(), "");
}

#[test]
#[ignore = "needs root"]
fn on_a_full_disk_an_ignored_file_stays_and_no_part_of_it_is_kept() {
    let sandbox = with(SECRET);
    let text = r#"unshare -m sh -ec '
        mount -t tmpfs -o size=4m none ../tmp; cp -R . ../tmp/work; cd ../tmp/work
        head -c 2500k /dev/urandom >a.key; git clean -qfx a.key || status=$?
        test -s a.key; test -z "$(ls .git/ai-sandbox-saved)"; exit $status'"#;
    let said = sandbox.guarded(text).was_refused("git.discard.file");
    assert!(said.contains("No space left"), "{said}");
}
