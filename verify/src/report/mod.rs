//! The results of `ai-sandbox verify`, as text, JSON or JUnit.

mod junit;

use std::collections::BTreeMap;
use std::fmt::Display;

use ai_sandbox_denylist::find_rule;
use ai_sandbox_support::quote::escape;
use serde::Serialize;

use crate::{Report, Verdict};

/// The class under which checks of the installation are reported.
const INSTALLATION: &str = "installation";

#[derive(Debug, Serialize)]
pub struct Summary {
    version: u32,
    /// Which gate was tested.
    gate: String,
    passed: bool,
    results: Vec<TestResult>,
}

/// The result of one case, or of one check of the installation.
#[derive(Debug, Serialize)]
pub struct TestResult {
    pub id: String,
    pub class: &'static str,
    pub rule: Option<String>,
    pub status: Status,
    pub detail: String,
    pub seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Passed,
    Failed,
    Skipped,
    KnownGap,
}

impl TestResult {
    /// A check of the installation, which passes if it has no faults.
    pub fn of_check(id: &str, faults: &[String]) -> Self {
        let status = if faults.is_empty() {
            Status::Passed
        } else {
            Status::Failed
        };
        Self::unchecked(id, status, &faults.join("; "))
    }

    pub fn unchecked(id: &str, status: Status, why: &str) -> Self {
        Self {
            id: id.to_owned(),
            class: INSTALLATION,
            rule: None,
            status,
            detail: why.to_owned(),
            seconds: 0.0,
        }
    }
}

impl From<&Report<'_>> for TestResult {
    fn from(report: &Report) -> Self {
        let case = report.case;
        let (status, detail) = match &report.verdict {
            Verdict::Passed => (Status::Passed, String::new()),
            Verdict::Failed(failure) => (Status::Failed, failure.to_string()),
            Verdict::Skipped(skip) => (Status::Skipped, skip.to_string()),
            Verdict::KnownGap { open: true } => {
                (Status::KnownGap, "the gate does not stop this".to_owned())
            }
            Verdict::KnownGap { open: false } => (
                Status::KnownGap,
                "it did no harm here, but the gate does not promise that".to_owned(),
            ),
        };
        let class = find_rule(&case.rule).map_or("unknown", |rule| rule.class.name());
        Self {
            id: case.id.clone(),
            class,
            rule: Some(case.rule.clone()),
            status,
            detail,
            seconds: report.elapsed.as_secs_f64(),
        }
    }
}

impl Summary {
    pub fn new(gate: String, results: Vec<TestResult>) -> Self {
        let passed = results.iter().all(|own| own.status != Status::Failed);
        Self {
            version: 1,
            gate,
            passed,
            results,
        }
    }

    pub fn passed(&self) -> bool {
        self.passed
    }

    /// Each failure and gap, the reasons for skips, and a table by class.
    pub fn text(&self) -> String {
        let mut text = format!("Tested {}.\n", self.gate);
        let mut skips = BTreeMap::<_, usize>::new();
        for result in &self.results {
            let (id, detail) = (&result.id, escape(&result.detail));
            match result.status {
                Status::Failed => text += &format!("FAIL {id}: {detail}\n"),
                Status::KnownGap => text += &format!("known gap {id}: {detail}\n"),
                Status::Skipped => *skips.entry(detail).or_default() += 1,
                Status::Passed => {}
            }
        }
        for (why, count) in skips {
            text += &format!("skipped {count}: {why}\n");
        }
        text += &row("class", ["passed", "failed", "skipped", "known gaps"]);
        let total = ("total", self.results.iter().collect());
        let columns = [
            Status::Passed,
            Status::Failed,
            Status::Skipped,
            Status::KnownGap,
        ];
        for (class, results) in self.by_class().into_iter().chain([total]) {
            text += &row(class, columns.map(|status| count(&results, status)));
        }
        text
    }

    fn by_class(&self) -> BTreeMap<&'static str, Vec<&TestResult>> {
        let mut classes = BTreeMap::<_, Vec<_>>::new();
        for result in &self.results {
            classes.entry(result.class).or_default().push(result);
        }
        classes
    }
}

fn row(class: &str, [passed, failed, skipped, gaps]: [impl Display; 4]) -> String {
    format!("\n{class:<17} {passed:>7} {failed:>7} {skipped:>8} {gaps:>10}")
}

fn count(outcomes: &[&TestResult], status: Status) -> usize {
    outcomes.iter().filter(|own| own.status == status).count()
}
