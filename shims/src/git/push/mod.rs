//! Judges a push by the refs that it would update.

pub(crate) mod helper;
mod plan;

use std::fs;
use std::path::PathBuf;

use ai_sandbox_denylist::policy::Policy;
use once_cell::unsync::OnceCell;

use self::plan::{Destination, Update};
use super::repo::{self, Object, Repo};
use crate::invocation::Invocation;
use crate::judge::{Answer, Doubt, Harm};
use crate::text::word;
use crate::{address, saved};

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

    pub fn forces(&self) -> Answer {
        // A lease is allowed for a branch only. It can move a tag if it names the value to expect.
        let leased: Vec<_> = self
            .invocation
            .values("force-with-lease")
            .map(|lease| lease.to_string_lossy())
            .collect();
        let is_leased = |target: &str| {
            let names = leased.iter().filter_map(|lease| {
                lease
                    .split_once(':')
                    .filter(|(_, expected)| !expected.is_empty())
            });
            !target.starts_with("refs/heads/")
                && names
                    .into_iter()
                    .any(|(name, _)| target == name || target.ends_with(&format!("/{name}")))
        };
        let is_mirror = self.is_mirror()?;
        self.first("overwrite", |_, update| {
            Ok(!is_mirror
                && !update.source.is_empty()
                && (update.is_forced || is_leased(&update.target)))
        })
    }

    pub fn deletes(&self) -> Answer {
        let is_mirror = self.is_mirror()?;
        self.first("delete", |_, update| {
            Ok(!is_mirror && update.source.is_empty())
        })
    }

    pub fn mirrors(&self) -> Answer {
        let (plan, config) = (self.plan()?, self.repo.config()?);
        let is_mirror = |destination: &Destination| {
            config.flag(&format!("remote.{}.mirror", destination.remote)) == Some(true)
        };
        Harm::when(plan.iter().any(is_mirror))
    }

    pub fn writes_protected_branch(&self) -> Answer {
        self.first("write to the protected branch", |destination, update| {
            // `git push . HEAD:main` moves a local branch.
            let Some(branch) = update
                .target
                .strip_prefix("refs/heads/")
                .filter(|_| destination.url != ".")
            else {
                return Ok(false);
            };
            let is_default = || {
                Ok::<_, Doubt>(
                    default_branches(self.repo, Some(&destination.remote))?
                        .iter()
                        .any(|name| name == branch),
                )
            };
            Ok((self.policy.protects(branch) || is_default()?)
                && !self.is_up_to_date(destination, update)?)
        })
    }

    pub fn carries_saved_work(&self) -> Answer {
        let saves = self
            .repo
            .refs()?
            .iter()
            .filter(|found| found.name.starts_with(saved::NAMESPACE));
        let saves: Vec<_> = saves.map(|found| &found.id).collect();
        if saves.is_empty() {
            return Ok(None);
        }
        let updates = self
            .plan()?
            .iter()
            .flat_map(|destination| &destination.updates);
        let sources: Vec<_> = updates
            .map(|update| update.source.as_bytes().to_vec())
            .collect();
        let objects = self.repo.objects(&sources)?;
        // A branch that is at such a commit was put there on purpose.
        let is_save = |(name, object): (&Vec<u8>, &Option<Object>)| {
            !name.starts_with(b"refs/heads/")
                && object
                    .as_ref()
                    .is_some_and(|object| saves.contains(&&object.id))
        };
        Harm::when(sources.iter().zip(&objects).any(is_save))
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

    fn first(
        &self,
        verb: &str,
        matches: impl Fn(&Destination, &Update) -> Result<bool, Doubt>,
    ) -> Answer {
        for destination in self.plan()? {
            for update in &destination.updates {
                if matches(destination, update)? {
                    let name = update
                        .target
                        .strip_prefix("refs/heads/")
                        .unwrap_or(&update.target);
                    return Ok(Some(Harm::would(format!(
                        "{verb} {} on {}",
                        word(name),
                        word(&destination.remote)
                    ))));
                }
            }
        }
        Ok(None)
    }

    /// Only a remote on this machine can be asked. A tracking ref is no proof: it may be stale.
    fn is_up_to_date(&self, destination: &Destination, update: &Update) -> Result<bool, Doubt> {
        let Some(path) = self.local_path(destination) else {
            return Ok(false);
        };
        let listing = self.repo.at(&path).git("ls-remote .")?.arg(&update.target);
        let listing = listing
            .with(|command| command.env("GIT_ALLOW_PROTOCOL", "file"))
            .answer()?
            .unwrap_or_default();
        let there = String::from_utf8_lossy(&listing).lines().find_map(|line| {
            Some(
                line.strip_suffix(&update.target)?
                    .strip_suffix('\t')?
                    .to_owned(),
            )
        });
        Ok(match update.source.as_str() {
            "" => false,
            source => there.is_some() && there == self.repo.resolve(source)?,
        })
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
        let has_own_receiver = self.invocation.any_on(&["receive-pack", "exec"])
            || self
                .repo
                .config()
                .ok()?
                .last(&format!("remote.{}.receivepack", destination.remote))
                .is_some();
        if has_host || has_own_receiver {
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

/// What `refs/remotes/REMOTE/HEAD` points to. For a remote without one, such as a URL, that of every remote.
pub(crate) fn default_branches(repo: &Repo, remote: Option<&str>) -> repo::Result<Vec<String>> {
    let defaults = repo.refs()?.iter().filter_map(|found| {
        let folder = found.name.strip_suffix("HEAD")?;
        Some((
            folder.strip_prefix("refs/remotes/")?.strip_suffix('/')?,
            found.target.strip_prefix(folder)?,
        ))
    });
    let defaults: Vec<_> = defaults.collect();
    let is_known = defaults.iter().any(|(name, _)| Some(*name) == remote);
    Ok(defaults
        .iter()
        .filter(|(name, _)| !is_known || Some(*name) == remote)
        .map(|(_, branch)| (*branch).to_owned())
        .collect())
}
