//! Which refs a command would move or delete, and which commits only those refs hold.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use ai_sandbox_denylist::known::SAVED_WORK;
use ai_sandbox_evaluate::loss::{CommitKind, Loss, LostCommit};
use ai_sandbox_evaluate::{Answer, Harm, Invocation, Response, Unknown};
use ai_sandbox_support::message::some_of;
use bstr::ByteSlice;
use once_cell::unsync::OnceCell;

use super::ref_changes::{self, NewValue, RefChange};
use crate::git::repo::{HEADS, Ref, Repo, TAGS};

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
        let harm = self.harm(
            &[RefChange {
                name,
                target: NewValue::Commit(old),
            }],
            CommitKind::Branch,
        )?;
        Ok(harm.filter(|harm| harm.response != Response::SaveQuietly))
    }

    /// What the command would make of a ref; `None` if it leaves it alone.
    pub(super) fn target_of(&self, name: &str) -> Result<Option<&NewValue>, Unknown> {
        let own = self
            .changes()?
            .iter()
            .filter(|change| change.name == name)
            .map(|change| &change.target);
        Ok(own.max_by_key(|target| **target == NewValue::Deleted))
    }

    pub fn deleted_saves(&self) -> Answer {
        for change in self
            .changes()?
            .iter()
            .filter(|change| change.name.starts_with_str(SAVED_WORK))
        {
            // A prune of the whole namespace would also take the save that is about to be made.
            let is_saved = |kind| {
                Ok::<_, Unknown>(
                    self.lost(kind)?
                        .is_some_and(|harm| harm.response != Response::SaveQuietly),
                )
            };
            let takes_the_next = change.name == SAVED_WORK
                && (is_saved(CommitKind::Branch)? || is_saved(CommitKind::Tag)?);
            if takes_the_next || self.repo.find_ref(&change.name)?.is_some() {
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
        for change in changes
            .iter()
            .filter(|change| change.name.starts_with_str(namespace))
        {
            // The reflog of the checked-out branch keeps what a move leaves behind.
            let is_at_risk = |found: &&Ref| {
                found.target.is_empty()
                    && (!found.is_checked_out || change.target == NewValue::Deleted)
            };
            victims.extend(self.repo.find_ref(&change.name)?.filter(is_at_risk));
        }
        if victims.is_empty() {
            return Ok(None);
        }
        let new_tips = changes.iter().filter_map(|change| match &change.target {
            NewValue::Commit(name)
                if change.name.starts_with_str(HEADS) || change.name.starts_with_str(TAGS) =>
            {
                Some(name)
            }
            _ => None,
        });
        // A new tip that cannot be resolved holds nothing.
        let new_tips: Vec<_> = self
            .repo
            .resolve_all(&new_tips.collect::<Vec<_>>())
            .into_iter()
            .flatten()
            .flatten()
            .collect();
        let changed: HashSet<_> = changes.iter().map(|change| &change.name).collect();
        let holds = |found: &&Ref| {
            [HEADS, "refs/remotes/", TAGS]
                .iter()
                .any(|namespace| found.is_in(namespace))
                && found.target.is_empty()
                && !changed.contains(&found.name)
        };
        let holders: Vec<_> = self.repo.refs()?.iter().filter(holds).collect();

        // Two commands at once could each delete a branch that the other counts on, so commits that
        // only other local branches hold are saved too, without a message.
        let steady = holders
            .iter()
            .filter(|found| found.is_checked_out || !found.is_in(HEADS));
        let exposed = self.unheld(victims, steady.map(|found| &found.id).chain(&new_tips));
        let lost = self.unheld(
            exposed.clone(),
            holders.iter().map(|found| &found.id).chain(&new_tips),
        );
        let (named, response) = if lost.is_empty() {
            (&exposed, Response::SaveQuietly)
        } else {
            (&lost, Response::AsRuled)
        };
        let names = named
            .iter()
            .map(|found| OsStr::from_bytes(&found.name[namespace.len()..]));
        let commits = exposed.iter().map(|found| LostCommit {
            id: found.id.clone(),
            kind,
            label: found.name.clone(),
        });
        let harm = Harm::would(format!("drop the unmerged commits of {}", some_of(names)))
            .answered_by(response);
        Ok((!exposed.is_empty()).then(|| harm.losing(Loss::of_commits(commits.collect()))))
    }

    /// Those of `refs` whose commit none of `holders` is known to reach.
    fn unheld<'r>(
        &self,
        refs: Vec<&'r Ref>,
        holders: impl Iterator<Item = &'r String>,
    ) -> Vec<&'r Ref> {
        let ask = || {
            let commits = if refs.iter().any(|found| found.is_in(TAGS)) {
                self.repo.resolve_all(
                    &refs
                        .iter()
                        .map(|found| format!("{}^{{commit}}", found.id))
                        .collect::<Vec<_>>(),
                )?
            } else {
                refs.iter().map(|found| Some(found.id.clone())).collect()
            };
            let alone = self
                .repo
                .commits_only_in(commits.iter().flatten(), holders)?;
            let is_alone = |(found, commit): (&&'r Ref, Option<String>)| {
                alone.contains(&commit?).then_some(*found)
            };
            Ok::<_, Unknown>(refs.iter().zip(commits).filter_map(is_alone).collect())
        };
        if refs.is_empty() {
            refs
        } else {
            ask().unwrap_or(refs)
        }
    }
}
