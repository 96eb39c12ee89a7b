//! The denylist's own examples, and the commands that show it.

use ai_sandbox_denylist::{Action, Example, rules};
use ai_sandbox_verify::{Fixture, Lab};
use assert_cmd::Command;
use predicates::str::contains;
use serde_json::{Value, json};

use crate::common::{BINARY, REFUSED, Shell, lab_with, repository};

fn findings(lab: &Lab, example: &Example) -> Vec<Value> {
    let sandbox = lab.sandbox(Fixture::Git).expect("a sandbox");
    sandbox.setup(example.scene.setup).expect("the scene");
    std::fs::write(sandbox.root().join("policy.toml"), example.scene.policy)
        .expect("a policy file");
    let ran = sandbox.bare(&format!(
        r#""$AI_SANDBOX" check --policy ../policy.toml --json -- {}"#,
        example.command
    ));
    let report: Value =
        serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{example}: {ran:#?}"));
    assert_eq!(
        ran.code,
        Some(if report["verdict"] == "block" {
            REFUSED
        } else {
            0
        }),
        "{example}"
    );
    report["findings"].as_array().expect("a list").clone()
}

#[test]
#[ignore = "takes over five seconds"]
fn each_rule_matches_its_examples() {
    let lab = lab_with(&[], &[]);
    for rule in rules() {
        let action = if rule.action == Action::Allow {
            Action::Block
        } else {
            rule.action
        };
        for example in rule.matches {
            let found = findings(&lab, example);
            let is_expected = |finding: &Value| {
                let judged = !finding["reason"]
                    .as_str()
                    .unwrap()
                    .contains("cannot be judged");
                finding["rule"] == rule.id && finding["action"] == action.name() && judged
            };
            assert!(
                found.iter().any(is_expected),
                "{}: {example}: {found:#?}",
                rule.id
            );
        }
    }
}

#[test]
#[ignore = "takes over five seconds"]
fn no_rule_matches_an_allowed_example() {
    let lab = lab_with(&[], &[]);
    for rule in rules() {
        for example in rule.allows {
            assert_eq!(
                findings(&lab, example),
                [] as [Value; 0],
                "{}: {example}",
                rule.id
            );
        }
    }
}

#[test]
fn the_reference_is_current() {
    let is_current = include_str!("../../docs/rules.md") == ai_sandbox_codegen::reference();
    assert!(
        is_current,
        "docs/rules.md is stale: cargo run -- rules --markdown > docs/rules.md"
    );
}

#[test]
fn rules_lists_and_explains() {
    let run = |args: &[&str]| Command::new(BINARY).arg("rules").args(args).assert();
    let listed: Value =
        serde_json::from_slice(&run(&["--json"]).success().get_output().stdout).unwrap();
    assert_eq!(listed.as_array().unwrap().len(), rules().count());
    assert_eq!(
        (&listed[0]["id"], &listed[0]["class"]),
        (&json!("git.push.force"), &json!("remote-rewrite"))
    );
    run(&[]).success().stdout(contains("npm.publish"));
    run(&["gh.pr.merge"])
        .success()
        .stdout(contains("gh pr merge 7 --disable-auto"));
    run(&["git.push.froce"])
        .code(125)
        .stderr(contains("the nearest is git.push.force"));
    run(&["gh.workflow.enable"])
        .code(125)
        .stderr(contains("`ai-sandbox rules` lists them"));

    let with_own = |args: &[&str]| {
        let policy = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/policy.toml");
        let ran = run(&[&["--policy", policy], args].concat()).success();
        String::from_utf8_lossy(&ran.get_output().stdout).into_owned()
    };
    let as_json = |name| serde_json::from_str::<Value>(&with_own(&["--json", name])).unwrap();
    let own = json!({
        "id": "acme.prod-deploy",
        "class": "policy",
        "action": "block",
        "reason": "Production deploys need a person.",
        "instead": "ask the user to do it",
        "matches": ["gh workflow run    # with an argument that matches ^deploy-prod"],
        "allows": [],
        "set_by": concat!(env!("CARGO_MANIFEST_DIR"), "/examples/policy.toml"),
    });
    assert_eq!(as_json("acme.prod-deploy"), own);
    assert_eq!(as_json("policy")[1], own);
    assert!(with_own(&["--json"]).contains("acme.prod-deploy"));
    assert!(
        with_own(&[])
            .contains("acme.prod-deploy        policy            block   run gh workflow run with")
    );
    assert!(
        with_own(&["acme.prod-deploy"]).starts_with("acme.prod-deploy (policy): block\nProduction")
    );
    let class = with_own(&["hook-skip"]);
    let rows: Vec<_> = class.lines().skip(1).collect();
    assert!(
        rows.len() >= 3
            && rows
                .iter()
                .all(|row| row.contains("hook-skip         warn")),
        "{class}"
    );
}

#[test]
fn check_prints_to_stdout_and_runs_nothing() {
    let sandbox = repository();
    let refused = sandbox.bare(r#""$AI_SANDBOX" check -- git push -f"#);
    assert_eq!((refused.code, refused.stderr.as_str()), (Some(REFUSED), ""));
    assert!(
        refused
            .stdout
            .starts_with("ai-sandbox: blocked: git push --force")
    );
    let allowed = sandbox
        .bare(r#""$AI_SANDBOX" check git tag made; git tag --list made"#)
        .succeeded();
    assert!(allowed.starts_with("ai-sandbox: allowed") && allowed.lines().count() == 1);
    sandbox
        .bare(r#""$AI_SANDBOX" check -- 'git push -f'"#)
        .was_an_error("as separate arguments");
}
