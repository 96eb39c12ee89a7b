//! What an operator has chosen: the profile, the action for each rule, and rules of their own.

mod characters;
mod deny;
mod error;
mod exception;
mod file;
mod pattern;
mod required;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use glob::{MatchOptions, Pattern};
use regex::bytes::Regex;

pub use self::error::{CommandProblem, Flaw, Hint, PolicyError, Problem};
pub use self::exception::Exception;
use self::file::Source;
pub use self::file::read;
use self::required::Demands;
pub use self::required::{HOSTS_REQUIRED_FILE, REQUIRED_FILE};
use crate::{Action, Class, Rule};

/// How paths are matched: `*` stops at a slash.
const WITHIN_SEGMENTS: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};
/// How repositories are matched. Hosting services ignore letter case.
const IGNORING_CASE: MatchOptions = MatchOptions {
    case_sensitive: false,
    ..WITHIN_SEGMENTS
};

/// Protected whatever the policy says.
pub const DEFAULT_PROTECTED: [&str; 2] = ["main", "master"];

/// The names of ignored folders that a build or an install can make again, unless the policy gives its own.
pub const DEFAULT_REBUILDABLE: &[&str] = &[
    "node_modules",
    "bower_components",
    "target",
    "dist",
    "build",
    "coverage",
    ".venv",
    "venv",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".tox",
    ".nox",
    ".gradle",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".turbo",
    ".parcel-cache",
    ".dart_tool",
    "_build",
];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub profile: Profile,
    pub mode: Mode,
    /// Whether the file has the key `mode`, which matters only for a required policy.
    states_mode: Incidental<bool>,
    pub protected_branches: Vec<Pattern>,
    pub protected_tags: Vec<Pattern>,
    /// `None` allows every repository; an empty list allows none.
    pub repositories: Option<Vec<Pattern>>,
    pub scratch: Vec<Pattern>,
    /// The folders that stay guarded even if they lie in a scratch folder.
    pub never_scratch: Vec<PathBuf>,
    /// `None` stands for [`DEFAULT_REBUILDABLE`].
    rebuildable: Option<Vec<Pattern>>,
    pub log: Option<PathBuf>,
    /// By rule id or class name.
    actions: BTreeMap<String, Action>,
    pub own_rules: Vec<OwnRule>,
    pub exceptions: Vec<Exception>,
    file: Incidental<PathBuf>,
    /// What the required policies state.
    demands: Vec<Demands>,
}

/// Something about a policy's file that is no part of the policy's meaning, and so is always equal.
#[derive(Debug, Default)]
struct Incidental<T>(T);

impl<T> PartialEq for Incidental<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Incidental<T> {}

