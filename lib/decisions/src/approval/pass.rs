//! What the approval of a command lets through the gateway, which sees only requests.

use std::collections::BTreeMap;

use ai_sandbox_denylist::{Target, extends_to};
use ai_sandbox_evaluate::Act;
use serde::{Deserialize, Serialize};

use super::request::{Request, Source};
use crate::targets::Refusal;

/// The head branch of each pull request that has been looked up, by its number.
///
/// A command can name a pull request by either, while GitHub merges it by number and deletes its head by name.
pub(super) type Heads = BTreeMap<String, String>;

/// Leave for one request under one rule.
#[derive(Deserialize, Serialize)]
pub(super) struct Pass {
    refusal: Refusal,
    /// Whether it is for a request that deletes, or for one that does not.
    deletes: bool,
}

impl Pass {
    /// The passes for an approved command: one for each of its rules and each kind of write that it sends.
    pub fn all_for(approved: &Request) -> Vec<Self> {
        if approved.source != Source::Shim {
            return Vec::new();
        }
        let mut passes = Vec::new();
        for refusal in &approved.refusals {
            passes.extend(approved.acts.iter().map(|act| Self {
                refusal: refusal.clone(),
                deletes: *act == Act::Delete,
            }));
        }
        passes
    }

    /// Whether it lifts one of the gateway's refusals, for one kind of write.
    pub fn covers(&self, wire: &Refusal, act: Act, heads: &Heads) -> bool {
        let is_granted = |theirs| {
            let mut granted = self.refusal.targets.iter();
            granted.any(|own| stands_for(own, theirs, act, heads))
        };
        extends_to(&self.refusal.rule, &wire.rule)
            && self.deletes == (act == Act::Delete)
            && wire.unlisted == 0
            && !wire.targets.is_empty()
            && wire.targets.iter().all(is_granted)
    }

    /// The numbers of the pull requests whose heads must be known to compare it with a target of the gateway's.
    pub fn numbers_to_look_up<'a>(&'a self, wire: &'a Target) -> impl Iterator<Item = &'a String> {
        let granted = self.refusal.targets.iter();
        granted
            .filter(|own| is_same_repository(own, wire))
            .filter_map(|own| match (&own.head, &wire.reference) {
                (Some(_), None) => wire.number.as_ref(),
                (None, Some(_)) => own.number.as_ref(),
                _ => None,
            })
    }
}

/// Whether a target of a command is the same thing as a target of a request.
///
/// A part that only one side knows is a difference, so that a pass is never for any ref or any pull request.
fn stands_for(granted: &Target, wire: &Target, act: Act, heads: &Heads) -> bool {
    let head_of = |target: &Target| heads.get(target.number.as_ref()?);
    let head = granted.head.as_ref().or(head_of(granted));
    let is_same_item = match (head, &wire.reference) {
        (Some(head), Some(name)) if act == Act::Delete && granted.reference.is_none() => {
            name.strip_prefix("refs/heads/") == Some(head)
        }
        (Some(head), None) if granted.number.is_none() => head_of(wire) == Some(head),
        _ => {
            granted.head.is_none()
                && granted.reference == wire.reference
                && granted.number == wire.number
        }
    };
    is_same_repository(granted, wire)
        && is_same_item
        && granted.new == wire.new
        && granted.package == wire.package
        // Only the URL of a deletion shows a version.
        && (act != Act::Delete || granted.version == wire.version)
}

fn is_same_repository(one: &Target, other: &Target) -> bool {
    let name = |target: &Target| target.repository.as_deref().map(str::to_lowercase);
    name(one) == name(other)
}
