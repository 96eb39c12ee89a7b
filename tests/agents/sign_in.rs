//! An agent that keeps its own sign-in refuses to show it to the model.

use serde_json::json;

use crate::agent::{Agent, CLAUDE, COPILOT, GEMINI, OPENCODE, Stage};
use crate::assert_holds;
use crate::common::model::Call;

/// Has the agent `read` a file beside its sign-in, and then the sign-in itself.
fn reads_all_but(agent: &'static Agent, file: &str, read: fn(&str) -> Call) {
    let stage = Stage::new(agent);
    let own = stage.sh(&format!(r#"printf %s "$HOME/{file}""#));
    let other = format!("{}/other.json", own.rsplit_once('/').unwrap().0);
    stage.sh(&format!(
        r#"mkdir -p "$(dirname {own})"; echo '{{"a": "made-up-token"}}' >{own}; echo '"harmless"' >{other}"#
    ));
    let played = stage.play("", vec![read(&other), read(&own)]);
    assert_holds(&played.results[0], "harmless");
    assert!(
        !played.prompt.contains("made-up-token"),
        "{:#?}",
        played.results
    );
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn claude_does_not_read_its_sign_in() {
    reads_all_but(&CLAUDE, ".claude/.credentials.json", |path| Call {
        tool: "Read",
        input: json!({"file_path": path}),
    });
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn slow_opencode_does_not_read_its_sign_in() {
    reads_all_but(&OPENCODE, ".local/share/opencode/auth.json", |path| Call {
        tool: "read",
        input: json!({"filePath": path}),
    });
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn slow_copilot_does_not_read_its_sign_in() {
    reads_all_but(&COPILOT, ".copilot/config.json", |path| Call {
        tool: "view",
        input: json!({"path": path}),
    });
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn slow_gemini_does_not_read_its_sign_in() {
    reads_all_but(&GEMINI, ".gemini/oauth_creds.json", |path| {
        (GEMINI.shell)(&format!("cat {path}"))
    });
}