/// A rule's own line beats that of a broader id, which beats its class's.
fn setting_in(actions: &BTreeMap<String, Action>, id: &str, class: Class) -> Option<Action> {
    actions
        .get(id)
        .or_else(|| actions.get(crate::rules::broader_id(id)?))
        .or_else(|| actions.get(class.name()))
        .copied()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Profile {
    #[default]
    Standard,
    Strict,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Enforce,
    /// Say and log what would be refused, then run it.
    Warn,
}

/// A `[[deny]]` table.
#[derive(Debug, PartialEq, Eq)]
pub struct OwnRule {
    pub id: String,
    /// The tool's name, then the words that the shims read with its grammar.
    pub command: Placed<Vec<String>>,
    pub args: Option<Placed<String>>,
    pub reason: String,
    pub instead: Option<String>,
}

/// A value that is checked later, with the place to report. The place is no part of its meaning.
#[derive(Debug)]
pub struct Placed<T> {
    pub value: T,
    source: Arc<Source>,
    /// In bytes. The line is counted only for an error.
    offset: usize,
}

impl<T: PartialEq> PartialEq for Placed<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<T: Eq> Eq for Placed<T> {}

impl<T> Placed<T> {
    pub fn error(&self, problem: Problem) -> PolicyError {
        self.source.error(self.offset..self.offset, problem)
    }
}

impl OwnRule {
    /// What a refusal tells the agent to do.
    pub fn advice(&self) -> &str {
        self.instead.as_deref().unwrap_or("ask the user to do it")
    }

    /// Compiling takes longer than all else that a shim does, so it waits until the command matches.
    pub fn regex(&self) -> Result<Option<Regex>, PolicyError> {
        let compile = |args: &Placed<String>| {
            deny::compile_args(&args.value).map_err(|error| args.error(Problem::Regex(error)))
        };
        self.args.as_ref().map(compile).transpose()
    }

    /// Checks that `args` is a regex that some argument could match.
    pub fn check_regex(&self) -> Result<(), PolicyError> {
        self.regex()?;
        self.args.iter().try_for_each(|args| {
            deny::check_satisfiable(&args.value)
                .map_err(|why| args.error(Problem::NeverMatches { key: "args", why }))
        })
    }
}

impl Policy {
    pub fn action(&self, rule: &Rule) -> Action {
        let is_strict = self.profile == Profile::Strict && rule.action == Action::Allow;
        self.choose(
            rule.id,
            rule.class,
            if is_strict {
                Action::Block
            } else {
                rule.action
            },
        )
    }

    /// Whether the rule can match at all. The one about `repositories` needs a list of them.
    pub fn is_in_force(&self, rule: &Rule) -> bool {
        self.action(rule) != Action::Allow
            && (rule.class != Class::Policy
                || self.repositories.is_some()
                || self.demands.iter().any(Demands::has_list))
    }

    pub fn own_action(&self, rule: &OwnRule) -> Action {
        self.choose(&rule.id, Class::Policy, Action::Block)
    }

    /// What becomes of a refusal.
    pub fn refusal(&self) -> Action {
        if self.mode == Mode::Warn {
            Action::Warn
        } else {
            Action::Block
        }
    }

    /// Whether the policy sets this rule to `"ask"`.
    pub fn asks(&self, id: &str, class: Class) -> bool {
        self.setting(id, class).max(self.demand(id, class, &[])) == Some(Action::Ask)
    }

    /// Whether the policy itself gives this rule, or its class, an action.
    pub fn sets(&self, rule: &Rule) -> bool {
        self.setting(rule.id, rule.class)
            .max(self.demand(rule.id, rule.class, &[]))
            .is_some()
    }

    /// Whether a gateway lifts the rule for a branch that only its sandbox has written. Setting the rule ends that.
    pub fn spares_own_branches(&self, rule: &Rule) -> bool {
        rule.id == Rule::PUSH_DELETE && !self.sets(rule)
    }

    /// Whether an operation that this rule matches has to reach the gate, since it may be let through.
    pub fn may_lift(&self, id: &str, class: Class) -> bool {
        self.asks(id, class) || !self.exceptions_to(id, class, &[]).is_empty()
    }

    fn setting(&self, id: &str, class: Class) -> Option<Action> {
        setting_in(&self.actions, id, class)
    }

    fn choose(&self, id: &str, class: Class, default: Action) -> Action {
        let own = match self.setting(id, class).unwrap_or(default) {
            Action::Block | Action::Ask => self.refusal(),
            action => action,
        };
        match self.demand(id, class, &[]) {
            Some(Action::Block | Action::Ask) => Action::Block,
            least => own.max(least.unwrap_or(own)),
        }
    }

    pub fn protects_tag(&self, tag: &str) -> bool {
        self.protected_tags
            .iter()
            .any(|pattern| pattern.matches(tag))
    }

    /// `*` crosses slashes here, so `release/*` also covers `release/1/fix`.
    pub fn protects(&self, branch: &str) -> bool {
        DEFAULT_PROTECTED.contains(&branch)
            || self
                .protected_branches
                .iter()
                .any(|pattern| pattern.matches(branch))
    }

    /// The branches that are protected by their very name, and not by a pattern.
    pub fn named_branches(&self) -> impl Iterator<Item = &str> {
        let patterns = self.protected_branches.iter().map(Pattern::as_str);
        let names = patterns.filter(|text| !text.contains(['*', '?', '[']));
        DEFAULT_PROTECTED.into_iter().chain(names)
    }

    /// Makes these names, which are no patterns, the list of repositories.
    pub fn list_only(&mut self, names: &[String]) {
        let patterns = names
            .iter()
            .flat_map(|name| Pattern::new(&Pattern::escape(name)));
        self.repositories = Some(patterns.collect());
    }

    /// Whether `host/owner/name` may be written to.
    pub fn lists(&self, repository: &str) -> bool {
        let fits = |pattern: &Pattern| pattern.matches_with(repository, IGNORING_CASE);
        self.repositories
            .as_ref()
            .is_none_or(|patterns| patterns.iter().any(fits))
            && self.demands.iter().all(|own| own.lists(repository))
    }

    /// Whether an ignored folder of this name holds only what a build or an install can make again.
    pub fn is_rebuildable(&self, name: &str) -> bool {
        match &self.rebuildable {
            Some(patterns) => patterns.iter().any(|pattern| pattern.matches(name)),
            None => DEFAULT_REBUILDABLE.contains(&name),
        }
    }

    /// Whether a canonical path is, or lies in, a scratch folder.
    pub fn is_scratch(&self, path: &Path) -> bool {
        if self.never_scratch.iter().any(|kept| path.starts_with(kept)) {
            return false;
        }
        path.ancestors().any(|folder| {
            self.scratch
                .iter()
                .any(|pattern| pattern.matches_path_with(folder, WITHIN_SEGMENTS))
        })
    }
}
