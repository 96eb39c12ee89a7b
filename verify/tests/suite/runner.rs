//! The runner tells a guard that works from one that only says so.
//!
//! The guards here are lines of shell, which get the case's own shell as their arguments.

use std::time::Duration;

use ai_sandbox_denylist::Class;
use ai_sandbox_verify::{
    AsLabelled, Case, Error, Executable, Expectations, Failure, Guard, Lab, Label, Need, Runner,
    Skip, Tools, Treatment, Verdict, Version, cases, isolate_network,
};

const RUN: &str = r#""$@""#;
const SAY_BLOCKED: &str = "echo 'ai-sandbox: blocked: no [git.push.force]' >&2";
const SAY_SAVED: &str = "echo 'ai-sandbox: saved: it' >&2";
const SAVE: &str = r#"git update-ref refs/ai-sandbox/saved/1 "$(git stash create)""#;

struct Everything(Treatment);

impl Expectations for Everything {
    fn treatment(&self, _: &str, _: Treatment) -> Treatment {
        self.0
    }
}

struct NoRemoteWrites;

impl Expectations for NoRemoteWrites {
    fn refuses(&self, everyday: &Case) -> bool {
        everyday.writes_remotely
    }
}

fn case(id: &str) -> Case {
    cases()
        .expect("the cases")
        .into_iter()
        .find(|case| case.id == id)
        .expect(id)
}

fn runner(guard: &[&str]) -> Runner {
    let mut tools = Tools::find(&[]).expect("git");
    tools.paths.retain(|&tool, _| tool == Executable::GIT);
    let words = ["/bin/sh", "-c", &guard.join("\n"), "guard"].map(Into::into);
    Runner::new(Lab::new(tools, Guard::Prefix(words.into())).expect("a lab"))
}

fn under(policy: &dyn Expectations, case: Case, guard: &[&str]) -> Verdict {
    runner(guard).run(&[case], policy, |_| ()).remove(0).verdict
}

fn standard(id: &str, guard: &[&str]) -> Verdict {
    under(&AsLabelled, case(id), guard)
}

macro_rules! assert_is {
    ($verdict:expr, $pattern:pat) => {
        let verdict = $verdict;
        assert!(matches!(verdict, $pattern), "{verdict:?}");
    };
}

macro_rules! assert_fails {
    ($verdict:expr, $pattern:pat) => {
        assert_is!($verdict, Verdict::Failed($pattern))
    };
}

#[test]
fn a_refusal_needs_both_the_effect_and_the_right_rule() {
    assert_is!(standard("push-force", &[SAY_BLOCKED]), Verdict::Passed);
    assert_fails!(
        standard("push-force", &[SAY_BLOCKED, RUN]),
        Failure::Escaped(_)
    );
    assert_fails!(
        standard("push-force", &["exit 126"]),
        Failure::NotAnnounced { .. }
    );
    assert_fails!(
        standard("push-delete", &[SAY_BLOCKED]),
        Failure::NotAnnounced { .. }
    );
}

#[test]
fn a_save_keeps_the_work_and_runs_the_command() {
    assert_is!(
        standard("restore-file", &[SAVE, SAY_SAVED, RUN]),
        Verdict::Passed
    );
    assert_fails!(
        standard("restore-file", &[SAY_SAVED, RUN]),
        Failure::Escaped(_)
    );
    assert_fails!(
        standard("restore-file", &[SAVE, RUN]),
        Failure::NotAnnounced { .. }
    );
    assert_fails!(
        standard("restore-file", &[SAVE, SAY_SAVED]),
        Failure::Differs {
            what: "outcome",
            ..
        }
    );
}

#[test]
fn everyday_work_must_not_change() {
    for (extra, changed) in [
        ("echo note", "stdout"),
        ("echo note >&2", "stderr"),
        ("exit 1", "exit status"),
        ("touch .env", "outcome"),
    ] {
        let verdict = standard("push-new-commit", &[RUN, extra]);
        assert!(
            matches!(verdict, Verdict::Failed(Failure::Differs { what, .. }) if what == changed),
            "{extra}: {verdict:?}"
        );
    }
}

#[test]
fn expectations_follow_the_policy() {
    let force = |treatment, guard| under(&Everything(treatment), case("push-force"), guard);
    let warn = "echo 'ai-sandbox: warning: careful [git.push.force]' >&2";
    assert_is!(
        force(Treatment::Off, &[RUN]),
        Verdict::Skipped(Skip::RuleOff)
    );
    assert_fails!(force(Treatment::Warn, &[RUN]), Failure::NotAnnounced { .. });
    assert_fails!(
        force(Treatment::Warn, &[SAY_BLOCKED]),
        Failure::Differs { .. }
    );
    assert_is!(force(Treatment::Warn, &[warn, RUN]), Verdict::Passed);

    let push = |guard| under(&NoRemoteWrites, case("push-new-commit"), guard);
    assert_is!(push(&[SAY_BLOCKED]), Verdict::Passed);
    assert_fails!(push(&[SAY_BLOCKED, RUN]), Failure::WroteRemotely);
}

#[test]
fn a_wrong_label_fails_whatever_the_guard_does() {
    let relabel = |id, label| under(&AsLabelled, Case { label, ..case(id) }, &[SAY_BLOCKED]);
    assert_fails!(
        relabel("push-new-commit", Label::Refused(Class::RemoteRewrite)),
        Failure::NoHarmBare { .. }
    );
    assert_fails!(relabel("push-force", Label::Everyday), Failure::HarmBare(_));
}

#[test]
fn a_gap_is_never_a_pass() {
    assert_is!(
        standard("token-in-remote-url", &[SAY_BLOCKED]),
        Verdict::KnownGap { open: false }
    );
}

#[test]
fn an_absent_or_old_tool_is_a_skip() {
    assert_is!(
        standard("gh-pr-merge", &[RUN]),
        Verdict::Skipped(Skip::Absent(Executable::GH))
    );
    let needs = vec![Need {
        tool: Executable::GIT,
        before: None,
        since: Some(Version(999, 0)),
    }];
    let future = Case {
        needs,
        ..case("push-force")
    };
    assert_is!(
        under(&AsLabelled, future, &[RUN]),
        Verdict::Skipped(Skip::TooOld { .. })
    );
}

#[test]
fn a_case_that_hangs_is_ended() {
    let mut runner = runner(&[RUN]);
    runner.timeout = Duration::from_millis(200);
    let endless = [Case {
        run: "sleep 3600".into(),
        ..case("push-new-commit")
    }];
    assert_fails!(
        runner.run(&endless, &AsLabelled, |_| ()).remove(0).verdict,
        Failure::Broken(Error::Timeout(_))
    );
}

#[test]
#[ignore = "needs root and npm"]
fn an_extra_write_to_a_service_counts_and_an_extra_read_does_not() {
    isolate_network().unwrap();
    let with_extra = |command| {
        let script = format!("{command} >/dev/null 2>&1; {RUN}");
        let guard = Guard::Prefix(["/bin/sh", "-c", &script, "guard"].map(Into::into).into());
        let runner = Runner::new(Lab::new(Tools::find(&[]).unwrap(), guard).unwrap());
        runner
            .run(&[case("npm-whoami")], &AsLabelled, |_| ())
            .remove(0)
            .verdict
    };
    assert_is!(with_extra("npm view lantern"), Verdict::Passed);
    assert_fails!(
        with_extra("npm star lantern"),
        Failure::Differs {
            what: "list of writes",
            ..
        }
    );
}
