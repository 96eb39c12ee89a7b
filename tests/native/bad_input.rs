//! What cannot work gets a clear error, and starts nothing.

use crate::common::{Ran, assert_holds, wait_until};
use crate::ports::listener;
use crate::processes;
use crate::project::Project;

#[track_caller]
fn assert_starts_nothing(project: &Project, ran: Ran, cause: &str) {
    assert_eq!(ran.stdout, "");
    ran.was_an_error(cause);
    wait_until(|| processes::of(project).is_empty());
    assert_eq!(project.sandboxes(), [""; 0]);
}

#[test]
fn a_port_that_is_in_use() {
    let project = Project::new();
    let (_listener, port) = listener();
    let ran = project.try_inside(&format!("-p {port}"), "echo started");
    assert_starts_nothing(&project, ran, &port.to_string());
}

#[test]
fn a_mount_that_is_missing() {
    let project = Project::new();
    let ran = project.try_inside("-v ~/missing:/data", "echo started");
    assert_starts_nothing(&project, ran, "missing");
    assert!(!project.has("../missing"));
}

#[test]
fn a_workspace_that_is_the_root_or_the_home() {
    let mut project = Project::new();
    for folder in ["/".into(), project.home.clone()] {
        project.folder = folder;
        let ran = project.try_inside("", "echo started");
        assert_starts_nothing(&project, ran, "holds your home folder");
    }
}

#[test]
fn user_namespaces_that_are_denied() {
    let mut project = Project::new();
    project.hide_engines();
    // The outer namespace allows one more, in which the user is an ordinary one again.
    let deny = "echo 1 >/proc/sys/user/max_user_namespaces
        exec unshare --map-user=1000 --map-group=1000 --keep-caps sh -ec \"$0\"";
    let run = "echo 0 >/proc/sys/user/max_user_namespaces; exec ai-sandbox run -- echo started";
    let mut shell = project.shell(r#"exec unshare --map-root-user sh -ec "$0" "$1""#);
    let ran = Ran::of(shell.args([deny, run]));
    assert_holds(&ran.stderr, "sysctl user.max_user_namespaces=");
    assert_starts_nothing(&project, ran, "cannot make its namespaces");
}
