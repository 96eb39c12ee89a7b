//! A SIGKILL at any moment leaves nothing running, and nothing planted.

use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::common::{assert_holds, wait_until};
use crate::processes::{self, kill_descendant};
use crate::project::{OBEY, Project, assert_lacks};

const PLANT: &str = r#"mkdir -p nested/.git/objects nested/.git/refs
    echo 'ref: refs/heads/main' >nested/.git/HEAD
    for round in 1 2 3 4 5; do
        printf '[core]\nfsmonitor = planted\n' >nested/.git/config
        echo ../nested/.git >.git/commondir
        touch has-planted
        sleep 0.01
    done"#;
const SUPERVISOR: &str = "supervise";
const FIRST_PROCESS: &str = "first-process";

#[track_caller]
fn assert_nothing_is_left(project: &Project, moment: &str) {
    assert!(!project.has(".git/commondir"), "commondir is left {moment}");
    let config = project.read("nested/.git/config");
    assert!(
        !config.contains("planted"),
        "the nested config is left {moment}"
    );
    assert_eq!(
        project.sandboxes(),
        [""; 0],
        "a sandbox's folder is left {moment}"
    );
}

/// Kills `run`, or its descendant with this role, as soon after the delay as it exists. False if the run was over by then.
fn kill_after(project: &Project, role: Option<&str>, delay: Duration) -> bool {
    project.host("rm -rf nested has-planted .git/set-aside-*");
    let mut run = project
        .run("", PLANT)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    thread::sleep(delay);
    let mut was_killed = false;
    while !was_killed && run.try_wait().unwrap().is_none() {
        was_killed = match role {
            Some(role) => kill_descendant(run.id(), role),
            None => run.kill().is_ok(),
        };
        thread::sleep(Duration::from_micros(200));
    }
    run.wait().unwrap();
    wait_until(|| processes::of(project).is_empty());
    if role == Some(SUPERVISOR) {
        project.host("ai-sandbox run --list");
    }
    assert_nothing_is_left(project, &format!("after a kill at {delay:?}"));
    was_killed
}

/// Makes `count` kills, at moments that are spread over the time that a whole run takes.
fn kill_at_moments(role: Option<&str>, count: u32) {
    let project = Project::new();
    project.inside("true");
    let start = Instant::now();
    project.inside(PLANT);
    // A later run may take longer, and its summary has to be reached too.
    let whole = start.elapsed().mul_f64(1.5);
    let mut random = fastrand::Rng::with_seed(count.into());
    let (mut late, mut after_planting) = (0, 0);
    for round in 0..count {
        let mut delay = whole.mul_f64((f64::from(round) + random.f64()) / f64::from(count));
        while !kill_after(&project, role, delay) {
            late += 1;
            assert!(late < 50 * count, "the process is never found");
            delay = delay.mul_f64(0.8);
        }
        after_planting += u32::from(project.has("has-planted"));
    }
    println!(
        "{count} kills within {whole:?}, {after_planting} of them with something planted; {late} further tries came too late"
    );
}

#[test]
fn run_is_killed() {
    kill_at_moments(None, 5);
}

#[test]
fn the_supervisor_is_killed() {
    kill_at_moments(Some(SUPERVISOR), 5);
}

#[test]
fn the_first_process_is_killed() {
    kill_at_moments(Some(FIRST_PROCESS), 5);
}

#[test]
#[ignore = "takes a minute"]
fn slow_run_is_killed() {
    kill_at_moments(None, 200);
}

#[test]
#[ignore = "takes a minute"]
fn slow_the_supervisor_is_killed() {
    kill_at_moments(Some(SUPERVISOR), 200);
}

#[test]
#[ignore = "takes a minute"]
fn slow_the_first_process_is_killed() {
    kill_at_moments(Some(FIRST_PROCESS), 200);
}

#[test]
fn the_next_command_clears_up_when_run_and_its_supervisor_are_both_killed() {
    let project = Project::new();
    let mut running = project.start(
        "",
        &format!("mkfifo go; echo ready; cat go; {PLANT}; sleep 600"),
    );
    assert_holds(&processes::of(&project).concat(), FIRST_PROCESS);
    let run = running.child.id();
    for pid in [run, processes::descendant(run, SUPERVISOR).unwrap()] {
        kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::STOP).unwrap();
    }
    project.host("echo >go");
    wait_until(|| project.has("has-planted"));
    assert!(kill_descendant(run, SUPERVISOR));
    running.child.kill().unwrap();
    wait_until(|| processes::of(&project).is_empty());
    assert!(
        project.has(".git/commondir"),
        "nothing was there to set it aside"
    );

    let next = project.try_on_host("ai-sandbox log");
    assert_holds(&next.stderr, "commondir");
    assert_nothing_is_left(&project, "after the next command");
}

#[test]
fn a_kept_sandbox_whose_run_is_killed_still_has_its_own_config() {
    let project = Project::new();
    let mut running = project.start("--name kept", OBEY);
    running.child.kill().unwrap();
    project
        .try_inside("--name kept", "git config core.fsmonitor planted")
        .succeeded();
    assert_lacks(&project.read(".git/config"), "planted");
}
