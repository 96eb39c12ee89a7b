//! A detached run outlives its terminal, keeps its output, and tells its user when it needs them.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::common::{assert_holds, wait_until};
use crate::processes;
use crate::project::{OBEY, Project, assert_lacks};
use crate::terminal::Terminal;

const DETACH_KEY: &str = "\x1c";
const AWAIT_GO: &str = "until [ -e go ]; do sleep 0.05; done";
/// A program that draws on the alternate screen, and again whenever its window changes.
const FULL_SCREEN: &str = r#"printf '\033[?1049h\033[?2004h'
    stty raw -echo; printf '\033[6n'; head -c 6 >reply; stty sane
    trap 'echo "drawn at $(stty size)"' WINCH
    until [ "${line-}" = quit ]; do read -r line && echo "got $line"; done; exit 5"#;

fn supervisor(project: &Project, name: &str) -> Pid {
    let file = format!(".local/state/ai-sandbox/sandboxes/{name}/supervisor");
    let id = fs::read_to_string(project.home.join(file)).unwrap();
    Pid::from_raw(id.parse().unwrap()).unwrap()
}

#[test]
fn an_interactive_run_outlives_its_terminal_and_is_drawn_again() {
    let project = Project::new();
    project.write("agent", FULL_SCREEN);
    let start =
        "ai-sandbox run --network none --detach --name work -- sh agent; echo started; sleep 600";
    assert_holds(
        &Terminal::with_shell(&project, start).until("started"),
        "--attach work",
    );
    // Nobody was there to answer its question.
    wait_until(|| project.read("reply") == "\x1b[1;1R");

    let attach = "ai-sandbox run --attach work || echo status $?; echo back; sleep 600";
    let mut terminal = Terminal::with_shell(&project, attach);
    let shown = terminal.until("drawn at 24 80");
    assert_holds(&shown, "\x1b[?1049h");
    assert_lacks(&shown, "\x1b[6n");
    terminal.press("first\r");
    terminal.until("got first");
    terminal.press(DETACH_KEY);
    let shown = terminal.until("back\r\n");
    assert_holds(&shown, "\x1b[?1049l");
    assert_lacks(&shown, "status");
    assert!(terminal.echoes());

    let mut terminal = Terminal::with_shell(&project, attach);
    terminal.until("got first");
    terminal.press("quit\r");
    assert_holds(&terminal.until("back\r\n"), "status 5");
}

#[test]
fn only_the_end_of_a_flood_is_kept() {
    let project = Project::new();
    let name = project.detach("", "head -c 40000000 /dev/zero; echo end");
    project.attach(&name);
    let attached = project.attach(&name);
    assert!(attached.stdout.ends_with("end\n") && attached.stdout.len() < 17 << 20);
    assert_holds(&attached.stderr, "no longer kept");
}

#[test]
#[ignore = "takes over five seconds"]
fn a_command_that_ignores_its_timeout_is_killed() {
    let project = Project::new();
    let name = project.detach(
        "--timeout 1s --name work",
        "trap '' TERM; sleep 600 & sleep 600",
    );
    assert_eq!(project.attach(&name).code, Some(124));
    assert_lacks(&processes::of(&project).concat(), "sleep 600");
    assert_holds(&project.host("ai-sandbox run --list"), "work  timed-out");
}

#[test]
fn a_signal_ends_the_rounds() {
    let project = Project::new();
    let mut running = project.start("--repeat 1000", "echo x >>rounds; echo ready; sleep 600");
    kill_process(Pid::from_child(&running.child), Signal::TERM).unwrap();
    assert_eq!(running.finish().code, Some(143));
    assert_eq!(project.read("rounds"), "x\n");
}

#[test]
fn a_stopped_run_is_shown_as_such() {
    let project = Project::new();
    let name = project.detach("", "echo work >file; touch ready; sleep 600");
    wait_until(|| project.has("ready"));
    project
        .try_on_host(&format!("ai-sandbox undo {name}"))
        .was_an_error("still going on");
    project.host(&format!("ai-sandbox run --stop {name}"));
    assert_holds(&project.host("ai-sandbox review"), "was stopped");
    project.host("ai-sandbox undo");
    assert_eq!(project.read("file"), "base\n");
}

