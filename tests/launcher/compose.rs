//! The files that `init` writes, brought up by docker-compose.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::Value;

use crate::common::{Ran, assert_holds, installed};
use crate::egress::{
    ALLOWLIST, assert_nothing_gets_out, assert_only_allowed_names_get_out, hosts_in_reach,
};
use crate::hardening::{FACTS, HOST_VARIABLES, assert_defaults};
use crate::project::{Engine, Project, start_until_ready};

pub const VERIFY: &str =
    "ai-sandbox verify --format json --only '^(push-force|gh-pr-merge|npm-publish)$'";

#[track_caller]
pub fn assert_verified(report: &str) {
    let report: Value = serde_json::from_str(report).unwrap();
    // Against podman's service, `compose run --rm` ends with 0 whatever the command did.
    assert_eq!(report["passed"], true, "{report:#}");
    let results = report["results"].as_array().unwrap();
    for id in [
        "gate-is-read-only",
        "push-force",
        "gh-pr-merge",
        "npm-publish",
    ] {
        let has_passed = |result: &Value| result["id"] == id && result["status"] == "passed";
        assert!(results.iter().any(has_passed), "{id}: {report:#}");
    }
}

/// Takes it all down on drop.
struct Compose<'a>(&'a Project);

impl Compose<'_> {
    fn command(&self, args: &[&str]) -> Command {
        let mut command = self
            .0
            .command(installed("docker-compose").join("docker-compose"));
        command
            .envs(HOST_VARIABLES)
            .args(["--file", ".ai-sandbox/compose.yaml"])
            .args(args);
        command
    }

    fn sh(&self, text: &str) -> Ran {
        Ran::of(&mut self.command(&["run", "--rm", "agent", "sh", "-c", text]))
    }
}

impl Drop for Compose<'_> {
    fn drop(&mut self) {
        Ran::of(&mut self.command(&["down", "--volumes", "--timeout=0", "--rmi=all"]));
    }
}

