//! The machine's required policy, whose statements no other policy, mode or exception can loosen.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};

use glob::Pattern;

use super::{
    Exception, IGNORING_CASE, Mode, Policy, PolicyError, Problem, Profile, read, setting_in,
};
use crate::{Action, Class, Target, rules};

pub const REQUIRED_FILE: &str = "/etc/ai-sandbox/required.toml";
/// In a container of `run`, the host's. The image may have one of its own.
pub const HOSTS_REQUIRED_FILE: &str = "/etc/ai-sandbox-required.toml";
const REPOSITORIES_RULE: &str = "policy.repositories";

/// What one required policy states.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Demands {
    file: PathBuf,
    /// By rule id or class name.
    actions: BTreeMap<String, Action>,
    repositories: Option<Vec<Pattern>>,
    /// The positions of its own exceptions among all.
    exceptions: Range<usize>,
}

impl Demands {
    pub fn has_list(&self) -> bool {
        self.repositories.is_some()
    }

    pub fn lists(&self, repository: &str) -> bool {
        let fits = |pattern: &Pattern| pattern.matches_with(repository, IGNORING_CASE);
        self.repositories
            .as_ref()
            .is_none_or(|patterns| patterns.iter().any(fits))
    }

    /// The least that has to be done about a match with these targets.
    fn action(&self, id: &str, class: Class, targets: &[Target]) -> Option<Action> {
        let is_listed = |target: &Target| {
            target
                .repository
                .as_ref()
                .is_some_and(|name| self.lists(name))
        };
        // A write that only a shorter list refuses is that list's affair.
        if id == REPOSITORIES_RULE
            && self.has_list()
            && !targets.is_empty()
            && targets.iter().all(is_listed)
        {
            return None;
        }
        setting_in(&self.actions, id, class).filter(|action| *action != Action::Allow)
    }
}

impl Policy {
    /// This policy under the machine's required one, if there is one. One that cannot be read is an error.
    pub fn with_required(mut self) -> Result<Self, PolicyError> {
        for file in [REQUIRED_FILE, HOSTS_REQUIRED_FILE].map(Path::new) {
            match read(file) {
                Err(PolicyError {
                    problem: Problem::Unreadable(error),
                    ..
                }) if error.kind() == ErrorKind::NotFound => {}
                text => self = self.under(Self::parse(file, &text?)?),
            }
        }
        Ok(self)
    }

    /// This policy with what `required` states, which is not what that leaves at its default.
    pub fn under(mut self, required: Self) -> Self {
        let mut implied = Vec::from_iter(
            required
                .own_rules
                .iter()
                .map(|rule| (rule.id.as_str(), Class::Policy)),
        );
        if required.profile == Profile::Strict {
            implied.extend(
                rules()
                    .filter(|rule| rule.action == Action::Allow && rule.class != Class::Policy)
                    .map(|rule| (rule.id, rule.class)),
            );
        }
        if !required.protected_branches.is_empty() || !required.protected_tags.is_empty() {
            implied.push((Class::ProtectedBranch.name(), Class::ProtectedBranch));
        }
        if required.repositories.is_some() {
            implied.push((REPOSITORIES_RULE, Class::Policy));
        }
        let mut actions = required.actions.clone();
        for (id, class) in implied {
            actions.insert(
                id.to_owned(),
                setting_in(&required.actions, id, class).unwrap_or(Action::Block),
            );
        }
        match required.mode {
            Mode::Warn => actions
                .values_mut()
                .for_each(|action| *action = Action::Warn.min(*action)),
            Mode::Enforce if required.states_mode.0 => self.mode = Mode::Enforce,
            Mode::Enforce => {}
        }
        self.own_rules
            .retain(|own| required.own_rules.iter().all(|rule| rule.id != own.id));
        self.own_rules.extend(required.own_rules);
        self.protected_branches.extend(required.protected_branches);
        self.protected_tags.extend(required.protected_tags);
        self.never_scratch.extend(required.never_scratch);
        self.rebuildable = required.rebuildable.or(self.rebuildable);
        self.log = required.log.or(self.log);
        let first = self.exceptions.len();
        self.exceptions.extend(required.exceptions);
        self.demands.push(Demands {
            file: required.file.0,
            actions,
            repositories: required.repositories,
            exceptions: first..self.exceptions.len(),
        });
        self
    }

    /// The least that the required policy lets be done about a match of a rule. With no `targets`, that holds for any match.
    pub fn demand(&self, id: &str, class: Class, targets: &[Target]) -> Option<Action> {
        self.demands
            .iter()
            .filter_map(|own| own.action(id, class, targets))
            .max()
    }

    /// Whether the required policy refuses anything, which a command that cannot be read might then be.
    pub fn demands_a_refusal(&self) -> bool {
        let mut actions = self.demands.iter().flat_map(|own| own.actions.values());
        actions.any(|action| *action >= Action::Ask)
    }

    /// The exceptions that may lift a match. For a rule that the required policy sets, only its own do.
    pub fn exceptions_to(&self, id: &str, class: Class, targets: &[Target]) -> Vec<&Exception> {
        let demanding = Vec::from_iter(
            self.demands
                .iter()
                .filter(|own| own.action(id, class, targets).is_some()),
        );
        let may_lift = |(position, exception): &(usize, &Exception)| {
            exception.is_about(id, class)
                && demanding
                    .iter()
                    .all(|own| own.exceptions.contains(position))
        };
        self.exceptions
            .iter()
            .enumerate()
            .filter(may_lift)
            .map(|(_, exception)| exception)
            .collect()
    }

    /// The file that gives a rule its action, or `None` if it has its default.
    pub fn set_by(&self, id: &str, class: Class) -> Option<&Path> {
        let demand = self.demand(id, class, &[]);
        if demand >= self.setting(id, class)
            && let Some(own) = self
                .demands
                .iter()
                .find(|own| demand.is_some() && own.action(id, class, &[]) == demand)
        {
            return Some(&own.file);
        }
        let is_strict = self.profile == Profile::Strict
            && rules().any(|rule| rule.id == id && rule.action == Action::Allow);
        let is_own = match id {
            REPOSITORIES_RULE => self.repositories.is_some(),
            _ => self.own_rules.iter().any(|rule| rule.id == id),
        };
        (self.setting(id, class).is_some() || is_strict || is_own || self.mode == Mode::Warn)
            .then_some(&self.file.0)
    }
}
