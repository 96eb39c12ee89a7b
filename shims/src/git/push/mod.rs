//! Judges a push by the refs that it would update.

pub(crate) mod helper;
mod lease;
mod plan;
mod remote;

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use ai_sandbox_denylist::known::SAVED_WORK;
use ai_sandbox_denylist::policy::Policy;
use bstr::ByteSlice;
use once_cell::unsync::OnceCell;

use self::plan::{Destination, Update};
use self::remote::Receiver;
use super::repo::{self, HEADS, Repo};
use crate::address;
use crate::invocation::Invocation;
use crate::judge::{Answer, Doubt, Harm};
use crate::text::word;

const USE_A_NEW_NAME: &str = "push under a new name, and tell the user what it should replace";
const PULL_FIRST: &str =
    "bring in the remote's commits with git pull --rebase, or push to a new branch";

/// One push, which git resolves on first need.
pub(super) struct Push<'a> {
    repo: &'a Repo<'a>,
    invocation: &'a Invocation,
    policy: &'a Policy,
    plan: OnceCell<Vec<Destination>>,
}

impl<'a> Push<'a> {
    pub fn new(repo: &'a Repo<'a>, invocation: &'a Invocation, policy: &'a Policy) -> Self {
        Self {
            repo,
            invocation,
            policy,
            plan: OnceCell::new(),
        }
    }

    /// `checks_its_leases` tells whether the program that started git does.
    pub fn forces(&self, checks_its_leases: impl Fn() -> bool) -> Answer {
        if self.is_mirror()? {
            return Ok(None);
        }
        for (destination, update) in self
            .updates()?
            .filter(|(_, update)| !update.source.is_empty())
        {
            let expected = lease::expected(self.repo, self.invocation, destination, update)?;
            // A lease is allowed for a branch only.
            if update.is_forced || (expected.is_some() && !update.target.starts_with(HEADS)) {
                return Ok(Some(harm("overwrite", destination, update)));
            }
            if let Some(expected) = expected
                && !lease::drops_only_held_commits(self.repo, update, &expected)?
                && !checks_its_leases()
            {
                return Ok(Some(harm(
                    "drop commits that the local branch never held from",
                    destination,
                    update,
                )));
            }
        }
        Ok(None)
    }

    /// What to do in place of a force, if a plain `--force-with-lease` would be refused too.
    pub fn instead_of_force(&self) -> Result<Option<String>, Doubt> {
        let mut advice = None;
        for destination in self.plan()? {
            let protects = self.protects(destination)?;
            for update in destination
                .updates
                .iter()
                .filter(|update| !update.source.is_empty())
            {
                if !update.target.starts_with(HEADS) || protects(update) {
                    return Ok(Some(USE_A_NEW_NAME.to_owned()));
                }
                let Some(tracked) = lease::tracking_ref(self.repo, destination, update)? else {
                    return Ok(Some("push without force, or to a new branch".to_owned()));
                };
                if !lease::drops_only_held_commits(self.repo, update, &tracked)? {
                    return Ok(Some(PULL_FIRST.to_owned()));
                }
                // A `+`, which may come from the config, defeats the lease.
                if update.is_forced {
                    let refspec = format!("{}:{}", update.source, update.target);
                    advice = Some(format!(
                        "run git push --force-with-lease {} {}, or push to a new branch",
                        word(&destination.remote),
                        word(refspec)
                    ));
                }
            }
        }
        Ok(advice)
    }

    pub fn deletes(&self) -> Answer {
        let is_mirror = self.is_mirror()?;
        let deletion = self
            .updates()?
            .find(|(_, update)| !is_mirror && update.source.is_empty());
        Ok(deletion.map(|(destination, update)| harm("delete", destination, update)))
    }

    pub fn mirrors(&self) -> Answer {
        let (plan, config) = (self.plan()?, self.repo.config()?);
        let mut keys = plan
            .iter()
            .map(|destination| format!("remote.{}.mirror", destination.remote));
        // git takes no refspec for a mirror.
        let advice = |key| {
            format!(
                "push the branches you need by name, with git -c {}",
                word(format!("{key}=false"))
            )
        };
        Ok(keys
            .find(|key| config.flag(key) == Some(true))
            .map(|key| Harm::default().advising(advice(key))))
    }

    pub fn writes_protected_branch(&self) -> Answer {
        for destination in self.plan()? {
            let protects = self.protects(destination)?;
            let updates: Vec<_> = destination
                .updates
                .iter()
                .filter(|update| protects(update))
                .collect();
            if let Some(update) = self.one_that_changes(destination, &updates)? {
                return Ok(Some(harm(
                    "write to the protected branch",
                    destination,
                    update,
                )));
            }
        }
        Ok(None)
    }

    pub fn carries_saved_work(&self) -> Answer {
        let saves = self
            .repo
            .refs()?
            .iter()
            .filter(|found| found.is_in(SAVED_WORK));
        let saves: HashSet<_> = saves.map(|found| &found.id).collect();
        if saves.is_empty() {
            return Ok(None);
        }
        // A branch that is at such a commit was put there on purpose.
        let sources: Vec<_> = self
            .updates()?
            .map(|(_, update)| &update.source)
            .filter(|source| !source.starts_with(HEADS))
            .collect();
        Harm::when(
            self.repo
                .resolve_all(&sources)?
                .iter()
                .flatten()
                .any(|id| saves.contains(id)),
        )
    }

