//! Restores branches, tags and stashes.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use ai_sandbox_evaluate::loss::{CommitKind, LostCommit};
use ai_sandbox_support::message::{line, word};
use bstr::ByteSlice;

use super::Restore;
use crate::ObjectId;
use crate::repo::{HEADS, TAGS};
use crate::saved::{Result, TAG_OBJECTS, inner_tag};

impl Restore<'_> {
    /// The present tips of the branches that the restore would move.
    pub fn moved_branches(&self) -> Result<Vec<LostCommit>> {
        let mut moved = Vec::new();
        for saved in &self.contents.manifest.commits {
            if saved.kind == CommitKind::Branch
                && let Some(found) = self.repo.find_ref(&saved.label)?
                && found.id != saved.id
                && !found.is_checked_out
            {
                moved.push(LostCommit::new(found.id, saved.kind, saved.label.clone()));
            }
        }
        Ok(moved)
    }

    pub fn restore_commits(&self) -> Result<()> {
        let (repo, commits) = (self.repo, &self.contents.manifest.commits);
        let mut stashes = HashSet::new();
        if commits.iter().any(|it| it.kind == CommitKind::Stash) {
            stashes.extend(
                repo.git("stash list --no-show-signature --format=%H")
                    .ids()?,
            );
        }
        // Oldest first, so that stashes keep their order.
        for commit @ LostCommit { id, kind, label } in commits.iter().rev() {
            let text = OsStr::from_bytes(label);
            let step = match kind {
                CommitKind::Spare => {
                    self.bring_back_private_stash(id)?;
                    format!("also kept: {id} ({})", line(text))
                }
                CommitKind::Stash if stashes.contains(id) => continue,
                CommitKind::Stash => {
                    self.bring_back_private_stash(id)?;
                    let store = repo.git("stash store -m").arg(text);
                    store.arg(id.to_string()).run()?;
                    format!("restored the stash \"{}\"", line(text))
                }
                _ if repo.find_ref(label)?.is_some_and(|found| found.id == *id) => continue,
                CommitKind::Branch => {
                    let name = self.set_ref("branch --force --", HEADS, commit)?;
                    format!("restored the branch {name}")
                }
                CommitKind::Tag => {
                    self.write_tag_objects(*id)?;
                    let name = self.set_ref("tag --no-sign --", TAGS, commit)?;
                    format!("restored the tag {name}")
                }
            };
            (self.say)(step);
        }
        Ok(())
    }

    /// Copies a stash from the private part to the repository, unless the repository still has all of it.
    fn bring_back_private_stash(&self, id: &ObjectId) -> Result<()> {
        let check = format!("rev-list --objects --quiet {id} --not {id}^ --");
        if self.contents.private_folder.is_some() && self.repo.git(&check).run().is_err() {
            let pack = self.source.pack_of_stashes([id]).output()?;
            self.repo.git("unpack-objects -q").input(pack).run()?;
        }
        Ok(())
    }

    /// Writes the annotated tag `id` if it has been pruned, and likewise each tag that it leads to.
    fn write_tag_objects(&self, id: ObjectId) -> Result<()> {
        let (mut next, mut seen, mut texts) = (Some(id), HashSet::new(), Vec::new());
        while let Some(id) = next.take()
            && seen.insert(id)
            && self.repo.resolve(id.to_string())?.is_none()
            && let [saved] = &self.save.refs[..]
        {
            let name = format!("{}:{TAG_OBJECTS}/{id}", saved.id);
            let text = self.repo.git("cat-file blob").arg(name).output()?;
            next = inner_tag(&text);
            texts.push(text);
        }
        // Innermost first, so that no tag is ever there without what it points to.
        for text in texts.into_iter().rev() {
            let write = self.repo.git("hash-object -w -t tag --literally --stdin");
            write.input(text).run()?;
        }
        Ok(())
    }

    /// Sets a branch or a tag, and returns the name that it got, ready to print. git will not move a tag or a
    /// branch that is checked out, and the saved one then gets the save's id after its name.
    fn set_ref(&self, command: &str, namespace: &str, commit: &LostCommit) -> Result<String> {
        let set = |name: &[u8]| -> Result<String> {
            let name = OsStr::from_bytes(name);
            let command = self.repo.git(command).arg(name);
            command.arg(commit.id.to_string()).run()?;
            Ok(word(name))
        };
        let name = commit.label.strip_prefix(namespace.as_bytes());
        let name = name.unwrap_or(&commit.label);
        let other_name = [&name.replace("/", "-")[..], b"-", self.save.id.as_bytes()].concat();
        set(name).or_else(|_| set(&other_name))
    }
}
