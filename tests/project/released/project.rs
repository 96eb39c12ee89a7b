//! A project's file, and what the user's state folder holds for a project.

use super::{as_user, assert_holds};
use crate::common::repository;

/// Enters a project's folder. `$STATE` is the name that a374d40 gave its folder in the user's state.
const ENTER: &str = r#"mkdir -p ../app; cd ../app
    STATE=~/.local/state/ai-sandbox/projects/ai-sandbox-app$(printf %s "$PWD" | sha256sum | cut -c-12)
    mkdir -p "$STATE""#;

#[test]
fn a_project_file_means_the_same_and_stays_trusted() {
    let sandbox = repository();
    let run = |text| as_user(&sandbox, &format!("{ENTER}\n{text}"));
    let dry_run = || run("GH_TOKEN=made-up ai-sandbox run --dry-run -- true");
    run(r#"mkdir .ai-sandbox; cp "$RELEASED"/a374d40/*.toml .ai-sandbox"#).succeeded();
    assert_holds(&dry_run().stderr, "is not trusted");

    run(r#"cp "$RELEASED/a374d40/trusted" "$STATE""#).succeeded();
    let commands = dry_run().succeeded();
    for part in [
        "podman run",
        "--allow-host=api.anthropic.com",
        "--allow-host=codeload.github.com",
        "--allow-host=docs.example.com",
        "--registry=registry.example.com",
        "--secret=",
        "COLOUR",
        "--memory=4g",
        "--pids-limit=512",
    ] {
        assert_holds(&commands, part);
    }

    run("echo 'mode = \"warn\"' >>.ai-sandbox/policy.toml").succeeded();
    assert_holds(&dry_run().stderr, "is not trusted");
}

#[test]
fn checkpoints_are_listed_and_restored() {
    let sandbox = repository();
    let run = |text| as_user(&sandbox, &format!("{ENTER}\n{text}")).succeeded();
    run(r#"tar -xzmof "$RELEASED/a374d40/checkpoints.tar.gz" -C "$STATE""#);
    assert_eq!(
        run("ai-sandbox checkpoint list --json"),
        include_str!("a374d40/checkpoints.json")
    );

    run("ai-sandbox checkpoint restore 27d6bc2e1382");
    assert_eq!(run("cat src/code .env"), "first\nKEY=made-up\n");
    assert_eq!(run("stat -c %a .env tool"), "600\n755\n");
    assert_eq!(run("readlink link; find . -empty"), "src/code\n./empty\n");

    run("ai-sandbox checkpoint restore 26a965a549c2");
    assert_eq!(run("test ! -e .env; cat src/code notes"), "second\nnew\n");
}
