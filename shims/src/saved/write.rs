//! Saves work as one commit, through `git fast-import`.
//!
//! That takes the bytes as they are, with no filter, index or hook, and makes the ref only once the
//! whole stream has arrived. So a save that is cut short leaves no ref, and the command does not run.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Read, Write};
use std::iter;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Component, Path};

use jiff::Timestamp;

use super::manifest::{self, Manifest};
use super::{Listing, ON_DISK, SAVED, STAGED, SaveError, bounds, failed};
use crate::git::loss::{Loss, LostCommit, LostFiles};
use crate::git::porcelain::quote;
use crate::git::query::QueryError;
use crate::git::repo::Repo;

/// Returns an id for each working tree that had something to save. `reason` is one line.
pub(crate) fn save(repo: &Repo, loss: &Loss, reason: &str) -> Result<Vec<String>, SaveError> {
    let listing = Listing::start(repo)?;
    let mut trees = loss.trees.iter();
    let first = write(repo, trees.next(), &loss.commits, reason);
    let others = trees.map(|tree| write(repo, Some(tree), &[], reason));
    let ids: Result<Vec<_>, _> = iter::once(first).chain(others).collect();
    // Even after a failure, so that no child is left for the real tool to find.
    let saves = listing.finish();
    let ids = ids?;
    bounds::enforce(repo, saves, &ids)?;
    Ok(ids)
}

fn write(
    repo: &Repo,
    tree: Option<&LostFiles>,
    commits: &[LostCommit],
    reason: &str,
) -> Result<String, SaveError> {
    if let Some(file) = tree
        .iter()
        .flat_map(|tree| &tree.files)
        .find(|file| !is_storable(&file.path))
    {
        return Err(SaveError::NestedRepository(file.path.clone()));
    }
    let now = Timestamp::now();
    // Ids sort by time. The end keeps two saves of one millisecond apart.
    let id = format!(
        "{}-{:06x}",
        now.strftime("%Y%m%d-%H%M%S%3f"),
        RandomState::new().hash_one(now) & 0xff_ffff
    );
    // A socket, because a write to a pipe whose reader has died would kill this process without a word.
    let (ours, theirs) = UnixStream::pair().map_err(QueryError::from)?;
    let import = repo
        .git("fast-import --quiet --done --depth=0 --big-file-threshold=16m")?
        .with(|command| command.stdin(OwnedFd::from(theirs)))
        .start()?;
    let mut stream = Stream {
        repo,
        out: BufWriter::with_capacity(1 << 16, ours),
    };
    let written = stream
        .commit(&id, now, reason, commits)
        .and_then(move |manifest| stream.finish(tree, manifest));
    match (written, import.finish()) {
        (Ok(()), Ok(_)) => Ok(id),
        (Err(cause @ SaveError::File { .. }), _) | (Err(cause), Ok(_)) => Err(cause),
        (_, Err(cause)) => Err(cause.into()),
    }
}

/// Whether a tree may hold the path.
pub(super) fn is_storable(path: &Path) -> bool {
    path.components()
        .all(|part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git")))
}

struct Stream<'a> {
    repo: &'a Repo<'a>,
    out: BufWriter<UnixStream>,
}

impl Stream<'_> {
    /// The saved commits become parents, which keeps them from being pruned.
    fn commit(
        &mut self,
        id: &str,
        now: Timestamp,
        reason: &str,
        commits: &[LostCommit],
    ) -> Result<Manifest, SaveError> {
        let parents: BTreeSet<_> = commits
            .iter()
            .map(|commit| format!("merge {}\n", commit.id))
            .collect();
        let committer = format!("ai-sandbox <> {} +0000", now.as_second());
        let header = format!(
            "commit {SAVED}{id}\ncommitter {committer}\ndata {}\n{reason}\n",
            reason.len() + 1
        );
        self.send(&(header + &parents.into_iter().collect::<String>()))?;
        Ok(Manifest {
            commits: commits.to_vec(),
            ..Manifest::default()
        })
    }

    fn finish(mut self, tree: Option<&LostFiles>, mut manifest: Manifest) -> Result<(), SaveError> {
        if let Some(tree) = tree {
            self.files(tree, &mut manifest)?;
        }
        self.inline("100644", Path::new(manifest::FILE), &manifest.to_bytes())?;
        self.send("\ndone\n")?;
        Ok(self.out.flush().map_err(QueryError::from)?)
    }

    fn files(&mut self, tree: &LostFiles, manifest: &mut Manifest) -> Result<(), SaveError> {
        manifest.worktree = Some(tree.root.clone());
        manifest.is_own = self.repo.top()? == Some(&tree.root);
        let other = self.repo.at(&tree.root);
        let owner = if manifest.is_own { self.repo } else { &other };
        for file in &tree.files {
            let Some(blob) = &file.staged else {
                let permissions = self.disk_file(
                    &tree.root.join(&file.path),
                    &Path::new(ON_DISK).join(&file.path),
                )?;
                manifest
                    .permissions
                    .extend(permissions.map(|mode| (file.path.clone(), mode)));
                continue;
            };
            manifest.git_dir = owner.git_dir()?.map(Into::into);
            let name = Path::new(STAGED).join(&file.path);
            if manifest.is_own {
                self.send(&format!("M {} {} {}\n", blob.mode, blob.id, quote(&name)))?;
            } else {
                // A submodule keeps its objects to itself.
                self.inline(
                    &blob.mode,
                    &name,
                    &owner.git("cat-file blob")?.arg(&blob.id).output()?,
                )?;
            }
        }
        Ok(())
    }

    /// Returns the permissions of a regular file.
    fn disk_file(&mut self, path: &Path, name: &Path) -> Result<Option<u32>, SaveError> {
        if let Ok(target) = fs::read_link(path) {
            return self
                .inline("120000", name, target.as_os_str().as_bytes())
                .map(|()| None);
        }
        let file = match File::open(path) {
            // Another command has just discarded it, and saved it first.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file.map_err(failed("read", path))?,
        };
        let metadata = file.metadata().map_err(failed("read", path))?;
        let permissions = metadata.permissions().mode() & 0o7777;
        let mode = if permissions & 0o100 == 0 {
            "100644"
        } else {
            "100755"
        };
        self.send(&format!(
            "M {mode} inline {}\ndata {}\n",
            quote(name),
            metadata.len()
        ))?;
        // Not `io::copy`, whose `sendfile` would raise SIGPIPE after all.
        let (mut rest, mut buffer) = (file.take(metadata.len()), vec![0; 1 << 16]);
        while rest.limit() > 0 {
            match rest.read(&mut buffer).map_err(failed("read", path))? {
                0 => {
                    return Err(failed("read", path)(io::Error::other(
                        "it changed while it was being saved",
                    )));
                }
                length => self
                    .out
                    .write_all(&buffer[..length])
                    .map_err(QueryError::from)?,
            }
        }
        self.send("\n").map(|()| Some(permissions))
    }

    fn inline(&mut self, mode: &str, name: &Path, bytes: &[u8]) -> Result<(), SaveError> {
        self.send(&format!(
            "M {mode} inline {}\ndata {}\n",
            quote(name),
            bytes.len()
        ))?;
        self.out.write_all(bytes).map_err(QueryError::from)?;
        self.send("\n")
    }

    fn send(&mut self, text: &str) -> Result<(), SaveError> {
        Ok(self
            .out
            .write_all(text.as_bytes())
            .map_err(QueryError::from)?)
    }
}
