//! What the approval of a command lets through the gateway, which sees only requests.

use ai_sandbox_denylist::{Target, extends_to};
use serde::{Deserialize, Serialize};

use super::{Request, Source};
use crate::targets::Refusal;

/// The words with which a command deletes something.
const DELETING: &[&str] = &[
    "-d",
    "--cleanup-tag",
    "--delete-branch",
    "del",
    "delete",
    "delete-asset",
    "remove",
    "revoke",
    "rm",
    "unpublish",
];

/// Leave for one request under one rule.
#[derive(Deserialize, Serialize)]
pub(super) struct Pass {
    refusal: Refusal,
    /// Whether it is for a request that deletes, or for one that does not.
    deletes: bool,
}

impl Pass {
    /// A command gets a pass to delete only if its words, which the person has seen, say so.
    pub fn all_for(approved: &Request) -> Vec<Self> {
        let may_delete = approved
            .words
            .iter()
            .any(|word| DELETING.contains(&word.to_ascii_lowercase().as_str()));
        let refusals = approved
            .refusals
            .iter()
            .filter(|_| approved.source == Source::Shim);
        let passes = refusals.flat_map(|refusal| {
            [false, true].map(|deletes| Self {
                refusal: refusal.clone(),
                deletes,
            })
        });
        passes.filter(|pass| may_delete || !pass.deletes).collect()
    }

    /// Whether it lifts one of the gateway's refusals of `request`.
    pub fn covers(&self, wire: &Refusal, request: &Request) -> bool {
        // The first word is the method, and mutations follow the URL.
        let deletes = request.words.iter().enumerate().any(|(at, word)| {
            if at == 0 {
                word.eq_ignore_ascii_case("DELETE")
            } else {
                word.starts_with("delete")
            }
        });
        let is_granted = |theirs| {
            self.refusal
                .targets
                .iter()
                .any(|own| stands_for(own, theirs, deletes))
        };
        extends_to(&self.refusal.rule, &wire.rule)
            && deletes == self.deletes
            && wire.unlisted == 0
            && !wire.targets.is_empty()
            && wire.targets.iter().all(is_granted)
    }
}

/// A part that only one side knows is a difference, so that a pass is never for any ref or any pull request.
fn stands_for(granted: &Target, wire: &Target, deletes: bool) -> bool {
    let parts = |target: &Target| {
        let Target {
            repository,
            reference,
            new,
            number,
            package,
            version,
            ..
        } = target.clone();
        // Only the URL of a deletion shows a version.
        (
            repository.map(|name| name.to_lowercase()),
            reference,
            new,
            number,
            package,
            version.filter(|_| deletes),
        )
    };
    parts(granted) == parts(wire)
}