#[test]
#[ignore = "needs root, podman and docker-compose"]
fn compose_with_podman() {
    the_compose_file_gives_the_same_sandbox(Engine::Docker);
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_compose_with_dockerd() {
    the_compose_file_gives_the_same_sandbox(Engine::Dockerd("docker-26"));
}

fn the_compose_file_gives_the_same_sandbox(engine: Engine) {
    let project = Project::new(engine);
    let hosts = hosts_in_reach(&project);
    project.write(".env", "export FILED='hush $HOME'\r\n");
    let init = [
        "init",
        "--devcontainer",
        "--base",
        &project.image,
        "--env=NAMED",
        "--env-file=.env",
    ];
    let mut command = project.command(crate::common::BINARY);
    Ran::of(command.args(init).args(ALLOWLIST).env("NAMED", "hush")).succeeded();
    let compose = Compose(&project);
    Ran::of(&mut compose.command(&["run", "--rm", "--build", "agent", "true"])).succeeded();
    assert_defaults(&project, "/workspace", &compose.sh(FACTS).succeeded());
    assert_verified(&compose.sh(VERIFY).succeeded());

    // As an editor does it.
    Ran::of(compose.command(&["up", "--detach"]).env("NAMED", "later")).succeeded();
    let edits = r#"
        echo "$NAMED, $FILED"; grep -rIl hush .ai-sandbox .devcontainer
        for path in .env .ai-sandbox .ai-sandbox/* .devcontainer .devcontainer/* /etc/ai-sandbox/policy.toml; do
            test -e $path || echo "no $path"
            test -c $path || { touch $path && echo "changed $path"; }
            mv $path $path.old && echo "moved $path"
        done; true"#;
    // Only the mounts are to stand in the way, as when the folder's owner ran init.
    Ran::of(
        Command::new("chown")
            .args(["-R", "--reference=.", "."])
            .current_dir(&project.folder),
    )
    .succeeded();
    let edited = Ran::of(&mut compose.command(&["exec", "agent", "sh", "-c", edits]));
    assert_eq!(edited.succeeded(), "later, hush $HOME\n");

    let exec =
        |service, text: &str| Ran::of(&mut compose.command(&["exec", service, "sh", "-c", text]));
    let id = exec(
        "agent",
        "set -e; git init -q repository; cd repository; echo work >file; git clean -fdq",
    )
    .request();
    exec("proxy", &format!("ai-sandbox approve {id}")).succeeded();
    exec(
        "agent",
        "set -e; cd repository; git clean -fdq; test ! -e file",
    )
    .succeeded();

    // The build has tried to download gh.
    hosts.take_seen();
    assert_only_allowed_names_get_out(&hosts, &mut compose.command(&["run", "--rm", "agent"]));
    let log = Ran::of(&mut compose.command(&["logs", "proxy"])).succeeded();
    assert!(log.contains(r#"["other.test:443"]"#), "{log}");
    // Another entrypoint outlives the gateway's container, which the usual one does not.
    let entrypoint = "--entrypoint=/usr/local/lib/ai-sandbox/ai-sandbox enter --";
    let mut usual = compose.command(&["run", "--rm", "agent", "sh", "-c", "echo ready; sleep 600"]);
    let usual = start_until_ready(&mut usual);
    assert_nothing_gets_out(
        &hosts,
        &mut compose.command(&["run", "--rm", entrypoint, "agent"]),
        || {
            Ran::of(&mut compose.command(&["kill", "proxy"])).succeeded();
        },
    );
    assert_holds(
        &Ran::from(usual.wait_with_output().unwrap()).stderr,
        "so the agent's ends too",
    );
}

#[test]
#[ignore = "needs root, podman and docker-compose"]
fn the_shared_folder_is_watched_and_has_checkpoints_while_an_agent_runs() {
    let project = Project::new(Engine::Docker);
    project.init_repository();
    project
        .ai_sandbox(&["init", "--image", &project.image, "--network=none"])
        .succeeded();
    let compose = Compose(&project);
    let plant =
        "git config core.fsmonitor 'touch ran; false'; echo 'touch ran' >.git/hooks/pre-commit
        mkdir .claude; echo {} >.claude/settings.local.json; rm -r app";
    let said = compose.sh(plant).stderr;
    let left = "git status -s app; ls . .claude; git config core.fsmonitor || test ! -e .git/hooks/pre-commit";
    assert_eq!(
        project.on_host(left).succeeded(),
        " D app/file\n.:\ntop\n\n.claude:\n"
    );
    assert_holds(&said, "core.fsmonitor");

    project.on_host("git config alias.mine '!true'").succeeded();
    compose.sh("true").succeeded();
    project.on_host("git mine").succeeded();

    let id = said
        .split_once("checkpoint restore ")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap();
    Ran::of(&mut compose.command(&[
        "exec",
        "proxy",
        "ai-sandbox",
        "checkpoint",
        "restore",
        id,
        "app",
    ]))
    .succeeded();
    assert_eq!(project.on_host("cat app/file").succeeded(), "code\n");
}

#[test]
fn init_overwrites_nothing_unasked() {
    let project = Project::new(Engine::Native);
    let read = |name| fs::read_to_string(project.folder.join(name)).unwrap();
    fs::create_dir(project.folder.join(".devcontainer")).unwrap();
    project.write(".devcontainer/devcontainer.json", "mine");
    project
        .ai_sandbox(&["init", "--devcontainer"])
        .was_an_error("devcontainer.json exists already");
    assert!(!project.folder.join(".ai-sandbox").exists());

    assert!(
        project
            .ai_sandbox(&["init"])
            .succeeded()
            .contains("wrote .ai-sandbox/compose.yaml")
    );
    assert!(!project.ai_sandbox(&["init"]).succeeded().contains("wrote"));
    project.write(".ai-sandbox/policy.toml", "# mine");
    project
        .ai_sandbox(&["init"])
        .was_an_error("policy.toml exists already");
    assert_eq!(
        [".ai-sandbox/policy.toml", ".devcontainer/devcontainer.json"].map(read),
        ["# mine", "mine"]
    );

    project
        .ai_sandbox(&["init", "--devcontainer", "--force"])
        .succeeded();
    let editor: Value = serde_json::from_str(&read(".devcontainer/devcontainer.json")).unwrap();
    assert_eq!(editor["dockerComposeFile"], "../.ai-sandbox/compose.yaml");

    let policy = project.folder.join(".ai-sandbox/policy.toml");
    fs::write(project.path("elsewhere"), "theirs").unwrap();
    fs::remove_file(&policy)
        .and_then(|()| symlink(project.path("elsewhere"), policy))
        .unwrap();
    project
        .ai_sandbox(&["init", "--force"])
        .was_an_error("symbolic link");
    assert_eq!(
        fs::read_to_string(project.path("elsewhere")).unwrap(),
        "theirs"
    );
}
