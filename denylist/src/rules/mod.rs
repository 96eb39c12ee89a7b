//! The denylist. Everything else (match tables, agent configs, the reference) derives from it.

mod gh_admin;
mod gh_areas;
mod gh_code;
mod gh_sign_off;
mod git_push;
mod git_safeguards;
mod git_work;
mod npm;
mod remote;
mod services;

use crate::{Condition, Rule};

const FOR_REAL: Condition = Condition::NotOn("dry-run");

/// Every rule, by the file that holds it. Where two match with the same action, the first is reported.
pub static GROUPS: &[&[Rule]] = &[
    git_push::RULES,
    git_safeguards::RULES,
    git_work::RULES,
    gh_code::RULES,
    gh_admin::RULES,
    gh_sign_off::RULES,
    gh_areas::RULES,
    npm::RULES,
    services::RULES,
    remote::RULES,
];

pub fn rules() -> impl Iterator<Item = &'static Rule> {
    GROUPS.iter().copied().flatten()
}

pub fn find_rule(id: &str) -> Option<&'static Rule> {
    rules().find(|rule| rule.id == id)
}

/// Whether a yes to the rule `granted` is also one to `rule`. The gateway sees a force by its effect.
pub fn extends_to(granted: &str, rule: &str) -> bool {
    granted == rule || (granted, rule) == ("git.push.force", "git.push.rewrite")
}
