//! Detached runs and parallel clones, on each back end.

use serde_json::Value;

use crate::common::{Ran, assert_holds};
use crate::project::{Engine, Project, wait_until};

const OFFLINE: &str = "--network=none";

natively_and_with_podman!(
    a_detached_run_keeps_its_output_and_its_status,
    a_timeout_ends_the_command_gently_first,
    rounds_go_on_until_a_check_inside_passes,
    parallel_clones_bring_back_their_own_branches,
    a_clones_uncommitted_work_is_in_checkpoints,
    an_undo_keeps_what_came_later,
);

fn repository(engine: Engine) -> Project {
    let project = Project::new(engine);
    project.init_repository();
    project
}

/// Starts shell text detached, and returns the run's name.
fn detach(project: &Project, options: &[&str], text: &str) -> String {
    let options = [&[OFFLINE, "--detach"], options].concat();
    project.sh(&options, text).succeeded().trim().to_owned()
}

fn attach(project: &Project, name: &str) -> Ran {
    project.ai_sandbox(&["run", "--attach", name])
}

fn listed(project: &Project) -> Value {
    serde_json::from_str(&project.ai_sandbox(&["run", "--list", "--json"]).succeeded()).unwrap()
}

fn a_detached_run_keeps_its_output_and_its_status(engine: Engine) {
    let project = repository(engine);
    let text = "cat; echo early; until [ -e go ]; do sleep 0.05; done; echo late >&2; exit 3";
    let name = detach(&project, &[], text);
    let row = &listed(&project)[0];
    assert_eq!(
        (&row["name"], &row["state"]),
        (&name.clone().into(), &"running".into())
    );

    project.write("go", "");
    for _ in 0..2 {
        let attached = attach(&project, &name);
        assert_eq!(
            (attached.code, &*attached.stdout),
            (Some(3), "early\n"),
            "{attached:#?}"
        );
        assert!(attached.stderr.starts_with("late\n"), "{attached:#?}");
        assert_holds(&attached.stderr, &format!("ai-sandbox undo {name}"));
    }
    wait_until(|| project.sandboxes().is_empty());
    let row = &listed(&project)[0];
    assert_eq!(
        (&row["state"], &row["status"]),
        (&"failed".into(), &3.into())
    );
}

fn a_timeout_ends_the_command_gently_first(engine: Engine) {
    let project = repository(engine);
    // The shell in front ends at once, and the program behind it takes its time.
    let text = "sh -c 'trap \"sleep 2; echo tidied >mark; exit\" TERM; while :; do sleep 0.05; done'; true";
    let ran = project.sh(&[OFFLINE, "--timeout=3s", "--repeat=5"], text);
    assert_eq!(ran.code, Some(124), "{ran:#?}");
    assert_eq!(project.on_host("cat mark").succeeded(), "tidied\n");
    assert!(!ran.stderr.contains("round 2"), "{ran:#?}");
}

fn rounds_go_on_until_a_check_inside_passes(engine: Engine) {
    let project = repository(engine);
    let until = "--until=test $(wc -l </tmp/only-inside) = 3";
    let text = "echo x >>/tmp/only-inside; echo x >>rounds; exit 1";
    project
        .sh(&[OFFLINE, "--repeat=9", until], text)
        .succeeded();
    assert_eq!(project.on_host("cat rounds").succeeded(), "x\nx\nx\n");

    let checkpoints = project.ai_sandbox(&["checkpoint", "list"]).succeeded();
    let second = checkpoints
        .lines()
        .find(|line| line.ends_with("after round 2"));
    let id = second.unwrap().split(' ').next().unwrap();
    project
        .ai_sandbox(&["checkpoint", "restore", id])
        .succeeded();
    assert_eq!(project.on_host("cat rounds").succeeded(), "x\nx\n");

    let never = project.sh(&[OFFLINE, "--repeat=2", "--until=exit 7"], "echo round");
    assert_eq!((never.code, &*never.stdout), (Some(7), "round\nround\n"));
}

fn parallel_clones_bring_back_their_own_branches(engine: Engine) {
    let project = repository(engine);
    let commit = |task| format!("git switch -qc fix; echo {task} >top; git commit -qam {task}");
    let names = ["one", "two"].map(|task| detach(&project, &["--clone"], &commit(task)));
    for (name, task) in names.iter().zip(["one", "two"]) {
        attach(&project, name).succeeded();
        let log = project.on_host(&format!("git log --format=%s sandbox/{name}/fix"));
        assert_eq!(log.succeeded(), format!("{task}\nStart\n"));
    }
    let others = "git for-each-ref refs/remotes | wc -l; cat top; git fsck";
    assert_eq!(project.on_host(others).succeeded(), "2\ntop\n");
}

fn a_clones_uncommitted_work_is_in_checkpoints(engine: Engine) {
    let project = repository(engine);
    let in_clone = |text| project.sh(&[OFFLINE, "--clone"], text).succeeded();
    in_clone("echo precious >notes");
    in_clone("rm notes");
    project.ai_sandbox(&["undo"]).succeeded();
    assert_eq!(in_clone("cat notes; echo more >>notes"), "precious\n");
    project.on_host("test ! -e notes").succeeded();
}

fn an_undo_keeps_what_came_later(engine: Engine) {
    let project = repository(engine);
    let text = "git switch -qc fix; echo run >top; git commit -qam Run; rm -r app";
    project.sh(&[OFFLINE], text).succeeded();
    project.write("mine", "mine\n");
    project.ai_sandbox(&["undo"]).succeeded();
    let state =
        "git branch; git status --short; cat top app/file; git commit -qm Later --allow-empty";
    assert_eq!(
        project.on_host(state).succeeded(),
        "* main\n?? mine\ntop\ncode\n"
    );
}
