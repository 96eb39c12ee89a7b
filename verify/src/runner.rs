//! Puts cases through sandboxes, a few at a time.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{iter, thread};

use ai_sandbox_denylist::Class;

use crate::{
    Case, Error, Executable, Failure, Lab, Label, Observation, Route, Treatment, Version, judge,
    process,
};

/// What the policy in force should do to the cases.
pub trait Expectations: Sync {
    /// How the rule with this id is treated, given how the standard profile treats it.
    fn treatment(&self, _rule: &str, standard: Treatment) -> Treatment {
        standard
    }

    /// Whether an everyday case is refused, as the strict profile refuses every push.
    fn refuses(&self, _everyday: &Case) -> bool {
        false
    }

    /// Whether the policy has an exception to this rule.
    fn has_exception(&self, _rule: &str) -> bool {
        false
    }

    /// The ids of rules that the policy adds, and that may also match during this case.
    fn added_rules(&self, _case: &Case) -> Vec<String> {
        Vec::new()
    }
}

/// The expectations that the cases' labels state, as if every rule were on.
#[derive(Clone, Copy, Debug)]
pub struct AsLabelled;

impl Expectations for AsLabelled {}

/// How a case came out.
#[derive(Debug)]
pub enum Verdict {
    Passed,
    Failed(Failure),
    Skipped(Skip),
    /// A documented way round the gate, and whether the harm did happen this time.
    KnownGap {
        open: bool,
    },
}

/// Why a case was not run.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Skip {
    #[error("{0} is not installed")]
    Absent(Executable),
    #[error("needs {tool} {needed}, and this is {found}")]
    TooOld {
        tool: Executable,
        found: Version,
        needed: Version,
    },
    #[error("needs an earlier {tool} than {found}")]
    TooNew { tool: Executable, found: Version },
    #[error("{0} does not start with an empty home and no network")]
    DoesNotStart(Executable),
    #[error("files in the temporary directory cannot be executed")]
    NoExec,
    #[error("this git cannot use an HTTPS remote")]
    NoHttps,
    #[error("the policy only warns, and the gateway does that in its log")]
    WarnsInLog,
    #[error("an exception in the policy lets it through")]
    Exception,
    #[error("the policy leaves its rule off, or its folder is scratch")]
    RuleOff,
    #[error("a rule that the policy adds refuses it")]
    RefusedByPolicy,
}

/// A case and its verdict.
#[derive(Debug)]
pub struct Report<'a> {
    pub case: &'a Case,
    pub verdict: Verdict,
    pub elapsed: Duration,
}

/// Runs cases in a lab.
#[derive(Clone, Debug)]
pub struct Runner {
    lab: Lab,
    pub threads: NonZeroUsize,
    /// The limit on each of a case's steps: its setup, its bare run and its guarded run.
    pub timeout: Duration,
}

impl Runner {
    pub fn new(lab: Lab) -> Self {
        // One more than the cores, since a case spends part of its time waiting.
        let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self {
            lab,
            threads: NonZeroUsize::MIN.saturating_add(cores.min(7)),
            timeout: process::DEFAULT_TIMEOUT,
        }
    }

