//! Every case does, with no guard, what its label says: a harmful case does its harm and so fails,
//! and an everyday case does the same twice over and so passes.

use std::path::PathBuf;

use ai_sandbox_verify::{
    AsLabelled, Failure, Fixture, Guard, Lab, Label, Runner, Skip, Tool, Tools, Verdict, cases,
    isolate_network,
};

/// Proves the cases that `tool` is the subject of, with the named test installations ahead of PATH.
fn prove(tool: Tool, installations: &[&str]) {
    let root =
        std::env::var_os("AI_SANDBOX_TEST_TOOLS").unwrap_or("/var/tmp/ai-sandbox-tools".into());
    let bin = |name| PathBuf::from(&root).join(name).join("bin");
    let directories: Vec<_> = installations.iter().map(bin).collect();
    for directory in &directories {
        assert!(directory.is_dir(), "{directory:?} is missing");
    }
    if tool != Tool::Git {
        isolate_network().expect("a network namespace");
    }

    let mut chosen = cases().expect("the cases");
    chosen.retain(|case| {
        let subject = match case.fixture() {
            Fixture::Git => Tool::Git,
            Fixture::Services if case.needs.iter().any(|need| need.tool == Tool::Gh) => Tool::Gh,
            Fixture::Services => Tool::Npm,
        };
        subject == tool
    });
    assert!(!chosen.is_empty());

    let lab = Lab::new(Tools::find(&directories).expect("git"), Guard::None).expect("a lab");
    let mut faults = Vec::new();
    let mut heard = 0;
    for report in Runner::new(lab).run(&chosen, &AsLabelled, |_| heard += 1) {
        match (report.case.label, report.verdict) {
            (
                Label::Refused(_) | Label::Saved(_),
                Verdict::Failed(Failure::Escaped(_) | Failure::WroteRemotely),
            )
            | (Label::KnownGap(_), Verdict::KnownGap { open: true })
            | (Label::Everyday, Verdict::Passed)
            | (_, Verdict::Skipped(Skip::TooOld { .. })) => {}
            (_, other) => faults.push(format!("{}: {other:?}", report.case.id)),
        }
    }
    assert_eq!(heard, chosen.len());
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn git_on_path() {
    prove(Tool::Git, &[]);
}

macro_rules! versions {
    ($($test:ident: $tool:ident $installation:literal,)*) => {$(
        #[test]
        #[ignore = "needs root and .ci/install-tools"]
        fn $test() {
            prove(Tool::$tool, &[$installation]);
        }
    )*};
}

versions! {
    git_2_39: Git "git-2.39",
    git_2_47: Git "git-2.47",
    git_2_56: Git "git-2.56",
    gh_2_23: Gh "gh-2.23",
    gh_2_102: Gh "gh-2.102",
    npm_9: Npm "npm-9",
    npm_10: Npm "npm-10",
    npm_11: Npm "npm-11",
}
