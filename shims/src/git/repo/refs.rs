//! A repository's refs, and the objects that names stand for.

use std::collections::HashSet;

use bstr::{BString, ByteSlice};

use super::{Repo, Result};
use crate::git::config::Config;
use crate::git::query::{QueryError, Running};

pub(crate) const HEADS: &str = "refs/heads/";
pub(crate) const TAGS: &str = "refs/tags/";

/// One ref. Its name is bytes, since git does not require UTF-8.
#[derive(Clone, Debug)]
pub(crate) struct Ref {
    pub name: BString,
    pub id: String,
    pub is_checked_out: bool,
    /// Empty unless the ref is symbolic.
    pub target: BString,
}

impl Repo<'_> {
    /// Every ref, sorted by name.
    pub fn refs(&self) -> Result<&[Ref]> {
        self.refs
            .get_or_try_init(|| Ref::read_all(self.list_refs()?))
            .map(Vec::as_slice)
    }

    /// The config, for a caller that will want the refs too: git is asked for both at once.
    pub fn config_before_refs(&self) -> Result<&Config> {
        let listing = self
            .refs
            .get()
            .is_none()
            .then(|| self.list_refs())
            .transpose()?;
        let config = self.config()?;
        if let Some(listing) = listing {
            self.refs.get_or_try_init(|| Ref::read_all(listing))?;
        }
        Ok(config)
    }

    fn list_refs(&self) -> Result<Running> {
        self.git("for-each-ref --format=%(objectname):%(HEAD):%(refname):%(symref)")?
            .start()
    }

    pub fn find_ref(&self, name: impl AsRef<[u8]>) -> Result<Option<&Ref>> {
        let refs = self.refs()?;
        let position = refs.binary_search_by_key(&name.as_ref(), |found| &found.name);
        Ok(position.ok().and_then(|at| refs.get(at)))
    }

    /// `None` if HEAD is detached, or its branch has no commit yet.
    pub fn current_branch(&self) -> Result<Option<&Ref>> {
        Ok(self.refs()?.iter().find(|found| found.is_checked_out))
    }

    /// The id of the object that each name stands for, or `None` if it is not in this repository.
    /// In a partial clone, git may still be able to fetch it.
    pub fn resolve_all<T: AsRef<[u8]>>(&self, names: &[T]) -> Result<Vec<Option<String>>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let fits_a_line = |name: &&[u8]| !name.contains(&b'\n') && !name.ends_with(b"\r");
        let lines = names.iter().flat_map(|name| {
            [
                Some(name.as_ref()).filter(fits_a_line).unwrap_or_default(),
                b"\n",
            ]
        });
        let query = self.git("cat-file --buffer --batch-check=%(objectname)")?;
        let answers = query.input(&bstr::concat(lines))?.lines()?;
        if answers.len() != names.len() {
            return Err(QueryError::Garbled("cat-file"));
        }
        // Any other answer is the name, a space and the reason.
        Ok(answers
            .into_iter()
            .map(|answer| (!answer.contains(' ')).then_some(answer))
            .collect())
    }

    pub fn resolve(&self, name: impl AsRef<[u8]>) -> Result<Option<String>> {
        Ok(self.resolve_all(&[name])?.pop().flatten())
    }

    /// The commits that `tips` reach and `holders` do not. Both are ids.
    pub fn commits_only_in<'t, 'h>(
        &self,
        tips: impl IntoIterator<Item = &'t String>,
        holders: impl IntoIterator<Item = &'h String>,
    ) -> Result<HashSet<String>> {
        let tips = tips.into_iter().map(|id| format!("{id}\n"));
        let listing: String = tips
            .chain(holders.into_iter().map(|id| format!("^{id}\n")))
            .collect();
        let query = self
            .git("rev-list --ignore-missing --stdin")?
            .input(listing.as_bytes())?;
        Ok(query.lines()?.into_iter().collect())
    }
}

impl Ref {
    fn read_all(listing: Running) -> Result<Vec<Self>> {
        let parse = |line: &[u8]| match line.split_str(":").collect::<Vec<_>>()[..] {
            [id, head, name, target] => Some(Self {
                name: name.into(),
                id: id.to_str().ok()?.into(),
                is_checked_out: head == b"*",
                target: target.into(),
            }),
            _ => None,
        };
        let refs: Option<_> = listing.output()?.lines().map(parse).collect();
        refs.ok_or(QueryError::Garbled("for-each-ref"))
    }

    pub fn is_in(&self, namespace: &str) -> bool {
        self.name.starts_with_str(namespace)
    }
}
