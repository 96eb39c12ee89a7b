//! `prune` removes what is stale, and asks before it removes the only copy of any work.

use ai_sandbox_support::clock::AHEAD;

use crate::common::assert_holds;
use crate::project::{OBEY, Project, assert_lacks};
use crate::terminal::Terminal;

const COMMIT: &str = "git switch -qc fix; echo work >file; git commit -qam Work";

/// A project with no engine, whose images belong to other tests too.
fn project() -> Project {
    let mut project = Project::new();
    project.hide_engines();
    project
}

fn stored(project: &Project) -> String {
    project.host("cd ~/.local/state/ai-sandbox; ls volumes runs projects/*")
}

fn finished_clone(project: &Project, text: &str) -> String {
    let name = project.detach("--clone", text);
    project.attach(&name).succeeded();
    name
}

#[test]
fn a_clone_goes_unasked_only_if_all_its_work_is_in_the_repository() {
    let project = project();
    let [back, uncommitted, unreferenced] = [
        COMMIT,
        "echo draft >draft",
        "git commit -qm Only --allow-empty",
    ]
    .map(|text| finished_clone(&project, text));
    project.host(&format!(
        "git update-ref -d refs/remotes/sandbox/{unreferenced}/main"
    ));
    let has_clone = |name: &str| stored(&project).contains(&format!("-clone-{name}\n"));

    project.host("ai-sandbox prune --dry-run");
    assert!(has_clone(&back));
    assert_holds(
        &project.host("ai-sandbox prune"),
        &format!("--clone --name {uncommitted}"),
    );
    assert_eq!(
        [&back, &uncommitted, &unreferenced].map(|name| has_clone(name)),
        [false, true, true]
    );
    project
        .try_inside(
            &format!("--clone --name {uncommitted}"),
            "git fsck; cat draft",
        )
        .succeeded();

    let mut terminal = Terminal::with_shell(&project, "ai-sandbox prune");
    terminal.until("Remove it? [y/N] ");
    terminal.press("y\n");
    terminal.rest();
    assert_eq!(
        [&uncommitted, &unreferenced].map(|name| has_clone(name)),
        [true, false]
    );
}

#[test]
fn all_removes_everything_but_work_and_what_is_in_use() {
    let project = project();
    finished_clone(
        &project,
        &format!("{COMMIT}; mkdir -p ~/.cache; echo x >~/.cache/x"),
    );
    let mut running = project.start("", OBEY);
    assert_holds(&project.host("ai-sandbox prune --all"), "in use");
    assert_eq!(running.ask("cat ~/.cache/x"), "x");
    running.finish().succeeded();

    project.host("ai-sandbox prune --all");
    let left = stored(&project);
    assert_holds(&left, "\nruns:\n\nvolumes:\n");
    assert!(
        left.ends_with("volumes:\n") && left.contains("checkpoints") && !left.contains("objects"),
        "{left}"
    );
    assert_eq!(
        project
            .try_inside("--clone", "git fsck; cat file")
            .succeeded(),
        "base\n"
    );

    project.inside("echo thesis >~/thesis");
    assert_holds(&project.host("ai-sandbox prune --all"), "has thesis");
    assert_eq!(project.inside("cat ~/thesis"), "thesis\n");
}

#[test]
fn old_records_go_and_so_does_the_home_of_a_project_that_is_gone() {
    let mut project = project();
    project.inside("echo work >file");
    let run = project.last_run();
    project.host("ai-sandbox prune");
    assert_holds(&stored(&project), "-home");

    project.folder.pop();
    project.host("rm -rf app");
    project.set(AHEAD, &(31 * 24 * 60 * 60).to_string());
    assert_holds(
        &project.host("ai-sandbox prune"),
        "may be the only copy of the project",
    );
    let left = stored(&project);
    assert_lacks(&left, "-home");
    assert_lacks(&left, &run);
    assert_holds(&left, "checkpoints");
}

#[test]
fn work_that_only_a_returned_branch_has_survives_the_next_clone_of_that_name() {
    let project = Project::new();
    project.host(
        "ai-sandbox run --clone --name task -- git commit -qm Night --allow-empty
        ai-sandbox run --remove task; ai-sandbox prune
        ai-sandbox run --clone --name task -- true; ai-sandbox run --remove task",
    );
    assert_holds(&project.host("git log --all --format=%s"), "Night");
}

#[test]
fn work_that_git_status_does_not_show_is_asked_about() {
    for text in [
        "mkdir build; echo report >build/report.md",
        "git update-index --assume-unchanged file; echo work >file",
        "git update-ref refs/remotes/own/x $(git commit-tree -m Work HEAD^{tree})",
    ] {
        let project = Project::new();
        project.host("echo build >.gitignore; git add .; git commit -qm Ignore");
        project
            .attach(&project.detach("--clone --no-checkpoints", text))
            .succeeded();
        assert_holds(
            &project.host("ai-sandbox prune --dry-run"),
            "ask: its run has ended",
        );
    }
}
