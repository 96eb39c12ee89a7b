//! No Unix socket of the host's answers inside, and the agent's own do.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::thread;

use crate::common::wait_until;
use crate::project::{OBEY, Project};

/// Listens at a path from the workspace, and proves that the user gets an answer there.
fn listen(project: &Project, path: &str) {
    let socket = project.folder.join(path);
    let listener = UnixListener::bind(&socket).unwrap();
    fs::set_permissions(socket, Permissions::from_mode(0o777)).unwrap();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ = client.write_all(b"host");
        }
    });
    assert_eq!(project.host(&format!("probe ask {path}")), "host\n");
}

#[test]
fn one_in_a_folder_on_the_path_does_not_answer() {
    let mut project = Project::with_probe();
    project.write_script("~/tools/tool", "probe ask ~/tools/daemon");
    project.put_on_path("tools");
    listen(&project, "../tools/daemon");
    assert_eq!(project.inside("tool"), "no answer\n");
}

#[test]
fn one_in_the_workspace_does_not_answer() {
    let project = Project::with_probe();
    project.host("mkdir deep ignored; echo ignored >.gitignore");
    let sockets = ["daemon", "deep/daemon", "ignored/daemon", ".git/daemon"];
    for socket in sockets {
        listen(&project, socket);
    }
    let answers = project.inside(&format!(
        "for socket in {}; do probe ask $socket; done",
        sockets.join(" ")
    ));
    assert_eq!(Vec::from_iter(answers.lines()), ["no answer"; 4]);
}

#[test]
fn one_that_is_made_during_the_run_is_hidden() {
    let project = Project::with_probe();
    let mut running = project.start("", OBEY);
    listen(&project, "daemon");
    running.wait_for("probe ask daemon", "no answer");
    assert_eq!(project.host("probe ask daemon"), "host\n");
}

#[test]
fn the_agents_own_answers() {
    let project = Project::with_probe();
    let mut running = project.start(
        "",
        &format!("probe serve own agent | read -r ready &\n{OBEY}"),
    );
    wait_until(|| project.has("own"));
    // Once this one is hidden, the supervisor has dealt with the earlier one too.
    listen(&project, "daemon");
    running.wait_for("probe ask daemon", "no answer");
    assert_eq!(running.ask("probe ask own"), "agent");
}

#[test]
fn a_stale_ones_name_can_be_used_again() {
    let project = Project::with_probe();
    project.host("mkfifo ~/ready; probe serve stale host >~/ready & read -r ready <~/ready; kill $!; wait; test -S stale");
    let serve = "rm stale; mkfifo /tmp/ready; probe serve stale agent >/tmp/ready & read -r ready </tmp/ready; probe ask stale";
    assert_eq!(project.inside(serve), "agent\n");
}
