//! git works on both sides, wherever the workspace is in its repository and wherever its worktrees are.

use crate::common::assert_holds;
use crate::project::{Project, assert_lacks};

/// Moves to a folder, and checks that a commit there comes back and a planted setting does not.
fn work_in(project: &mut Project, folder: &str) {
    project.folder.push(folder);
    project.inside(
        r#"test -z "$(git status --porcelain)"
        echo more >>file
        git add file
        git commit -qm Inside
        git config core.fsmonitor planted"#,
    );
    assert_eq!(
        project.host("git status --porcelain; git log -1 --format='%s %an'"),
        "Inside Owner\n"
    );
    assert_lacks(&project.host("git config --list"), "planted");
}

#[test]
fn the_workspace_is_a_linked_worktree() {
    let mut project = Project::new();
    project.host("git worktree add -q ../linked");
    work_in(&mut project, "../linked");
}

#[test]
fn the_workspace_is_a_submodule() {
    let mut project = Project::new();
    project.host("git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library vendor");
    work_in(&mut project, "vendor");
}

#[test]
fn the_workspace_is_a_subfolder() {
    let mut project = Project::new();
    project.host("mkdir part");
    work_in(&mut project, "part");
    assert_holds(
        &project.try_inside("", "echo more >>../file").stderr,
        "Read-only file system",
    );
}

#[test]
fn the_workspace_is_at_its_own_path_and_is_never_scratch() {
    let project = Project::new();
    assert_eq!(project.inside("pwd"), project.host("pwd"));
    project.write("file", "precious\n");
    project
        .try_inside("", "git reset --hard")
        .was_refused("git.reset.hard");
    assert_eq!(project.read("file"), "precious\n");
}

#[test]
fn a_worktree_that_the_agent_makes_works_on_the_host() {
    let project = Project::new();
    project.inside("git worktree add -q .trees/job -b job; echo draft >.trees/job/file");
    assert_eq!(
        project.host("git -C .trees/job status --short"),
        " M file\n"
    );
}

#[test]
fn the_users_other_worktree_cannot_be_pruned() {
    let project = Project::new();
    project.host("git worktree add -q ../mine; echo draft >../mine/file");
    project.inside("git worktree prune");
    assert_eq!(project.host("git -C ../mine status --short"), " M file\n");
}

#[test]
fn work_in_a_worktree_outside_the_workspace_is_kept_and_named() {
    for folder in ["/tmp/fix", "../fix"] {
        let project = Project::new();
        let said = project.said_about(&format!(
            "git worktree add -q {folder}; echo precious >{folder}/file"
        ));
        let (_, rest) = said.split_once("git worktree add FOLDER ").expect(&said);
        let name = rest.lines().next().unwrap();
        assert_eq!(
            project.host(&format!("git show {name}:file")),
            "precious\n",
            "{folder}"
        );
    }
}
