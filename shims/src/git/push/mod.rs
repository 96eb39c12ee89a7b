//! Judges a push by the refs that it would update.

pub(crate) mod helper;
mod lease;
mod plan;
mod remote;

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use ai_sandbox_decisions::unlisted;
use ai_sandbox_denylist::known::SAVED_WORK;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::{Class, Rule, Target};
use ai_sandbox_evaluate::{Answer, Harm, Invocation, RefUpdate, Unknown, protected};
use ai_sandbox_support::message::word;
use bstr::ByteSlice;
use once_cell::unsync::OnceCell;

use self::plan::{Destination, Update};
use self::remote::Receiver;
use super::repo::{self, HEADS, Repo, TAGS};
use crate::address;

const FORCE: &str = "git.push.force";
const USE_A_NEW_NAME: &str = "push under a new name, and tell the user what it should replace";
const PULL_FIRST: &str =
    "bring in the remote's commits with git pull --rebase, or push to a new branch";

/// One push, which git resolves on first need.
pub(super) struct Push<'a> {
    repo: &'a Repo<'a>,
    invocation: &'a Invocation,
    policy: &'a Policy,
    plan: OnceCell<Result<Vec<Destination>, Unknown>>,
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

    /// Names the refs at stake where the arguments alone have matched, and fits the advice to them.
    pub fn refine(&self, rule: &Rule, mut harm: Harm) -> Harm {
        if !self.is_push() {
            return harm;
        }
        let is_all_forced = self.invocation.any_on(&["force", "force-with-lease"]);
        let is_at_stake = |destination: &Destination, update: &Update| match rule.id {
            FORCE => !update.source.is_empty() && (update.is_forced || is_all_forced),
            "git.push.delete" => update.source.is_empty(),
            "policy.repositories" => self
                .repository(destination)
                .is_none_or(|name| !self.policy.lists(&name)),
            _ => true,
        };
        if rule.class != Class::ProtectedBranch {
            harm.targets = self.targets(is_at_stake).unwrap_or_default();
        }
        match (rule.id == FORCE).then(|| self.instead_of_force()) {
            Some(Ok(Some(advice))) => harm.advising(advice),
            _ => harm,
        }
    }

    /// The refs that it would update and that `is_wanted` picks, each with its new id. There are none for a prune or
    /// a mirror, which do not name the refs that they delete.
    fn targets(
        &self,
        is_wanted: impl Fn(&Destination, &Update) -> bool,
    ) -> Result<Vec<Target>, Unknown> {
        if !self.is_push() || self.invocation.on("prune") || self.is_mirror()? {
            return Ok(Vec::new());
        }
        let updates: Vec<_> = self
            .updates()?
            .filter(|(destination, update)| is_wanted(destination, update))
            .collect();
        let ids = self.repo.resolve_all(&Vec::from_iter(
            updates.iter().map(|(_, update)| &update.source),
        ))?;
        let mut targets = Vec::new();
        for ((destination, update), new) in updates.into_iter().zip(ids) {
            let target = self.target(destination, update, new);
            targets.extend(
                self.tag_of_same_name(destination, update)?
                    .map(|tag| Target {
                        reference: Some(tag),
                        ..target.clone()
                    }),
            );
            targets.push(target);
        }
        Ok(targets)
    }

    /// The plan takes a short name for a branch's. If no tracking ref bears that out, an exception has to cover the
    /// tag too, unless the remote shows that it has none.
    fn tag_of_same_name(
        &self,
        destination: &Destination,
        update: &Update,
    ) -> Result<Option<String>, Unknown> {
        let Some(name) = update
            .target
            .strip_prefix(HEADS)
            .filter(|_| !self.policy.exceptions.is_empty())
        else {
            return Ok(None);
        };
        let tag = format!("{TAGS}{name}");
        let is_branch = lease::tracking_ref(self.repo, destination, update)?.is_some()
            || Receiver::of(self.repo, self.invocation, destination)
                .is_some_and(|receiver| receiver.lacks(&tag));
        Ok((!is_branch).then_some(tag))
    }

    pub fn all_targets(&self) -> Vec<Target> {
        self.targets(|_, _| true).unwrap_or_default()
    }

    fn target(&self, destination: &Destination, update: &Update, new: Option<String>) -> Target {
        Target {
            repository: self.repository(destination),
            reference: Some(update.target.clone()),
            new,
            ..Target::default()
        }
    }

    /// What to do in place of a force, if a plain `--force-with-lease` would be refused too.
    fn instead_of_force(&self) -> Result<Option<String>, Unknown> {
        let guarded = protected(self.ref_updates()?, self.policy, |remote| {
            Ok(default_branches(self.repo, remote)?)
        })?;
        let mut advice = None;
        for destination in self.plan()? {
            for update in destination
                .updates
                .iter()
                .filter(|update| !update.source.is_empty())
            {
                if !update.target.starts_with(HEADS)
                    || guarded.contains(&self.ref_update(destination, update))
                {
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

    /// The refs that it would update on other repositories. `git push . HEAD:main` moves a local branch.
    pub fn ref_updates(&self) -> Result<Vec<RefUpdate>, Unknown> {
        let mut updates = Vec::new();
        for destination in self
            .plan()?
            .iter()
            .filter(|destination| destination.url != ".")
        {
            let all = destination.updates.iter().chain(&destination.followed_tags);
            updates.extend(all.map(|update| self.ref_update(destination, update)));
        }
        Ok(updates)
    }

    /// The harm of these updates, unless the remote shows that they change nothing.
    pub fn changes_protected(&self, protected: &[RefUpdate]) -> Answer {
        let names: HashSet<_> = protected
            .iter()
            .map(|update| (update.remote.as_ref(), update.name.as_ref()))
            .collect();
        let mut found = None::<Harm>;
        for destination in self.plan()? {
            let is_protected = |update: &&Update| {
                names.contains(&(Some(&destination.remote), Some(&update.target)))
            };
            let updates: Vec<_> = destination
                .updates
                .iter()
                .chain(&destination.followed_tags)
                .filter(is_protected)
                .collect();
            let changes = self.that_may_change(destination, &updates)?;
            // A tracking ref is no proof of a change, as it may be stale. It only chooses which one to name.
            let is_ahead = |(update, id): &&(&Update, _)| {
                lease::tracking_ref(self.repo, destination, update)
                    .is_ok_and(|tracked| tracked != *id)
            };
            let Some((named, _)) = changes.iter().find(is_ahead).or(changes.first()) else {
                continue;
            };
            let described = match named.target.starts_with(HEADS) {
                true => harm("write to the protected branch", destination, named),
                false => harm("write to the protected tag", destination, named)
                    .advising("push without that tag, and ask the user to release it"),
            };
            found = Some(
                found.unwrap_or(described).to(changes
                    .into_iter()
                    .map(|(update, id)| self.target(destination, update, id))),
            );
        }
        Ok(found)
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
        let elsewhere = self
            .plan()?
            .iter()
            .filter(|destination| destination.url != ".");
        let targets = elsewhere
            .map(|destination| self.repository(destination))
            .collect::<Option<Vec<_>>>();
        let targets = targets.ok_or(Unknown::Unknowable(
            "its URL does not plainly name a repository for the policy's list",
        ))?;
        Ok(unlisted(self.policy, &targets))
    }

    /// The folders that the command pushes to; `None` if it may go anywhere else.
    pub fn local_destinations(&self) -> Option<Vec<PathBuf>> {
        let plan = if self.is_push() {
            self.plan().ok()?
        } else {
            &[]
        };
        plan.iter()
            .map(|destination| self.local_path(destination))
            .collect()
    }

    fn is_push(&self) -> bool {
        matches!(self.invocation.command, "push" | "send-pack" | "http-push")
    }

    /// What a mirror forces and deletes is its own rule's business, and the plan can only guess at it.
    fn is_mirror(&self) -> Result<bool, Unknown> {
        Ok(self.invocation.on("mirror") || self.mirrors()?.is_some())
    }

    fn plan(&self) -> Result<&[Destination], Unknown> {
        self.plan
            .get_or_init(|| plan::plan(self.repo, self.invocation, self.policy))
            .as_deref()
            .map_err(Unknown::clone)
    }

    fn updates(&self) -> Result<impl Iterator<Item = (&Destination, &Update)>, Unknown> {
        Ok(self.plan()?.iter().flat_map(|destination| {
            destination
                .updates
                .iter()
                .map(move |update| (destination, update))
        }))
    }

    fn ref_update(&self, destination: &Destination, update: &Update) -> RefUpdate {
        RefUpdate {
            name: Some(update.target.clone()),
            remote: Some(destination.remote.clone()),
            repository: address::repository(&destination.url),
        }
    }

    /// Those of `updates` that are not known to be up to date, each with its new id. A branch's first push to an
    /// empty remote does not count.
    fn that_may_change<'u>(
        &self,
        destination: &Destination,
        updates: &[&'u Update],
    ) -> Result<Vec<(&'u Update, Option<String>)>, Unknown> {
        let ids = self
            .repo
            .resolve_all(&Vec::from_iter(updates.iter().map(|update| &update.source)))?;
        let mut changes: Vec<_> = updates.iter().copied().zip(ids.clone()).collect();
        let wanted: Option<Vec<_>> = updates
            .iter()
            .zip(&ids)
            .map(|(update, id)| Some((update.target.as_str(), id.as_deref()?)))
            .collect();
        let asked = wanted
            .filter(|wanted| !wanted.is_empty())
            .and_then(|wanted| {
                Some((
                    Receiver::of(self.repo, self.invocation, destination)?,
                    wanted,
                ))
            });
        if let Some((receiver, wanted)) = asked {
            // Telling which ones change takes more questions, and matters only to an exception.
            let stale = receiver.lacking(&wanted, !self.policy.exceptions.is_empty());
            let is_empty = !stale.is_empty() && receiver.is_empty();
            changes.retain(|(update, _)| {
                stale.contains(update.target.as_str())
                    && !(is_empty && update.target.starts_with(HEADS))
            });
        }
        Ok(changes)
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
