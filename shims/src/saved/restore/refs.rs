//! Restores branches, tags and stashes.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use ai_sandbox_evaluate::loss::{CommitKind, LostCommit};
use ai_sandbox_support::message::{line, word};
use bstr::ByteSlice;

use crate::git::repo::{HEADS, TAGS};
use crate::saved::{Save, SaveError, Store, TAG_OBJECTS, inner_tag};

impl Store<'_> {
    /// The present tips of the branches that a restore would move.
    pub(super) fn moved_branches(
        &self,
        commits: &[LostCommit],
    ) -> Result<Vec<LostCommit>, SaveError> {
        let mut moved = Vec::new();
        for commit in commits
            .iter()
            .filter(|commit| commit.kind == CommitKind::Branch)
        {
            let found = self
                .repo
                .find_ref(&commit.label)?
                .filter(|found| found.id != commit.id && !found.is_checked_out);
            moved.extend(found.map(|found| LostCommit {
                id: found.id.clone(),
                ..commit.clone()
            }));
        }
        Ok(moved)
    }

    pub(super) fn restore_commits(
        &self,
        saved: &Save,
        commits: &[LostCommit],
        mut say: impl FnMut(String),
    ) -> Result<(), SaveError> {
        let has_stashes = commits
            .iter()
            .any(|commit| commit.kind == CommitKind::Stash);
        let stashes: HashSet<_> = if has_stashes {
            self.repo.git("stash list --format=%H")?.lines()?
        } else {
            Vec::new()
        }
        .into_iter()
        .collect();
        // Oldest first, so that stashes keep their order.
        for commit in commits.iter().rev() {
            let (id, label) = (&commit.id, OsStr::from_bytes(&commit.label));
            match commit.kind {
                CommitKind::Spare => say(format!("also kept: {id} ({})", line(label))),
                CommitKind::Stash if stashes.contains(id) => {}
                CommitKind::Stash => {
                    self.repo
                        .git("stash store -m")?
                        .arg(label)
                        .arg(id)
                        .output()?;
                    say(format!("restored the stash \"{}\"", line(label)));
                }
                _ if self
                    .repo
                    .find_ref(&commit.label)?
                    .is_some_and(|found| found.id == *id) => {}
                CommitKind::Branch => say(format!(
                    "restored the branch {}",
                    word(self.set_ref("branch --force --", HEADS, saved, commit)?)
                )),
                CommitKind::Tag => {
                    self.write_tag_objects(saved, id)?;
                    say(format!(
                        "restored the tag {}",
                        word(self.set_ref("tag --no-sign --", TAGS, saved, commit)?)
                    ));
                }
            }
        }
        Ok(())
    }

    /// Writes the annotated tag `id` if it has been pruned, and likewise each tag that it leads to.
    fn write_tag_objects(&self, saved: &Save, id: &str) -> Result<(), SaveError> {
        let (mut next, mut seen, mut texts) = (Some(id.to_owned()), HashSet::new(), Vec::new());
        while let Some(id) = next.take().filter(|id| seen.insert(id.clone())) {
            if self.repo.resolve(&id)?.is_none() {
                let name = format!("{}:{TAG_OBJECTS}/{id}", saved.commit);
                let text = self.repo.git("cat-file blob")?.arg(name).output()?;
                next = inner_tag(&text);
                texts.push(text);
            }
        }
        // Innermost first, so that no tag is ever there without what it points to.
        for text in texts.iter().rev() {
            self.repo
                .git("hash-object -w -t tag --literally --stdin")?
                .input(text)?
                .output()?;
        }
        Ok(())
    }

    /// Returns the name that it got. git will not move a tag or a branch that is checked out, and the
    /// saved one then gets the save's id after its name.
    fn set_ref(
        &self,
        command: &str,
        namespace: &str,
        saved: &Save,
        commit: &LostCommit,
    ) -> Result<OsString, SaveError> {
        let set = |name: Vec<u8>| {
            let name = OsString::from_vec(name);
            self.repo
                .git(command)?
                .arg(&name)
                .arg(&commit.id)
                .output()
                .map(|_| name)
        };
        let name = commit
            .label
            .strip_prefix(namespace.as_bytes())
            .unwrap_or(&commit.label);
        Ok(set(name.to_vec())
            .or_else(|_| set([&name.replace("/", "-")[..], b"-", saved.id.as_bytes()].concat()))?)
    }
}
