//! A repository's refs, and the objects that names stand for.

use std::collections::{BTreeSet, HashSet};
use std::fs;

use bstr::{BString, ByteSlice};

use super::{Repo, Result};
use crate::git::config::Config;
use crate::git::query::{QueryError, Running};

pub(crate) const HEADS: &str = "refs/heads/";
pub(crate) const TAGS: &str = "refs/tags/";
const REMOTES: &str = "refs/remotes/";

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

    /// Each symbolic `refs/remotes/REMOTE/HEAD` with its target, which need not exist.
    pub fn remote_heads(&self) -> Result<&[(BString, BString)]> {
        self.remote_heads
            .get_or_try_init(|| self.find_remote_heads())
            .map(Vec::as_slice)
    }

    fn find_remote_heads(&self) -> Result<Vec<(BString, BString)>> {
        let is_head = |found: &&Ref| {
            found.is_in(REMOTES) && found.name.ends_with(b"/HEAD") && !found.target.is_empty()
        };
        let config = self.config_before_refs()?;
        let listed = self.refs()?.iter().filter(is_head);
        let mut heads: Vec<_> = listed
            .map(|found| (found.name.clone(), found.target.clone()))
            .collect();
        // No listing has a symbolic ref that dangles, so each has to be asked for by name.
        let remotes = config
            .each("remote", "url")
            .chain(config.each("remote", "pushurl"));
        let names: BTreeSet<_> = remotes
            .map(|(remote, _)| format!("{REMOTES}{remote}/HEAD"))
            .collect();
        for name in names {
            if self.find_ref(&name)?.is_some() {
                continue;
            }
            match self.git("symbolic-ref --quiet")?.arg(&name).output() {
                Ok(target) => heads.push((name.into(), target.trim_ascii_end().into())),
                // git has no other way to say "not a symbolic ref".
                Err(QueryError::Failed { status, said, .. })
                    if status.code() == Some(1) && said.is_empty() => {}
                // A remote may have a name, such as a URL, that no ref can have.
                Err(_)
                    if name.contains([':', ' ', '~', '^', '?', '*', '[', '\\'])
                        || ["/.", "//", "..", ".lock/", "@{"]
                            .iter()
                            .any(|part| name.contains(part)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(heads)
    }

    /// Values that HEAD or a branch had before the updates in its reflog, which has `entries` of them.
    /// A walk of the reflog gives only the values after. Any that cannot be read are left out.
    pub fn values_before_updates(&self, name: &str, entries: usize) -> Result<Vec<String>> {
        let folder = match name {
            "HEAD" => self.git_dir()?,
            _ => &self.common_dir()?,
        };
        let Ok(log) = fs::read(folder.join("logs").join(name)) else {
            // In a reftable, only the oldest has a name. git fails if that entry made the ref.
            let oldest = self.resolve(format!("{name}@{{{entries}}}"));
            return Ok(oldest.into_iter().flatten().collect());
        };
        let ids = log.lines().filter_map(|line| line.split_once_str(" "));
        Ok(ids
            .filter(|(id, _)| id.len() >= 40 && id.iter().all(u8::is_ascii_hexdigit))
            .map(|(id, _)| id.to_str_lossy().into_owned())
            .collect())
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
