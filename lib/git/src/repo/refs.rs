//! A repository's refs, and the objects that names stand for.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::Path;

use bstr::{BString, ByteSlice};

use super::Repo;
use crate::config::Config;
use crate::{GitCommand, GitError, ObjectId, Result, Running, parse_id};

pub const HEADS: &str = "refs/heads/";
pub const TAGS: &str = "refs/tags/";
pub const REMOTES: &str = "refs/remotes/";

/// One ref. Its name is bytes, since git does not require UTF-8.
#[derive(Clone, Debug)]
pub struct Ref {
    pub name: BString,
    pub id: ObjectId,
    pub is_checked_out: bool,
    /// The ref that this one points to. It is empty unless this one is symbolic.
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
        if self.refs.get().is_none() {
            let listing = self.list_refs()?;
            self.config()?;
            self.refs.get_or_try_init(|| Ref::read_all(listing))?;
        }
        self.config()
    }

    fn list_refs(&self) -> Result<Running> {
        self.git("for-each-ref --format=%(objectname):%(HEAD):%(refname):%(symref)")
            .start()
    }

    pub fn find_ref(&self, name: impl AsRef<[u8]>) -> Result<Option<&Ref>> {
        let refs = self.refs()?;
        let position = refs.binary_search_by_key(&name.as_ref(), |found| &found.name);
        Ok(position.ok().and_then(|at| refs.get(at)))
    }

    /// The branch that is checked out; `None` if HEAD is detached, or its branch has no commit yet.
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
        let head = |remote| format!("{REMOTES}{remote}/HEAD");
        for name in BTreeSet::from_iter(config.remotes().map(head)) {
            if self.find_ref(&name)?.is_some() {
                continue;
            }
            match self.git("symbolic-ref --quiet").arg(&name).line() {
                Ok(target) => heads.push((name.into(), target.into())),
                // git has no other way to say "not a symbolic ref".
                Err(GitError::Failed { status, said, .. })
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
    pub fn values_before_updates(&self, name: &str, entries: usize) -> Result<Vec<ObjectId>> {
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
        Ok(ids.filter_map(|(id, _)| parse_id(id)).collect())
    }

    /// The id of the object that each name stands for, or `None` if it is not in this repository.
    /// In a partial clone, git may still be able to fetch it.
    pub fn resolve_all(
        &self,
        names: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Vec<Option<ObjectId>>> {
        let (mut lines, mut count) = (Vec::new(), 0);
        for name in names {
            // A name that does not fit on a line is asked as the empty one, which stands for nothing.
            let name = name.as_ref();
            if !name.contains(&b'\n') && !name.ends_with(b"\r") {
                lines.extend(name);
            }
            lines.push(b'\n');
            count += 1;
        }
        if count == 0 {
            return Ok(Vec::new());
        }
        let query = self.git("cat-file --buffer --batch-check=%(objectname)");
        let answers = query.input(lines).lines()?;
        if answers.len() != count {
            return Err(GitError::garbled("cat-file"));
        }
        // Any answer but an id is the name, a space and the reason.
        Ok(answers.iter().map(parse_id).collect())
    }

    pub fn resolve(&self, name: impl AsRef<[u8]>) -> Result<Option<ObjectId>> {
        Ok(self.resolve_all([name])?.pop().flatten())
    }

    /// The commit that each object is or tags, if there is one.
    pub fn peel(&self, ids: impl Iterator<Item = ObjectId>) -> Result<Vec<Option<ObjectId>>> {
        self.resolve_all(ids.map(|id| format!("{id}^{{commit}}")))
    }

    /// Those of `ids` that are not in this repository.
    pub fn lacking(&self, ids: impl Iterator<Item = ObjectId>) -> Result<HashSet<ObjectId>> {
        let mut ids: HashSet<_> = ids.collect();
        let present = self.resolve_all(ids.iter().map(ObjectId::to_string))?;
        for id in present.iter().flatten() {
            ids.remove(id);
        }
        Ok(ids)
    }

    /// The command that prints a blob.
    pub fn blob(&self, id: ObjectId) -> GitCommand {
        self.git(&format!("cat-file blob {id}"))
    }

    /// The command that prints a blob as it would be checked out at `path`.
    pub fn filtered_blob(&self, id: ObjectId, path: &Path) -> GitCommand {
        let query = self.git("cat-file --filters --path");
        query.arg(path).arg(id.to_string())
    }

    /// The command that prints a pack of these stashes, without the commits that they were made on.
    pub fn pack_of_stashes<'i>(&self, ids: impl IntoIterator<Item = &'i ObjectId>) -> GitCommand {
        let ranges = ids.into_iter().map(|id| format!("{id}\n^{id}^\n"));
        let query = self.git("pack-objects --revs --stdout --quiet");
        query.input(String::from_iter(ranges))
    }

    /// The commits that `tips` reach and `holders` do not.
    pub fn commits_only_in(
        &self,
        tips: impl IntoIterator<Item = ObjectId>,
        holders: impl IntoIterator<Item = ObjectId>,
    ) -> Result<HashSet<ObjectId>> {
        let mut listing: String = tips.into_iter().map(|id| format!("{id}\n")).collect();
        listing.extend(holders.into_iter().map(|id| format!("^{id}\n")));
        let query = self.git("rev-list --ignore-missing --stdin");
        Ok(query.input(listing).ids()?.into_iter().collect())
    }
}

impl Ref {
    fn read_all(listing: Running) -> Result<Vec<Self>> {
        let parse = |line: &[u8]| match line.split_str(":").collect::<Vec<_>>()[..] {
            [id, head, name, target] => Some(Self {
                name: name.into(),
                id: parse_id(id)?,
                is_checked_out: head == b"*",
                target: target.into(),
            }),
            _ => None,
        };
        let refs: Option<_> = listing.output()?.lines().map(parse).collect();
        refs.ok_or_else(|| GitError::garbled("for-each-ref"))
    }

    pub fn is_in(&self, namespace: &str) -> bool {
        self.name.starts_with_str(namespace)
    }
}
