//! The repository's config in a container, where it is the host's own file unless it holds a login.

use std::fs;

use crate::common::{Ran, assert_holds};
use crate::project::{Engine, Project, start_until_ready};

with_each_engine!(
    one_with_a_login_is_a_read_only_copy_without_it,
    the_container_is_stopped_when_the_host_replaces_one_with_a_login,
);

/// The status of a command that SIGTERM has ended.
const TERMINATED: i32 = 143;
const OFFLINE: &[&str] = &["--network=none"];

fn hosts_config(project: &Project) -> String {
    fs::read_to_string(project.folder.join(".git/config")).unwrap()
}

fn project_with_a_login(engine: Engine) -> Project {
    let project = Project::new(engine);
    project.init_repository();
    project
        .on_host("git remote add origin https://me:made-up-token@forge.test/a/b.git")
        .succeeded();
    project
}

#[test]
#[ignore = "needs root and podman"]
fn a_setting_that_runs_something_works_inside_and_stays_there() {
    let project = Project::new(Engine::Podman);
    project.init_repository();
    let before = hosts_config(&project);
    let text = "set -e
        git config core.fsmonitor 'touch /tmp/ran; false'
        cp .git/config seen
        git status >/dev/null
        ls /tmp/ran";
    let ran = project.sh(OFFLINE, text);
    assert!(!ran.stderr.contains("could make your git run"), "{ran:#?}");
    assert_eq!(ran.succeeded(), "/tmp/ran\n");
    let during = fs::read_to_string(project.folder.join("seen")).unwrap();
    assert_eq!(during, before, "it was in the host's file for a time");
    assert_eq!(hosts_config(&project), before);
}

fn one_with_a_login_is_a_read_only_copy_without_it(engine: Engine) {
    let project = project_with_a_login(engine);
    let before = hosts_config(&project);
    let ran = project.sh(OFFLINE, "cat .git/config; echo '# more' >>.git/config");
    assert_holds(&ran.stdout, "forge.test/a/b.git");
    assert!(!ran.stdout.contains("made-up-token"), "{ran:#?}");
    assert_holds(&ran.stderr, "a read-only copy without it");
    assert_holds(&ran.stderr, "Read-only file system");
    assert_eq!(hosts_config(&project), before);
}

fn the_container_is_stopped_when_the_host_replaces_one_with_a_login(engine: Engine) {
    let project = project_with_a_login(engine);
    let text = "echo ready; sleep 120; echo survived";
    let run = start_until_ready(project.run(OFFLINE).args(["sh", "-c", text]));
    project.on_host("git config pull.rebase true").succeeded();

    let ran = Ran::from(run.wait_with_output().unwrap());
    assert_eq!((ran.code, &*ran.stdout), (Some(TERMINATED), ""), "{ran:#?}");
    assert_holds(
        &ran.stderr,
        ".git/config was replaced during the run, so it was exposed, and the sandbox was stopped",
    );
    assert_holds(&hosts_config(&project), "made-up-token");
    assert_holds(&hosts_config(&project), "rebase = true");
    project.assert_nothing_is_left();
}
