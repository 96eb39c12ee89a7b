//! The command's streams, terminal, signals and exit status, and what outlasts it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::common::{BINARY, Ran};
use crate::project::{Engine, Project, start_until_ready, unique_name};

with_each_back_end!(streams_status_and_home, signals, a_kept_sandbox);
with_each_engine!(a_terminal);

const OFFLINE: &str = "--network=none";
const AWAIT_SIGNAL: &str =
    "trap 'exit 41' INT; trap 'exit 42' TERM; echo ready; while :; do sleep 0.1; done";

fn streams_status_and_home(engine: Engine) {
    let project = Project::new(engine);
    fs::write(project.path("input"), vec![0xff; 300_000]).unwrap();
    let mut first = project.run(&[OFFLINE]);
    first.args([
        "sh",
        "-c",
        r#"wc -c; printf '<%s>' "$@" >&2; echo me >~/login; touch /tmp/gone; exit 7"#,
        "sh",
        "",
        "a b",
    ]);
    let ran = Ran::of(first.stdin(File::open(project.path("input")).unwrap()));
    assert_eq!(
        (ran.code, &*ran.stdout, &*ran.stderr),
        (Some(7), "300000\n", "<><a b>")
    );
    assert_eq!(
        project
            .sh(&[OFFLINE], "cat ~/login; test ! -e /tmp/gone")
            .succeeded(),
        "me\n"
    );
}

fn signals(engine: Engine) {
    let project = Project::new(engine);
    assert_signals_arrive(|| project.run(&[OFFLINE]));
    project.assert_nothing_is_left();
}

fn a_terminal(engine: Engine) {
    let project = Project::new(engine);
    assert_has_a_terminal(&project, OFFLINE);
    project.assert_nothing_is_left();

    let kept = format!("--name={}", unique_name());
    project.sh(&[&kept], "true").succeeded();
    assert_has_a_terminal(&project, &kept);
}

#[track_caller]
fn assert_signals_arrive(run: impl Fn() -> Command) {
    // Ctrl-C goes to the whole group, and a supervisor's signal to the one process.
    let ways = [
        (kill_process_group as fn(_, _) -> _, Signal::INT, 41),
        (kill_process, Signal::TERM, 42),
    ];
    for (send, signal, status) in ways {
        let child = start_until_ready(run().args(["sh", "-c", AWAIT_SIGNAL]).process_group(0));
        send(Pid::from_child(&child), signal).unwrap();
        let ran = Ran::from(child.wait_with_output().unwrap());
        assert_eq!((ran.code, &*ran.stderr), (Some(status), ""));
    }
}

/// script(1) gives `run` a controlling terminal, on which Ctrl-C is typed.
#[track_caller]
fn assert_has_a_terminal(project: &Project, option: &str) {
    let line = format!(
        r#"exec "$BINARY" run --image {} {option} -- sh -c "$TEXT""#,
        project.image
    );
    let mut script = project.command("/usr/bin/script");
    script.args(["--quiet", "--return", "--command", &line, "/dev/null"]);
    let text = format!("test -t 0 -a -t 1 -a $TERM = vt220 || exit; {AWAIT_SIGNAL}");
    script.envs([("BINARY", BINARY), ("TEXT", &text), ("TERM", "vt220")]);
    let piped = std::process::Stdio::piped;
    let mut child = script.stdin(piped()).stdout(piped()).spawn().unwrap();
    let mut screen = BufReader::new(child.stdout.take().unwrap()).lines();
    assert_eq!(screen.next().unwrap().unwrap().trim(), "ready");
    let mut keyboard = child.stdin.take().unwrap();
    keyboard.write_all(b"\x03").unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(41));
}

fn a_kept_sandbox(engine: Engine) {
    let (project, name) = (Project::new(engine), unique_name());
    let option = format!("--name={name}");
    let listed = || project.ai_sandbox(&["run", "--list"]).succeeded();
    let first = project.sh(
        &[&option, "--env=ONCE=hush"],
        "echo $ONCE >/tmp/kept; exit 3",
    );
    assert_eq!(first.code, Some(3), "{first:#?}");
    let line = listed();
    assert!(line.starts_with(&format!("{name}  running  ")), "{line}");
    assert!(
        line.ends_with(&format!("  {}\n", project.folder.display())),
        "{line}"
    );
    assert_signals_arrive(|| project.run(&[&option]));
    let later = project.sh(
        &[&option],
        "cat /tmp/kept; echo $ONCE; git ls-remote http://other.test 2>/dev/null; true",
    );
    assert!(
        later.stderr.contains("the proxy refused other.test:80"),
        "{later:#?}"
    );
    assert_eq!(later.succeeded(), "hush\n\n");
    assert!(!project.calls().contains("hush"));

    project.ai_sandbox(&["run", "--stop", &name]).succeeded();
    let restarted = project.sh(&[&option], "test ! -e /tmp/kept");
    assert_eq!(
        (restarted.code, &*restarted.stdout, &*restarted.stderr),
        (Some(0), "", "")
    );

    project.ai_sandbox(&["run", "--remove", &name]).succeeded();
    assert!(!listed().contains(&name));
    project.assert_nothing_is_left();
    project
        .ai_sandbox(&["run", "--remove", &name])
        .was_an_error("there is no sandbox called");
}
