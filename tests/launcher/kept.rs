//! A kept sandbox: its options, its hosts while it runs, and how it stops.

use std::fs;

use crate::common::{Ran, installed};
use crate::hosts::Hosts;
use crate::project::{Engine, Project, unique_name};

with_each_engine!(its_hosts_can_change);

fn its_hosts_can_change(engine: Engine) {
    let (project, _hosts, name) = (Project::new(engine), Hosts::start(), unique_name());
    let statuses = || {
        let text = "for host in a.test b.test; do curl -so /dev/null -w '%{http_code} ' http://$host; done";
        project
            .sh(&["--name", &name, "--allow-host=a.test"], text)
            .succeeded()
    };
    let network = |words: &str| {
        project
            .ai_sandbox(&Vec::from_iter(
                ["network"].into_iter().chain(words.split(' ')),
            ))
            .succeeded()
    };
    assert_eq!(statuses(), "204 403 ");
    project
        .sh(&["--name", &name], "ai-sandbox network allow b.test")
        .was_refused("gate.network");
    network("allow b.test --save");
    network(&format!("deny a.test --name {name}"));
    assert_eq!(statuses(), "403 204 ");
    assert_eq!(network("list"), "allow  b.test\ndeny   a.test\n");
    assert!(
        project
            .ai_sandbox(&["run", "--dry-run", "true"])
            .succeeded()
            .contains("--allow-host=b.test")
    );

    project.ai_sandbox(&["run", "--stop", &name]).succeeded();
    assert!(
        project
            .ai_sandbox(&["run", "--list"])
            .succeeded()
            .contains(&format!("{name}  exited"))
    );
    assert_eq!(statuses(), "403 204 ");
}

#[test]
#[ignore = "needs root and podman"]
fn options_that_differ_are_an_error() {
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
        ("--network=none", "was made with --network=allowlist"),
        ("--memory=2g", "was made with --memory=1g"),
        ("--allow-host=a.test", "was made with no --allow-host"),
        ("--update", "keeps its image"),
    ] {
        enter(&[option], "true").was_an_error(cause);
    }
    enter(&[], "claude").was_an_error("was made without claude");
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_one_that_the_first_release_made_can_be_listed_and_removed() {
    let (project, name) = (Project::new(Engine::Podman), unique_name());
    let mut released = project.command(installed("release-27355de").join("ai-sandbox"));
    released.args([
        "run",
        "--image",
        &project.image,
        "--proxy-image",
        &project.image,
        "--name",
        &name,
    ]);
    Ran::of(released.args(["--", "true"])).succeeded();

    assert!(
        project
            .ai_sandbox(&["run", "--list"])
            .succeeded()
            .contains(&name)
    );
    project
        .sh(&["--name", &name], "true")
        .was_an_error("has no record of its options");
    project.ai_sandbox(&["run", "--remove", &name]).succeeded();
    project.assert_nothing_is_left();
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
    assert!(project.calls().contains("--disable-dns"));
}

#[test]
#[ignore = "needs root and podman"]
fn a_firewall_that_drops_the_gateways_traffic_is_named() {
    let project = Project::new(Engine::Podman);
    // This is what dockerd does to the machine.
    let drop = "echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables; iptables -P FORWARD DROP";
    Ran::of(std::process::Command::new("sh").args(["-ec", drop])).succeeded();
    project.sh(&[], "true").was_an_error("use --engine docker");
}
