//! Which refs a command would move or delete, and which commits only those refs hold.

use std::collections::BTreeSet;
use std::ffi::OsStr;

use once_cell::unsync::OnceCell;

use super::ref_changes::{self, RefChange, Target};
use super::{CommitKind, Loss, LostCommit};
use crate::git::repo::{Ref, Repo};
use crate::invocation::Invocation;
use crate::judge::{Answer, Doubt, Harm};
use crate::saved;
use crate::text::some_of;

const HEADS: &str = "refs/heads/";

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
        self.harm(self.changes()?)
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
            "HEAD".to_owned()
        } else {
            ref_changes::branch(self.repo, old)?
        };
        Ok(self
            .harm(&[RefChange {
                name,
                target: Target::Commit(old),
            }])?
            .filter(|harm| !harm.is_precaution))
    }

    pub fn deletes(&self, name: &str) -> Result<bool, Doubt> {
        Ok(self
            .changes()?
            .iter()
            .any(|change| change.name == name && change.target == Target::Deleted))
    }

    pub fn deleted_saves(&self) -> Answer {
        for change in self
            .changes()?
            .iter()
            .filter(|change| change.name.starts_with(saved::NAMESPACE))
        {
            // A prune of the whole namespace would also take the save that is about to be made.
            let takes_the_next = change.name == saved::NAMESPACE
                && self
                    .lost_branches()?
                    .is_some_and(|harm| !harm.is_precaution);
            if takes_the_next || self.repo.find_ref(&change.name)?.is_some() {
                return Harm::when(true);
            }
        }
        Ok(None)
    }

    fn changes(&self) -> Result<&[RefChange], Doubt> {
        self.changes
            .get_or_try_init(|| ref_changes::of(self.repo, self.invocation))
            .map(Vec::as_slice)
    }

    fn harm(&self, changes: &[RefChange]) -> Answer {
        let mut victims = Vec::new();
        let mut new_tips = Vec::new();
        for change in changes
            .iter()
            .filter(|change| change.name.starts_with(HEADS))
        {
            if let Target::Commit(name) = &change.target {
                new_tips.push(name.as_bytes().to_vec());
            }
            // The reflog of the checked-out branch keeps what a move leaves behind.
            let is_at_risk = |found: &&Ref| {
                found.target.is_empty()
                    && (!found.is_checked_out || change.target == Target::Deleted)
            };
            victims.extend(self.repo.find_ref(&change.name)?.filter(is_at_risk));
        }
        if victims.is_empty() {
            return Ok(None);
        }
        let new_tips: Vec<_> = self
            .repo
            .objects(&new_tips)
            .unwrap_or_default()
            .into_iter()
            .flatten()
            .map(|tip| tip.id)
            .collect();
        let changed: BTreeSet<_> = changes.iter().map(|change| change.name.as_str()).collect();
        let holds = |found: &&Ref| {
            let is_lasting = [HEADS, "refs/remotes/", "refs/tags/"]
                .iter()
                .any(|folder| found.name.starts_with(folder));
            is_lasting && found.target.is_empty() && !changed.contains(found.name.as_str())
        };
        let holders: Vec<_> = self.repo.refs()?.iter().filter(holds).collect();

        // Two commands at once could each delete a branch that the other counts on, so commits that
        // only other local branches hold are saved too, without a word.
        let steady = holders
            .iter()
            .filter(|found| found.is_checked_out || !found.name.starts_with(HEADS));
        let exposed = self.unheld(victims, steady.map(|found| &found.id).chain(&new_tips))?;
        let lost = self.unheld(
            exposed.clone(),
            holders.iter().map(|found| &found.id).chain(&new_tips),
        )?;
        let as_commit = |found: &&Ref| LostCommit {
            id: found.id.clone(),
            kind: CommitKind::Branch,
            label: found.name.clone(),
        };
        let named = if lost.is_empty() { &exposed } else { &lost };
        let effect = format!(
            "drop the unmerged commits of {}",
            some_of(named.iter().map(|found| &found.name[HEADS.len()..]))
        );
        let harm =
            Harm::would(effect).losing(Loss::of_commits(exposed.iter().map(as_commit).collect()));
        Ok((!exposed.is_empty()).then_some(Harm {
            is_precaution: lost.is_empty(),
            ..harm
        }))
    }

    /// The branches whose tips none of `holders` reaches.
    fn unheld<'r>(
        &self,
        mut branches: Vec<&'r Ref>,
        holders: impl Iterator<Item = &'r String>,
    ) -> Result<Vec<&'r Ref>, Doubt> {
        if !branches.is_empty() {
            let tips = branches.iter().map(|found| format!("{}\n", found.id));
            let listing: String = tips.chain(holders.map(|id| format!("^{id}\n"))).collect();
            let alone: BTreeSet<_> = self
                .repo
                .git("rev-list --ignore-missing --stdin")?
                .input(listing.as_bytes())?
                .lines()?
                .into_iter()
                .collect();
            branches.retain(|found| alone.contains(&found.id));
        }
        Ok(branches)
    }
}
