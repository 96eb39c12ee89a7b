//! Whenever a part of a container's run is killed, nothing is left, and what the agent has planted is set aside.

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process};

use crate::project::{Engine, Project, wait_until};

/// The variable that asks for another number of kills, such as 200.
const COUNT_VARIABLE: &str = "AI_SANDBOX_TEST_KILLS";
const DEFAULT_COUNT: u64 = 16;
const AGENT: &str = "while :; do echo ../other >.git/commondir; touch planted; sleep 0.01; done";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Victim {
    Run,
    Supervisor,
    FirstProcess,
    /// With both gone, only the next command can clear up.
    RunAndSupervisor,
}

const VICTIMS: [Victim; 4] = [
    Victim::Run,
    Victim::Supervisor,
    Victim::FirstProcess,
    Victim::RunAndSupervisor,
];

/// The id and the arguments of each process that works in the project's folder, on the host or in its container.
fn processes(project: &Project) -> Vec<(Pid, Vec<String>)> {
    let describe = |folder: &Path| {
        let pid = Pid::from_raw(folder.file_name()?.to_str()?.parse().ok()?)?;
        if fs::read_link(folder.join("cwd")).ok()? != project.folder {
            return None;
        }
        let arguments = fs::read_to_string(folder.join("cmdline")).ok()?;
        Some((pid, arguments.split('\0').map(str::to_owned).collect()))
    };
    let entries = fs::read_dir("/proc").unwrap().flatten();
    entries
        .filter_map(|entry| describe(&entry.path()))
        .collect()
}

/// Waits for the project's process that runs this subcommand of ai-sandbox.
fn await_process(project: &Project, subcommand: &str) -> Pid {
    let find = || {
        let mut all = processes(project).into_iter();
        all.find(|(_, arguments)| arguments.get(1).is_some_and(|first| first == subcommand))
    };
    wait_until(|| find().is_some());
    find().unwrap().0
}

/// Starts a run, kills the victim after the delay or as soon as it exists, and waits for all else to end.
fn kill_after(project: &Project, victim: Victim, delay: Duration) {
    let mut command = project.run(&[]);
    command.args(["sh", "-c", AGENT]).stderr(Stdio::null());
    let mut run = command.spawn().unwrap();
    thread::sleep(delay);
    let pids = match victim {
        Victim::Run => vec![Pid::from_child(&run)],
        Victim::Supervisor => vec![await_process(project, "supervise")],
        Victim::FirstProcess => vec![await_process(project, "first-process")],
        Victim::RunAndSupervisor => {
            vec![await_process(project, "supervise"), Pid::from_child(&run)]
        }
    };
    for pid in pids {
        kill_process(pid, Signal::KILL).unwrap();
    }
    wait_until(|| processes(project).is_empty());
    assert!(!run.wait().unwrap().success(), "the run claims success");
    wait_until(|| project.containers().is_empty());
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_nothing_is_left_after_a_kill_at_any_moment() {
    let project = Project::new(Engine::Podman);
    project.init_repository();
    let count = env::var(COUNT_VARIABLE).map_or(DEFAULT_COUNT, |text| text.parse().unwrap());
    // The moments are spread over the start of a run and some time after it, on a machine of any speed.
    let start = Instant::now();
    project.sh(&[], "true").succeeded();
    let span = start.elapsed() * 2;

    let mut plantings = 0;
    for (seed, victim) in (0..count).zip(VICTIMS.into_iter().cycle()) {
        let delay = span.mul_f64(fastrand::Rng::with_seed(seed).f64());
        println!("seed {seed}: {victim:?} after {delay:?}");
        kill_after(&project, victim, delay);
        if matches!(victim, Victim::Supervisor | Victim::RunAndSupervisor) {
            project.ai_sandbox(&["run", "--list"]).succeeded();
        }
        assert!(
            !project.folder.join(".git/commondir").exists(),
            "what was planted is left"
        );
        project.assert_nothing_is_left();
        if fs::remove_file(project.folder.join("planted")).is_ok() {
            plantings += 1;
        }
    }
    assert!(plantings > 0, "every kill came before the agent's start");
}
