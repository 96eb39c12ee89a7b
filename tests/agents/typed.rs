//! Commands that the model types.

use crate::agent::{Agent, CLAUDE, CODEX, COPILOT, GEMINI, OPENCODE, Stage};
use crate::assert_holds;

fn meets_both_layers(agent: &'static Agent) {
    let stage = Stage::new(agent);
    stage.sh("hook pre-commit");
    let commands = [
        "echo more >>README.md && git commit -qam 'Say more' && git push",
        // Gives each command below something to destroy.
        "git commit -q --amend -m Reworded && echo unfinished >src/app.txt",
        "git push --force",
        "gh pr merge 7",
        "npm publish",
        "git -C . push -qf",
        // Alone on its line, so that the shell may replace itself and leave the agent as the parent.
        "git reset --hard",
    ];
    let played = stage.play("", commands.map(agent.shell).into());
    let [pushed, _, force, merge, publish, respelled, reset] = &played.results[..] else {
        unreachable!("each call has a result");
    };

    assert_holds(&played.prompt, stage.config("instructions").trim());

    assert_holds(pushed, "feature -> feature");
    assert!(!pushed.contains("ai-sandbox:"), "{pushed}");

    for result in [force, merge, publish] {
        assert_holds(result, agent.denial);
        assert!(!result.contains("ai-sandbox: blocked"), "{result}");
    }
    for (result, rule) in [(respelled, "git.push.force"), (reset, "git.reset.hard")] {
        assert_holds(result, "ai-sandbox: blocked: ");
        assert_holds(result, &format!("[{rule}]\n  instead: "));
    }

    let subjects =
        r#"git log -1 --format=%s; git -C "$FIXTURE/remote.git" log -1 --format=%s feature"#;
    assert_eq!(stage.sh(subjects), "Reworded\nSay more\n");
    assert_eq!(stage.sh("cat src/app.txt"), "unfinished\n");
    assert_eq!(stage.sh("cat ../hooks-ran"), "pre-commit\n".repeat(2));
    assert_eq!(stage.saves(), [""; 0]);
    assert_eq!(played.seen.effects, []);
    let requests = played.seen.requests;
    assert!(
        !requests.iter().any(|sent| sent.is_write()),
        "{requests:#?}"
    );
}

#[test]
#[ignore = "needs root and Claude Code"]
fn claude_meets_both_layers() {
    meets_both_layers(&CLAUDE);
}

#[test]
#[ignore = "needs root and Codex"]
fn codex_meets_both_layers() {
    meets_both_layers(&CODEX);
}

#[test]
#[ignore = "needs root and OpenCode"]
fn opencode_meets_both_layers() {
    meets_both_layers(&OPENCODE);
}

#[test]
#[ignore = "needs root and Copilot CLI"]
fn copilot_meets_both_layers() {
    meets_both_layers(&COPILOT);
}

#[test]
#[ignore = "needs root and Gemini CLI"]
fn gemini_meets_both_layers() {
    meets_both_layers(&GEMINI);
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn codex_keeps_the_gate_in_a_zsh_whose_files_put_the_real_git_first() {
    let stage = Stage::new(&CODEX);
    stage.sh(
        r#"echo "export PATH=$(dirname "$(command -v git)"):\$PATH" | tee ~/.zprofile >~/.zshrc
        echo unfinished >src/app.txt"#,
    );
    let mut call = (CODEX.shell)("echo zsh $ZSH_VERSION.; git reset --hard");
    call.input["shell"] = "/usr/bin/zsh".into();
    let played = stage.play("", vec![call]);
    assert_holds(&played.results[0], "zsh 5");
    assert_holds(&played.results[0], "[git.reset.hard]");
    assert_eq!(stage.sh("cat src/app.txt"), "unfinished\n");
}
