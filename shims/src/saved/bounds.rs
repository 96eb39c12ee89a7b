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

/// Removes the saves that are due or, if there have been too many today, takes the `new` ones back.
/// `saves` are newest first, and may have the new ones among them.
pub(super) fn keep(repo: &Repo, mut saves: Vec<Save>, new: &[String]) -> Result<(), SaveError> {
    saves.retain(|save| !new.contains(&save.id));
    let now = Timestamp::now();
    let age = |save: &Save| now.duration_since(save.time);
    if saves.iter().filter(|save| age(save) < MIN_AGE).count() >= MAX_RECENT {
        remove(repo, new.iter())?;
        return Err(SaveError::TooMany(MAX_RECENT));
    }
    let is_due = |(newer, save): &(usize, &Save)| {
        age(save) > if *newer < MAX_COUNT { MAX_AGE } else { MIN_AGE }
    };
    let due = (new.len()..).zip(&saves).filter(is_due);
    // If this fails, as when two saves do it at once, the next one tries again.
    let _ = remove(repo, due.map(|(_, save)| &save.id));
    Ok(())
}

fn remove<'a>(repo: &Repo, ids: impl Iterator<Item = &'a String>) -> Result<(), QueryError> {
    let orders: String = ids.map(|id| format!("delete {SAVED}{id}\n")).collect();
    if !orders.is_empty() {
        repo.git("update-ref --stdin")?
            .input(orders.as_bytes())?
            .output()?;
    }
    Ok(())
}
