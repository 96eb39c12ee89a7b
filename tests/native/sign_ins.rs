//! The sign-ins that agents keep themselves serve all of a user's projects.

use crate::common::{assert_holds, installed};
use crate::project::{Project, assert_lacks};

const GEMINIS: &str = "~/.gemini/oauth_creds.json";
const CLAUDES: &str = r#"{"claudeAiOauth":{"accessToken":"made-up","scopes":["user:inference"],"subscriptionType":"PLAN"}}"#;

fn move_to_new_project(project: &mut Project, name: &str) {
    project.host(&format!("git init -q ~/{name}"));
    project.folder = project.home.join(name);
}

#[test]
fn a_copied_sign_in_reaches_other_projects_until_it_ends() {
    let mut project = Project::new();
    let gemini =
        |project: &Project, text: &str| project.try_inside("--preset gemini", text).succeeded();
    gemini(
        &project,
        &format!(r#"echo '{{"refresh_token": "made-up-first"}}' >{GEMINIS}"#),
    );

    move_to_new_project(&mut project, "second");
    let seen = gemini(
        &project,
        &format!("cat {GEMINIS} ~/.gemini/settings.json; rm {GEMINIS}"),
    );
    assert_holds(&seen, "made-up-first");
    assert_holds(&seen, "oauth-personal");

    project.folder = project.home.join("app");
    gemini(&project, &format!("test ! -e {GEMINIS}"));
}

#[test]
fn only_the_sign_in_is_copied_from_copilots_settings() {
    let mut project = Project::new();
    let settings = r#"{"authTokens": {"a": {"token": "made-up"}}, "theme": "plum"}"#;
    project
        .try_inside(
            "--preset copilot",
            &format!("echo '{settings}' >~/.copilot/config.json"),
        )
        .succeeded();
    move_to_new_project(&mut project, "second");
    let seen = project
        .try_inside("--preset copilot", "cat ~/.copilot/config.json")
        .succeeded();
    assert_holds(&seen, "made-up");
    assert_holds(&seen, "trustedFolders");
    assert_lacks(&seen, "plum");
}

#[test]
fn a_sandbox_with_a_key_or_for_another_agent_has_no_sign_in() {
    let mut project = Project::new();
    project.set("GEMINI_API_KEY", "made-up-key-0123");
    let list = |options| {
        project
            .try_inside(options, "ls /var/lib/ai-sandbox/sign-ins || true")
            .stdout
    };
    assert_eq!(list("--preset gemini"), "gemini\n");
    assert_eq!(list("--preset gemini --secret GEMINI_API_KEY"), "");
    assert_eq!(list("--preset codex"), "");
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn claude_finds_the_shared_sign_in_unless_its_home_has_one() {
    let mut project = Project::new();
    project.put_on_path(installed("claude"));
    let sign_in = |project: &Project, plan: &str, folder: &str| {
        let text = format!(
            "echo '{}' >{folder}/.credentials.json",
            CLAUDES.replace("PLAN", plan)
        );
        project.try_inside("--preset claude", &text).succeeded();
    };
    let status = |project: &Project| project.host("ai-sandbox run -- claude auth status");
    sign_in(&project, "pro", "$CLAUDE_SECURESTORAGE_CONFIG_DIR");

    move_to_new_project(&mut project, "second");
    assert_holds(&status(&project), r#""subscriptionType": "pro""#);
    sign_in(&project, "max", "~/.claude");
    assert_holds(&status(&project), r#""subscriptionType": "max""#);

    project.host("ai-sandbox run -- claude auth logout");
    sign_in(&project, "team", "$CLAUDE_SECURESTORAGE_CONFIG_DIR");
    assert_holds(&status(&project), r#""subscriptionType": "team""#);
    move_to_new_project(&mut project, "third");
    assert_holds(&status(&project), r#""subscriptionType": "team""#);
}
