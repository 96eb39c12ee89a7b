//! Which refs a command would move or delete, and which commits only those refs hold.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use ai_sandbox_denylist::known::SAVED_WORK;
use ai_sandbox_evaluate::loss::{CommitKind, Loss, LostCommit};
use ai_sandbox_evaluate::{Answer, Harm, Invocation, Response, Unknown};
use ai_sandbox_git::repo::{HEADS, REMOTES, Ref, TAGS};
use ai_sandbox_git::{GitError, ObjectId, Repo};
use ai_sandbox_support::message::some_of;
use bstr::ByteSlice;
use once_cell::unsync::OnceCell;

use super::ref_changes::{self, NewValue, RefChange};

/// One command that may change refs. Its changes are worked out once, for all the rules that ask.
pub(crate) struct RefChanges<'a> {
    repo: &'a Repo<'a>,
    invocation: &'a Invocation,
    changes: OnceCell<Vec<RefChange>>,
}

impl<'a> RefChanges<'a> {
    pub fn new(repo: &'a Repo<'a>, invocation: &'a Invocation) -> Self {
        Self {
            repo,
            invocation,
            changes: OnceCell::new(),
        }
    }

    pub fn lost_branches(&self) -> Answer {
        self.lost(CommitKind::Branch)
    }

    pub fn lost_tags(&self) -> Answer {
        self.lost(CommitKind::Tag)
    }

    /// `git branch -M [OLD] NEW`, and the same for a copy.
    pub fn replaced_branch(&self) -> Answer {
        let (old, new) = match &self.invocation.operands[..] {
            _ if !self.invocation.any_on(&["M", "C", "move", "copy"]) => return Ok(None),
            [new] => (OsStr::new("HEAD"), new),
            [old, new] => (old.as_os_str(), new),
            _ => return Ok(None),
        };
        let name = ref_changes::branch(self.repo, new)?;
        let old = if old == "HEAD" {
            "HEAD".into()
        } else {
            ref_changes::branch(self.repo, old)?
        };
        let target = NewValue::Commit(old);
        let harm = self.harm(&[RefChange { name, target }], CommitKind::Branch)?;
        Ok(harm.filter(|harm| harm.response != Response::SaveQuietly))
    }

    /// What the command would make of a ref; `None` if it leaves it alone.
    pub(super) fn target_of(&self, name: &str) -> Result<Option<&NewValue>, Unknown> {
        let own = self.changes()?.iter().filter(|change| change.name == name);
        let targets = own.map(|change| &change.target);
        Ok(targets.max_by_key(|target| **target == NewValue::Deleted))
    }

    pub fn deleted_saves(&self) -> Answer {
        let is_saved = |kind| -> Result<bool, Unknown> {
            let harm = self.lost(kind)?;
            Ok(harm.is_some_and(|harm| harm.response != Response::SaveQuietly))
        };
        for RefChange { name, .. } in self.changes()? {
            // A prune of the whole namespace would also take the save that is about to be made.
            let takes_the_next =
                name == SAVED_WORK && (is_saved(CommitKind::Branch)? || is_saved(CommitKind::Tag)?);
            if takes_the_next
                || (name.starts_with_str(SAVED_WORK) && self.repo.find_ref(name)?.is_some())
            {
                return Harm::when(true);
            }
        }
        Ok(None)
    }

    fn changes(&self) -> Result<&[RefChange], Unknown> {
        self.changes
            .get_or_try_init(|| ref_changes::of(self.repo, self.invocation))
            .map(Vec::as_slice)
    }

    fn lost(&self, kind: CommitKind) -> Answer {
        match self.changes() {
            Err(Unknown::Query(_)) => self.harm(&ref_changes::every_ref(self.repo)?, kind),
            changes => self.harm(changes?, kind),
        }
    }

    /// The harm to the branches, or to the tags.
    fn harm(&self, changes: &[RefChange], kind: CommitKind) -> Answer {
        let namespace = if kind == CommitKind::Tag { TAGS } else { HEADS };
        let mut victims = Vec::new();
        for change in changes {
            // The reflog of the checked-out branch keeps what a move leaves behind.
            if change.name.starts_with_str(namespace)
                && let Some(found) = self.repo.find_ref(&change.name)?
                && found.target.is_empty()
                && (!found.is_checked_out || change.target == NewValue::Deleted)
            {
                victims.push(found);
            }
        }
        if victims.is_empty() {
            return Ok(None);
        }
        // Two commands at once could each delete a branch that the other counts on, so commits that
        // only other local branches hold are saved too, without a message.
        let (steady, other_branches) = self.holders(changes)?;
        let exposed = self.unheld(&victims, &steady).unwrap_or(victims);
        if exposed.is_empty() {
            return Ok(None);
        }
        let lost = self.unheld(&exposed, &[steady, other_branches].concat());
        let (named, response) = match &lost {
            Ok(lost) if lost.is_empty() => (&exposed, Response::SaveQuietly),
            Ok(lost) => (lost, Response::AsRuled),
            Err(_) => (&exposed, Response::AsRuled),
        };
        let names = named.iter().map(|found| &found.name[namespace.len()..]);
        let names = some_of(names.map(OsStr::from_bytes));
        let harm = Harm::would(format!("drop the unmerged commits of {names}"));
        let commit = |found: &&Ref| LostCommit::new(found.id, kind, found.name.clone());
        let loss = Loss::of_commits(exposed.iter().map(commit).collect());
        Ok(Some(harm.answered_by(response).losing(loss)))
    }

    /// The tips that hold commits after the changes: the steady ones, and those of other local branches.
    fn holders(&self, changes: &[RefChange]) -> Result<(Vec<ObjectId>, Vec<ObjectId>), Unknown> {
        let new_tips = changes.iter().filter_map(|change| match &change.target {
            NewValue::Commit(name) if ref_changes::is_branch_or_tag(&change.name) => Some(name),
            _ => None,
        });
        // A new tip that cannot be resolved holds nothing.
        let new_tips = self.repo.resolve_all(new_tips).unwrap_or_default();
        let (mut steady, mut others) = (Vec::from_iter(new_tips.into_iter().flatten()), Vec::new());
        let changed: HashSet<_> = changes.iter().map(|change| &change.name).collect();
        for found in self.repo.refs()? {
            if !found.target.is_empty() || changed.contains(&found.name) {
                continue;
            }
            if found.is_in(HEADS) && !found.is_checked_out {
                others.push(found.id);
            } else if found.is_in(HEADS) || found.is_in(REMOTES) || found.is_in(TAGS) {
                steady.push(found.id);
            }
        }
        Ok((steady, others))
    }

    /// Those of `refs` whose commit none of `holders` reaches.
    fn unheld<'r>(&self, refs: &[&'r Ref], holders: &[ObjectId]) -> Result<Vec<&'r Ref>, GitError> {
        let ids = refs.iter().map(|found| found.id);
        let commits = if refs.iter().any(|found| found.is_in(TAGS)) {
            self.repo.peel(ids)?
        } else {
            ids.map(Some).collect()
        };
        let tips = commits.iter().flatten().copied();
        let alone = self.repo.commits_only_in(tips, holders.iter().copied())?;
        let mut unheld = Vec::new();
        for (found, commit) in refs.iter().zip(commits) {
            if commit.is_some_and(|commit| alone.contains(&commit)) {
                unheld.push(*found);
            }
        }
        Ok(unheld)
    }
}
