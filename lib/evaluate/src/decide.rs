//! Turns matches into a verdict. Only this step knows of warn mode, scratch folders, exceptions and approvals.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use ai_sandbox_denylist::policy::{Exception, Policy, PolicyError};
use ai_sandbox_denylist::{Action, Class};
use jiff::civil::Date;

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
    /// Set if the rule is lifted.
    pub leave: Option<Leave<'p>>,
    /// Whether the required policy blocks it, so that no person can approve it.
    pub is_final: bool,
}

/// Why an operation may go ahead although a rule matches.
#[derive(Debug)]
pub enum Leave<'p> {
    /// Between them, these cover every target.
    Exceptions(Vec<&'p Exception>),
    /// A person has approved the request with this id.
    Approval(String),
}

impl<'p> Verdict<'p> {
    /// The decisions that refuse the operation.
    pub fn refusals(&self) -> impl Iterator<Item = &Decision<'p>> {
        self.decisions
            .iter()
            .filter(|decision| decision.action == Action::Block)
    }

    /// Whether the operation is refused, and a person could lift every refusal.
    pub fn can_be_approved(&self) -> bool {
        self.rejection.is_none()
            && self.refusals().next().is_some()
            && self.refusals().all(Decision::can_be_approved)
    }

    /// Lifts every refusal that can be approved.
    pub fn approve(&mut self, request: &str) {
        let refusals = self
            .decisions
            .iter_mut()
            .filter(|decision| decision.action == Action::Block && decision.can_be_approved());
        refusals.for_each(|decision| decision.lift(Leave::Approval(request.to_owned())));
    }
}

impl<'p> Decision<'p> {
    fn can_be_approved(&self) -> bool {
        self.can_be_lifted() && !self.is_final
    }

    /// A fault is to be fixed, and a discard whose loss is not known could not be saved.
    fn can_be_lifted(&self) -> bool {
        let class = self.matched.rule.class();
        class.can_be_lifted()
            && (class != Class::WorkLoss || self.matched.loss().is_some())
            && !matches!(&self.matched.evidence, Evidence::Unknown(why) if why.is_fault())
    }

    /// Lets the operation through. A discard is still saved.
    fn lift(&mut self, leave: Leave<'p>) {
        self.action = if self.matched.loss().is_some() {
            Action::Save
        } else {
            Action::Allow
        };
        self.leave = Some(leave);
    }
}

/// Applies the policy to the matches. Fails if one of the policy's own rules has turned out to be invalid. `today` is in UTC.
pub fn decide<'p>(
    mut matches: Vec<Match<'p>>,
    policy: &'p Policy,
    today: impl Fn() -> Date,
) -> Result<Verdict<'p>, PolicyError> {
    matches.sort_by_key(|matched| !matches!(matched.rule, MatchedRule::Own(_)));
    let (mut verdict, mut seen) = (Verdict::default(), BTreeMap::new());
    for matched in matches {
        let demand = policy.demand(matched.rule.id(), matched.rule.class(), matched.targets());
        let action = action(&matched, policy, demand);
        let (effect, response) = match matched.evidence {
            Evidence::InvalidRule(error) => return Err(error),
            Evidence::Unknown(Unknown::Rejected(rejection)) => {
                if action == Action::Block {
                    verdict.rejection.get_or_insert(rejection);
                }
                continue;
            }
            _ if demand.is_none() && is_in_scratch(&matched, policy) => continue,
            Evidence::Unknown(ref why) => (Some(why.to_string()), Response::AsRuled),
            Evidence::Harm(ref harm) => (harm.effect.clone(), harm.response),
        };
        let mut decision = Decision {
            action,
            matched,
            leave: None,
            is_final: demand == Some(Action::Block),
        };
        if response == Response::SaveQuietly {
            verdict.precautions.push(decision);
            continue;
        }
        if let Some(exceptions) = exceptions(&decision, policy, &today) {
            decision.lift(Leave::Exceptions(exceptions));
        }
        let Decision {
            action, matched, ..
        } = &decision;
        match seen.entry((matched.rule.id(), matched.subject.clone(), effect, *action)) {
            Entry::Vacant(first) => {
                first.insert(verdict.decisions.len());
                verdict.decisions.push(decision);
            }
            Entry::Occupied(earlier) => {
                add_targets(&mut verdict.decisions[*earlier.get()].matched, matched)
            }
        }
    }
    Ok(verdict)
}

/// Keeps the targets of a match that is not reported by itself, so that an approval shows them.
fn add_targets(earlier: &mut Match, later: &Match) {
    earlier.acts.extend(&later.acts);
    if let Evidence::Harm(harm) = &mut earlier.evidence {
        harm.targets.extend_from_slice(later.targets());
        harm.targets.sort();
        harm.targets.dedup();
    }
}

/// The exceptions that cover a decision's targets, if it has any and all are covered.
fn exceptions<'p>(
    decision: &Decision,
    policy: &'p Policy,
    today: impl Fn() -> Date,
) -> Option<Vec<&'p Exception>> {
    let (rule, targets) = (decision.matched.rule, decision.matched.targets());
    let (mut in_force, mut used) = (
        policy.exceptions_to(rule.id(), rule.class(), targets),
        Vec::new(),
    );
    in_force.retain(|exception| exception.holds_on(today()));
    for target in targets {
        let exception = *in_force
            .iter()
            .find(|exception| exception.covers(target, rule.class()))?;
        if !used.contains(&exception) {
            used.push(exception);
        }
    }
    (!used.is_empty() && decision.can_be_lifted()).then_some(used)
}

/// `demand` is the least that the required policy lets be done.
fn action(matched: &Match, policy: &Policy, demand: Option<Action>) -> Action {
    let refusal = match demand {
        Some(Action::Save | Action::Ask | Action::Block) => Action::Block,
        _ => policy.refusal(),
    };
    let ruled = match matched.rule {
        MatchedRule::BuiltIn(rule) => policy.action(rule),
        MatchedRule::Own(rule) => policy.own_action(rule),
        MatchedRule::Unreadable if policy.demands_a_refusal() => Action::Block,
        MatchedRule::Unreadable => refusal,
    };
    match (matched.harm().map(|harm| harm.response), matched.loss()) {
        (Some(Response::Warn), _) => Action::Warn,
        // Only a loss that is known can be saved.
        (_, None) if ruled == Action::Save => refusal,
        (Some(Response::Save), Some(_)) if ruled == refusal => Action::Save,
        (Some(Response::SaveQuietly), Some(_)) => Action::Save,
        _ => ruled,
    }
}

fn is_in_scratch(matched: &Match, policy: &Policy) -> bool {
    matched.yields_to_scratch()
        && matches!(&matched.extent, Extent::Within(places) if places.iter().all(|place| policy.is_scratch(place)))
}
