//! A start that fails or is interrupted says why, and leaves nothing behind.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::common::{BINARY, BROKEN, Ran};
use crate::project::{Engine, Project, unique_name, wait_until};

with_each_engine!(a_failed_start);

/// The engine may have had its say first.
#[track_caller]
fn assert_failed(project: &Project, ran: &Ran, cause: &str) {
    let last = ran.stderr.lines().last().unwrap_or_default();
    assert!(
        last.starts_with("ai-sandbox: error: ") && last.contains(cause),
        "{ran:#?}"
    );
    assert_eq!(ran.code, Some(BROKEN), "{ran:#?}");
    project.assert_nothing_is_left();
}

fn a_failed_start(engine: Engine) {
    let project = Project::new(engine);
    let no_image = project.ai_sandbox(&["run", "--image=localhost/absent", "true"]);
    assert_failed(
        &project,
        &no_image,
        "could not find the image localhost/absent",
    );
    assert_failed(&project, &project.sh(&["--memory=lots"], "true"), "lots");
    // The engine accepts this mount, and the runtime then cannot make it.
    let unmountable = ["--network=none", "--volume=.:/etc/passwd"];
    assert_failed(
        &project,
        &project.sh(&unmountable, "true"),
        "the sandbox did not start",
    );
    let name = format!("--name={}", unique_name());
    assert_failed(
        &project,
        &project.sh(&[unmountable[1], &name], "true"),
        "the sandbox did not start",
    );

    if engine == Engine::Docker {
        let comma = project.sh(&["--network=none", "--volume=.:/mnt/a,b"], "true");
        assert_failed(&project, &comma, "has a comma");
    }
    let no_command = Ran::of(project.run(&["--network=none"]).arg("absent"));
    assert_eq!(no_command.code, Some(127), "{no_command:#?}");
    assert!(no_command.stderr.contains("absent"), "{no_command:#?}");
}

#[test]
#[ignore = "needs root and podman"]
fn ctrl_c_during_the_start() {
    let project = Project::new(Engine::Podman);
    let (reached, go_on) = (project.path("reached"), project.path("go-on"));
    for step in ["image inspect", "run --rm"] {
        let pattern = step.replace(' ', "\\ ");
        let pause = format!(
            "case $* in {pattern}*) touch {reached:?}; until rm {go_on:?} 2>/dev/null; do sleep 0.05; done; esac"
        );
        project.install(Engine::Podman, &pause);
        let mut run = project.run(&[]);
        let child = run
            .args(["touch", "started"])
            .process_group(0)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        wait_until(|| fs::remove_file(&reached).is_ok());
        kill_process_group(Pid::from_child(&child), Signal::INT).unwrap();
        fs::write(&go_on, "").unwrap();
        let ran = Ran::from(child.wait_with_output().unwrap());
        assert_eq!(ran.code, Some(130), "{ran:#?}");
        assert!(ran.stderr.contains("interrupted"), "{ran:#?}");
        assert!(!project.folder.join("started").exists());
        project.assert_nothing_is_left();
    }
}

#[test]
#[ignore = "needs root, podman and the docker client"]
fn an_engine_that_is_missing_or_not_running() {
    let project = Project::new(Engine::Podman);
    project
        .sh(&["--engine=docker"], "true")
        .was_an_error("docker is not installed");
    project.install(Engine::Docker, "");
    project
        .ai_sandbox(&["run", "--engine=docker", "true"])
        .was_an_error("docker could not be reached");
    let no_engine = Ran::of(project.run(&[]).arg("true").env("PATH", "/nowhere"));
    no_engine.was_an_error("(podman or docker) is not installed");
    project.assert_nothing_is_left();
}

#[test]
fn bad_input_is_named_before_the_engine_is_called() {
    let project = Project::new(Engine::Native);
    project.install(Engine::Podman, "exit 1");
    let run = |option: &str| {
        let mut command = project.command(BINARY);
        command.env("PATH", project.path("bin"));
        command.args(["run", "--image=localhost/any", option, "--", "true"]);
        command
    };
    project.write(".env", "A=1\nB='hush\n");
    for (option, cause) in [
        (
            "--env-file=.env",
            ".env:2: this value's quote is never closed",
        ),
        ("--env=UNSET", "-e UNSET: it is not set here"),
        ("--volume=./absent:/mnt", "its source does not exist"),
        ("--allow-host=*", "expected a host's name"),
        ("--name=a/b", "use up to 40 letters"),
    ] {
        Ran::of(&mut run(option)).was_an_error(cause);
    }
    Ran::of(run("--network=none").current_dir(project.path("home")))
        .was_an_error("holds your home folder");
    Ran::of(&mut run("--clone")).was_an_error("is not in a git repository");
    assert_eq!(project.calls(), "");
    project.assert_nothing_is_left();

    fs::remove_file(project.folder.join(".env")).unwrap();
    Ran::of(&mut run("--network=none")).was_an_error("podman could not");
    assert_ne!(project.calls(), "", "good input does reach the engine");
}
