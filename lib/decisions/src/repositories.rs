//! The policy's list of the repositories that may be written to.

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::{Harm, Target};
use ai_sandbox_support::message::word;

/// The harm of a write to `repositories`, if the policy leaves one of them out.
pub fn unlisted(policy: &Policy, repositories: &[String]) -> Option<Harm> {
    let unlisted: Vec<_> = repositories
        .iter()
        .filter(|name| !policy.lists(name))
        .collect();
    let harm = Harm::would(format!(
        "write to {}, which the policy does not list",
        word(unlisted.first()?)
    ));
    Some(harm.to(unlisted.into_iter().map(|name| Target {
        repository: Some(name.clone()),
        ..Target::default()
    })))
}