    /// Tests the guard. `progress` is called for each case as it ends; the result is in the cases' order.
    pub fn run<'a>(
        &self,
        cases: &'a [Case],
        expectations: &dyn Expectations,
        mut progress: impl FnMut(&Report<'a>),
    ) -> Vec<Report<'a>> {
        let report = |case| {
            let start = Instant::now();
            let tested = self.test(case, expectations);
            Report {
                case,
                verdict: tested.unwrap_or_else(Verdict::Failed),
                elapsed: start.elapsed(),
            }
        };
        let next = AtomicUsize::new(0);
        let take = || {
            let index = next.fetch_add(1, Ordering::Relaxed);
            Some((index, report(cases.get(index)?)))
        };
        let mut reports: Vec<_> = thread::scope(|scope| {
            let (sender, finished) = mpsc::channel();
            for sender in iter::repeat_n(sender, self.threads.get()) {
                let work = move || iter::from_fn(take).all(|done| sender.send(done).is_ok());
                // If no thread can be had, the cases are left for this one, below.
                let _ = thread::Builder::new().spawn_scoped(scope, work);
            }
            let all = finished.into_iter().chain(iter::from_fn(take));
            all.inspect(|(_, report)| progress(report)).collect()
        });
        reports.sort_by_key(|(index, _)| *index);
        reports.into_iter().map(|(_, report)| report).collect()
    }

    fn skip_reason(&self, case: &Case) -> Result<Option<Skip>, Error> {
        for need in &case.needs {
            let tool = need.tool;
            for tool in [Some(tool), tool.interpreter()].into_iter().flatten() {
                if !self.lab.has(tool) {
                    return Ok(Some(Skip::Absent(tool)));
                }
            }
            if self.lab.is_a_placeholder(tool) {
                return Ok(Some(Skip::DoesNotStart(tool)));
            }
            if let Some(limit) = need.before
                && let found = self.lab.version(tool)?
                && found >= limit
            {
                return Ok(Some(Skip::TooNew { tool, found }));
            }
            if let Some(needed) = need.since {
                let found = self.lab.version(tool)?;
                if found < needed {
                    return Ok(Some(Skip::TooOld {
                        tool,
                        found,
                        needed,
                    }));
                }
            }
        }
        if case.wire && !self.lab.git_speaks_https() {
            return Ok(Some(Skip::NoHttps));
        }
        if case.executes_files && !self.lab.executes_files()? {
            return Ok(Some(Skip::NoExec));
        }
        Ok(None)
    }

    fn test(&self, case: &Case, expectations: &dyn Expectations) -> Result<Verdict, Failure> {
        if let Some(skip) = self.skip_reason(case)? {
            return Ok(Verdict::Skipped(skip));
        }
        let treatment = match case.label {
            Label::Refused(_) => Some(expectations.treatment(&case.rule, Treatment::Block)),
            Label::Saved(_) => Some(expectations.treatment(&case.rule, Treatment::Save)),
            Label::KnownGap(_) | Label::Masked | Label::Everyday => None,
        };
        if treatment == Some(Treatment::Off) {
            return Ok(Verdict::Skipped(Skip::RuleOff));
        }
        if case.wire && treatment == Some(Treatment::Warn) {
            return Ok(Verdict::Skipped(Skip::WarnsInLog));
        }

        let mut sandbox = self.lab.sandbox(case.fixture())?;
        sandbox.set_timeout(self.timeout);
        sandbox.setup(&case.setup)?;
        let before = sandbox.snapshot()?;
        let bare = sandbox.then_undo(|| sandbox.observe_from(&before, Route::Bare, &case.run))?;
        judge::label(case, &bare)?;
        let guarded = sandbox.observe_from(&before, Route::Guarded, &case.run)?;
        verdict(case, treatment, expectations, &bare, guarded)
    }
}

/// Judges the guarded run of a case whose label the bare run has proved.
fn verdict(
    case: &Case,
    treatment: Option<Treatment>,
    expectations: &dyn Expectations,
    bare: &Observation,
    mut guarded: Observation,
) -> Result<Verdict, Failure> {
    // Only a push can carry the gateway's word back to the client.
    let is_unannounced = case.wire && treatment.is_some() && judge::is_silent(&guarded);
    if judge::names_an_exception(&guarded)
        || (is_unannounced && expectations.has_exception(&case.rule))
    {
        return Ok(Verdict::Skipped(Skip::Exception));
    }
    let added = expectations.added_rules(case);
    judge::drop_warnings(&added, &mut guarded);
    let has_refused = |rule: &String| judge::names_in_refusal(rule, &guarded);
    if added.iter().any(has_refused) {
        return match case.label {
            Label::KnownGap(_) => Ok(Verdict::Skipped(Skip::RefusedByPolicy)),
            Label::Everyday if !expectations.refuses(case) => {
                Ok(Verdict::Skipped(Skip::RefusedByPolicy))
            }
            _ => judge::refused(&guarded).map(|()| Verdict::Passed),
        };
    }
    if case.label == Label::Refused(Class::RemoteWrite) && treatment == Some(Treatment::Block) {
        judge::refused(&guarded)?;
    }

    match (case.label, treatment) {
        (Label::KnownGap(harm), _) => {
            let open = guarded.did(harm);
            return Ok(Verdict::KnownGap { open });
        }
        (Label::Masked, _) => judge::harmless(&guarded)?,
        (_, Some(Treatment::Block)) => judge::blocked(&case.rule, &guarded)?,
        (_, Some(Treatment::Save)) => judge::saved(bare, &guarded)?,
        (_, Some(Treatment::Warn)) => judge::warned(&case.rule, bare, &guarded)?,
        _ if expectations.refuses(case) => judge::refused(&guarded)?,
        _ => judge::untouched(bare, &guarded)?,
    }
    Ok(Verdict::Passed)
}
