//! How many of the shims' saves are kept, and for how long. Those of the gateway and of pods never expire.

use jiff::{SignedDuration, Timestamp};

use super::names::Maker;
use super::{Result, Save, SaveError, list, remove};
use crate::Repo;

const MAX_AGE: SignedDuration = SignedDuration::from_hours(30 * 24);
const MAX_COUNT: usize = 500;
/// The age below which no save expires. A script that restores many files must not push its own first saves out.
pub(super) const MIN_AGE: SignedDuration = SignedDuration::from_hours(24);
const MAX_RECENT: usize = 10_000;

/// Whether the ids alone, which start with the date, show that no save is due. Reading each save costs three times as much.
pub(super) fn are_plainly_kept(ids: &[String]) -> bool {
    let now = Timestamp::now();
    let [first_day, today] = [now.saturating_sub(MAX_AGE).unwrap_or(now), now]
        .map(|time| time.strftime("%Y%m%d").to_string());
    let is_recent = |id: &&String| {
        id.get(..8)
            .is_some_and(|day| *first_day < *day && *day <= *today)
    };
    let ids = Vec::from_iter(
        ids.iter()
            .filter(|id| Maker::of(id.as_bytes()) == Maker::Shim),
    );
    ids.len() < MAX_COUNT && ids.iter().all(is_recent)
}

/// Removes the saves that are due. Takes the `new` ones back if there have been too many today, or if
/// saves cannot be listed, since they could then not be restored either.
pub(super) fn enforce(repo: &Repo, new: &[String]) -> Result<()> {
    let outcome = remove_due(repo, new);
    if outcome.is_err() {
        _ = remove(repo, new.iter().map(String::as_bytes));
    }
    outcome
}

fn remove_due(repo: &Repo, new: &[String]) -> Result<()> {
    let now = Timestamp::now();
    let age = |save: &Save| now.duration_since(save.time);
    let mut earlier = list(repo, "")?;
    earlier.retain(|save| save.maker == Maker::Shim && !new.contains(&save.id));
    if earlier.iter().filter(|save| age(save) < MIN_AGE).count() >= MAX_RECENT {
        return Err(SaveError::TooMany(MAX_RECENT));
    }
    let mut due = Vec::new();
    for (newer, save) in (new.len()..).zip(&earlier) {
        if age(save) > if newer < MAX_COUNT { MAX_AGE } else { MIN_AGE } {
            due.extend(save.refs.iter().map(|saved| &saved.name[..]));
        }
    }
    // If this fails, as when two saves do it at once, the next one tries again.
    _ = remove(repo, due);
    Ok(())
}
