//! The files in a project that an agent, an editor or a shell runs by itself. The tables are the denylist's.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::LazyLock;

use ai_sandbox_denylist::{Agent, OTHERS_ASK_FIRST, OTHERS_RUN_UNASKED};

/// The folders of installed packages, which nobody opens as a project.
const INSTALLED: [&str; 2] = ["node_modules", "site-packages"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Runs {
    AfterAsking,
    Unasked,
}

/// Each entry of the tables, as its parts.
static TABLE: LazyLock<Vec<(Vec<&str>, Runs)>> = LazyLock::new(|| {
    let unasked = Agent::ALL
        .into_iter()
        .flat_map(Agent::runs_unasked)
        .chain(OTHERS_RUN_UNASKED);
    let asking = Agent::ALL
        .into_iter()
        .flat_map(Agent::asks_first)
        .chain(OTHERS_ASK_FIRST);
    let all = unasked
        .map(|it| (it, Runs::Unasked))
        .chain(asking.map(|it| (it, Runs::AfterAsking)));
    all.map(|(path, runs)| (path.split('/').collect(), runs))
        .collect()
});

/// Whether an entry of the tables starts with this name. It is quick enough to ask of every file.
pub(super) fn may_start_one(name: &OsStr) -> bool {
    TABLE
        .iter()
        .any(|(parts, _)| name.eq_ignore_ascii_case(parts[0]))
}

/// How a file runs, if it does. Names are compared in any letter case, as a Mac's file system would.
pub(super) fn of(file: &Path) -> Option<Runs> {
    let mut names = Vec::from_iter(file.iter());
    if names
        .iter()
        .any(|name| INSTALLED.iter().any(|own| name == own))
    {
        return None;
    }
    // An agent keeps whole checkouts in its own folder.
    if let Some(last) = names.iter().rposition(|name| *name == "worktrees") {
        names.drain(..=last);
    }
    let is_at = |start: usize, parts: &[&str]| {
        // A file in the place of a folder on the way is a link, behind which anything may be.
        names[start..]
            .iter()
            .zip(parts)
            .all(|(name, part)| name.eq_ignore_ascii_case(part))
    };
    let matching = TABLE
        .iter()
        .filter(|(parts, _)| (0..names.len()).any(|start| is_at(start, parts)));
    matching.map(|(_, runs)| *runs).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_known_at_any_depth_and_behind_a_link() {
        for (file, expected) in [
            (".claude/settings.local.json", Some(Runs::Unasked)),
            ("app/.Claude/hooks/lint.sh", Some(Runs::Unasked)),
            (".claude", Some(Runs::Unasked)),
            (".claude/skills/a/SKILL.md", Some(Runs::AfterAsking)),
            (".envrc", Some(Runs::AfterAsking)),
            (".claude/worktrees/fix/src/main.rs", None),
            (".github/workflows/ci.yml", None),
            ("node_modules/a/.vscode/tasks.json", None),
        ] {
            assert!(of(file.as_ref()) == expected, "{file}");
        }
    }
}
