//! The checkpoints that `exec` takes, which the command itself must not notice.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use crate::Folder;
use crate::common::BINARY;

/// Makes `../bin/claude`, which runs its argument as shell text.
const AGENT: &str = r#"mkdir -p ../bin; printf '#!/bin/sh\neval "$1"\n' >../bin/claude; chmod +x ../bin/claude; PATH=$PWD/../bin:$PATH"#;

#[test]
fn a_known_agent_gets_checkpoints_unless_they_are_turned_off() {
    for (command, expected) in [
        ("-- claude", "2\n"),
        ("-- ../bin/claude", "2\n"),
        ("--no-checkpoints -- claude", "0\n"),
        ("--checkpoints --no-checkpoints -- claude", "0\n"),
        ("-- sh -c", "0\n"),
    ] {
        let text =
            format!(r#"{AGENT}; "$AI_SANDBOX" exec {command} true; checkpoint list | wc -l"#);
        assert_eq!(Folder::new().sh(&text).succeeded(), expected, "{command}");
    }
}

#[test]
fn a_git_folder_outside_the_agents_own_has_checkpoints_too() {
    for enter in [
        "mkdir sub; cd sub",
        "git worktree add -q ../side; cd ../side",
    ] {
        let text = format!(
            r#"{AGENT}; git init -q; git commit -q --allow-empty -m Start; repository=$PWD/.git; {enter}
            "$AI_SANDBOX" exec -- claude "rm -r $repository" 2>~/said; undo=$(sed -n 's/.*run there: ai-sandbox //p' ~/said)
            mkdir $repository; (cd $repository; $undo); git log --format=%s"#
        );
        assert_eq!(Folder::new().sh(&text).succeeded(), "Start\n", "{enter}");
    }
}

#[test]
fn an_agent_does_not_start_without_its_first_checkpoint() {
    let folder = Folder::new();
    let text = format!(
        r#"{AGENT}; checkpoint save >/dev/null; echo 9 >$(store)/version; "$AI_SANDBOX" exec -- claude 'touch ran'"#
    );
    let ran = folder.sh(&text);
    assert!(ran.stderr.contains("--no-checkpoints"), "{ran:#?}");
    ran.was_an_error("this version of ai-sandbox");
    assert_eq!(folder.sh("ls").succeeded(), "");
}

#[test]
fn an_agent_outside_any_project_starts_with_a_warning() {
    for place in ["~", "/"] {
        let text = format!(r#"{AGENT}; cd {place}; "$AI_SANDBOX" exec -- claude 'echo ran' 2>&1"#);
        let said = Folder::new().sh(&text).succeeded();
        assert!(
            said.contains("no checkpoints are taken") && said.ends_with("ran\n"),
            "{said}"
        );
    }
}

#[test]
fn a_policy_from_a_pipe_holds_for_the_agent() {
    let text = format!(
        r#"{AGENT}; git init -q; git commit -q --allow-empty -m Start
        echo 'mode = "warn"' | "$AI_SANDBOX" exec --policy /dev/stdin -- claude 'git push --force nowhere HEAD:main; echo $?' 2>/dev/null
        "$AI_SANDBOX" exec -- claude 'git push --force nowhere HEAD:main; echo $?' 2>/dev/null"#
    );
    let said = Folder::new().sh(&text).succeeded();
    assert!(
        !said.starts_with("126") && said.ends_with("\n126\n"),
        "{said}"
    );
}

#[test]
fn signals_reach_the_command_and_an_ignored_one_stays_ignored() {
    let text = r#"for signal in TERM HUP USR1; do
            rm -f ready; "$AI_SANDBOX" exec --checkpoints -- sh -c "trap 'exit 7' $signal; touch ready; while sleep 0.02; do :; done" &
            until [ -e ready ] && grep -q 'SigCgt:.*[1-9a-f]...$' /proc/$!/status; do sleep 0.02; done
            kill -$signal $!; wait $! || echo $?
        done
        trap '' HUP; "$AI_SANDBOX" exec --checkpoints -- sh -c 'kill -HUP $$; echo alive'"#;
    assert_eq!(Folder::new().sh(text).succeeded(), "7\n7\n7\nalive\n");
}

#[test]
#[ignore = "needs python3"]
fn a_terminals_interrupt_arrives_once_and_a_stop_reaches_the_shell() {
    let text = r#"python3 -c '
import os, pty, signal
command = "n=0; trap \"n=\\$((n+1))\" INT; echo ready; until [ $n != 0 ]; do :; done; sleep 0.3; kill -STOP $$; exit $n"
pid, terminal = pty.fork()
if pid == 0:
    # A test that was started in the background ignores it, and a shell cannot trap it then.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execv(os.environ["AI_SANDBOX"], ["ai-sandbox", "exec", "--checkpoints", "--", "sh", "-c", command])
said = b""
while b"ready" not in said:
    said += os.read(terminal, 100)
os.write(terminal, b"\x03")
print(os.WIFSTOPPED(os.waitpid(pid, os.WUNTRACED)[1]))
os.kill(pid, signal.SIGCONT)
print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))'"#;
    assert_eq!(Folder::new().sh(text).succeeded(), "True\n1\n");
}

#[test]
fn exec_ends_by_the_signal_that_ended_the_command() {
    let folder = Folder::new();
    folder.sh("true").succeeded();
    let status = Command::new(BINARY)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("HOME", folder.0.path().join("home"))
        .current_dir(folder.0.path().join("work"))
        .args(["exec", "--checkpoints", "--", "sh", "-c", "kill -TERM $$"])
        .status();
    assert_eq!(status.unwrap().signal(), Some(15));
    assert_eq!(folder.sh("checkpoint list | wc -l").succeeded(), "2\n");
}

#[test]
fn the_command_does_not_outlive_a_killed_exec() {
    let text = r#""$AI_SANDBOX" exec --checkpoints -- sh -c 'kill -KILL $PPID; sleep 2 >/dev/null; echo alive' | cat"#;
    assert_eq!(Folder::new().sh(text).succeeded(), "");
}

#[test]
fn the_summary_names_what_was_left_out_and_then_deleted() {
    let text = r#"git init -q; printf 'node_modules\nbuild\n' >.gitignore; mkdir -p app/node_modules build cache; tag cache; touch app/node_modules/a build/a
        "$AI_SANDBOX" exec --checkpoints -- rm -r app build 2>&1"#;
    let said = Folder::new().sh(text).succeeded();
    assert!(
        said.contains("have been deleted: app/node_modules\n") && said.contains("1 deleted"),
        "{said}"
    );
}
