//! Nothing is lost to concurrent discards, a kill or a full disk.

use crate::common::{Shell, repository};
use crate::saved::{STATE, discard, round_trip, survives};

const TEMPORARY_FILES: &str = "find .git -name 'tmp_*' -o -name '*crash*'";

#[test]
fn twenty_concurrent_discards_lose_nothing() {
    let sandbox = repository();
    let setup = r#"
        for n in $(seq 20); do echo old >file$n; done; git add .; git commit -qm files
        for n in $(seq 20); do echo stash$n >>README.md; git stash -q; done
        for n in $(seq 10); do
            git switch -qc a$n; echo branch$n >b; git add b; git commit -qm b; git branch b$n; git switch -q -
        done
        for n in $(seq 20); do echo edit$n >file$n; done"#;
    sandbox.setup(setup).unwrap();
    for (discard, kind, count) in [
        ("git restore file$n", "edit", 20),
        ("git stash drop", "stash", 20),
        (
            "git branch -D $(test $n -gt 10 && echo b$((n - 10)) || echo a$n)",
            "branch",
            10,
        ),
    ] {
        let ran = sandbox.guarded(&format!(
            "for n in $(seq 20); do ({discard} >/dev/null && echo ran) & done; wait"
        ));
        assert!(
            ran.stdout.contains("ran") && !ran.stderr.contains("blocked"),
            "{ran:#?}"
        );
        for n in 1..=count {
            assert!(
                survives(&sandbox, &format!("{kind}{n}")),
                "{kind}{n} is lost"
            );
        }
    }
}

#[test]
#[ignore = "needs strace"]
fn a_kill_at_any_point_of_a_save_loses_nothing() {
    let sandbox = repository();
    let (mut killed, mut edits) = (0, 0);
    // With -f the git that does the writing is killed in turn, and else only the shim.
    for (follow, calls) in [
        ("", "clone3,clone,vfork"),
        ("", "wait4"),
        ("", "linkat"),
        ("", "write"),
        ("", "execve"),
        ("-f", "rename,link"),
    ] {
        for nth in 1.. {
            edits += 1;
            let strace = format!(
                "strace {follow} -qq -o /dev/null -e trace={calls} -e inject={calls}:signal=KILL:when={nth}"
            );
            let edit =
                format!("rm -f .git/index.lock; {{ seq 30000; echo edit{edits}; }} >README.md");
            let ran = sandbox.guarded(&format!("{edit}; {strace} git restore README.md"));
            assert!(
                survives(&sandbox, &format!("edit{edits}")),
                "lost at {calls} {nth}: {ran:#?}"
            );
            if ran.code == Some(0) {
                break;
            }
            killed += 1;
            assert!(nth < 100, "it never succeeds: {ran:#?}");
        }
    }
    assert!(killed >= 15, "only {killed} runs were cut short");
    sandbox.bare("git fsck --strict").succeeded();
    assert_eq!(sandbox.bare(TEMPORARY_FILES).succeeded(), "");
}

#[test]
#[ignore = "needs root"]
fn on_a_full_disk_the_discard_is_refused() {
    let sandbox = repository();
    for spare_kib in [0, 8, 64] {
        let text = format!(
            r#"unshare -m sh -ec '
            mount -t tmpfs -o size=4m none ../tmp; cp -R . ../tmp/work; cd ../tmp/work
            head -c 500000 /dev/urandom >README.md; sum=$(cksum README.md)
            head -c {spare_kib}k /dev/zero >../spare; cat /dev/zero >../filler 2>/dev/null || rm ../spare
            free=$(stat -f -c %f .); git restore README.md || status=$?
            test "$free" -le "$(stat -f -c %f .)"
            test "$sum" = "$(cksum README.md)" && exit $status'"#
        );
        assert!(
            sandbox
                .guarded(&text)
                .was_refused("git.discard.file")
                .contains("could not be saved")
        );
    }
}

#[test]
fn many_files_go_into_one_pack_that_git_accepts() {
    let setup = "mkdir -p many/a many/a.b; for n in $(seq 120); do echo $((n % 50)) >many/a/$n; : >many/a.b/$n; done
        head -c 300000 /dev/urandom >many/a-large";
    round_trip(setup, "git clean -qf $(find many -type f)", STATE);
    let sandbox = repository();
    sandbox.setup(setup).unwrap();
    discard(&sandbox, "git clean -qf $(find many -type f)");
    sandbox.bare("git verify-pack .git/objects/pack/*.idx && git index-pack --strict -o ../own.idx .git/objects/pack/*.pack && cmp ../own.idx .git/objects/pack/*.idx").succeeded();
}

#[test]
fn a_restore_that_is_killed_leaves_no_partial_file() {
    let sandbox = repository();
    sandbox
        .setup("mkdir out; head -c 20M /dev/zero >out/big; touch out/kept")
        .unwrap();
    let restore = discard(&sandbox, "git clean -qf out/big");
    // The kill comes as soon as the restore has a file open in the folder.
    sandbox.guarded(&format!(
        "{restore} & for try in $(seq 2000); do ls -l /proc/$!/fd | grep -q /out/ && break; kill -0 $! || break; done; kill -9 $!; wait"
    ));
    let left = sandbox.bare("find out -type f ! -size 20480k").succeeded();
    assert_eq!(left.trim(), "out/kept");
}
