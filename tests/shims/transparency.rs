//! An allowed command runs as if there were no gate.

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use ai_sandbox_verify::{Route, Sandbox};
use rustix::pty::{self, OpenptFlags};

use crate::common::{BINARY, Ran, Shell, repository, script};

#[track_caller]
fn same_both_ways(sandbox: &Sandbox, text: &str) -> Ran {
    let guarded = sandbox.guarded(text);
    assert_eq!(guarded, sandbox.bare(text));
    guarded
}

/// Runs `text` behind a gate whose gh and npm are the script `body`.
fn with_stand_in(body: &str, text: &str) -> [std::process::Output; 2] {
    let sandbox = repository();
    for name in ["gh", "npm"] {
        script(&sandbox.root().join("stand-ins").join(name), body);
    }
    ["", r#""$AI_SANDBOX" exec --"#].map(|guard| {
        let line = format!(r#"PATH=$FIXTURE/stand-ins:$PATH exec {guard} sh -c "$TEXT""#);
        sandbox
            .command(Route::Bare, &line)
            .env("AI_SANDBOX", BINARY)
            .env("TEXT", text)
            .output()
            .expect("a shell")
    })
}

#[test]
fn output_and_exit_status() {
    let sandbox = repository();
    assert!(
        same_both_ways(&sandbox, "git log --format=%s")
            .succeeded()
            .contains("Revise the app")
    );
    let failed = same_both_ways(&sandbox, "git show no-such-commit");
    assert_eq!(failed.code, Some(128));
    assert!(failed.stderr.contains("no-such-commit"));
    assert_eq!(same_both_ways(&sandbox, "git push --forc").code, Some(129));
}

#[test]
fn stdin_arrives_whole() {
    let id = same_both_ways(
        &repository(),
        "head -c 3000000 /dev/zero | git hash-object --stdin",
    )
    .succeeded();
    assert_eq!(id.trim().len(), 40);
}

#[test]
fn empty_and_non_utf8_arguments_and_variables() {
    let text =
        r#"odd=$(printf 'a\377b'); for tool in gh npm; do ODD=$odd $tool '' "$odd" ' ' --; done"#;
    let [bare, guarded] = with_stand_in(r#"printf '<%s>' "$ODD" "$@""#, text);
    assert_eq!(guarded, bare);
    assert_eq!(guarded.stdout, b"<a\xffb><><a\xffb>< ><-->".repeat(2));
    let quoted = same_both_ways(
        &repository(),
        r#"git rev-parse --sq-quote '' "$(printf '\377')" | od -An -tx1"#,
    );
    assert_eq!(quoted.succeeded().trim(), "20 27 27 20 27 ff 27 0a");
}

#[test]
fn the_tool_keeps_the_process_id_and_dies_of_its_own_signal() {
    let [_, guarded] = with_stand_in(r#"test "$1" = $$ && kill -TERM $$"#, "exec gh $$");
    assert_eq!(guarded.status.signal(), Some(15));
}

#[test]
fn ignored_signals_and_closed_streams_are_inherited() {
    let report = "grep -E 'SigIgn|SigBlk' /proc/self/status; test -e /proc/$$/fd/0 || echo closed";
    let [bare, guarded] = with_stand_in(report, "gh; trap '' PIPE HUP; gh <&-");
    assert_eq!(guarded, bare);
    let report = Ran::from(guarded).succeeded();
    let ignored: Vec<_> = report
        .lines()
        .filter(|line| line.starts_with("SigIgn"))
        .collect();
    assert!(
        ignored[0] != ignored[1] && report.ends_with("closed\n"),
        "{report}"
    );
}

#[test]
fn a_terminal_stays_a_terminal() {
    let master =
        pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&master).unwrap();
    let name = pty::ptsname(&master, Vec::new())
        .unwrap()
        .into_string()
        .unwrap();
    let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
    let terminal =
        || File::from(rustix::fs::open(&name, flags, rustix::fs::Mode::empty()).unwrap());
    let sandbox = repository();
    // git starts its pager only for a terminal.
    let mut command = sandbox.command(
        Route::Guarded,
        "GIT_PAGER='tty <&2 >../paged; cat >/dev/null' git log",
    );
    assert!(
        command
            .stdin(terminal())
            .stdout(terminal())
            .stderr(terminal())
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(
        fs::read_to_string(sandbox.root().join("paged"))
            .unwrap()
            .trim(),
        name
    );
}

#[test]
#[ignore = "needs strace"]
fn a_command_that_no_rule_could_match_starts_no_process() {
    let sandbox = repository();
    let trace = "strace -f -qq -e trace=execve,clone,clone3,fork,vfork -e signal=none -o ../trace";
    for command in [
        "status",
        "rev-parse HEAD",
        "commit --dry-run --allow-empty -m x",
        "stash list",
        "add -A",
    ] {
        let calls = |ran: Ran| {
            ran.stdout
                .lines()
                .map(|line| line.contains("execve("))
                .collect::<Vec<_>>()
        };
        let text = format!("{trace} git {command} >/dev/null; cat ../trace");
        let (bare, guarded) = (calls(sandbox.bare(&text)), calls(sandbox.guarded(&text)));
        let forks = |calls: &[bool]| calls.iter().filter(|is_exec| !**is_exec).count();
        assert!(
            guarded.len() > bare.len(),
            "the shim's own exec is missing from git {command}"
        );
        assert_eq!(forks(&guarded), forks(&bare), "git {command}");
    }
}

#[test]
#[ignore = "needs root"]
fn the_binary_runs_in_an_empty_root() {
    let root = tempfile::tempdir().unwrap();
    Ran::of(Command::new("cp").arg(BINARY).arg(root.path())).succeeded();
    let inside = |args: &[&str]| {
        Ran::of(
            Command::new("chroot")
                .arg(root.path())
                .arg("/ai-sandbox")
                .args(args),
        )
    };
    assert!(
        inside(&["--version"])
            .succeeded()
            .starts_with("ai-sandbox 0.")
    );
    assert_eq!(
        inside(&["check", "--", "gh", "pr", "merge"]).code,
        Some(crate::common::REFUSED)
    );
}
