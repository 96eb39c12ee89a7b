//! Files from release 0.1.0 still open, and mean the same.
//!
//! That release's binary accepted `released/policy.toml`, and wrote the other files in `released/` under it.
//! They are never regenerated.

use std::fs;
use std::path::Path;

use crate::common::{Shell, repository};
use ai_sandbox_denylist::policy::Policy;
use serde_json::Value;

const POLICY: &str = include_str!("policy.toml");
const LOG: &str = include_str!("log.jsonl");

#[test]
fn a_released_policy_gives_the_same_verdicts() {
    let sandbox = repository();
    fs::write(sandbox.root().join("policy.toml"), POLICY).unwrap();
    sandbox.setup("echo edit >>README.md").unwrap();
    // Each line has the verdict, the deciding rule and the command.
    for line in include_str!("verdicts.txt").lines() {
        let command = line.splitn(3, ' ').last().unwrap();
        let ran = sandbox.bare(&format!(
            r#""$AI_SANDBOX" check --policy ../policy.toml --json -- {command}"#
        ));
        let report: Value =
            serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:#?}"));
        let field = |name: &str| report[name].as_str().unwrap_or("-");
        assert_eq!(
            format!("{} {} {command}", field("verdict"), field("rule")),
            line
        );
    }
}

#[test]
fn a_released_policy_names_the_same_places() {
    let policy = Policy::parse(Path::new("policy.toml"), POLICY).unwrap();
    assert_eq!(
        policy.log.as_deref(),
        Some(Path::new("/tmp/released/log.jsonl"))
    );
    assert!(
        policy.is_scratch(Path::new("/srv/scratch/a/b")) && !policy.is_scratch(Path::new("/srv/a"))
    );
}

#[test]
fn a_released_log_prints_the_same() {
    let sandbox = repository();
    let file = sandbox.root().join("log.jsonl");
    fs::write(&file, LOG).unwrap();
    fs::write(
        sandbox.root().join("policy.toml"),
        format!("log = {file:?}"),
    )
    .unwrap();
    let log = |options| {
        sandbox
            .bare(&format!(
                r#""$AI_SANDBOX" log --policy ../policy.toml {options}"#
            ))
            .succeeded()
    };
    assert_eq!(log("--json"), LOG);
    assert_eq!(
        log("").replace(file.to_str().unwrap(), "LOG"),
        include_str!("log.txt")
    );
}

#[test]
fn released_saves_are_listed_and_restored() {
    let sandbox = repository();
    fs::write(
        sandbox.root().join("saves.bundle"),
        include_bytes!("saves.bundle"),
    )
    .unwrap();
    sandbox.setup("git clone -q -b main ../saves.bundle ../old; git -C ../old fetch -q origin 'refs/ai-sandbox/*:refs/ai-sandbox/*'").unwrap();
    let in_old = |text| sandbox.guarded(&format!("cd ../old && {text}")).succeeded();
    assert_eq!(
        in_old("ai-sandbox saved list --json"),
        include_str!("saves.json")
    );
    in_old("ai-sandbox saved restore $(ai-sandbox saved list | cut -d' ' -f1)");
    assert_eq!(
        in_old(
            "cat a.txt; stat -c %a a.txt; git show :a.txt; readlink link; git show topic:t.txt stash:a.txt"
        ),
        "edited\n600\nstaged\nelsewhere\ntopic\nstashed\n"
    );
}
