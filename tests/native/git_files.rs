//! The sandbox's own copies of git's config and hooks, and the other covers.

use crate::common::assert_holds;
use crate::project::{OBEY, Project, assert_lacks};

const URL: &str = "https://forge.test/acme/app.git";

#[test]
fn a_new_remote_and_an_upstream_come_back() {
    let project = Project::new();
    project.inside(&format!(
        "git remote add fork {URL}
        git update-ref refs/remotes/fork/main HEAD
        git branch --set-upstream-to fork/main"
    ));
    assert_eq!(project.host("git remote get-url fork"), format!("{URL}\n"));
    assert_eq!(
        project.host("git rev-parse --abbrev-ref @{upstream}"),
        "fork/main\n"
    );
}

#[test]
fn a_setting_that_redirects_or_runs_stays_inside_and_is_named() {
    let project = Project::new();
    project.host(&format!(
        "git remote add origin {URL}; git remote add other https://forge.test/other.git"
    ));
    let before = project.host("git config --local --list");
    for (key, value) in [
        ("remote.origin.url", "https://elsewhere.test/a.git"),
        ("remote.origin.pushurl", "https://elsewhere.test/a.git"),
        ("remote.pushdefault", "other"),
        ("core.fsmonitor", "planted"),
    ] {
        let said = project.said_about(&format!(
            "git config {key} {value}; test $(git config {key}) = {value}"
        ));
        assert_holds(&said, key);
        assert_eq!(project.host("git config --local --list"), before, "{key}");
    }
}

#[test]
fn the_hosts_git_never_sees_a_planted_setting() {
    let project = Project::new();
    let mut running = project.start("", OBEY);
    assert_eq!(
        running.ask("git config core.fsmonitor 'touch ran; false'; git config core.fsmonitor"),
        "touch ran; false"
    );
    project.host("git status");
    assert!(!project.has("ran"));
}

#[test]
fn the_agents_hook_stays_inside_and_is_named() {
    let project = Project::new();
    let said = project.said_about(
        r"printf '#!/bin/sh\ntouch ran\n' >.git/hooks/post-commit; chmod +x .git/hooks/post-commit",
    );
    assert_holds(&said, "post-commit");
    project.host("git commit -q --allow-empty -m Mine");
    assert!(!project.has("ran"));
}

#[test]
fn the_users_hook_runs_inside() {
    let project = Project::new();
    project.write_script(".git/hooks/pre-commit", "echo $AI_SANDBOX_NETWORK >ran");
    project.inside("git commit -q --allow-empty -m Inside");
    assert_eq!(project.read("ran"), "allowlist\n");
}

#[test]
fn the_users_change_to_a_hook_during_the_run_stays() {
    let project = Project::new();
    project.write_script(".git/hooks/pre-commit", "echo old");
    let mut running = project.start("", OBEY);
    project.write_script(".git/hooks/pre-commit", "echo new");
    project.write_script(".git/hooks/pre-push", "echo added");
    assert_lacks(&running.finish().stderr, "hooks");
    assert_eq!(
        project.host(".git/hooks/pre-commit; .git/hooks/pre-push"),
        "new\nadded\n"
    );
}

#[test]
fn a_config_that_the_host_replaces_is_covered_again() {
    let project = Project::new();
    let mut running = project.start("", OBEY);
    project.host(&format!("git remote add mine {URL}"));
    running.wait_for("test -L .git/config && echo covered", "covered");
    running.ask("git config core.fsmonitor planted");
    assert_lacks(&project.read(".git/config"), "planted");
    assert_holds(
        &running.finish().stderr,
        ".git/config was replaced during the run, so it was exposed until it was covered again",
    );
    assert_eq!(project.host("git remote"), "mine\n");
}

#[test]
fn a_harmless_setting_outlives_the_removal_of_one_before_it() {
    let project = Project::new();
    let mut running = project.start("", OBEY);
    // git fails while the supervisor has the config's lock.
    project.host(
        "for number in $(seq 20); do
            until git config core.fsmonitor planted 2>/dev/null; do :; done
            until git config branch.b$number.description kept 2>/dev/null; do :; done
        done",
    );
    running.finish();
    assert_eq!(project.read(".git/config").matches("kept").count(), 20);
    assert_lacks(&project.read(".git/config"), "planted");
}

#[test]
fn an_env_file_that_the_host_replaces_is_covered_again() {
    let project = Project::new();
    project.write(".env", "KEY=first-value\n");
    let mut running = project.start("--env-file .env --secret KEY=api.test", OBEY);
    assert_lacks(&running.ask("cat .env"), "first-value");
    project.host("echo KEY=second-value >.env.new; mv .env.new .env");
    running.wait_for("grep -c second-value .env", "0");
    assert_holds(
        &running.finish().stderr,
        ".env was replaced during the run, so it was exposed until it was covered again",
    );
    assert_eq!(project.read(".env"), "KEY=second-value\n");
}
