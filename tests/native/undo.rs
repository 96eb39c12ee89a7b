//! `undo` on disk: files, branches and the index.

use crate::common::assert_holds;
use crate::project::Project;

/// All that git says about a working tree.
const STATE: &str =
    "git for-each-ref refs/heads refs/tags; git symbolic-ref -q HEAD || git rev-parse HEAD
    git status --porcelain; git diff; git diff --cached; git fsck --no-dangling";

/// Checks that an undo gives back all of the state from before a run, and that undoing it gives back the run's.
#[track_caller]
fn assert_goes_there_and_back(project: &Project, text: &str) {
    let before = project.host(STATE);
    project.inside(text);
    let after = project.try_on_host(STATE).stdout;
    assert_ne!(before, after);
    project.host("ai-sandbox undo");
    assert_eq!(project.host(STATE), before, "{text}");
    project.host("ai-sandbox undo");
    assert_eq!(project.try_on_host(STATE).stdout, after, "{text}");
}

fn project_with_unfinished_work() -> Project {
    let project = Project::new();
    project.host(
        "git branch old; git switch -qc rival; echo rival >file; git commit -qam Rival; git switch -q main
        echo staged >new; git add new; echo edited >>new; echo untracked >notes",
    );
    project
}

#[test]
#[ignore = "takes over five seconds"]
fn whatever_a_run_does_to_the_repository_goes_back() {
    for text in [
        "echo work >file; git add -A; git commit -qm Work",
        "git switch -qc fix; git commit -qam Work; git tag v1; git branch -qD old; git branch old/new",
        "git switch -q --detach; git commit -qam Work",
        "git stash -qu; git switch -q rival; git commit -q --amend -m Other; git gc -q",
        "echo mine >file; git commit -qam Mine; git merge rival || true",
        "git rm -q --cached file; mv new moved; git init -q nested; git -C nested commit -qm Nested --allow-empty",
    ] {
        assert_goes_there_and_back(&project_with_unfinished_work(), text);
    }
}

#[test]
fn a_destroyed_repository_comes_back() {
    let project = project_with_unfinished_work();
    let before = project.host(STATE);
    for text in [
        "rm -rf ./* .git || true",
        "rm -rf .git/objects/*",
        "echo x >.git/index; echo y >file",
    ] {
        project.inside(text);
        project.host("ai-sandbox undo");
        assert_eq!(project.host(STATE), before, "{text}");
    }
}

#[test]
fn a_linked_worktree_goes_back_and_leaves_the_others_alone() {
    let mut project = Project::new();
    project.host("git worktree add -q ../linked");
    project.folder.set_file_name("linked");
    assert_goes_there_and_back(&project, "echo work >file; git commit -qam Work");

    let mut running = project.start("", "echo ready; cat; echo more >file; git commit -qam More");
    project.host("cd ../app; echo mine >mine; git add mine; git commit -qm Mine");
    running.finish().succeeded();
    project.host("ai-sandbox undo");
    let logs = "git log -1 --format=%s; cd ../app; git log -1 --format=%s; git status --short";
    assert_eq!(project.host(logs), "Work\nMine\n");
}

#[test]
fn later_edits_stay_and_a_conflict_is_named() {
    let project = Project::new();
    project.host("seq 9 >apart; seq 9 >same");
    project.inside("sed -i s/2/run/ apart same; echo run >added; rm file");
    let run = project.last_run();
    project.host("sed -i s/8/mine/ apart; sed -i 's/run/mine/; s/8/mine/' same; echo mine >mine");
    project.inside("echo later >by-another-run");

    let same = project.read("same");
    let preview = project.try_on_host(&format!("ai-sandbox undo {run} --dry-run"));
    assert_holds(&preview.stderr, "cannot be told from the agent's");
    assert_holds(&preview.stdout, "same, which has been changed again");
    assert!(project.has("added"));
    project.host(&format!("ai-sandbox undo {run}"));
    assert_eq!(project.read("apart"), "1\n2\n3\n4\n5\n6\n7\nmine\n9\n");
    assert_eq!(project.read("same"), same);
    assert_eq!(
        project.host("ls"),
        "apart\nby-another-run\nfile\nmine\nsame\n"
    );
    assert_holds(
        &project.host(&format!("ai-sandbox undo {run}")),
        "nothing to take back",
    );
}

#[test]
fn a_branch_with_later_commits_stays() {
    let project = Project::new();
    project.inside("echo run >file; git commit -qam Run");
    project.host("echo mine >mine; git add mine; git commit -qm Mine");
    assert_holds(&project.host("ai-sandbox undo"), "main, which has moved on");
    assert_eq!(
        project.host("git log --format=%s; git status --short; cat file"),
        "Mine\nRun\nBase\n M file\nbase\n"
    );
}

#[test]
fn what_was_staged_later_stays_staged() {
    let project = Project::new();
    project.inside("echo run >file; git commit -qam Run");
    project.host("echo mine >mine; git add mine; ai-sandbox undo; git reflog expire --expire=now --all; git gc -q --prune=now");
    assert_eq!(
        project.host("git log --format=%s; git status --short"),
        "Base\nA  mine\n"
    );
    assert_holds(&project.host("git log --all --format=%s"), "Run");
}

