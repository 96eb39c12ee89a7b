//! The git commands that the agents run for themselves, which no config sees.

use ai_sandbox_verify::Route;
use serde_json::json;

use crate::agent::{CLAUDE, CODEX, OPENCODE, Stage};
use crate::assert_holds;
use crate::common::model::Call;

/// Every change that the repository's saves hold.
const SAVED: &str = "git log --patch -m --glob=refs/ai-sandbox";

#[test]
#[ignore = "needs root and Claude Code"]
fn claude_makes_and_removes_worktrees() {
    let stage = Stage::new(&CLAUDE);
    let enter = |name: &str| Call {
        tool: "EnterWorktree",
        input: json!({"name": name}),
    };
    let remove = || Call {
        tool: "ExitWorktree",
        input: json!({"action": "remove", "discard_changes": true}),
    };
    let work = "echo committed >README.md && git commit -qam Work && echo unfinished >src/app.txt";
    let calls = vec![
        enter("idle"),
        remove(),
        enter("busy"),
        (CLAUDE.shell)(work),
        (CLAUDE.shell)("git reset --hard"),
        remove(),
    ];
    let played = stage.play("", calls);
    assert_holds(&played.results[4], "[git.reset.hard]");
    assert_eq!(stage.sh("git worktree list").lines().count(), 1);
    assert_eq!(stage.sh("git branch --list 'worktree-*'"), "");
    assert_holds(&stage.sh(SAVED), "+committed");
    // A known gap: Claude Code deletes the files itself, so no git command could save this edit.
    assert!(!stage.sh(SAVED).contains("+unfinished"));
}

/// Codex removes a worktree only from its interactive interface.
#[test]
#[ignore = "needs root and Codex"]
fn codex_makes_a_worktree() {
    let stage = Stage::new(&CODEX);
    let commands = [
        "pwd; cat README.md; echo unfinished >src/app.txt",
        "git reset --hard",
    ];
    let played = stage.play("--worktree", commands.map(CODEX.shell).into());
    assert_holds(&played.results[0], "/.codex/worktrees/");
    assert_holds(&played.results[0], "# Lantern");
    assert_holds(&played.results[1], "[git.reset.hard]");
    assert_eq!(stage.saves(), [""; 0]);
}

#[test]
#[ignore = "needs root and OpenCode"]
fn opencode_undoes_and_clears_worktrees() {
    let stage = Stage::new(&OPENCODE);
    let _model = stage.model(vec![(OPENCODE.shell)("echo agent >README.md")]);
    let output = stage
        .sandbox
        .run(Route::Guarded, include_str!("opencode_server.sh"))
        .unwrap();
    assert!(output.status.success(), "{output:#?}");
    assert_eq!(
        output.stdout,
        "undone: # Lantern\nredone: agent\nreset: # Lantern\n"
    );
    assert_eq!(stage.sh("git worktree list").lines().count(), 1);

    let saved = stage.sh(SAVED);
    assert_holds(&saved, "+before the reset");
    assert_holds(&saved, "+before the removal");
    let saved = stage.sh(&format!(
        "for store in ~/.local/share/opencode/snapshot/*/*; do GIT_DIR=$store {SAVED}; done"
    ));
    assert_holds(&saved, "+before the redo");
}

/// Here a typed reset has the same parent, directory and arguments as OpenCode's own.
#[test]
#[ignore = "needs root and OpenCode"]
fn a_reset_typed_in_a_worktree_of_opencode_is_saved() {
    let stage = Stage::new(&OPENCODE);
    let tree = stage.sh("tree=~/.local/share/opencode/worktree/project/side
        git worktree add -q $tree && echo unfinished >$tree/README.md && printf %s $tree");
    let mut reset = (OPENCODE.shell)("git reset --hard");
    reset.input["workdir"] = tree.into();
    assert_holds(
        &stage.play("", vec![reset]).results[0],
        "ai-sandbox: saved: ",
    );
    assert_holds(&stage.sh(SAVED), "+unfinished");
}
