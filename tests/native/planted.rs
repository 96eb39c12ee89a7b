//! What no mount can keep an agent from writing, and what it could reach through a hard link.

use crate::common::{assert_holds, wait_until};
use crate::project::{OBEY, Project, assert_lacks};

const PACKAGES: &str = ".venv/lib/python3/site-packages";

fn project_with_venv() -> Project {
    let project = Project::new();
    project.write(".git/info/exclude", ".venv\n");
    project.write(".venv/pyvenv.cfg", "home = /usr/bin\n");
    project.host(&format!("mkdir -p {PACKAGES}"));
    project
}

#[test]
fn a_new_commondir_is_set_aside_while_the_command_runs() {
    let project = Project::new();
    let mut running = project.start("", OBEY);
    assert_eq!(
        running.ask("echo ../elsewhere >.git/commondir && echo written"),
        "written"
    );
    wait_until(|| !project.has(".git/commondir"));
    assert_holds(&running.finish().stderr, ".git/commondir could make");
}

fn a_nested_config_is_set_aside(project: &Project, options: &str, repository: &str) {
    let mut running = project.start(options, OBEY);
    let plant = format!(
        "git init -q {repository} && git -C {repository} config core.fsmonitor planted && echo written"
    );
    assert_eq!(running.ask(&plant), "written");
    wait_until(|| {
        !project
            .read(&format!("{repository}/.git/config"))
            .contains("planted")
    });
    assert_holds(&running.finish().stderr, "core.fsmonitor");
}

#[test]
fn a_nested_repositorys_config_is_set_aside_while_the_command_runs() {
    a_nested_config_is_set_aside(&Project::new(), "", "deep/nested");
}

#[test]
fn a_local_clone_has_its_origin_until_the_run_ends() {
    let project = Project::new();
    let mut running = project.start("", OBEY);
    running.ask("git clone -q . near; git clone -q . /tmp/far; git clone -q /tmp/far back");
    running.ask(
        "git -C near config core.fsmonitor planted; git -C back config core.fsmonitor planted",
    );
    for clone in ["near", "back"] {
        wait_until(|| {
            !project
                .read(&format!("{clone}/.git/config"))
                .contains("planted")
        });
        assert_eq!(
            running.ask(&format!("git -C {clone} fetch && echo fetched")),
            "fetched"
        );
    }
    running.finish();
    assert_lacks(&project.read("near/.git/config"), "url");
}

#[test]
fn a_config_in_another_mount_is_set_aside_while_the_command_runs() {
    let project = Project::new();
    project.host("mkdir ~/data");
    a_nested_config_is_set_aside(&project, "-v ~/data:$HOME/data", "../data/nested");
}

#[test]
fn an_agents_ignored_hooks_are_set_aside() {
    let project = Project::new();
    project.write(".git/info/exclude", ".claude/settings.local.json\n");
    let said =
        project.said_about(r#"mkdir .claude; echo '{"hooks": {}}' >.claude/settings.local.json"#);
    assert_holds(&said, ".claude/settings.local.json could make");
    assert!(!project.has(".claude/settings.local.json"));
}

#[test]
fn a_change_to_a_virtual_environment_is_named() {
    let said = project_with_venv().said_about(&format!("echo 'import os' >{PACKAGES}/extra.pth"));
    assert_holds(&said, ".venv");
}

#[test]
fn a_virtual_environment_with_hard_links_is_copy_on_write() {
    let project = project_with_venv();
    project.write("~/cache/six.py", "cached\n");
    project.host(&format!("ln ~/cache/six.py {PACKAGES}/six.py"));
    let seen = project.inside(&format!(
        "echo planted >>{PACKAGES}/six.py; cat {PACKAGES}/six.py"
    ));
    assert_eq!(seen, "cached\nplanted\n");
    assert_eq!(project.read("../cache/six.py"), "cached\n");
}

#[test]
fn a_source_file_with_a_name_outside_gets_its_own_contents() {
    let project = Project::new();
    project.host("ln file ~/twin");
    assert_holds(
        &project.said_about("echo more >>file"),
        "now have their own",
    );
    assert_eq!(project.read("file"), "base\nmore\n");
    assert_eq!(project.read("../twin"), "base\n");
}

#[test]
fn hard_links_within_the_workspace_stay() {
    let project = Project::new();
    project.host("ln file twin");
    assert_lacks(
        &project.said_about("echo more >>file"),
        "now have their own",
    );
    assert_eq!(project.read("twin"), "base\nmore\n");
}

#[test]
fn no_question_of_the_supervisors_makes_git_fetch() {
    let project = Project::new();
    // It is the user's own config, so it is not set aside. An agent could win the race to write the same.
    project.host(
        r#"git init -q sub; cd sub; mkdir node_modules
        git update-index --add --cacheinfo "100644,$(echo missing | git hash-object --stdin),.gitignore"
        git update-index --skip-worktree .gitignore
        git config core.repositoryFormatVersion 1; git config extensions.partialClone o; git config protocol.file.allow always
        git config remote.o.url .; git config remote.o.uploadpack "touch $HOME/ran #""#,
    );
    project.inside("touch sub/node_modules/new");
    assert!(!project.has("../ran"));
    project.try_on_host("git -C sub check-ignore node_modules");
    assert!(project.has("../ran"));
}
