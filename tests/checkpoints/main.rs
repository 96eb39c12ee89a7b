//! `checkpoint` and `exec --checkpoints`, on real repositories.

#![allow(clippy::unwrap_used)]

#[path = "../common/mod.rs"]
mod common;
mod exec;
mod restores;
mod saves;
mod seeded;

use std::process::Command;

use ai_sandbox_support::clock;
use common::{BINARY, Ran, WORK_AT_RISK};
use tempfile::TempDir;

/// `state` prints all that a restore has to bring back. `fails` stands in for `!`, which `set -e` ignores.
const HELPERS: &str = r#"
    checkpoint() { "$AI_SANDBOX" checkpoint "$@"; }
    state() { find . -mindepth 1 -printf '%p %y %m %l\n' | sort; find . -type f -exec cksum {} + | sort; }
    same() { state | diff ../before -; }
    fails() { if "$@"; then echo "this did not fail: $*" >&2; exit 1; fi; }
    tag() { echo 'Signature: 8a477f597d28d172789f06886806bc55' >$1/CACHEDIR.TAG; }
    store() { find ~ -name version -printf %h; }
    newest() { checkpoint list | head -1 | cut -c1-12; }
    object() { echo "$(store)/objects/$(git --git-dir="$(store)" rev-parse "$1" | sed 's,..,&/,')"; }
    mkdir -p work; cd work
"#;

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn sh(&self, text: &str) -> Ran {
        self.with(&mut Command::new("sh"), text)
    }

    /// Runs the text with mounts of its own, which needs root.
    fn with_mounts(&self, text: &str) -> Ran {
        self.with(Command::new("unshare").args(["--mount", "sh"]), text)
    }

    fn with(&self, shell: &mut Command, text: &str) -> Ran {
        shell
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.0.path().join("home"))
            .env("AI_SANDBOX", BINARY);
        shell.envs(
            [
                "AUTHOR_NAME",
                "AUTHOR_EMAIL",
                "COMMITTER_NAME",
                "COMMITTER_EMAIL",
            ]
            .map(|part| (format!("GIT_{part}"), "fixture")),
        );
        Ran::of(
            shell
                .current_dir(&self.0)
                .args(["-ec", &format!("mkdir -p home\n{HELPERS}{text}")]),
        )
    }
}

