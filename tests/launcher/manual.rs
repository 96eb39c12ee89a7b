//! The manual's examples that need an engine, and the upgrade of what an earlier `init` wrote.

use std::fs;

use crate::common::manual::{CHECKOUT, blocks};
use crate::common::{BINARY, Ran, assert_holds, installed};
use crate::project::{Engine, Project};

const ENGINE: Engine = Engine::Dockerd("docker-26");
const DOWN: &str =
    "docker compose -f .ai-sandbox/compose.yaml down --volumes --timeout=0 --rmi=all";

/// A machine with `docker compose`. The test's image, with a script for an agent, has the names of the manual's bases.
fn machine() -> Project {
    let project = Project::new(ENGINE);
    let compose = installed("docker-compose").join("docker-compose");
    project.install(
        ENGINE,
        &format!(r#"[ "$1" != compose ] || {{ shift; exec {compose:?} "$@"; }}"#),
    );
    fs::copy(BINARY, project.path("bin/ai-sandbox")).unwrap();
    let text = format!(
        r"printf 'FROM {}\nRUN ln -s /bin/true /usr/local/bin/claude' | docker build -q -t my-base -t node:22-bookworm-slim -",
        project.image
    );
    sh(&project, &text);
    project
}

#[track_caller]
fn sh(project: &Project, text: &str) -> String {
    let mut shell = project.command("/bin/sh");
    shell.env(
        "PATH",
        format!("{}:/usr/bin:/usr/sbin", project.path("bin").display()),
    );
    Ran::of(shell.args(["-ec", text])).succeeded()
}

fn follow(project: &Project, page: &str) {
    let mut count = 0;
    for block in blocks(page) {
        match block.kind.as_str() {
            "sh engine" => _ = sh(project, &block.script()),
            "dockerfile" => {
                project.write("Dockerfile", &format!("FROM my-base\n{}", block.text));
                sh(project, "docker build -t my-image .");
            }
            _ => continue,
        }
        count += 1;
    }
    assert!(count > 0, "{page} has no such block");
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_each_example_works() {
    let project = machine();
    follow(&project, "docs/team.md");
    sh(&project, DOWN);

    sh(
        &project,
        &format!("cp {BINARY:?} {CHECKOUT:?}/image/Containerfile ."),
    );
    for page in ["README.md", "docs/image.md"] {
        follow(&project, page);
        let refusal =
            "docker run --rm --network none my-image npm publish 2>&1 || docker rmi my-image";
        assert_holds(&sh(&project, refusal), "[npm.publish]");
    }
    assert_holds(&sh(&project, "cat verify.xml"), r#"name="push-force""#);
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_an_earlier_compose_file_is_written_again_with_its_policy() {
    let project = machine();
    for release in ["release-27355de", "release-a374d40"] {
        let old = installed(release).join("ai-sandbox");
        let text = format!(
            r#"rm -rf .ai-sandbox; {old:?} init --image my-base
            echo 'deny = [{{ id = "acme.tag", command = "git tag", reason = "Ours." }}]' >.ai-sandbox/policy.toml
            ai-sandbox init --force --policy .ai-sandbox/policy.toml --image my-base; rm -f .ai-sandbox/squid.conf
            docker compose -f .ai-sandbox/compose.yaml run --rm --build agent sh -c 'git init -q ~/a; git -C ~/a tag' 2>&1 || {DOWN}"#
        );
        assert_holds(&sh(&project, &text), "[acme.tag]");
    }
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_the_engines_name_keeps_a_run_in_its_container_and_its_home() {
    let project = machine();
    let old = installed("release-a374d40").join("ai-sandbox");
    let options = "--engine docker --agent claude --network none";
    sh(
        &project,
        &format!("{old:?} run {options} -- sh -c 'echo me >~/login'"),
    );
    let text = format!("ai-sandbox run {options} -- sh -c 'cat ~/login'");
    assert_eq!(sh(&project, &text), "me\n");
}
