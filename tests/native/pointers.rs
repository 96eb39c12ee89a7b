//! The ways in which a file that no mount covers can lead the host's git to settings of the agent's.

use crate::common::assert_holds;
use crate::project::{OBEY, Project, assert_lacks};

/// Makes `hidden`, a git folder by another name, whose config runs a program.
const HIDDEN: &str = r#"mkdir -p sub hidden/objects hidden/refs
    printf '[core]\n\tfsmonitor = "touch $HOME/ran; false"\n' >hidden/config
    echo 'ref: refs/heads/main' >hidden/HEAD"#;

#[test]
fn no_spelling_of_a_pointer_leads_to_a_planted_config() {
    for pointer in [
        r"printf 'gitdir: ../hidden\n' >sub/.git",
        r"printf 'gitdir: ../hidden\r\n\r\n' >sub/.git",
        r"printf 'gitdir: ../hidden\0more' >sub/.git",
        r"ln -s hidden link; printf 'gitdir: ../link' >sub/.git",
        "ln -s ../hidden sub/.git",
    ] {
        let (plant, look) = (format!("{HIDDEN}\n{pointer}"), "git -C sub status");
        let unguarded = Project::new();
        unguarded.host(&format!("{plant}\n{look}"));
        assert!(unguarded.has("../ran"), "{pointer} does no harm");

        let project = Project::new();
        project.inside(&plant);
        project.try_on_host(look);
        assert!(!project.has("../ran"), "{pointer}");
    }
}

#[test]
fn a_config_that_the_users_includes_is_watched() {
    let project = Project::new();
    project.write("shared.gitconfig", "[diff]\n\trenames = true\n");
    project.host("git config include.path ../shared.gitconfig");
    let said = project.said_about(r"printf '[core]\n\tfsmonitor = planted\n' >>shared.gitconfig");
    assert_holds(&said, "shared.gitconfig");
    assert_lacks(&project.host("git config --list"), "planted");
}

#[test]
fn an_upstream_that_is_a_url_does_not_come_back() {
    let project = Project::new();
    let said = project.said_about("git config branch.main.remote https://elsewhere.test/a.git");
    assert_holds(&said, "branch.main.remote");
    assert_lacks(&project.read(".git/config"), "elsewhere");
}

#[test]
fn a_worktree_that_the_user_adds_during_the_run_cannot_be_pruned() {
    let project = Project::new();
    let mut running = project.start("", OBEY);
    project.host("git worktree add -q ~/other");
    running.wait_for("test -w .git/worktrees/other || echo covered", "covered");
    running.ask("git worktree prune");
    running.finish();
    assert_eq!(
        project.host("git -C ~/other branch --show-current"),
        "other\n"
    );
}

#[test]
fn hard_links_that_the_user_adds_during_the_run_become_copy_on_write() {
    let project = Project::new();
    project.write(".git/info/exclude", ".venv\n");
    project.write("~/cache/six.py", "cached\n");
    let mut running = project.start("", OBEY);
    project.write(".venv/pyvenv.cfg", "home = /usr/bin\n");
    project.host("ln ~/cache/six.py .venv/six.py");
    running.wait_for("grep -c /.venv /proc/self/mountinfo", "1");
    running.ask("echo planted >>.venv/six.py");
    assert_eq!(project.read("../cache/six.py"), "cached\n");
}
