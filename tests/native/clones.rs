//! What a clone has of the user's, and what it has not.

use crate::common::assert_holds;
use crate::project::{OBEY, Project, assert_lacks};

fn in_clone(project: &Project, text: &str) -> String {
    project.try_inside("--clone", text).succeeded()
}

#[test]
fn no_object_of_a_stash_or_a_save_is_in_reach() {
    let project = Project::new();
    project.host(
        "echo stashed >file; git stash -q
        echo saved >file; ai-sandbox exec -- git restore file 2>&1
        echo staged >file; git add file; git branch other $(git commit-tree -m Other main^{tree})",
    );
    let all = "git cat-file --batch-all-objects --batch | tr -d '\\0'
        git -C /var/lib/ai-sandbox/source cat-file --batch-all-objects --batch | tr -d '\\0'";
    let seen = in_clone(&project, all);
    assert_holds(&seen, "Other");
    for hidden in ["stashed", "saved", "staged"] {
        assert_lacks(&seen, hidden);
    }
}

#[test]
fn a_clone_stays_whole_when_the_user_rewrites_and_prunes() {
    let project = Project::new();
    in_clone(&project, "git commit -qm First --allow-empty");
    project.host(
        "git update-ref -d refs/remotes/sandbox/main; echo other >file; git commit -qam Other --amend
        git reflog expire --expire=now --all; git gc -q --prune=now",
    );
    let log = in_clone(
        &project,
        "git fsck; git log --format=%s; git log --format=%s host/main",
    );
    assert_eq!(log, "First\nBase\nOther\n");
}

#[test]
fn a_shallow_a_detached_and_a_sha256_repository_are_cloned() {
    for set_up in [
        "git commit -qm Second --allow-empty; git clone -q --depth 1 file://$PWD ../next; rm -rf .git; mv ../next/.git .",
        "git switch -q --detach; git commit -qm Second --allow-empty",
        "rm -rf .git; git init -q --object-format=sha256; git add .; git commit -qm Second",
    ] {
        let project = Project::new();
        project.host(set_up);
        let name = project.detach(
            "--clone",
            "git switch -qc fix; echo new >file; git commit -qam Fix",
        );
        project.attach(&name).succeeded();
        let log = project.host(&format!("git log -2 --format=%s sandbox/{name}/fix"));
        assert_eq!(log, "Fix\nSecond\n", "{set_up}");
    }
}

fn rebuildable_folders_appear_copy_on_write_in(project: Project) {
    project.write("node_modules/a/index.js", "installed\n");
    project.write("web/node_modules/b/index.js", "nested\n");
    project.write("web/page", "");
    project.write("data/private", "");
    project.write(".venv/.env", "API_TOKEN=made-up-value-of-a-token\n");
    project.host("git add web/page; git commit -qm Web; printf 'node_modules\\ndata\\n.venv\\n' >.git/info/exclude");
    let text = "cat node_modules/a/index.js web/node_modules/b/index.js; ls -A; git status --short
        echo changed >node_modules/a/index.js; rm -r web/node_modules/b; echo new >web/other";
    assert_eq!(
        in_clone(&project, text),
        "installed\nnested\n.git\nfile\nnode_modules\nweb\n"
    );
    assert_eq!(
        project.host("cat node_modules/a/index.js web/node_modules/b/index.js"),
        "installed\nnested\n"
    );
    assert_eq!(
        in_clone(&project, "cat node_modules/a/index.js; ls web/node_modules"),
        "changed\n"
    );
}

#[test]
fn rebuildable_folders_appear_copy_on_write() {
    rebuildable_folders_appear_copy_on_write_in(Project::new());
}

#[test]
#[ignore = "needs root"]
fn rebuildable_folders_appear_copy_on_write_under_root() {
    rebuildable_folders_appear_copy_on_write_in(Project::of_root());
}

#[test]
fn a_concurrent_clone_is_a_fresh_one_that_can_be_entered_again() {
    let project = Project::new();
    let mut first = project.start("--clone", OBEY);
    first.ask("git switch -qc one; echo first >draft");
    let second = project.try_inside(
        "--clone",
        "test ! -e draft; git switch -qc two; git commit -qm Two --allow-empty; echo second >draft",
    );
    let id = project.last_run();
    assert_holds(&second.stderr, &format!("--clone --name {id}"));
    first.ask("git commit -qm One --allow-empty");
    first.finish().succeeded();

    let subjects = project.host(
        "git for-each-ref --format='%(refname:short) %(subject)' refs/remotes --sort=subject",
    );
    assert_eq!(
        subjects,
        format!("sandbox/main Base\nsandbox/one One\nsandbox/{id}/two Two\n")
    );
    assert_eq!(
        project
            .try_inside(&format!("--clone --name {id}"), "cat draft")
            .succeeded(),
        "second\n"
    );
    assert_eq!(in_clone(&project, "cat draft"), "first\n");
}

#[test]
fn a_branch_comes_back_although_its_name_is_in_the_way() {
    let project = Project::new();
    in_clone(
        &project,
        "git switch -qc work; git commit -qm Shared --allow-empty",
    );
    let named = project.try_inside("--clone --name work", "git commit -qm Named --allow-empty");
    assert_holds(&named.stderr, "sandbox-work/main");
    assert_eq!(
        project
            .host("git log -1 --format=%s sandbox/work; git log -1 --format=%s sandbox-work/main"),
        "Shared\nNamed\n"
    );
}

#[test]
fn a_fresh_clone_goes_only_if_nothing_is_in_it() {
    let project = Project::new();
    project.host("echo '*.log' >.gitignore; git add .; git commit -qm Ignore");
    let clones = || project.host("ls ~/.local/state/ai-sandbox/volumes");
    for (text, stays) in [
        ("git status", false),
        ("echo result >out.log", true),
        ("echo work >file; git stash -q", true),
    ] {
        for options in ["--clone", "--clone --no-checkpoints"] {
            let name = project.detach(options, text);
            project.attach(&name).succeeded();
            assert_eq!(clones().contains(&name), stays, "{options} {text}");
        }
    }
}

#[test]
fn a_run_in_a_subfolder_starts_there() {
    let mut project = Project::new();
    project.write("web/page", "page\n");
    project.host("git add .; git commit -qm Web");
    project.folder.push("web");
    in_clone(&project, "echo changed >page; echo changed >../file");
    project.host("ai-sandbox undo -- page");
    assert_eq!(
        in_clone(&project, "cat page ../file; touch other"),
        "page\nchanged\n"
    );
}
