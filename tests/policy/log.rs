//! The log has every decision, no allowed command and no token.

use std::fs;

use ai_sandbox_verify::Sandbox;
use serde_json::{Value, json};

use crate::common::{Shell, repository, script};

const LOG: &str = "home/.local/state/ai-sandbox/log.jsonl";

fn entries(sandbox: &Sandbox) -> Vec<Value> {
    let printed = sandbox.guarded("ai-sandbox log --json").succeeded();
    printed
        .lines()
        .map(|line| serde_json::from_str(line).expect("JSON"))
        .collect()
}

#[test]
fn refusals_and_saves_are_logged_and_counted() {
    let sandbox = repository();
    sandbox
        .guarded("git status && git push -q && git reset -q --hard")
        .succeeded();
    assert!(!sandbox.root().join(LOG).exists());
    sandbox
        .guarded(
            "git push -f 2>/dev/null; git push -qf; echo edit >>README.md; git restore README.md",
        )
        .succeeded();
    let logged = entries(&sandbox);
    let field = |name: &str| {
        logged
            .iter()
            .map(|entry| entry[name].clone())
            .collect::<Value>()
    };
    assert_eq!(field("action"), json!(["block", "block", "save"]));
    assert_eq!(
        field("rule"),
        json!(["git.push.force", "git.push.force", "git.discard.file"])
    );
    assert_eq!(
        (&logged[0]["argv"], &logged[0]["directory"]),
        (&json!(["git", "push", "-f"]), &json!(sandbox.work()))
    );
    sandbox
        .guarded(&format!("ai-sandbox saved show {}", logged[2]["saved"][0]))
        .succeeded();
    assert!(
        sandbox
            .guarded("ai-sandbox log")
            .succeeded()
            .ends_with("      2  block  git.push.force\n      1  save   git.discard.file\n")
    );
}

#[test]
fn format_1_is_read_and_a_torn_line_costs_only_itself() {
    let sandbox = repository();
    let stored = r#"{"version":1,"time":"2026-01-02T03:04:05.678Z","action":"warn","rule":"x","class":"policy","reason":"r","argv":["gh"],"directory":"/"}"#;
    sandbox.guarded("git push -f").was_refused("git.push.force");
    fs::write(
        sandbox.root().join(LOG),
        format!("{stored}\n{{\"version\":1,\"ti"),
    )
    .unwrap();
    sandbox.guarded("git push -f").was_refused("git.push.force");
    let ran = sandbox.guarded("ai-sandbox log --json");
    assert!(
        ran.stderr.contains("left out 1 unreadable")
            && ran.stdout.starts_with(stored)
            && ran.stdout.lines().count() == 2,
        "{ran:#?}"
    );
}

#[test]
fn a_log_of_any_size_is_read_in_bounded_memory() {
    let sandbox = repository();
    sandbox.guarded("git push -f").was_refused("git.push.force");
    let ran = sandbox.bare(&format!(
        r#"log=$FIXTURE/{LOG}; entry=$(cat "$log"); truncate -s 1G "$log"; printf '\n%s\n' "$entry" >>"$log"
        ulimit -v 100000; "$AI_SANDBOX" log"#
    ));
    assert!(ran.stderr.contains("left out 1 unreadable"), "{ran:#?}");
    assert!(
        ran.succeeded()
            .ends_with("      2  block  git.push.force\n")
    );
}

#[test]
fn masking_long_repetitive_arguments_stays_under_a_processor_cap() {
    let sandbox = repository();
    for piece in ["proxy=", "a-token:", "sk-", "a://", " \t"] {
        let argument = piece.repeat(100_000 / piece.len());
        sandbox
            .guarded(&format!(
                "ulimit -t 5; a='{argument}'; git push -f -o \"$a\" -o \"$a\" -o \"$a\""
            ))
            .was_refused("git.push.force");
    }
}

#[test]
fn concurrent_writers_lose_no_line_across_a_rotation() {
    let sandbox = repository();
    sandbox.guarded("git push -f").was_refused("git.push.force");
    let line = fs::read_to_string(sandbox.root().join(LOG)).unwrap();
    let earlier = (5 << 20) / line.len() - 10;
    fs::write(sandbox.root().join(LOG), line.repeat(earlier)).unwrap();
    sandbox
        .guarded("for n in $(seq 40); do git push -f origin x$n 2>/dev/null & done; wait")
        .succeeded();
    assert_eq!(entries(&sandbox).len(), earlier + 40);
    assert!(fs::metadata(sandbox.root().join(LOG)).unwrap().len() < 40 * 1024);
}

