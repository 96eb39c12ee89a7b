//! Targets as they are stored and shown.

use ai_sandbox_denylist::Target;
use ai_sandbox_evaluate::Verdict;
use ai_sandbox_support::message::{line, word};
use serde::{Deserialize, Serialize};

/// The most targets that an entry or a request lists.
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
    /// One for each rule that refuses, in the verdict's order.
    pub(crate) fn all_of(verdict: &Verdict) -> Vec<Self> {
        let mut refusals = Vec::<Self>::new();
        for matched in verdict.refusals().map(|decision| &decision.matched) {
            match refusals
                .iter_mut()
                .find(|refusal| refusal.rule == matched.rule.id())
            {
                Some(refusal) => refusal.targets.extend_from_slice(matched.targets()),
                None => refusals.push(Self {
                    rule: matched.rule.id().to_owned(),
                    targets: matched.targets().to_vec(),
                    unlisted: 0,
                }),
            }
        }
        for refusal in &mut refusals {
            refusal.targets.sort();
            refusal.targets.dedup();
        }
        refusals
    }

    pub(crate) fn bounded(refusals: Vec<Self>) -> Vec<Self> {
        let bounded = |Self {
                           rule,
                           targets,
                           unlisted,
                       }| Self {
            rule: tidy(&rule),
            unlisted: targets
                .len()
                .saturating_sub(MAX_LISTED)
                .saturating_add(unlisted),
            targets: listed(&targets),
        };
        refusals
            .into_iter()
            .take(MAX_REFUSALS)
            .map(bounded)
            .collect()
    }
}

/// Any text as one masked line of bounded length.
pub fn tidy(text: &str) -> String {
    let mut text = line(text);
    if text.len() > MAX_TEXT {
        text.truncate(text.floor_char_boundary(MAX_TEXT));
        text.push('…');
    }
    text
}

/// The first targets, with their text made safe to store.
pub fn listed(targets: &[Target]) -> Vec<Target> {
    let mut listed = targets[..targets.len().min(MAX_LISTED)].to_vec();
    listed
        .iter_mut()
        .flat_map(Target::parts_mut)
        .for_each(|(_, part)| *part = part.as_deref().map(tidy));
    listed
}

/// Such as `repository=github.com/acme/app ref=refs/heads/main`.
pub fn describe(target: &Target) -> String {
    let mut target = target.clone();
    let parts = target
        .parts_mut()
        .into_iter()
        .filter_map(|(name, part)| Some(format!("{name}={}", word(part.as_ref()?))));
    parts.collect::<Vec<_>>().join(" ")
}
