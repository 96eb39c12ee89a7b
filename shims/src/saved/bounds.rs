//! How many saves are kept, and for how long.

use jiff::{SignedDuration, Timestamp};

use super::{SAVED, Save, SaveError};
use crate::git::query::QueryError;
use crate::git::repo::Repo;

const MAX_AGE: SignedDuration = SignedDuration::from_hours(30 * 24);
const MAX_COUNT: usize = 500;
/// A script that restores a thousand files one by one must not push its own first saves out.
const MIN_AGE: SignedDuration = SignedDuration::from_hours(24);
const MAX_RECENT: usize = 10_000;

/// Whether the ids alone, which start with the date, show that no save is due. Reading each save costs three times as much.
pub(super) fn are_plainly_kept(ids: &[String]) -> bool {
    let now = Timestamp::now();
    let [first_day, today] = [now.saturating_sub(MAX_AGE).unwrap_or(now), now]
        .map(|time| time.strftime("%Y%m%d").to_string());
    let is_recent = |id: &String| {
        id.get(..8)
            .is_some_and(|day| *first_day < *day && *day <= *today)
    };
    ids.len() < MAX_COUNT && ids.iter().all(is_recent)
}

/// Removes the saves that are due. Takes the `new` ones back if there have been too many today, or if
/// saves cannot be listed, since they could then not be restored either.
pub(super) fn enforce(
    repo: &Repo,
    listed: Result<Vec<Save>, QueryError>,
    new: &[String],
) -> Result<(), SaveError> {
    let now = Timestamp::now();
    let age = |save: &Save| now.duration_since(save.time);
    let earlier = listed.map_err(SaveError::from).and_then(|mut saves| {
        saves.retain(|save| !new.contains(&save.id));
        let recent = saves.iter().filter(|save| age(save) < MIN_AGE).count();
        (recent < MAX_RECENT)
            .then_some(saves)
            .ok_or(SaveError::TooMany(MAX_RECENT))
    });
    let saves = earlier.inspect_err(|_| _ = remove(repo, new.iter()))?;
    let is_due = |(newer, save): &(usize, &Save)| {
        age(save) > if *newer < MAX_COUNT { MAX_AGE } else { MIN_AGE }
    };
    let due = (new.len()..).zip(&saves).filter(is_due);
    // If this fails, as when two saves do it at once, the next one tries again.
    let _ = remove(repo, due.map(|(_, save)| &save.id));
    Ok(())
}

pub(super) fn remove<'a>(
    repo: &Repo,
    ids: impl Iterator<Item = &'a String>,
) -> Result<(), QueryError> {
    let orders: String = ids.map(|id| format!("delete {SAVED}{id}\n")).collect();
    if !orders.is_empty() {
        repo.git("update-ref --stdin")?
            .input(orders.as_bytes())?
            .output()?;
    }
    Ok(())
}