#[test]
fn paths_limit_an_undo_to_their_files() {
    let project = Project::new();
    project.inside("mkdir d; echo a >d/a; echo b >d/b; echo run >file; git commit -qam Run");
    let run = project.last_run();
    project
        .try_on_host("ai-sandbox undo -- typo")
        .was_an_error("was not changed by that run");
    project.host(&format!("cd d; ai-sandbox undo {run} -- a ../file"));
    assert_eq!(
        project.host("ls d; cat file; git log -1 --format=%s"),
        "b\nbase\nRun\n"
    );
}

#[test]
fn what_no_checkpoint_holds_is_left_and_named() {
    let project = Project::new();
    project.host("echo node_modules >.gitignore");
    project.inside("mkdir -p node_modules/a; echo a >node_modules/a/index.js; echo run >file");
    assert_holds(
        &project.host("ai-sandbox undo"),
        "node_modules, which the checkpoints do not hold",
    );
    assert!(project.has("node_modules/a/index.js"));

    project
        .try_inside("--no-checkpoints", "echo run >file; git commit -qam Run")
        .succeeded();
    assert_holds(&project.host("ai-sandbox undo"), "took no checkpoints");
    assert_eq!(
        project.host("git log -1 --format=%s; git status --short file"),
        "Run\n"
    );
}

#[test]
fn a_clones_branches_go_and_come_back() {
    let project = Project::new();
    let name = project.detach(
        "--clone --name work",
        "git switch -qc fix; echo run >file; git commit -qam Run",
    );
    project.attach(&name).succeeded();
    let branches = "git for-each-ref --format='%(refname:short)' refs/remotes";
    project.host("ai-sandbox undo work");
    assert_eq!(project.host(branches), "");
    project.host("ai-sandbox undo");
    assert_eq!(project.host(branches), "sandbox/work/fix\n");
    assert_eq!(
        project
            .try_inside("--name work", "git status --short; cat file")
            .succeeded(),
        "run\n"
    );
}

#[test]
fn an_agent_can_neither_undo_nor_prune() {
    let project = Project::new();
    for command in ["undo", "prune"] {
        let ran = project.try_on_host(&format!("ai-sandbox exec -- ai-sandbox {command}"));
        ran.was_refused(&format!("gate.{command}"));
    }
}

#[test]
fn a_link_among_the_refs_leads_no_undo_out_of_the_folder() {
    let project = Project::new();
    project.host("git clone -q . ../other; git -C ../other branch precious");
    let before = project.host("cd ../other; git for-each-ref; cat .git/logs/HEAD");
    let said = project.said_about(
        "ln -s ~/other/.git/refs/heads .git/refs/heads/x; git commit -qm Work --allow-empty
        rm .git/logs/HEAD; ln -s ~/other/.git/logs/HEAD .git/logs/HEAD",
    );
    assert_holds(&said, "refs/heads/x");
    project.host("ai-sandbox undo");
    assert_eq!(
        project.host("cd ../other; git for-each-ref; cat .git/logs/HEAD"),
        before
    );
    assert_eq!(project.host("git log --format=%s"), "Base\n");
}

#[test]
fn a_stash_that_the_run_has_popped_comes_back() {
    let project = Project::new();
    project.host("echo unfinished >file; git stash -qm Mine");
    project.inside("git stash pop -q");
    assert_holds(&project.host("ai-sandbox review"), "Mine");
    project.host("ai-sandbox undo");
    assert_eq!(project.read("file"), "base\n");
    assert_eq!(
        project.host("git stash list --format=%gs; git show stash:file"),
        "On main: Mine\nunfinished\n"
    );
}

#[test]
fn what_the_user_has_built_on_stays_whole() {
    let project = Project::new();
    project.inside(
        "git branch feature; git init -q lib; cd lib; echo 1 >one; git add .; git commit -qm One",
    );
    project.host(
        "git worktree add -q .trees/feature feature; git -C lib commit -qm Two --allow-empty",
    );
    let said = project.host("ai-sandbox undo");
    assert_holds(&said, "feature, which is checked out");
    assert_holds(&said, "lib, which has been changed again");
    assert_eq!(
        project.host("git -C lib status -s; git log --format=%s feature"),
        "Base\n"
    );
}

#[test]
fn one_path_after_another_is_taken_back_from_the_same_run() {
    let project = Project::new();
    project.inside("touch x y z");
    project.host("ai-sandbox undo -- x; ai-sandbox undo -- y");
    assert!(
        !project
            .host("ai-sandbox review --since 1h")
            .contains("has been undone")
    );
    assert_eq!(project.host("ls"), "file\nz\n");
    project.host("ai-sandbox undo");
    assert_eq!(project.host("ls"), "file\n");
}

#[test]
fn a_name_means_this_projects_run_and_another_project_is_named() {
    let project = Project::new();
    let job = "ai-sandbox run --name job -- touch made; ai-sandbox run --remove job";
    project.host(&format!(
        "{job}; mkdir ../other ../third; cd ../other; {job}"
    ));
    project.host("ai-sandbox undo job");
    assert!(!project.has("made") && project.has("../other/made"));
    assert_holds(
        &project.host("cd ../third; ai-sandbox undo job --dry-run"),
        " ago in /",
    );
}
