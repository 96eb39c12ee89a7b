//! The kept sandboxes of earlier releases, which have a sidecar and networks of their own.

use crate::common::{Ran, assert_holds, installed};
use crate::project::{Engine, Project, unique_name};

/// Has a release make a kept sandbox with a file in its home, and returns the sandbox's name.
fn made_by(project: &Project, release: &str, options: &[&str]) -> String {
    let name = unique_name();
    let mut released = project.command(installed(release).join("ai-sandbox"));
    released.args(["run", "--image", &project.image, "--name", &name]);
    released.args(options);
    Ran::of(released.args(["--", "sh", "-c", "echo me >~/login"])).succeeded();
    assert_eq!(project.containers().len(), 2, "it has a sidecar");
    assert_holds(&networks(project), &name);
    name
}

fn networks(project: &Project) -> String {
    let listed = project.client(&["network", "ls", "--format={{.Name}}"]);
    listed.succeeded()
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_one_of_the_last_release_is_made_again_with_its_home() {
    let project = Project::new(Engine::Podman);
    let name = made_by(&project, "release-a374d40", &[]);
    let container = format!("ai-sandbox-{name}");
    let id = || {
        project
            .client(&["inspect", "--format={{.Id}}", &container])
            .succeeded()
    };
    let old_id = id();

    let entered = project.sh(&["--name", &name], "cat ~/login");
    assert_holds(&entered.stderr, "made again, with its home");
    assert_eq!(entered.succeeded(), "me\n");
    assert_ne!(id(), old_id, "the old container is left");
    assert_eq!(project.containers(), [container], "the sidecar is left");
    assert!(!networks(&project).contains(&name), "a network is left");
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_one_of_the_first_release_is_made_again_with_its_home() {
    let project = Project::new(Engine::Podman);
    let name = made_by(
        &project,
        "release-27355de",
        &["--proxy-image", &project.image],
    );
    let entered = project.sh(&["--name", &name], "cat ~/login");
    assert_eq!(entered.succeeded(), "me\n");
    assert_eq!(project.containers(), [format!("ai-sandbox-{name}")]);
    assert!(!networks(&project).contains(&name), "a network is left");
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_one_of_the_first_release_can_be_listed_and_removed() {
    let project = Project::new(Engine::Podman);
    let name = made_by(
        &project,
        "release-27355de",
        &["--proxy-image", &project.image],
    );
    let listed = project.ai_sandbox(&["run", "--list"]).succeeded();
    assert_holds(&listed, &format!("{name}  outdated"));

    project.ai_sandbox(&["run", "--remove", &name]).succeeded();
    project.assert_nothing_is_left();
    assert!(!networks(&project).contains(&name), "a network is left");
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_one_of_the_last_release_is_not_forgotten_while_its_engine_is_down() {
    let project = Project::new(Engine::Podman);
    let name = made_by(&project, "release-a374d40", &[]);
    let remove = || project.ai_sandbox(&["run", "--remove", &name]);
    project.install(Engine::Podman, "exit 1");
    remove().was_an_error("podman could not be reached");

    project.install(Engine::Podman, "");
    remove().succeeded();
    project.assert_nothing_is_left();
}
