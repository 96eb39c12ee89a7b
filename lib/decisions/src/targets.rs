//! Targets as they are stored and shown.

use ai_sandbox_denylist::Target;
use ai_sandbox_evaluate::Verdict;
use ai_sandbox_support::mask::mask_values;
use ai_sandbox_support::message::line;
use ai_sandbox_support::quote::quote;
use serde::{Deserialize, Serialize};

/// The most targets that an entry of the log lists.
pub const MAX_LISTED: usize = 100;
const MAX_REFUSALS: usize = 32;
const MAX_TEXT: usize = 1024;

/// One rule that refuses, with all its targets.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Refusal {
    pub rule: String,
    pub targets: Vec<Target>,
    /// How many more there are than are listed.
    pub unlisted: usize,
}

impl Refusal {
    pub(crate) fn new(rule: &str, targets: Vec<Target>) -> Self {
        Self {
            rule: rule.to_owned(),
            targets,
            unlisted: 0,
        }
    }

    /// One for each rule that refuses, in the verdict's order.
    pub(crate) fn all_of(verdict: &Verdict) -> Vec<Self> {
        let mut refusals = Vec::<Self>::new();
        for matched in verdict.refusals().map(|decision| &decision.matched) {
            let (rule, targets) = (matched.rule.id(), matched.targets());
            match refusals.iter_mut().find(|refusal| refusal.rule == rule) {
                Some(refusal) => refusal.targets.extend_from_slice(targets),
                None => refusals.push(Self::new(rule, targets.to_vec())),
            }
        }
        for refusal in &mut refusals {
            refusal.targets.sort();
            refusal.targets.dedup();
        }
        refusals
    }

    /// The first refusals, each with its first targets.
    pub(crate) fn bounded(mut refusals: Vec<Self>) -> Vec<Self> {
        refusals.truncate(MAX_REFUSALS);
        for refusal in &mut refusals {
            let left_out = refusal.targets.len().saturating_sub(MAX_LISTED);
            refusal.unlisted = refusal.unlisted.saturating_add(left_out);
            refusal.rule = tidy(&refusal.rule);
            refusal.targets = listed(&refusal.targets);
        }
        refusals
    }
}

/// Any text as one masked line of bounded length.
pub(crate) fn tidy(text: &str) -> String {
    shorten(line(text))
}

/// The start of a long text, with a mark where it is cut.
pub(crate) fn shorten(mut text: String) -> String {
    if text.len() > MAX_TEXT {
        text.truncate(text.floor_char_boundary(MAX_TEXT));
        text.push('…');
    }
    text
}

/// The first targets, with their text made safe to store.
pub(crate) fn listed(targets: &[Target]) -> Vec<Target> {
    let mut listed = targets[..targets.len().min(MAX_LISTED)].to_vec();
    for (_, part) in listed.iter_mut().flat_map(Target::parts_mut) {
        *part = part.as_deref().map(tidy);
    }
    listed
}

/// A target in words, such as `repository=github.com/acme/app ref=refs/heads/main`.
pub fn describe(target: &Target) -> String {
    let mut words = Vec::new();
    for (name, part) in target.clone().parts_mut() {
        if let Some(text) = part {
            words.push(format!("{name}={}", quote(mask_values(text.as_ref()))));
        }
    }
    words.join(" ")
}