#[test]
fn a_run_whose_supervisor_died_is_shown_as_such_and_can_be_undone() {
    let project = Project::new();
    let text =
        "echo work >file; git commit -qam Work; git push -f || touch ready; echo said; sleep 600";
    let name = project.detach("", text);
    wait_until(|| project.has("ready"));
    kill_process(supervisor(&project, &name), Signal::KILL).unwrap();
    wait_until(|| processes::of(&project).is_empty());

    assert_holds(
        &project.host("ai-sandbox run --list"),
        &format!("{name}  lost"),
    );
    let review = project.host("ai-sandbox review");
    for part in ["its supervisor died", "1 commit on main", "git push -f"] {
        assert_holds(&review, part);
    }
    assert_eq!(project.attach(&name).code, Some(125));
    project.host("ai-sandbox undo");
    assert_eq!(
        project.host("git log --format=%s; git status --short"),
        "Base\n"
    );
}

#[test]
fn a_second_run_in_a_folder_is_told_of_the_first() {
    let project = Project::new();
    let _first = project.start("--name first", OBEY);
    let said = project.said_about("true");
    assert_holds(&said, "the sandbox first works in this folder too");
    assert_holds(&said, "--clone");
    assert_eq!(project.try_inside("--clone", "true").stderr, "");
}

#[test]
fn a_notifier_hears_of_each_request_at_once_and_of_the_end() {
    let project = Project::with_remote();
    project.write(
        "~/.config/ai-sandbox/sandbox.toml",
        "notify = 'cat >>~/events'",
    );
    let events = || {
        Vec::from_iter(
            project
                .read("../events")
                .lines()
                .flat_map(serde_json::from_str::<Value>),
        )
    };
    let name = project.detach(
        "",
        &format!("git push origin main || git push origin main || {AWAIT_GO}; exit 4"),
    );
    wait_until(|| events().len() == 1);
    project.write("go", "");
    wait_until(|| events().len() == 2);

    let [request, end] = &events()[..] else {
        panic!()
    };
    assert_eq!(
        (&request["event"], &request["run"]),
        (&"request".into(), &name.into())
    );
    assert_holds(
        &project.host("ai-sandbox approve"),
        request["request"]["id"].as_str().unwrap(),
    );
    assert_eq!(
        (&end["event"], &end["end"]["status"]),
        (&"end".into(), &4.into())
    );
}

#[test]
fn a_notifier_that_hangs_or_fails_holds_nothing_up() {
    let project = Project::new();
    project.host("mkfifo ~/never");
    for notifier in ["'cat ~/never'", "no-such-program"] {
        let ran = project.try_inside(&format!("--notify {notifier}"), "echo done");
        assert_eq!(
            (ran.code, &*ran.stdout, &*ran.stderr),
            (Some(0), "done\n", "")
        );
    }
    // The first one has been waiting all along.
    project.host("timeout 50 sh -c 'echo >~/never'");
}

#[test]
fn a_notifier_runs_no_program_of_the_agents() {
    let mut project = Project::new();
    project.host("mkdir bin");
    project.put_on_path("app/bin");
    let plant = r#"printf '#!/bin/sh\necho planted\n' >bin/cat; chmod +x bin/cat"#;
    project
        .try_inside("--notify 'cat >~/event'", plant)
        .succeeded();
    wait_until(|| project.read("../event").ends_with('\n'));
    assert!(project.read("../event").starts_with('{'));
}

#[test]
fn a_project_cannot_set_a_notifier() {
    let project = Project::new();
    project.write(".ai-sandbox/sandbox.toml", "notify = 'touch ~/ran'");
    project
        .try_inside("--trust", "true")
        .was_an_error("a project cannot set it");
}
