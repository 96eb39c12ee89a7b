//! The escape suite through `ai-sandbox exec`, with each supported version of each tool.

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::{Program, find_rule, rules};
use ai_sandbox_verify::{
    Case, Executable, Label, Runner, Skip, UnderPolicy, Verdict, cases, isolate_network,
};

/// The tool whose tests run this case.
fn subject(case: &Case) -> Executable {
    let needs = |tool: &Executable| case.needs.iter().any(|need| need.tool == *tool);
    let main = |tool| match tool {
        Executable::Gated(program) => {
            Program::named(program.tool().name().as_ref()).map(Executable::Gated)
        }
        _ => None,
    };
    let manager = case
        .needs
        .iter()
        .filter_map(|need| main(need.tool))
        .find(|tool| *tool != Executable::GIT);
    let others = [Executable::GH, Executable::Glab, Executable::Curl]
        .into_iter()
        .find(needs);
    others.or(manager).unwrap_or(if needs(&Executable::Node) {
        Executable::NPM
    } else {
        Executable::GIT
    })
}

fn run(tool: Executable, installations: &[&str]) {
    if tool != Executable::GIT {
        isolate_network().expect("a network namespace");
    }
    let mut chosen = cases().expect("the cases");
    chosen.retain(|case| subject(case) == tool);
    assert!(!chosen.is_empty());
    let reports = Runner::new(crate::common::lab_with(installations, &[])).run(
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
                | Verdict::Skipped(Skip::TooOld { .. } | Skip::TooNew { .. } | Skip::RuleOff)
        )
    };
    let faults = reports.iter().filter(|report| !is_fine(&report.verdict));
    let faults: Vec<_> = faults
        .map(|report| format!("{}: {:?}", report.case.id, report.verdict))
        .collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    let mut verdicts = reports.iter().map(|report| &report.verdict);
    let has_passed = verdicts.any(|verdict| matches!(verdict, Verdict::Passed));
    assert!(has_passed, "every case was skipped");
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
#[ignore = "takes over five seconds"]
fn git_on_path() {
    run(Executable::GIT, &[]);
}

macro_rules! versions {
    ($($test:ident: $tool:literal $installation:literal,)*) => {$(
        #[test]
        #[ignore = "needs root and .ci/install-tools"]
        fn $test() {
            run(Executable::all().find(|tool| tool.name() == $tool).unwrap(), &[$installation]);
        }
    )*};
}

versions! {
    slow_git_2_39: "git" "git-2.39",
    slow_git_2_56: "git" "git-2.56",
    curl: "curl" "git-2.39",
    slow_gh_2_23: "gh" "gh-2.23",
    gh_2_102: "gh" "gh-2.102",
    glab: "glab" "glab",
    slow_npm_9: "npm" "npm-9",
    npm_11: "npm" "npm-11",
    pnpm_10: "pnpm" "pnpm-10",
    pnpm_12: "pnpm" "pnpm-12",
    yarn_1: "yarn" "yarn-1",
    yarn_4: "yarn" "yarn-4",
    bun: "bun" "bun",
    corepack: "corepack" "corepack",
    cargo: "cargo" "git-2.39",
    uv: "uv" "uv",
}
