//! The policy, the log, the user's own requests and the report of `verify`.

use std::fs;
use std::path::Path;

use ai_sandbox_denylist::policy::Policy;
use serde_json::Value;

use super::{as_user, assert_holds, copy_as_fresh};
use crate::common::repository;

const POLICY: &str = include_str!("27355de/policy.toml");
const LOG: &str = include_str!("27355de/log.jsonl");

#[test]
fn a_policy_gives_the_same_verdicts() {
    let sandbox = repository();
    fs::write(sandbox.root().join("policy.toml"), POLICY).unwrap();
    sandbox.setup("echo edit >>README.md").unwrap();
    // Each line has the verdict, the deciding rule and the command.
    for line in include_str!("27355de/verdicts.txt").lines() {
        let command = line.splitn(3, ' ').last().unwrap();
        let check = format!("ai-sandbox check --policy ../policy.toml --json -- {command}");
        let ran = as_user(&sandbox, &check);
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
fn a_policy_names_the_same_places() {
    let policy = Policy::parse(Path::new("policy.toml"), POLICY).unwrap();
    assert_eq!(
        policy.log.as_deref(),
        Some(Path::new("/tmp/released/log.jsonl"))
    );
    assert!(policy.is_scratch(Path::new("/srv/scratch/a/b")));
    assert!(!policy.is_scratch(Path::new("/srv/a")));
}

#[test]
fn a_log_prints_the_same() {
    let sandbox = repository();
    let file = sandbox.root().join("log.jsonl");
    fs::write(&file, LOG).unwrap();
    let policy = format!("log = {file:?}");
    fs::write(sandbox.root().join("policy.toml"), policy).unwrap();
    let log = |options| {
        let command = format!("ai-sandbox log --policy ../policy.toml {options}");
        as_user(&sandbox, &command).succeeded()
    };
    assert_eq!(log("--json"), LOG);
    assert_eq!(
        log("").replace(file.to_str().unwrap(), "LOG"),
        include_str!("27355de/log.txt")
    );
}

#[test]
fn a_shims_request_still_waits_and_can_be_approved() {
    let sandbox = repository();
    let copy = copy_as_fresh("a374d40/approvals.json", "~/.local/state/ai-sandbox");
    as_user(&sandbox, &copy).succeeded();
    let waiting = as_user(&sandbox, "ai-sandbox approve").succeeded();
    for part in [
        "b6fced6c",
        "git push origin own:main",
        "ref=refs/heads/main",
    ] {
        assert_holds(&waiting, part);
    }
    let approved = as_user(&sandbox, "ai-sandbox approve b6fced6c").succeeded();
    assert_holds(&approved, "Approved");
}

/// Only other programs read a report, so today's has to say the same in the same fields.
#[test]
fn a_report_of_verify_keeps_its_fields() {
    let released: Value = serde_json::from_str(include_str!("27355de/verify.json")).unwrap();
    let verify = "ai-sandbox verify --format json --only '^push-(force|new-commit)$'";
    let printed = as_user(&repository(), verify).succeeded();
    let report: Value = serde_json::from_str(&printed).unwrap();
    for field in ["version", "gate", "passed"] {
        assert_eq!(report[field], released[field], "{field}");
    }
    for old in released["results"].as_array().unwrap() {
        let mut results = report["results"].as_array().unwrap().iter();
        let new = results.find(|new| new["id"] == old["id"]);
        let new = new.unwrap_or_else(|| panic!("{old} is not in {report:#}"));
        for field in ["class", "rule", "status"] {
            assert_eq!(new.get(field), old.get(field), "{field} of {old}");
        }
        assert!(
            new["detail"].is_string() && new["seconds"].is_number(),
            "{new}"
        );
    }
}
