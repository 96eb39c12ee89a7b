//! Keeps one operation from being judged twice, when a package manager hands it on.
//!
//! pnpm 10 publishes through npm, and a version manager may put a second check behind a shim. An exception or an approval that
//! let the first command through has to hold for the second.

use std::env;

use ai_sandbox_denylist::{Program, Tool};
use ai_sandbox_evaluate::Verdict;

use crate::ancestry::Process;

/// Holds `PID:SCRIPT:RULE,...`.
pub(crate) const VARIABLE: &str = "AI_SANDBOX_PASSED";

/// The variable's value for the package manager with this process id, if a rule matched and let it run.
pub(crate) fn note(verdict: &Verdict, pid: fn() -> u32) -> Option<String> {
    let decisions = verdict.decisions.iter();
    let ids = Vec::from_iter(decisions.map(|decision| decision.matched.rule.id()));
    (!ids.is_empty()).then(|| format!("{}:{}:{}", pid(), script(), ids.join(",")))
}

/// The rules that were settled for the package manager that started this command. Its scripts inherit none.
pub(crate) fn rules() -> Vec<String> {
    let note = env::var(VARIABLE).unwrap_or_default();
    let tools = Program::ALL
        .into_iter()
        .filter(|program| program.tool().manages_packages() && program.tool() != Tool::Cargo);
    let names = Vec::from_iter(tools.map(Program::name).chain(["npm-cli", "npx-cli"]));
    // A Node script that asks the shim may come between.
    for process in Process::ancestors().take(2) {
        if process.runs(&names)
            && let Some(ids) = note.strip_prefix(&format!("{}:{}:", process.pid, script()))
        {
            return ids.split(',').map(str::to_owned).collect();
        }
    }
    Vec::new()
}

/// The name of the package's script that this command is part of.
fn script() -> String {
    env::var("npm_lifecycle_event").unwrap_or_default()
}
