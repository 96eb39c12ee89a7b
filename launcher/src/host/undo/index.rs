//! Takes back what a run has done to git's index, path by path, and keeps what has been staged since.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use ai_sandbox_checkpoints::{Checkpoint, Store};
use ai_sandbox_git::Git;
use ai_sandbox_support::{At, files};
use tempfile::NamedTempFile;

use crate::git::{answer, wary_git};
use crate::{LaunchError, Result};

const ACTION: &str = "put back what was staged";

/// For each path, its entries as `ls-files --stage` prints them. A conflict has several.
type Entries = BTreeMap<Vec<u8>, Vec<Vec<u8>>>;

/// What takes back a run's changes to the index.
pub(super) enum IndexPlan {
    Nothing,
    /// The input for `update-index`.
    Entries(Vec<u8>),
    /// The file from the start, if there was one, in place of one that the run has damaged.
    Whole(Option<Vec<u8>>),
    /// The changes cannot be told, since git cannot read one of the versions.
    Unreadable,
}

impl IndexPlan {
    /// `ends` are the run's first and last checkpoint, which have the index at `path`.
    pub fn new(top: &Path, store: &Store, ends: [&Checkpoint; 2], path: &Path) -> Result<Self> {
        let git = wary_git(top);
        let stored = |checkpoint| -> Result<_> {
            let mut bytes = Vec::new();
            if !store.copy_file(checkpoint, path, &mut bytes)? {
                return Ok((None, Some(Entries::new())));
            }
            let file = NamedTempFile::new().at("write in", std::env::temp_dir())?;
            fs::write(&file, &bytes).at("write", file.path())?;
            let git = git.clone().variables([("GIT_INDEX_FILE", file.path())]);
            Ok((Some(bytes), entries(&git)))
        };
        let ((file, start), (last_file, end)) = (stored(ends[0])?, stored(ends[1])?);
        if file == last_file {
            return Ok(Self::Nothing);
        }
        Ok(match (start, end, entries(&git)) {
            (Some(start), Some(end), Some(now)) => match changes(&start, &end, &now) {
                input if input.is_empty() => Self::Nothing,
                input => Self::Entries(input),
            },
            (Some(_), None, None) => Self::Whole(file),
            _ => Self::Unreadable,
        })
    }

    pub fn carry_out(self, top: &Path, index: &Path) -> Result<()> {
        match self {
            Self::Nothing | Self::Unreadable => Ok(()),
            Self::Entries(input) => {
                let update = wary_git(top).command("update-index --add --replace -z --index-info");
                update.input(input).run().map_err(LaunchError::git(ACTION))
            }
            Self::Whole(Some(bytes)) => Ok(files::replace(index, bytes, 0o644)?),
            Self::Whole(None) => Ok(fs::remove_file(index).at("remove", index)?),
        }
    }
}

fn changes(start: &Entries, end: &Entries, now: &Entries) -> Vec<u8> {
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
    input
}

/// `None` if git cannot read the index.
fn entries(git: &Git) -> Option<Entries> {
    let listing = answer(git.command("ls-files --stage -z")).ok()?;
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
    Some(entries)
}
