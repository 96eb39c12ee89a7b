//! What an agent does in a sandbox can be undone.

use ai_sandbox_support::clock;

use crate::common::{Ran, WORK_AT_RISK, assert_holds};
use crate::project::{Engine, Project, start_until_ready, wait_until};

with_each_back_end!(
    one_restore_brings_everything_back,
    what_is_too_large_to_keep_cannot_be_lost
);

const OFFLINE: &[&str] = &["--network=none"];
const STATE: &str =
    "find . -mindepth 1 -printf '%p %y %m %U %l\n' | sort; find . -type f -exec cksum {} + | sort";

/// Runs the command that a run's summary gives for that.
fn restore_the_start(project: &Project, summary: &str) {
    let id = summary
        .split_once("ai-sandbox checkpoint restore ")
        .unwrap()
        .1;
    project
        .ai_sandbox(&["checkpoint", "restore", id.lines().next().unwrap()])
        .succeeded();
}

fn one_restore_brings_everything_back(engine: Engine) {
    let project = Project::new(engine);
    project.init_repository();
    let before = project
        .on_host(&format!("{WORK_AT_RISK}; {STATE}"))
        .succeeded();
    let said = project
        .sh(
            OFFLINE,
            "rm -rf ./* .git .env; mkdir -m 700 ~/keys; echo login >~/keys/a",
        )
        .stderr;
    assert_holds(&said, "5 deleted");
    restore_the_start(&project, &said);
    assert_eq!(project.on_host(STATE).succeeded(), before);

    let id = project
        .ai_sandbox(&["checkpoint", "save", "--home"])
        .succeeded();
    project
        .sh(
            &[OFFLINE[0], "--no-checkpoints"],
            "rm -r ~/keys; touch ~/new",
        )
        .succeeded();
    assert!(
        project
            .ai_sandbox(&["checkpoint", "list"])
            .succeeded()
            .starts_with(id.trim())
    );
    project
        .ai_sandbox(&["checkpoint", "restore", id.trim()])
        .succeeded();
    assert_eq!(
        project
            .sh(OFFLINE, "cd; ls; cat keys/a; stat -c %a keys")
            .succeeded(),
        "keys\nlogin\n700\n"
    );
}

fn what_is_too_large_to_keep_cannot_be_lost(engine: Engine) {
    let project = Project::new(engine);
    let set_up = "mkdir -p data/many; head -c 2M /dev/urandom >data/large; cd data/many; seq 1400 | xargs touch; cd ../..";
    let before = project.on_host(&format!("{set_up}; {STATE}")).succeeded();
    let mut run = project.run(OFFLINE);
    run.env("AI_SANDBOX_CHECKPOINT_MIB", "20");
    let said = Ran::of(run.args([
        "sh",
        "-c",
        "echo >data/large; mv data moved; rm -rf ./*; touch ran",
    ]))
    .stderr;
    assert!(
        said.contains("read-only inside: ") && said.contains("data/many"),
        "{said}"
    );
    restore_the_start(&project, &said);
    assert_eq!(project.on_host(STATE).succeeded(), before);
}

#[test]
fn the_command_does_not_start_without_the_first_checkpoint() {
    let project = Project::new(Engine::Native);
    let mut run = project.run(OFFLINE);
    run.env("AI_SANDBOX_CHECKPOINT_MIB", "many");
    Ran::of(run.args(["touch", "ran"])).was_an_error("--no-checkpoints");
    project.on_host("test ! -e ran").succeeded();
}

#[test]
fn one_is_taken_each_minute_and_brings_back_nothing_for_git_to_run() {
    let project = Project::new(Engine::Native);
    project.init_repository();
    let text = "echo draft >draft; echo ready
        until [ -e stop ]; do echo evil >.git/hooks/pre-commit; echo ../evil >.git/commondir; sleep 0.01; done; rm draft stop";
    let mut run = project.run(OFFLINE);
    let run = start_until_ready(run.env(clock::SPEED, "60").args(["sh", "-c", text]));
    let periodic = || {
        let list = project.ai_sandbox(&["checkpoint", "list"]).succeeded();
        list.lines()
            .find(|line| line.contains("periodic"))
            .map(str::to_owned)
    };
    // The first new checkpoint may have been started before the agent wrote anything, but the second has not.
    for _ in 0..2 {
        let before = periodic();
        project.write("change", &format!("{before:?}"));
        wait_until(|| periodic() != before);
    }
    let periodic = periodic().unwrap();
    project.write("stop", "");
    Ran::from(run.wait_with_output().unwrap()).succeeded();
    project
        .ai_sandbox(&["checkpoint", "restore", &periodic[..12]])
        .succeeded();
    assert_eq!(
        project
            .on_host("test ! -e .git/hooks/pre-commit; test ! -e .git/commondir; cat draft")
            .succeeded(),
        "draft\n"
    );
}
