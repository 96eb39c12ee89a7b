//! Which programs in git's exec-path have to meet the gate.

use std::ffi::OsStr;

use ai_sandbox_denylist::Tool;
use ai_sandbox_evaluate::grammars;
use ai_sandbox_evaluate::tables::has_rules;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DashedForm {
    /// git itself under another name, such as `git-push`.
    Builtin,
    /// A program of its own that a rule names, such as `git-filter-branch`.
    Guarded,
    Other,
}

pub fn dashed_form(entry: &OsStr) -> DashedForm {
    let Some(name) = entry.to_str().and_then(|entry| entry.strip_prefix("git-")) else {
        return DashedForm::Other;
    };
    let mut versions = grammars(Tool::Git)
        .iter()
        .filter_map(|grammar| grammar.command(name))
        .peekable();
    if versions.peek().is_some() && versions.all(|command| !command.external) {
        DashedForm::Builtin
    } else if has_rules(Tool::Git, name) || name.starts_with("credential-") {
        DashedForm::Guarded
    } else {
        DashedForm::Other
    }
}
