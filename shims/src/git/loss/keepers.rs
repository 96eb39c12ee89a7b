//! The places where a version of a file may live on once it is overwritten.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::git::repo::{Object, Repo, Result};

const INDEX: &str = ":0";
const STASH: [&str; 3] = ["refs/stash", "refs/stash^2", "refs/stash^3"];
const OPERATIONS: [&str; 4] = [
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "REBASE_HEAD",
];

/// Trees by their ids, so that each name is resolved once and not once for each file, and perhaps the index.
#[derive(Default)]
pub(crate) struct Keepers(BTreeSet<String>);

impl Keepers {
    /// A name that stands for no tree is left out.
    pub fn named(repo: &Repo, names: &[&str]) -> Result<Self> {
        Ok(Self(trees(repo, names)?.into_iter().flatten().collect()))
    }

    pub fn with_index(mut self) -> Self {
        self.0.insert(INDEX.to_owned());
        self
    }

    /// For files that are put back from `source`, the id of a tree, or else from HEAD or the index.
    pub fn of_an_overwrite(repo: &Repo, source: Option<&str>, keeps_index: bool) -> Result<Self> {
        let squashed = squashed(repo)?;
        let names = [
            &["HEAD", "AUTO_MERGE"][..],
            &OPERATIONS,
            &STASH,
            squashed.as_deref().as_slice(),
        ]
        .concat();
        let found: BTreeMap<_, _> = names
            .iter()
            .copied()
            .zip(trees(repo, &names)?)
            .filter_map(|(name, id)| Some((name, id?)))
            .collect();
        // What a merge wrote, it can write again. After `git stash pop` the same files may be all there is.
        let is_mid_operation = OPERATIONS.iter().any(|name| found.contains_key(name));
        let lasting = found
            .iter()
            .filter(|(name, _)| **name != "AUTO_MERGE" || is_mid_operation);
        let mut ids: BTreeSet<_> = lasting
            .map(|(_, id)| id.as_str())
            .chain(source)
            .map(str::to_owned)
            .collect();
        // After `checkout --orphan`, every file is staged, and is still on the branch that it came from.
        if !found.contains_key("HEAD") {
            let branches = repo.git("for-each-ref --sort=-committerdate --count=16")?;
            ids.extend(
                branches
                    .args(["--format=%(objectname)", "refs/heads"])
                    .lines()?,
            );
        }
        Ok(if keeps_index {
            Self(ids).with_index()
        } else {
            Self(ids)
        })
    }

    /// For each path, the ids of its versions here.
    pub fn versions<'p>(
        &self,
        repo: &Repo,
        paths: impl Iterator<Item = &'p Path>,
    ) -> Result<Vec<Vec<String>>> {
        if self.0.is_empty() {
            return Ok(paths.map(|_| Vec::new()).collect());
        }
        let names = paths.flat_map(|path| {
            let name =
                |keeper: &String| [keeper.as_bytes(), b":", path.as_os_str().as_bytes()].concat();
            self.0.iter().map(name)
        });
        let found = repo.objects(&names.collect::<Vec<_>>())?;
        let ids = |copies: &[Option<Object>]| {
            copies
                .iter()
                .flatten()
                .map(|copy| copy.id.clone())
                .collect()
        };
        Ok(found.chunks(self.0.len()).map(ids).collect())
    }
}

fn trees(repo: &Repo, names: &[&str]) -> Result<Vec<Option<String>>> {
    let names: Vec<_> = names.iter().map(|name| name.as_bytes().to_vec()).collect();
    let id = |found: Option<Object>| Some(found.filter(|found| !found.is_blob)?.id);
    Ok(repo.objects(&names)?.into_iter().map(id).collect())
}

/// `merge --squash` leaves no ref, but its message names the commit.
fn squashed(repo: &Repo) -> Result<Option<String>> {
    let message = repo
        .git_dir()?
        .and_then(|git_dir| fs::read_to_string(git_dir.join("SQUASH_MSG")).ok());
    Ok(message.and_then(|text| {
        Some(
            text.lines()
                .find_map(|line| line.strip_prefix("commit "))?
                .to_owned(),
        )
    }))
}
