//! The command prefixes that an agent can refuse by itself.
//!
//! A prefix is given only if the shim refuses every continuation of it, apart from help, dry runs and
//! flags that cancel the harm. All that depends on the state is left to the shim.

use std::collections::HashSet;

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::probe::{GhProbe, GitProbe, NpmProbe, Probe};
use ai_sandbox_denylist::{Action, Class, Condition, Rule, Tool, Trigger, Word, rules};

use super::one_line;
use crate::Grammars;

/// Options that undo a command's harm. A prefix refuses these uses too.
const CANCELLING: &[&str] = &["dry-run", "disable-auto", "store", "fix"];

#[derive(Debug, PartialEq, Eq)]
pub struct Prefix {
    /// The command's first words. None has a character that is special in any agent's patterns.
    pub words: Vec<String>,
    /// The id and the class of the rule that refuses it.
    pub rule: (String, Class),
    pub reason: String,
}

/// The prefixes to refuse, in the denylist's order, without any that a shorter one covers.
pub(super) fn prefixes(policy: &Policy, grammars: &Grammars) -> Vec<Prefix> {
    let mut all = Vec::new();
    for rule in rules() {
        if policy.action(rule) != Action::Block
            || policy.may_lift(rule.id, rule.class)
            || policy.spares_own_branches(rule)
        {
            continue;
        }
        let reason = format!(
            "The sandbox refuses this: it would {} [{}]. Instead: {}.",
            rule.harm, rule.id, rule.instead
        );
        for trigger in rule.triggers.iter().filter(|trigger| is_settled(trigger)) {
            for words in of_trigger(rule, trigger, policy, grammars) {
                let (rule, reason) = ((rule.id.to_owned(), rule.class), reason.clone());
                all.push(Prefix {
                    words,
                    rule,
                    reason,
                });
            }
        }
    }
    for rule in &policy.own_rules {
        if policy.own_action(rule) == Action::Block
            && rule.args.is_none()
            && !policy.may_lift(&rule.id, Class::Policy)
            && rule.command.value.iter().all(|word| is_plain(word))
        {
            let reason = one_line(&rule.reason);
            all.push(Prefix {
                words: rule.command.value.clone(),
                rule: (rule.id.clone(), Class::Policy),
                reason: format!("The sandbox refuses this [{}]: {reason}", rule.id),
            });
        }
    }
    // In sorted order a prefix comes straight before all that it covers. Equal ones keep their order.
    let mut sorted: Vec<_> = all.iter().enumerate().collect();
    sorted.sort_by_key(|(_, prefix)| &prefix.words);
    sorted.dedup_by(|(_, later), (_, kept)| later.words.starts_with(&kept.words));
    let kept: HashSet<_> = sorted.into_iter().map(|(at, _)| at).collect();
    let numbered = all.into_iter().enumerate();
    numbered
        .filter(|(at, _)| kept.contains(at))
        .map(|(_, prefix)| prefix)
        .collect()
}

fn is_plain(word: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./=@+".contains(c);
    !word.is_empty() && word.chars().all(is_plain)
}

/// Whether the words alone decide a trigger. What an agent types is never a known consumer's request for a credential.
fn is_settled(trigger: &Trigger) -> bool {
    matches!(
        trigger.probe,
        None | Some(
            Probe::Npm(NpmProbe::NotDryRun { .. })
                | Probe::Git(GitProbe::ShowsCredential)
                | Probe::Gh(GhProbe::ShowsCredential)
        )
    )
}

fn of_trigger(
    rule: &Rule,
    trigger: &Trigger,
    policy: &Policy,
    grammars: &Grammars,
) -> Vec<Vec<String>> {
    let cancels = |condition: &Condition| matches!(condition, Condition::NotOn(name) | Condition::NotOff(name) if CANCELLING.contains(name));
    let needed = Vec::from_iter(trigger.when.iter().filter(|condition| !cancels(condition)));
    let mut prefixes = Vec::new();
    for &command in trigger.commands() {
        let Some((tool, names)) = grammars.expand(rule, command) else {
            continue;
        };
        // With scratch folders, git's rules depend on where a command runs.
        let depends_on_folder = !policy.scratch.is_empty() && rule.yields_to_scratch(tool);
        if command == Trigger::GH_UNKNOWN || depends_on_folder {
            continue;
        }
        for name in names {
            let mut start = vec![tool.name().to_owned()];
            start.extend(name.split(' ').map(str::to_owned));
            match needed[..] {
                [] => prefixes.push(start),
                [condition] => {
                    for word in words_that_meet(condition, tool, name, grammars) {
                        prefixes.push([start.clone(), vec![word]].concat());
                    }
                }
                _ => {}
            }
        }
    }
    prefixes
}

/// Each word that meets a condition by itself, if it comes straight after the command.
fn words_that_meet(
    condition: &Condition,
    tool: Tool,
    command: &str,
    grammars: &Grammars,
) -> Vec<String> {
    match condition {
        Condition::On(wanted) => grammars
            .commands(tool, command)
            .flat_map(|command| command.options)
            .filter(|option| wanted.contains(&option.name()))
            .flat_map(|option| [("--", option.long), ("-", option.short)])
            .filter(|(_, form)| !form.is_empty())
            .map(|(dashes, form)| format!("{dashes}{form}"))
            .collect(),
        Condition::Off(name) => vec![format!("--no-{name}")],
        Condition::Operand(0, Word::OneOf(words)) | Condition::AnyOperand(Word::OneOf(words)) => {
            words.iter().map(|word| (*word).to_owned()).collect()
        }
        _ => Vec::new(),
    }
}
