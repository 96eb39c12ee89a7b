//! A kept sandbox: its options, its hosts while it runs, and how it stops.

use std::fs;

use ai_sandbox_verify::mock::{Server, Transport, response};

use crate::common::assert_holds;
use crate::project::{Engine, Project, unique_name, wait_until};

with_each_engine!(
    entering_makes_no_call_of_the_engine,
    one_whose_container_was_killed_starts_again
);

#[test]
fn its_hosts_can_change() {
    let (project, name) = (Project::new(Engine::Native), unique_name());
    let server = Server::start(Transport::Plain, |_| response(418, &[], "")).unwrap();
    let [a, b] = ["a.test", "b.test"].map(|host| format!("{host}:{}", server.address.port()));
    let statuses = || {
        let text = format!(
            "for host in {a} {b}; do git ls-remote http://$host 2>&1 | sed -n 's/.*returned error: //p'; done"
        );
        let options = [
            &format!("--name={name}"),
            &format!("--allow-host={a}"),
            "--add-host=a.test:127.0.0.1",
            "--add-host=b.test:127.0.0.1",
        ];
        project.sh(&options, &text).succeeded()
    };
    let network = |words: &str| {
        project
            .ai_sandbox(&Vec::from_iter(
                ["network"].into_iter().chain(words.split(' ')),
            ))
            .succeeded()
    };
    assert_eq!(statuses(), "418\n403\n");
    project
        .sh(&["--name", &name], "ai-sandbox network allow b.test")
        .was_refused("gate.network");
    network(&format!("allow {b} --save"));
    network(&format!("deny {a} --name {name}"));
    assert_eq!(statuses(), "403\n418\n");
    assert_eq!(network("list"), format!("allow  {b}\ndeny   {a}\n"));
    assert!(
        project
            .ai_sandbox(&["run", "--dry-run", "true"])
            .succeeded()
            .contains(&format!("--allow-host={b}"))
    );

    project.ai_sandbox(&["run", "--stop", &name]).succeeded();
    assert!(
        project
            .ai_sandbox(&["run", "--list"])
            .succeeded()
            .contains(&format!("{name}  exited"))
    );
    assert_eq!(statuses(), "403\n418\n");
}

fn entering_makes_no_call_of_the_engine(engine: Engine) {
    let (project, name) = (Project::new(engine), unique_name());
    project.init_repository();
    project
        .sh(&["--name", &name], "echo first >/tmp/kept")
        .succeeded();
    let calls = project.calls();
    assert_holds(&calls, &format!("--name=ai-sandbox-{name}"));

    let entered = project.sh(&["--name", &name], "cat /tmp/kept");
    assert_eq!(entered.succeeded(), "first\n");
    assert_eq!(project.calls(), calls);
}

fn one_whose_container_was_killed_starts_again(engine: Engine) {
    let (project, name) = (Project::new(engine), unique_name());
    project
        .sh(&["--name", &name], "touch /tmp/gone ~/kept")
        .succeeded();
    project
        .client(&["kill", &format!("ai-sandbox-{name}")])
        .succeeded();
    wait_until(|| {
        project
            .ai_sandbox(&["run", "--list"])
            .succeeded()
            .contains("  exited  ")
    });

    let again = project.sh(&["--name", &name], "test ! -e /tmp/gone && ls ~");
    assert_eq!(again.stderr, "");
    assert_eq!(again.succeeded(), "kept\n");
}

#[test]
fn options_that_differ_are_an_error() {
    let (project, name) = (Project::new(Engine::Native), unique_name());
    let enter = |option: &str| project.sh(&["--name", &name, option], "true");
    enter("--tmp-size=8m").succeeded();
    enter("--tmp-size=8m").succeeded();
    enter("--network=allowlist").succeeded();
    enter("--network=none").was_an_error("was made with --network=allowlist");
    enter("--tmp-size=9m").was_an_error("was made with --tmp-size=8m");
    enter("--allow-host=a.test").was_an_error("was made with no --allow-host");
}

#[test]
#[ignore = "needs root and podman"]
fn a_container_keeps_its_limits_and_its_image() {
    let (project, name) = (Project::new(Engine::Podman), unique_name());
    let enter = |options: &[&str], program: &str| {
        project.ai_sandbox(&[&["run", "--name", &name], options, &["--", program]].concat())
    };
    enter(
        &["--base", &project.image, "--agent=none", "--memory=1g"],
        "true",
    )
    .succeeded();
    enter(&["--memory=1g", "--network=allowlist"], "true").succeeded();
    for (option, cause) in [
        ("--memory=2g", "was made with --memory=1g"),
        ("--update", "keeps its image"),
    ] {
        enter(&[option], "true").was_an_error(cause);
    }
    enter(&[], "claude").was_an_error("was made without claude");
}

#[test]
#[ignore = "needs root and podman"]
fn podman_behind_a_docker_script() {
    let project = Project::new(Engine::Podman);
    fs::rename(project.path("bin/podman"), project.path("bin/docker")).unwrap();
    assert_eq!(
        project
            .sh(&["--tmp-size=8m"], "df --output=size /tmp | tail -1")
            .succeeded()
            .trim(),
        "8192"
    );
    assert_holds(&project.calls(), "--http-proxy=false");
}
