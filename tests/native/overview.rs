//! `--dry-run` and `status`.

use crate::common::assert_holds;
use crate::project::{Project, assert_lacks};

#[test]
fn a_dry_run_shows_what_the_sandbox_would_see_and_starts_nothing() {
    let mut project = Project::new();
    project.write_script("~/tools/npm", "true");
    project.put_on_path("tools");
    project.set("GIVEN", "made-up-value");
    let shown = project
        .try_inside("--dry-run -e GIVEN", "touch ran")
        .succeeded();
    let home = project.home.display();
    for line in [
        format!("writable   {home}/app"),
        format!("own copy   {home}/app/.git/config"),
        format!("read-only  {home}/tools"),
        format!("{home}/tools/npm"),
        "GIVEN".to_owned(),
    ] {
        assert_holds(&shown, &format!("\n{line}\n"));
    }
    assert_lacks(&shown, "made-up-value");
    assert!(!project.has("ran"));
    assert_eq!(project.sandboxes(), [""; 0]);
}

#[test]
fn status_says_which_back_ends_work_and_why_not() {
    let mut project = Project::new();
    project.hide_engines();
    let status = project.try_on_host("ai-sandbox status").stdout;
    assert_holds(&status, "native   can run a sandbox");
    assert_holds(
        &status,
        "podman   cannot run a sandbox: podman is not installed",
    );
}

#[test]
fn native_is_the_default_and_needs_no_engine() {
    let mut project = Project::new();
    project.hide_engines();
    assert_eq!(
        project.host("ai-sandbox run -- git log --format=%s"),
        "Base\n"
    );
}

#[test]
fn each_log_entry_says_where_it_was_made() {
    let project = Project::new();
    let refused = "git push --force || curl -s https://refused.example || true";
    project.inside(&format!("export AI_SANDBOX_RUN=forged; {refused}"));
    project.inside(refused);
    project.host("ai-sandbox exec -- git push --force || true");

    let log = project.host("ai-sandbox log --json");
    let entries = Vec::from_iter(
        log.lines()
            .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()),
    );
    assert_eq!(entries.len(), 5, "{log}");
    let (user, machine) = (project.host("id -un || true"), project.host("uname -n"));
    for entry in &entries {
        assert_eq!(entry["user"], user.trim());
        assert_eq!(entry["machine"], machine.trim());
        assert_eq!(entry["project"], project.folder.to_str().unwrap());
        assert_eq!(entry["release"], env!("CARGO_PKG_VERSION"));
    }
    let mut runs = Vec::from_iter(entries.iter().map(|entry| entry["run"].as_str().unwrap()));
    runs.dedup();
    assert_eq!(runs.len(), 3, "{runs:?}");
    assert!(!runs.contains(&"forged"));
}
