//! What a kept sandbox does in the background is watched like any other work.

use crate::common::{assert_holds, wait_until};
use crate::project::Project;

/// Shell text that leaves `text` running in the background, to start once the file `go` exists.
fn in_background(text: &str) -> String {
    format!("(until [ -e go ]; do sleep 0.05; done; {text}) </dev/null >/dev/null 2>&1 &")
}

#[test]
fn a_background_job_gets_checkpoints() {
    let mut project = Project::new();
    project.set("AI_SANDBOX_TEST_CLOCK_SPEED", "200");
    project
        .try_inside("--name kept", &in_background("echo work >night; sleep 600"))
        .succeeded();
    project.host("touch go");
    let newest = "$(ai-sandbox checkpoint list | head -1 | cut -d' ' -f1)";
    wait_until(|| project.has("night"));
    wait_until(|| {
        !project
            .host(&format!("ai-sandbox checkpoint diff {newest}"))
            .contains("night")
    });
    project.host(&format!(
        "id={newest}; rm night; ai-sandbox checkpoint restore $id night"
    ));
    assert_eq!(project.read("night"), "work\n");
}

#[test]
fn a_hook_that_a_background_job_writes_after_a_dry_run_stays_inside() {
    let project = Project::new();
    let plant = r"printf '#!/bin/sh\ntouch ran\n' >.git/hooks/post-commit; chmod +x .git/hooks/post-commit; touch written";
    project
        .try_inside("--name kept", &in_background(plant))
        .succeeded();
    project.try_inside("--dry-run", "true").succeeded();
    project.host("touch go");
    wait_until(|| project.has("written"));
    project.host("ai-sandbox run --stop kept; git commit -q --allow-empty -m Mine");
    assert!(!project.has("ran"));
}

#[test]
fn a_newer_binary_brings_its_own_gate() {
    let mut project = Project::new();
    project
        .try_inside("--name kept", "echo mine >~/note")
        .succeeded();
    project.host(
        "mkdir ~/newer; cp $(command -v ai-sandbox) ~/newer; printf newer >>~/newer/ai-sandbox",
    );
    project.put_on_path("newer");
    let ran = project.try_inside("--name kept", "cat ~/note; tail -c 5 $(command -v git)");
    assert_holds(&ran.stderr, "version");
    assert_eq!(ran.succeeded(), "mine\nnewer");
}
