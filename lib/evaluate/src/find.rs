//! Finds every rule that matches an operation.

use std::mem;

use ai_sandbox_denylist::forge_api::Api;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::probe::Probe;
use ai_sandbox_denylist::{Action, Rule, Subject, Target, Trigger, rules};

use crate::act::Act;
use crate::facts::{Extent, Facts};
use crate::forge::{push_options, quick_actions};
use crate::github::Called;
use crate::harm::{Answer, Harm};
use crate::invocation::{Description, Invocation};
use crate::matches::{Evidence, Match, MatchedRule};
use crate::operation::Operation;
use crate::own_rule::Template;
use crate::protection::protected;
use crate::refs::RefUpdate;
use crate::tables;

/// The rules in force: the denylist's, as far as the policy leaves them on, and the policy's own.
pub struct RuleSet<'p> {
    pub policy: &'p Policy,
    /// The policy's own rules, as their tool's parser reads them.
    pub own: Vec<Template<'p>>,
}

impl<'p> RuleSet<'p> {
    /// Every rule that matches or cannot be ruled out, each once. A match never ends the search, so
    /// lifting one rule cannot hide another.
    pub fn find(&self, operation: Operation, facts: &dyn Facts) -> Vec<Match<'p>> {
        let (mut found, tool) = match operation {
            Operation::Command(invocation) => (self.find_own(invocation), Some(invocation.tool)),
            _ => (Vec::new(), None),
        };
        let mut matched = Vec::new();
        for (rule, trigger) in triggers(operation) {
            if matched.contains(&rule.id) || !self.policy.is_in_force(rule) {
                continue;
            }
            let evidence = match self.try_trigger(trigger, operation, facts) {
                Ok(None) => continue,
                Ok(Some(harm)) => Evidence::Harm(facts.refine(rule, harm)),
                Err(why) => Evidence::Unknown(why),
            };
            matched.push(rule.id);
            found.push(Match {
                rule: MatchedRule::BuiltIn(rule),
                tool,
                subject: describe(operation, trigger),
                acts: Act::all_of(operation),
                evidence,
                extent: Extent::Unbounded,
            });
        }
        for each in &mut found {
            if let Evidence::Harm(harm) = &mut each.evidence
                && each.rule.class().can_be_lifted()
            {
                harm.targets = completed(mem::take(&mut harm.targets), operation, facts);
            }
        }
        if found.iter().any(Match::yields_to_scratch) {
            let extent = facts.extent(&found.iter().filter_map(Match::loss).collect::<Vec<_>>());
            for each in &mut found {
                each.extent = extent.clone();
            }
        }
        found
    }

    /// The policy's own rules that match a command.
    pub fn find_own(&self, invocation: &Invocation) -> Vec<Match<'p>> {
        let in_force = self
            .own
            .iter()
            .filter(|template| self.policy.own_action(template.rule) != Action::Allow);
        in_force
            .filter_map(|template| {
                let evidence = match template.matches(invocation) {
                    Ok(false) => return None,
                    Ok(true) => Evidence::Harm(Harm::default()),
                    Err(error) => Evidence::InvalidRule(error),
                };
                Some(Match {
                    rule: MatchedRule::Own(template.rule),
                    tool: Some(invocation.tool),
                    subject: invocation.describe(&[]),
                    acts: Act::all_of(Operation::Command(invocation)),
                    evidence,
                    extent: Extent::Unbounded,
                })
            })
            .collect()
    }

    fn try_trigger(&self, trigger: &Trigger, operation: Operation, facts: &dyn Facts) -> Answer {
        let applies = match (trigger.subject, operation) {
            (Subject::Commands(_), Operation::Command(invocation)) => {
                invocation.meets(trigger.when)
            }
            (Subject::Ref, Operation::Ref(_)) => true,
            (Subject::GitHub(endpoints), Operation::GitHub(request)) => {
                match request.calls(endpoints)? {
                    Called::Endpoint => true,
                    Called::Refs(updates) => return self.harm_to_protected(updates, facts),
                }
            }
            (Subject::GitHubWrite, Operation::GitHub(request)) => request.writes()?,
            (Subject::Registry(routes), Operation::Registry(request)) => {
                return Ok(request.writes_to(routes));
            }
            (Subject::OtherRegistryWrite, Operation::Registry(request)) => {
                return Ok(request.writes_elsewhere());
            }
            (Subject::Service { routes, except }, Operation::Service(request)) => {
                request.goes_to(routes, except)
            }
            (Subject::Forge(api, endpoints), Operation::Service(request)) => {
                let Some(call) = request.call_to(api) else {
                    return Ok(None);
                };
                match call.meets(endpoints)? {
                    Called::Endpoint => true,
                    Called::Refs(updates) => return self.harm_to_protected(updates, facts),
                }
            }
            (Subject::UnlistedWrite(routes), Operation::Service(request)) => {
                request.is_unlisted_write(routes)
            }
            (Subject::QuickActions(commands), Operation::Service(request)) => {
                let Some(call) = request.call_to(Api::GitLab) else {
                    return Ok(None);
                };
                return Ok(quick_actions::find(commands, call.texts()?));
            }
            (Subject::QuickActions(commands), Operation::Ref(_)) => {
                let texts = push_options::descriptions(facts.push_options());
                return Ok(quick_actions::find(commands, texts));
            }
            (Subject::PushOptions(starts), Operation::Ref(_)) => {
                push_options::has_one_of(facts.push_options(), starts)
            }
            _ => false,
        };
        if !applies {
            return Ok(None);
        }
        match trigger.probe {
            None => Ok(Some(Harm::default())),
            Some(Probe::Protected(refs)) => self.harm_to_protected(facts.ref_updates(refs)?, facts),
            Some(probe) => facts.probe(probe),
        }
    }

    fn harm_to_protected(&self, updates: Vec<RefUpdate>, facts: &dyn Facts) -> Answer {
        let protected = protected(updates, self.policy, facts)?;
        if protected.is_empty() {
            return Ok(None);
        }
        facts.harm_of(&protected)
    }
}

