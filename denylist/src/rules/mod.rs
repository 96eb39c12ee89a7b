//! The denylist. Everything else (match tables, agent configs, the reference) derives from it.

mod forges;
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

use crate::{Class, Condition, Rule};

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
    forges::RULES,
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
    granted == rule
        || (granted, rule) == ("git.push.force", "git.push.rewrite")
        || broader_id(rule) == Some(granted)
}

/// The id by which a policy can name this rule together with its kin. `forge.write` stands for every write to such a forge.
pub(crate) fn broader_id(id: &str) -> Option<&'static str> {
    let is_it = |rule: &Rule| rule.id == id && rule.class != Class::Credentials;
    forges::RULES.iter().any(is_it).then_some("forge.write")
}