#[test]
fn a_log_that_cannot_be_written_changes_no_verdict() {
    let sandbox = repository();
    for spoil in [
        "export XDG_STATE_HOME=/dev/null",
        "ulimit -f 0",
        "mkdir -p ../x/ai-sandbox; mkfifo ../x/ai-sandbox/log.jsonl; export XDG_STATE_HOME=$FIXTURE/x",
    ] {
        sandbox
            .guarded(&format!("{spoil}; git push -f"))
            .was_refused("git.push.force");
    }
    sandbox.guarded("echo edit >>README.md; XDG_STATE_HOME=/dev/null git restore README.md && git diff --quiet").succeeded();
}

#[test]
fn no_token_reaches_a_message_or_the_log() {
    let sandbox = repository();
    for tool in ["gh", "npm"] {
        script(&sandbox.root().join("tools").join(tool), "");
    }
    let commands = [
        "git push https://bot:S3CRET@example.invalid/a/b HEAD:main",
        "git push https://S3CRET@example.invalid/a/b HEAD:main",
        "git -c 'http.extraHeader=Authorization: Bearer S3CRET' push -f",
        "git push https://bot:S3CRET/more@example.invalid/a/b HEAD:main",
        "git -c 'http.extraHeader=X-Key: S3CRET' -c http.proxy=bot:S3CRET@example.invalid push -f",
        "gh api -X DELETE repos/a/b -H 'Job-Token: S3CRET'",
        "npm exec -- vsce publish -p S3CRET",
        "git push origin +ghp_S3CRET0123456789",
        "MY_API_TOKEN=S3CRET-of-no-shape git push -f origin S3CRET-of-no-shape",
        "echo x >ghp_S3CRET0123456789; git clean -f",
        "gh secret set NAME --body S3CRET",
        "gh secret set NAME -bS3CRET",
        "gh secret set NAME -b --S3CRET",
        "gh api -X PUT repos/a/b/actions/secrets/NAME -f encrypted_value=S3CRET",
        "gh api -X DELETE 'repos/a/b?access_token=S3CRET' -H 'Authorization: token S3CRET'",
        "gh config set -h github.com oauth_token S3CRET",
        "npm publish --otp S3CRET --//example.invalid/:_authToken=S3CRET",
        "npm publish --//example.invalid/:_authToken S3CRET",
        "npm token revoke S3CRET",
        "npm profile set password S3CRET",
        "git push -f -o 'one\nghp_S3CRET0123456789'",
        "git push -f -oghp_S3CRET0123456789",
        "git push -f -o X-Api-Key:S3CRET",
        r#"git push -f -o '{"token":"S3CRET"}'"#,
        "git push -f -o 'password=two S3CRET&S3CRET'",
        "git push -f -o github.token S3CRET",
        "export A_TOKEN='S3CRET\tof no shape'; git push -f -o \"$A_TOKEN\"",
        "export A_TOKEN=$(printf 'S3CRET\\377abc'); git push -f -o \"$A_TOKEN\"",
        "A_TOKEN=01234567 B_TOKEN=01234567S3CRET git push -f -o 01234567S3CRET",
    ];
    for command in commands {
        let ran = crate::common::Ran::of(
            sandbox
                .command(
                    ai_sandbox_verify::Route::Bare,
                    r#"PATH=$FIXTURE/tools:$PATH "$0" exec -- sh -c "$1""#,
                )
                .args([crate::common::BINARY, command]),
        );
        assert!(
            ran.code == Some(crate::common::REFUSED) && !ran.stderr.contains("S3CRET"),
            "{command}: {ran:#?}"
        );
    }
    let log = fs::read_to_string(sandbox.root().join(LOG)).unwrap();
    assert!(
        log.lines().count() == commands.len() && !log.contains("S3CRET"),
        "{log}"
    );
}

#[test]
#[ignore = "needs root"]
fn a_refusal_is_logged_where_the_session_leader_is_in_an_outer_pid_namespace() {
    let event = r#"{"tool_name": "Bash", "tool_input": {"command": "git push --force"}}"#;
    let text = format!(
        r#"echo '{event}' | unshare --pid --fork "$AI_SANDBOX" hook copilot >&2
        "$AI_SANDBOX" log --json"#
    );
    let entry: Value = serde_json::from_str(&repository().bare(&text).succeeded()).unwrap();
    assert_eq!(entry["run"], "session-0");
}