/// A rule's own targets, with the repository added, or else those of the whole operation.
fn completed(own: Vec<Target>, operation: Operation, facts: &dyn Facts) -> Vec<Target> {
    if !own.is_empty()
        && own.iter().all(|target| {
            target.reference.is_none() || target.repository.is_some() || target.old.is_some()
        })
    {
        return own;
    }
    let mut whole = facts.targets();
    if let Operation::GitHub(request) = operation {
        let in_path = request.target_in_path();
        if whole.is_empty() && in_path != Target::default() {
            whole.push(Target::default());
        }
        whole = whole
            .into_iter()
            .map(|target| target.or(in_path.clone()))
            .collect();
    }
    match &whole[..] {
        _ if own.is_empty() => whole,
        [Target { repository, .. }] => own
            .into_iter()
            .map(|target| Target {
                repository: target.repository.or(repository.clone()),
                ..target
            })
            .collect(),
        _ => own,
    }
}

/// The triggers to try, in the denylist's order. For a command, those that its arguments decide come
/// first, because their message can name the argument.
fn triggers(operation: Operation) -> Vec<(&'static Rule, &'static Trigger)> {
    let Operation::Command(invocation) = operation else {
        let mut all: Vec<_> = rules()
            .flat_map(|rule| rule.triggers.iter().map(move |trigger| (rule, trigger)))
            .collect();
        // A request to an API is best explained by a rule about that API.
        all.sort_by_key(|(rule, _)| {
            matches!(operation, Operation::GitHub(_)) && rule.id.starts_with("git.")
        });
        return all;
    };
    let mut command_triggers: Vec<_> =
        tables::command_triggers(invocation.tool, invocation.command)
            .map(|entry| (entry.rule, entry.trigger))
            .collect();
    command_triggers.sort_by_key(|(_, trigger)| trigger.probe.is_some());
    command_triggers
}

fn describe(operation: Operation, trigger: &Trigger) -> Description {
    match operation {
        Operation::Command(invocation) => invocation.describe(trigger.when),
        Operation::Ref(_) => Description::of("this push"),
        Operation::GitHub(request) => Description::of(request.name),
        Operation::Registry(_) => Description::of("this request to the registry"),
        Operation::Service(_) => Description::of("this request"),
    }
}
