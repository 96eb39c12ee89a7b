//! Takes back what a run has done to git's index, path by path, and keeps what has been staged since.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use ai_sandbox_checkpoints::{Checkpoint, Store};
use ai_sandbox_git::Git;
use ai_sandbox_support::At;
use tempfile::NamedTempFile;

use crate::git::{answer, wary_git};
use crate::{LaunchError, Result};

const ACTION: &str = "put back what was staged";

/// For each path, its entries as `ls-files --stage` prints them. A conflict has several.
type Entries = BTreeMap<Vec<u8>, Vec<Vec<u8>>>;

/// The input for [`apply`]. `ends` are the run's first and last checkpoint, which have the index at `path`.
pub(super) fn changes(
    top: &Path,
    store: &Store,
    ends: [&Checkpoint; 2],
    path: &Path,
) -> Result<Vec<u8>> {
    let git = wary_git(top);
    let stored = |checkpoint| {
        let file = NamedTempFile::new().at("write in", std::env::temp_dir())?;
        if !store.copy_file(checkpoint, path, file.as_file())? {
            return Ok(Entries::new());
        }
        entries(&git.clone().variables([("GIT_INDEX_FILE", file.path())]))
    };
    let (start, end, now) = (stored(ends[0])?, stored(ends[1])?, entries(&git)?);
    let mut input = Vec::new();
    for name in BTreeSet::from_iter(start.keys().chain(end.keys())) {
        if start.get(name) == end.get(name) || now.get(name) != end.get(name) {
            continue;
        }
        // The mode 0 takes out every stage of a path, whatever id comes with it.
        let removals = end
            .get(name)
            .into_iter()
            .flatten()
            .take(1)
            .map(|entry| [b"0", &entry[6..]].concat());
        for entry in removals.chain(start.get(name).into_iter().flatten().cloned()) {
            input.extend([&entry[..], b"\t", name, b"\0"].concat());
        }
    }
    Ok(input)
}

pub(super) fn apply(top: &Path, input: Vec<u8>) -> Result<()> {
    if input.is_empty() {
        return Ok(());
    }
    let update = wary_git(top).command("update-index --add --replace -z --index-info");
    update.input(input).run().map_err(LaunchError::git(ACTION))
}

fn entries(git: &Git) -> Result<Entries> {
    let listing = answer(git.command("ls-files --stage -z")).map_err(LaunchError::git(ACTION))?;
    let mut entries = Entries::new();
    for record in listing.split(|byte| *byte == 0) {
        // A mode has six digits.
        if let Some(tab @ 6..) = record.iter().position(|byte| *byte == b'\t') {
            entries
                .entry(record[tab + 1..].to_vec())
                .or_default()
                .push(record[..tab].to_vec());
        }
    }
    Ok(entries)
}
