//! Turns matches into a verdict. Only this step knows of warn mode and of scratch folders.

use std::collections::BTreeSet;

use ai_sandbox_denylist::Action;
use ai_sandbox_denylist::policy::{Policy, PolicyError};

use crate::facts::Extent;
use crate::harm::Response;
use crate::matches::{Evidence, Match, MatchedRule};
use crate::unknown::{Rejection, Unknown};

/// What is to be done about an operation.
#[derive(Debug, Default)]
pub struct Verdict<'p> {
    /// At most one for each rule and effect. The policy's own rules come first.
    pub decisions: Vec<Decision<'p>>,
    /// Saves that are made without a message.
    pub precautions: Vec<Decision<'p>>,
    /// Set if the operation must not run, because its dry run failed.
    pub rejection: Option<Rejection>,
}

/// What the policy makes of one match.
#[derive(Debug)]
pub struct Decision<'p> {
    pub action: Action,
    pub matched: Match<'p>,
}

impl<'p> Verdict<'p> {
    /// The first decision that refuses the operation.
    pub fn refusal(&self) -> Option<&Decision<'p>> {
        self.decisions
            .iter()
            .find(|decision| decision.action == Action::Block)
    }
}

/// Fails if one of the policy's own rules has turned out to be invalid.
pub fn decide<'p>(
    mut matches: Vec<Match<'p>>,
    policy: &Policy,
) -> Result<Verdict<'p>, PolicyError> {
    matches.sort_by_key(|matched| !matches!(matched.rule, MatchedRule::Own(_)));
    let (mut verdict, mut seen) = (Verdict::default(), BTreeSet::new());
    for matched in matches {
        let action = action(&matched, policy);
        let (effect, response) = match matched.evidence {
            Evidence::InvalidRule(error) => return Err(error),
            Evidence::Unknown(Unknown::Rejected(rejection)) => {
                verdict.rejection = verdict
                    .rejection
                    .or((action == Action::Block).then_some(rejection));
                continue;
            }
            _ if is_in_scratch(&matched, policy) => continue,
            Evidence::Unknown(ref why) => (Some(why.to_string()), Response::AsRuled),
            Evidence::Harm(ref harm) => (harm.effect.clone(), harm.response),
        };
        if response == Response::SaveQuietly {
            verdict.precautions.push(Decision { action, matched });
        } else if seen.insert((matched.rule.id(), matched.subject.clone(), effect)) {
            verdict.decisions.push(Decision { action, matched });
        }
    }
    Ok(verdict)
}

fn action(matched: &Match, policy: &Policy) -> Action {
    let ruled = match matched.rule {
        MatchedRule::BuiltIn(rule) => policy.action(rule),
        MatchedRule::Own(rule) => policy.own_action(rule),
        MatchedRule::Unreadable => policy.refusal(),
    };
    match (matched.harm().map(|harm| harm.response), matched.loss()) {
        (Some(Response::Warn), _) => Action::Warn,
        // Only a loss that is known can be saved.
        (_, None) if ruled == Action::Save => policy.refusal(),
        (Some(Response::Save), Some(_)) if ruled == policy.refusal() => Action::Save,
        (Some(Response::SaveQuietly), Some(_)) => Action::Save,
        _ => ruled,
    }
}

fn is_in_scratch(matched: &Match, policy: &Policy) -> bool {
    matched.yields_to_scratch()
        && matches!(&matched.extent, Extent::Within(places) if places.iter().all(|place| policy.is_scratch(place)))
}