#[test]
fn exec_sums_up_and_one_restore_undoes_it_all() {
    let folder = Folder::new();
    folder
        .sh(&format!(
            "git init -qb main; {WORK_AT_RISK}; git init -q nested; mkdir empty; state >../before"
        ))
        .succeeded();
    let ran = folder.sh(r#""$AI_SANDBOX" exec --checkpoints -- sh -c 'git commit -qam More; rm .env; echo >new; chmod +x notes; exit 3'"#);
    assert!(
        ran.code == Some(3)
            && ran
                .stderr
                .contains("files: 1 added, 1 changed, 1 deleted; branches: 1 moved"),
        "{ran:#?}"
    );
    let diff = folder
        .sh("checkpoint diff | tail +2 | cut -d: -f1")
        .succeeded();
    assert_eq!(
        diff,
        "deleted  .env\nadded    new\nchanged  notes\nbranch   main\n"
    );

    let undo = ran.stderr.split_once("run: ai-sandbox ").unwrap().1;
    folder
        .sh(&format!(
            "rm -rf ./* .git; {undo} same; git fsck --no-dangling"
        ))
        .succeeded();
    let kinds = folder
        .sh("checkpoint list --json | grep kind | xargs")
        .succeeded();
    assert_eq!(kinds, "kind: before-restore, kind: end, kind: start,\n");
}

#[test]
fn only_rebuildable_folders_are_left_out_in_silence() {
    let folder = Folder::new();
    let set_up = "git init -q; printf 'node_modules/\r\n/build\n' >.gitignore; mkdir -p app/node_modules app/build build cache dist many
        touch app/node_modules/a app/build/a build/tracked dist/a; tag cache; git add -f build/tracked; git branch -m build/x
        mkfifo pipe; truncate -s 6M large; (cd many; seq 7000 | xargs touch)
        AI_SANDBOX_CHECKPOINT_MIB=100 checkpoint save >../id";
    let said = folder.sh(set_up).stderr;
    for part in [
        "large: it does not fit in the limit of 5 MiB",
        "many: it does not fit",
        "pipe: it is a FIFO",
    ] {
        assert!(said.contains(part) && said.lines().count() == 3, "{said}");
    }
    let restore = "rm -rf .git .gitignore app/build build dist many cache; checkpoint restore $(cat ../id); find * ! -type d | sort | xargs";
    assert_eq!(
        folder.sh(restore).succeeded(),
        "app/build/a app/node_modules/a build/tracked dist/a large pipe\n"
    );
}

#[test]
fn a_tracked_file_keeps_its_folder_in_every_kind_of_index() {
    for set_up in [
        "git init -q; add; git update-index --index-version 4",
        "git init -q; add; git update-index --split-index",
        "git init -q --object-format=sha256; add",
        "git init -q; add -N",
        "git init -q --separate-git-dir ../elsewhere; add",
        "git init -q ../main; git -C ../main commit -q --allow-empty -m Start; git -C ../main worktree add -q $PWD; add",
    ] {
        let text = format!(
            "add() {{ mkdir -p build/deep dist; printf 'build\ndist\n' >.gitignore; truncate -s 10M dist/a; touch build-a build/deep/a; git add -f $@ build-a build; }}
            {set_up}; id=$(checkpoint save); rm -r build dist; checkpoint restore $id; ls -d */*"
        );
        assert_eq!(
            Folder::new().sh(&text).succeeded(),
            "build/deep\n",
            "{set_up}"
        );
    }
}

#[test]
fn a_folder_is_saved_if_it_cannot_be_shown_to_be_rebuildable() {
    for damage in ["echo DIRC >.git/index", "seq 20000 >>.gitignore"] {
        let text = format!(
            "git init -q; mkdir dist; truncate -s 10M dist/a; echo dist >.gitignore; {damage}; id=$(checkpoint save); rm -r dist; checkpoint restore $id; ls dist"
        );
        assert_eq!(Folder::new().sh(&text).succeeded(), "a\n", "{damage}");
    }
}

#[test]
fn repositories_and_small_folders_of_possible_source_are_saved() {
    let text = "git init -q; printf '.venv\nbuild\ndist\n' >.gitignore; mkdir -p .venv/lib build cache dist; tag cache
        for top in .venv/src/lib cache/clone; do git init -q $top; touch $top/work; done
        touch .venv/lib/made .venv/src/made cache/made build/work; truncate -s 10M dist/made
        id=$(checkpoint save); rm -r .venv build cache dist; checkpoint restore $id
        find . -name made -o -name work -o -name .git | sort | xargs";
    assert_eq!(
        Folder::new().sh(text).succeeded(),
        "./.git ./.venv/src/lib/.git ./.venv/src/lib/work ./build/work ./cache/clone/.git ./cache/clone/work\n"
    );
}

#[test]
fn a_cache_tag_counts_only_if_it_is_signed_and_nothing_near_it_is_tracked() {
    let text = "git init -q; mkdir -p cache unsigned tracked/deep nested; touch unsigned/CACHEDIR.TAG tracked/deep/a
        git add tracked; git init -q nested; for folder in cache tracked nested; do tag $folder; done
        for folder in *; do touch $folder/work; done
        id=$(checkpoint save); rm -r ./*; checkpoint restore $id; echo */work";
    assert_eq!(
        Folder::new().sh(text).succeeded(),
        "nested/work tracked/work unsigned/work\n"
    );
}

#[test]
fn only_the_locks_of_git_are_left_out_and_a_restore_deletes_stale_ones() {
    let text = "git init -q --bare bare; git init -q; mkdir -p bare/main/logs fake
        touch bare/main/Cargo.lock bare/main/logs/a.lock bare/refs/a.lock bare/HEAD.lock fake/HEAD fake/objects fake/refs fake/index.lock
        id=$(checkpoint save); rm -r bare fake; touch .git/index.lock; checkpoint restore $id; find . -name '*.lock' | sort | xargs";
    assert_eq!(
        Folder::new().sh(text).succeeded(),
        "./bare/main/Cargo.lock ./bare/main/logs/a.lock ./fake/index.lock\n"
    );
}

#[test]
fn a_damaged_object_costs_only_its_own_file() {
    let folder = Folder::new();
    let text = r#"echo 1 | tee a >z; echo lost >m; checkpoint save >../id; echo 2 | tee a z >m; checkpoint save >/dev/null
        for text in lost 2; do
            store=$(find ~ -name version -printf %h); id=$(echo $text | git --git-dir=$store hash-object --stdin)
            echo damage >$store/objects/$(echo $id | sed 's,..,&/,')
        done
        checkpoint restore $(cat ../id)"#;
    let ran = folder.sh(text);
    assert!(
        ran.code == Some(125)
            && ran
                .stderr
                .contains("error: 1 of the files and folders could not be restored"),
        "{ran:#?}"
    );
    let undo = "cat a m z; checkpoint restore $(checkpoint list | head -1 | cut -c1-12); cat a m z";
    assert_eq!(folder.sh(undo).succeeded(), "1\n2\n1\n2\n2\n2\n");
}

#[test]
fn the_summary_counts_damage_to_git_and_a_folder_that_is_no_longer_saved() {
    let text = r#"git init -q; mkdir src; touch src/a; tag ..; "$AI_SANDBOX" exec --checkpoints -- sh -c 'rm .git/config; mv ../CACHEDIR.TAG src' 2>&1"#;
    let said = Folder::new().sh(text).succeeded();
    assert!(
        said.contains("1 changed, 0 deleted, 1 no longer saved;") && said.contains("to undo that"),
        "{said}"
    );
}

#[test]
fn prune_frees_room_without_a_save() {
    let text = "for _ in 1 2 3; do head -c 2M /dev/urandom >data; checkpoint save >/dev/null; done; AI_SANDBOX_CHECKPOINT_MIB=3 checkpoint prune; du -sm ~ | cut -f1";
    assert_eq!(
        Folder::new().sh(text).succeeded(),
        "Checkpoints deleted: 2\n3\n"
    );
}

#[test]
#[ignore = "needs python3"]
fn a_write_through_a_memory_map_is_saved() {
    let text = r#"echo 0 >data; python3 -c '
import mmap, os, time
with open("data", "r+b") as file, mmap.mmap(file.fileno(), 0) as data:
    for digit in b"12":
        data[0] = digit
        time.sleep(0.1)
        os.system("$AI_SANDBOX checkpoint save >../id")'
        rm data; checkpoint restore $(cat ../id); cat data"#;
    assert_eq!(Folder::new().sh(text).succeeded(), "2\n");
}

#[test]
fn what_no_checkpoint_holds_is_never_overwritten() {
    let text = "mkdir src; echo code >src/a; echo small >data; id=$(checkpoint save)
        tag src; echo edit >src/a; truncate -s 2G data
        checkpoint restore $id; cat data src/*; stat -c %s data.before-restore-1
        checkpoint restore $(checkpoint list | head -1 | cut -c1-12) src/a; cat src/a";
    assert_eq!(
        Folder::new().sh(text).succeeded(),
        "small\ncode\n2147483648\nedit\n"
    );
}

#[test]
fn bad_input_is_named_and_changes_nothing() {
    let folder = Folder::new();
    folder
        .sh("checkpoint diff")
        .was_an_error("no checkpoint yet");
    folder
        .sh("echo a >a; checkpoint save >../id; echo b >a")
        .succeeded();
    for (command, cause) in [
        ("checkpoint restore ''", "has no checkpoint"),
        (
            "checkpoint restore $(cat ../id) a ../id",
            "is not in this folder",
        ),
        (
            "checkpoint restore $(cat ../id) a typo",
            "typo is neither in that checkpoint",
        ),
        (
            "mkdir .cache; tag .cache; checkpoint restore $(checkpoint save) .cache/CACHEDIR.TAG",
            "is neither in that checkpoint",
        ),
        (
            "AI_SANDBOX_CHECKPOINT_MIB=1g checkpoint save",
            "expected a number",
        ),
        (
            "XDG_STATE_HOME=$PWD/state checkpoint save",
            "holds ai-sandbox's own state",
        ),
        (
            "echo 2 >$(find ~ -name version); checkpoint list",
            "this version of ai-sandbox",
        ),
    ] {
        folder.sh(command).was_an_error(cause);
        assert_eq!(
            folder
                .sh("cat *; stat -c %a $(find ~ -type d -name checkpoints | head -1)")
                .succeeded(),
            "b\n700\n"
        );
    }
}

#[test]
#[ignore = "takes over five seconds"]
fn a_link_is_never_followed_even_if_it_is_swapped_in_meanwhile() {
    let text = r#"mkdir ../outside folder; echo secret >../outside/file; echo mine >folder/file; ln -s ../outside link; id=$(checkpoint save)
        (set +e; until [ -e ../stop ]; do echo $$ >>folder/x; mv -T folder swap; mv -T link folder; mv -T folder link; mv -T swap folder; done 2>/dev/null) &
        for _ in $(seq 40); do checkpoint save; checkpoint restore $id || true; done >/dev/null 2>&1
        touch ../stop; wait; cat ../outside/file; ls ../outside | grep -vx x
        git --git-dir=$(find ~ -name version -printf %h) cat-file --batch-all-objects --batch >../objects
        grep -aox -e mine -e secret ../objects"#;
    assert_eq!(Folder::new().sh(text).succeeded(), "secret\nfile\nmine\n");
}

#[test]
#[ignore = "takes over five seconds"]
fn one_that_is_taken_while_git_writes_restores_to_a_sound_repository() {
    let text = "git init -q; git config core.fsync none; git commit -q --allow-empty -m Start; git config core.fsmonitor 'touch ../ran; false'
        (n=0; git() { command git -c core.fsmonitor=false $@; }; until [ -e ../stop ]; do n=$((n+1)); echo $n >file$((n % 9)); git add .; git commit -qm $n; git branch b$n
            [ $((n % 3)) != 0 ] || git gc -q; done) &
        for _ in $(seq 40); do checkpoint save; done >../ids
        touch ../stop; wait
        for id in $(cat ../ids); do rm -rf ./* .git; checkpoint restore $id 2>/dev/null; git -c core.fsmonitor=false fsck --no-dangling; find .git -name '*.lock'; done
        test ! -e ../ran";
    assert_eq!(Folder::new().sh(text).succeeded(), "");
}

#[test]
#[ignore = "needs strace"]
fn a_kill_at_any_step_loses_nothing() {
    let text = r#"mkdir a b; seq 3 | tee a/1 b/2 >3; state >../before; id=$(checkpoint save)
        kills=0
        for calls in write rename,renameat,renameat2 unlinkat mkdir,mkdirat; do for step in $(seq 14); do for command in save "restore $id"; do
            rm -r a; echo $calls $step $command | tee a b/2 >new; state >../edited; last=$(checkpoint list | head -1)
            strace -fo /dev/null -e trace=$calls -e inject=$calls:signal=KILL:when=$step "$AI_SANDBOX" checkpoint $command >/dev/null 2>&1 || kills=$((kills + 1))
            [ "$last" = "$(checkpoint list | head -1)" ] || checkpoint restore $(checkpoint list | head -1 | cut -c1-12)
            state | diff ../edited -; checkpoint restore $id; same
        done; done; done 2>/dev/null
        test $kills -gt 40"#;
    Folder::new().sh(text).succeeded();
}

#[test]
#[ignore = "needs strace"]
fn a_file_that_has_not_changed_for_a_while_is_not_read_again() {
    let text = format!(
        r#"reads() {{ strace -fo ../trace -e trace=openat "$AI_SANDBOX" checkpoint save >/dev/null; grep -c '"file"' ../trace || true; }}
        echo text >file; sleep 0.1; reads; reads
        export {}=36; reads; reads"#,
        clock::AHEAD
    );
    assert_eq!(Folder::new().sh(&text).succeeded(), "1\n1\n1\n0\n");
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_loses_nothing_and_starts_no_command() {
    let text = r#"mkdir ~/.local; mount -t tmpfs -o size=2m tmpfs ~/.local; mount -t tmpfs -o size=1m tmpfs .; cd $PWD
        head -c 600000 /dev/urandom >data; state >../before; id=$(checkpoint save)
        head -c 600000 /dev/urandom >data; cksum data >../edited; cat /dev/zero >~/.local/filler 2>/dev/null || true
        fails checkpoint save; fails checkpoint restore $id; fails "$AI_SANDBOX" exec --checkpoints -- rm data
        rm ~/.local/filler; fails checkpoint restore $id; cksum * .[a-z]* 2>/dev/null | diff ../edited -
        mount -o remount,size=2m .; checkpoint restore $id; same"#;
    let ran = Folder::new().with_mounts(text);
    assert!(
        ran.code == Some(0) && ran.stderr.matches("No space left").count() == 4,
        "{ran:#?}"
    );
}
