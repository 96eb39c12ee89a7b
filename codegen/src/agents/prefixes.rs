//! The command prefixes that an agent can refuse by itself.
//!
//! A prefix is given only if the shim refuses every continuation of it, apart from help, dry runs and
//! flags that cancel the harm. All that depends on the state is left to the shim.

use std::collections::HashSet;

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::probe::{GhProbe, GitProbe, NpmProbe, Probe};
use ai_sandbox_denylist::{Action, Class, Condition, Rule, Trigger, Word, rules};

use super::one_line;
use crate::Grammars;

/// Options that undo a command's harm. A prefix refuses these uses too.
const CANCELLING: &[&str] = &["dry-run", "disable-auto", "store", "fix"];

#[derive(Debug, PartialEq, Eq)]
pub struct Prefix {
    /// The command's first words. None has a character that is special in any agent's patterns.
    pub words: Vec<String>,
    pub reason: String,
}

/// The prefixes to refuse, in the denylist's order, without any that a shorter one covers.
pub(super) fn prefixes(policy: &Policy, grammars: &Grammars) -> Vec<Prefix> {
    let mut all = Vec::new();
    for rule in rules().filter(|rule| {
        policy.action(rule) == Action::Block && !policy.may_lift(rule.id, rule.class)
    }) {
        let reason = format!(
            "The sandbox refuses this: it would {} [{}]. Instead: {}.",
            rule.harm, rule.id, rule.instead
        );
        let words = rule
            .triggers
            .iter()
            .flat_map(|trigger| of_trigger(rule, trigger, policy, grammars));
        all.extend(words.map(|words| Prefix {
            words,
            reason: reason.clone(),
        }));
    }
    let is_plain = |word: &String| {
        !word.is_empty()
            && word
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_./=@+".contains(c))
    };
    let own = policy.own_rules.iter().filter(|rule| {
        policy.own_action(rule) == Action::Block
            && rule.args.is_none()
            && !policy.may_lift(&rule.id, Class::Policy)
    });
    all.extend(
        own.filter(|rule| rule.command.value.iter().all(is_plain))
            .map(|rule| Prefix {
                words: rule.command.value.clone(),
                reason: format!(
                    "The sandbox refuses this [{}]: {}",
                    rule.id,
                    one_line(&rule.reason)
                ),
            }),
    );
    // In sorted order a prefix comes straight before all that it covers. Equal ones keep their order.
    let mut sorted: Vec<_> = all.iter().enumerate().collect();
    sorted.sort_by_key(|(_, prefix)| &prefix.words);
    sorted.dedup_by(|(_, later), (_, kept)| later.words.starts_with(&kept.words));
    let kept: HashSet<_> = sorted.into_iter().map(|(at, _)| at).collect();
    all.into_iter()
        .enumerate()
        .filter_map(|(at, prefix)| kept.contains(&at).then_some(prefix))
        .collect()
}

fn of_trigger(
    rule: &Rule,
    trigger: &Trigger,
    policy: &Policy,
    grammars: &Grammars,
) -> Vec<Vec<String>> {
    // What an agent types is never a known consumer's request for a credential.
    let is_settled = matches!(
        trigger.probe,
        None | Some(
            Probe::Npm(NpmProbe::NotDryRun { .. })
                | Probe::Git(GitProbe::ShowsCredential)
                | Probe::Gh(GhProbe::ShowsCredential)
        )
    );
    let cancels = |condition: &&Condition| matches!(condition, Condition::NotOn(name) | Condition::NotOff(name) if CANCELLING.contains(name));
    let needed: Vec<_> = trigger
        .when
        .iter()
        .filter(|condition| !cancels(condition))
        .collect();
    let mut prefixes = Vec::new();
    for command in trigger.commands().iter().filter(|_| is_settled) {
        let Some((tool, names)) = grammars
            .expand(rule, command)
            .filter(|_| *command != Trigger::GH_UNKNOWN)
        else {
            continue;
        };
        // With scratch folders, git's rules depend on where a command runs.
        if !policy.scratch.is_empty() && rule.yields_to_scratch(tool) {
            continue;
        }
        for name in names {
            let start = || {
                [tool.name()]
                    .into_iter()
                    .chain(name.split(' '))
                    .map(str::to_owned)
            };
            let options = || {
                grammars
                    .commands(tool, name)
                    .flat_map(|command| command.options)
            };
            let endings: Vec<String> = match needed[..] {
                [] => {
                    prefixes.push(start().collect());
                    continue;
                }
                [Condition::On(wanted)] => {
                    let forms = options()
                        .filter(|option| wanted.contains(&option.name()))
                        .flat_map(|option| [("--", option.long), ("-", option.short)]);
                    forms
                        .filter(|(_, form)| !form.is_empty())
                        .map(|(dashes, form)| format!("{dashes}{form}"))
                        .collect()
                }
                [Condition::Off(name)] => vec![format!("--no-{name}")],
                [
                    Condition::Operand(0, Word::OneOf(words))
                    | Condition::AnyOperand(Word::OneOf(words)),
                ] => words.iter().map(|word| (*word).to_owned()).collect(),
                _ => Vec::new(),
            };
            prefixes.extend(
                endings
                    .into_iter()
                    .map(|ending| start().chain([ending]).collect()),
            );
        }
    }
    prefixes
}
