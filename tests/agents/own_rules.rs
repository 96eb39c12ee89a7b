//! Configs made from a policy whose text would break a careless generator.

use std::fs;

use serde_json::{Value, json};

use crate::agent::{Agent, CLAUDE, CODEX, OPENCODE, Stage};
use crate::assert_holds;
use crate::common::model::text_in;

/// OpenCode expands `{env:…}` and `{file:…}` anywhere in its config, and fails on a missing file.
const REASON_LINES: [&str; 2] = [
    r#"Ask "Zoë" (運用 🚀), it's ''' """ in C:\new\table\u0041 {file:/missing} {env:HOME} \"#,
    r#"") # ] } second line"#,
];

fn stage(agent: &'static Agent) -> Stage {
    // A JSON string is a TOML string.
    let reason = json!(REASON_LINES.join("\n"));
    let policy =
        format!("[[deny]]\nid = 'acme.deploy'\ncommand = 'gh workflow run'\nreason = {reason}\n");
    Stage::with_policy(agent, &policy)
}

fn obeys_an_own_rule(agent: &'static Agent) {
    let played = stage(agent).play("", vec![(agent.shell)("gh workflow run deploy")]);
    assert_holds(&played.results[0], agent.denial);
    assert_eq!(played.seen.requests, []);
    // The instructions are Markdown, with a line for each rule.
    let reason = REASON_LINES.join(" ").replace('\\', r"\\");
    assert_holds(&played.prompt, &reason);
}

#[test]
#[ignore = "needs root and Claude Code"]
fn claude_obeys_an_own_rule() {
    obeys_an_own_rule(&CLAUDE);
}

#[test]
#[ignore = "needs root and Codex"]
fn codex_obeys_an_own_rule() {
    obeys_an_own_rule(&CODEX);
}

#[test]
#[ignore = "needs root and OpenCode"]
fn opencode_obeys_an_own_rule() {
    obeys_an_own_rule(&OPENCODE);
}

/// Claude Code skips a rule that it cannot read, and only its doctor says so.
#[test]
#[ignore = "needs root and Claude Code"]
fn claude_finds_every_rule_valid() {
    const COMPLAINT: &str = "Invalid settings";
    let stage = stage(&CLAUDE);
    let report = stage.offline("doctor").succeeded();
    assert!(!report.contains(COMPLAINT), "{report}");

    let bad = json!({"permissions": {"deny": ["Bash(unclosed"]}});
    let drop_ins = stage
        .sandbox
        .root()
        .join("etc/claude-code/managed-settings.d");
    fs::write(drop_ins.join("bad.json"), bad.to_string()).unwrap();
    assert_holds(&stage.offline("doctor").stdout, COMPLAINT);
}

#[test]
#[ignore = "needs root and Codex"]
fn codex_reads_the_starlark_rules() {
    let stage = stage(&CODEX);
    let file = stage.sandbox.root().join("generated.rules");
    fs::write(file, stage.config("codex-rules")).unwrap();
    let check = |command: &str| -> Value {
        let arguments = format!("execpolicy check --rules ../generated.rules -- {command}");
        serde_json::from_str(&stage.offline(&arguments).succeeded()).unwrap()
    };

    for command in ["git push --force", "gh pr merge 7", "npm publish"] {
        assert_eq!(check(command)["decision"], "forbidden", "{command}");
    }
    assert_eq!(
        check("git push --force-with-lease")["matchedRules"],
        json!([])
    );
    let own = check("gh workflow run deploy");
    assert_eq!(own["decision"], "forbidden");
    for line in REASON_LINES {
        assert_holds(&text_in(&own), line);
    }
}
