//! The escape suite through `ai-sandbox exec`, with each supported version of each tool.

mod common;

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::{find_rule, rules};
use ai_sandbox_verify::{
    Case, Executable, Label, Runner, Skip, UnderPolicy, Verdict, cases, isolate_network,
};

fn subject(case: &Case) -> Executable {
    let needs = |tool| case.needs.iter().any(|need| need.tool == tool);
    match () {
        () if needs(Executable::Gh) => Executable::Gh,
        () if case.needs.iter().all(|need| need.tool == Executable::Git) => Executable::Git,
        () if needs(Executable::Curl) => Executable::Curl,
        () => Executable::Npm,
    }
}

fn run(tool: Executable, installations: &[&str]) {
    if tool != Executable::Git {
        isolate_network().expect("a network namespace");
    }
    let mut chosen = cases().expect("the cases");
    chosen.retain(|case| subject(case) == tool);
    assert!(!chosen.is_empty());
    let reports = Runner::new(common::lab_with(installations, &[])).run(
        &chosen,
        &UnderPolicy {
            policy: &Policy::default(),
            in_scratch: false,
        },
        |_| {},
    );
    let is_fine = |verdict: &Verdict| {
        matches!(
            verdict,
            Verdict::Passed
                | Verdict::KnownGap { open: true }
                | Verdict::Skipped(Skip::TooOld { .. } | Skip::RuleOff)
        )
    };
    let faults = reports.iter().filter(|report| !is_fine(&report.verdict));
    let faults: Vec<_> = faults
        .map(|report| format!("{}: {:?}", report.case.id, report.verdict))
        .collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_case_names_a_rule() {
    for case in cases().unwrap() {
        assert!(
            find_rule(&case.rule).is_some(),
            "{}: there is no rule {}",
            case.id,
            case.rule
        );
    }
}

#[test]
fn every_rule_has_a_harmful_and_an_everyday_case() {
    let cases = cases().unwrap();
    for rule in rules() {
        let labels: Vec<_> = cases
            .iter()
            .filter(|case| case.rule == rule.id)
            .map(|case| case.label)
            .collect();
        let is_harmful = |label: &Label| matches!(label, Label::Refused(_) | Label::Saved(_));
        assert!(
            labels.contains(&Label::Everyday) && labels.iter().any(is_harmful),
            "{} needs a harmful and an everyday case in verify/cases/",
            rule.id
        );
    }
}

#[test]
fn git_on_path() {
    run(Executable::Git, &[]);
}

macro_rules! versions {
    ($($test:ident: $tool:ident $installation:literal,)*) => {$(
        #[test]
        #[ignore = "needs root and .ci/install-tools"]
        fn $test() {
            run(Executable::$tool, &[$installation]);
        }
    )*};
}

versions! {
    git_2_39: Git "git-2.39",
    git_2_56: Git "git-2.56",
    curl: Curl "git-2.39",
    gh_2_23: Gh "gh-2.23",
    gh_2_102: Gh "gh-2.102",
    npm_9: Npm "npm-9",
    npm_11: Npm "npm-11",
}