    pub fn goes_to_unlisted(&self) -> Answer {
        if self.policy.repositories.is_none() {
            return Ok(None);
        }
        let elsewhere = self
            .plan()?
            .iter()
            .filter(|destination| destination.url != ".");
        let targets = elsewhere
            .map(|destination| self.repository(destination))
            .collect::<Option<Vec<_>>>();
        let targets = targets.ok_or(Doubt::Unknowable(
            "its URL does not plainly name a repository for the policy's list",
        ))?;
        Ok(Harm::of_unlisted(self.policy, &targets))
    }

    /// The folders that the command pushes to; `None` if it may go anywhere else.
    pub fn local_destinations(&self) -> Option<Vec<PathBuf>> {
        match self.invocation.command {
            "push" | "send-pack" | "http-push" => self
                .plan()
                .ok()?
                .iter()
                .map(|destination| self.local_path(destination))
                .collect(),
            _ => Some(Vec::new()),
        }
    }

    /// What a mirror forces and deletes is its own rule's business, and the plan can only guess at it.
    fn is_mirror(&self) -> Result<bool, Doubt> {
        Ok(self.invocation.on("mirror") || self.mirrors()?.is_some())
    }

    fn plan(&self) -> Result<&[Destination], Doubt> {
        self.plan
            .get_or_try_init(|| plan::plan(self.repo, self.invocation, self.policy))
            .map(Vec::as_slice)
    }

    fn updates(&self) -> Result<impl Iterator<Item = (&Destination, &Update)>, Doubt> {
        Ok(self.plan()?.iter().flat_map(|destination| {
            destination
                .updates
                .iter()
                .map(move |update| (destination, update))
        }))
    }

    /// A test of whether an update is to one of the destination's protected branches.
    fn protects(&self, destination: &Destination) -> Result<impl Fn(&Update) -> bool, Doubt> {
        let defaults = default_branches(self.repo, Some(&destination.remote))?;
        Ok(move |update: &Update| {
            // `git push . HEAD:main` moves a local branch.
            let branch = update
                .target
                .strip_prefix(HEADS)
                .filter(|_| destination.url != ".");
            branch.is_some_and(|branch| {
                self.policy.protects(branch) || defaults.iter().any(|name| name == branch)
            })
        })
    }

    /// An update to refuse, unless all are known to be up to date or the remote is known to be empty.
    /// A tracking ref is no proof of either, as it may be stale. It only chooses which one to name.
    fn one_that_changes<'u>(
        &self,
        destination: &Destination,
        updates: &[&'u Update],
    ) -> Result<Option<&'u Update>, Doubt> {
        if updates.is_empty() {
            return Ok(None);
        }
        let sources: Vec<_> = updates.iter().map(|update| &update.source).collect();
        let ids = self.repo.resolve_all(&sources)?;
        let mut wanted = Vec::new();
        for (update, id) in updates.iter().zip(&ids) {
            let Some(id) = id else {
                return Ok(Some(update));
            };
            wanted.push((update.target.as_str(), id.as_str()));
        }
        if Receiver::of(self.repo, self.invocation, destination)
            .is_some_and(|receiver| receiver.has_all(&wanted) || receiver.is_empty())
        {
            return Ok(None);
        }
        for (update, id) in updates.iter().zip(&ids) {
            if lease::tracking_ref(self.repo, destination, update)? != *id {
                return Ok(Some(update));
            }
        }
        Ok(updates.first().copied())
    }

    /// A destination as the policy's `repositories` would name it.
    fn repository(&self, destination: &Destination) -> Option<String> {
        address::repository(&destination.url).or_else(|| {
            let path = self.local_path(destination)?;
            Some(
                path.to_string_lossy()
                    .trim_end_matches(".git")
                    .trim_end_matches('/')
                    .to_owned(),
            )
        })
    }

    fn local_path(&self, destination: &Destination) -> Option<PathBuf> {
        let url = destination
            .url
            .strip_prefix("file://")
            .unwrap_or(&destination.url);
        let has_host = url
            .split('/')
            .next()
            .is_some_and(|start| start.contains(':'));
        if has_host || remote::has_own_receiver(self.repo, self.invocation, destination) {
            return None;
        }
        let base = self
            .repo
            .top()
            .ok()?
            .map_or_else(|| self.repo.directory(), Into::into);
        fs::canonicalize(base.join(url))
            .or_else(|_| fs::canonicalize(base.join(format!("{url}.git"))))
            .ok()
    }
}

fn harm(verb: &str, destination: &Destination, update: &Update) -> Harm {
    let name = update.target.strip_prefix(HEADS).unwrap_or(&update.target);
    Harm::would(format!(
        "{verb} {} on {}",
        word(name),
        word(&destination.remote)
    ))
}

/// What `refs/remotes/REMOTE/HEAD` points to. For a remote without one, such as a URL, that of every remote.
pub(crate) fn default_branches(repo: &Repo, remote: Option<&str>) -> repo::Result<Vec<String>> {
    let heads = repo.remote_heads()?;
    let defaults = heads.iter().filter_map(|(name, target)| {
        let folder = name.strip_suffix(b"HEAD")?;
        Some((
            folder.strip_prefix(b"refs/remotes/")?.strip_suffix(b"/")?,
            target.strip_prefix(folder)?,
        ))
    });
    let remote = remote.map(str::as_bytes);
    let defaults: Vec<_> = defaults.collect();
    let is_known = defaults.iter().any(|(name, _)| Some(*name) == remote);
    Ok(defaults
        .iter()
        .filter(|(name, _)| !is_known || Some(*name) == remote)
        .map(|(_, branch)| branch.to_str_lossy().into_owned())
        .collect())
}
