//! Judges a push by the refs that it would update.

pub(crate) mod advertised;
mod gateway;
pub(crate) mod helper;
mod lease;
mod network;
mod on_remote;
mod plan;
mod remote;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::PathBuf;

use ai_sandbox_decisions::unlisted;
use ai_sandbox_denylist::known::SAVED_WORK;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::{Class, Rule, Target};
use ai_sandbox_evaluate::{
    Answer, Facts, Harm, Invocation, RefUpdate, Unknown, is_stand_in, protected,
};
use ai_sandbox_git::repo::{HEADS, TAGS};
use ai_sandbox_git::{ObjectId, Repo};
use ai_sandbox_support::message::word;
use once_cell::unsync::OnceCell;

use self::advertised::RemoteRefs;
use self::plan::{Destination, Update};
use self::remote::Receiver;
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
    /// The refs that each destination has, by its URL.
    remote_refs: OnceCell<Result<BTreeMap<String, RemoteRefs>, Unknown>>,
    /// What a prune or a mirror would delete.
    pruned: OnceCell<Result<Vec<Destination>, Unknown>>,
}

impl<'a> Push<'a> {
    pub fn new(repo: &'a Repo<'a>, invocation: &'a Invocation, policy: &'a Policy) -> Self {
        Self {
            repo,
            invocation,
            policy,
            plan: OnceCell::new(),
            remote_refs: OnceCell::new(),
            pruned: OnceCell::new(),
        }
    }

    /// The harm of a forced update. `checks_its_leases` tells whether the program that started git does.
    pub fn forces(&self, checks_its_leases: impl Fn() -> bool) -> Answer {
        if self.is_mirror()? {
            return Ok(None);
        }
        for (destination, update) in self.updates()? {
            if update.source.is_empty() {
                continue;
            }
            let expected = lease::expected(self.repo, self.invocation, destination, update)?;
            // A lease is allowed for a branch only.
            if update.is_forced || (expected.is_some() && !update.target.starts_with(HEADS)) {
                return Ok(Some(harm("overwrite", destination, update)));
            }
            if let Some(expected) = expected
                && !lease::drops_only_held_commits(self.repo, update, &expected)?
                && !checks_its_leases()
            {
                let verb = "drop commits that the local branch never held from";
                return Ok(Some(harm(verb, destination, update)));
            }
        }
        Ok(None)
    }

    /// Names the refs at stake where the arguments alone have matched, and fits the advice to them.
    pub fn refine(&self, rule: &Rule, mut harm: Harm, facts: &dyn Facts) -> Harm {
        if !self.is_push() {
            return harm;
        }
        let is_all_forced = self.invocation.any_on(&["force", "force-with-lease"]);
        let is_at_stake = |destination: &Destination, update: &Update| match rule.id {
            FORCE => !update.source.is_empty() && (update.is_forced || is_all_forced),
            Rule::PUSH_DELETE => update.source.is_empty(),
            "policy.repositories" => self
                .repository(destination)
                .is_none_or(|name| !self.policy.lists(&name)),
            _ => true,
        };
        if rule.class != Class::ProtectedBranch {
            harm.targets = self.targets(is_at_stake).unwrap_or_default();
        }
        if rule.id == FORCE
            && let Ok(Some(advice)) = self.instead_of_force(facts)
        {
            return harm.advising(advice);
        }
        harm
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
        let mut updates: Vec<_> = self.updates()?.collect();
        updates.retain(|(destination, update)| is_wanted(destination, update));
        let sources = updates.iter().map(|(_, update)| &update.source);
        let (ids, mut targets) = (self.repo.resolve_all(sources)?, Vec::new());
        for ((destination, update), new) in updates.into_iter().zip(ids) {
            let target = self.target(destination, update, new);
            if let reference @ Some(_) = self.tag_of_same_name(destination, update)? {
                targets.push(Target {
                    reference,
                    ..target.clone()
                });
            }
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
        let tag = match update.target.strip_prefix(HEADS) {
            Some(name) if !self.policy.exceptions.is_empty() => format!("{TAGS}{name}"),
            _ => return Ok(None),
        };
        let is_branch = lease::tracked(self.repo, destination, update)?.is_some()
            || Receiver::of(self.repo, self.invocation, destination)
                .is_some_and(|receiver| receiver.lacks(&tag));
        Ok((!is_branch).then_some(tag))
    }

    pub fn all_targets(&self) -> Vec<Target> {
        self.targets(|_, _| true).unwrap_or_default()
    }

    fn target(&self, destination: &Destination, update: &Update, new: Option<ObjectId>) -> Target {
        Target {
            repository: self.repository(destination),
            reference: Some(update.target.clone()),
            new: new.map(|id| id.to_string()),
            ..Target::default()
        }
    }

    /// What to do in place of a force, if a plain `--force-with-lease` would be refused too.
    fn instead_of_force(&self, facts: &dyn Facts) -> Result<Option<String>, Unknown> {
        let guarded = protected(self.ref_updates()?, self.policy, facts)?;
        let mut advice = None;
        for (destination, update) in self.updates()? {
            if update.source.is_empty() {
                continue;
            }
            if !update.target.starts_with(HEADS)
                || guarded.contains(&self.ref_update(destination, update))
            {
                return Ok(Some(USE_A_NEW_NAME.to_owned()));
            }
            let Some(tracked) = lease::tracked(self.repo, destination, update)? else {
                return Ok(Some("push without force, or to a new branch".to_owned()));
            };
            if !lease::drops_only_held_commits(self.repo, update, &tracked.to_string())? {
                return Ok(Some(PULL_FIRST.to_owned()));
            }
            // A `+`, which may come from the config, defeats the lease.
            if update.is_forced {
                let remote = word(&destination.remote);
                let refspec = word(format!("{}:{}", update.source, update.target));
                advice = Some(format!(
                    "run git push --force-with-lease {remote} {refspec}, or push to a new branch"
                ));
            }
        }
        Ok(advice)
    }

    pub fn deletes(&self) -> Answer {
        if self.is_mirror()? {
            return Ok(None);
        }
        let deletion = self.updates()?.find(|(_, update)| update.source.is_empty());
        Ok(deletion.map(|(destination, update)| harm("delete", destination, update)))
    }

    /// Whether all that it deletes are branches on remotes that a gateway judges. Only that knows who has written them.
    pub fn leaves_deletions_to_gateway(&self) -> bool {
        let is_left = |destination: &Destination| {
            let deletions = destination.updates.iter().filter(|it| it.source.is_empty());
            let deletions = Vec::from_iter(deletions.map(|it| self.ref_update(destination, it)));
            !deletions.is_empty()
                && deletions
                    .iter()
                    .all(|it| it.may_be_deleted_by_its_maker(self.policy))
                && gateway::judges(self.repo, self.invocation, destination)
        };
        self.invocation.command == "push"
            && self
                .plan()
                .is_ok_and(|plan| !plan.is_empty() && plan.iter().all(is_left))
    }

    pub fn mirrors(&self) -> Answer {
        for destination in self.plan()? {
            let key = format!("remote.{}.mirror", destination.remote);
            if self.repo.config()?.flag(&key) == Some(true) {
                // git takes no refspec for a mirror.
                let setting = word(format!("{key}=false"));
                let advice = format!("push the branches you need by name, with git -c {setting}");
                return Ok(Some(Harm::default().advising(advice)));
            }
        }
        Ok(None)
    }

    /// The refs that it would update on other repositories.
    pub fn ref_updates(&self) -> Result<Vec<RefUpdate>, Unknown> {
        let mut updates = Vec::new();
        for destination in self.other_repositories()? {
            let all = self.all_updates(destination)?.into_iter();
            updates.extend(all.map(|update| self.ref_update(destination, update)));
        }
        Ok(updates)
    }

    /// The harm of these updates, unless the remote shows that they change nothing.
    pub fn changes_protected(&self, protected: &[RefUpdate]) -> Answer {
        let names = protected
            .iter()
            .map(|it| (it.remote.as_ref(), it.name.as_ref()));
        let (names, mut found) = (HashSet::<_>::from_iter(names), None::<Harm>);
        for destination in self.plan()? {
            let mut updates = self.all_updates(destination)?;
            updates.retain(|it| names.contains(&(Some(&destination.remote), Some(&it.target))));
            let changes = self.that_may_change(destination, updates)?;
            // A tracking ref is no proof of a change, as it may be stale. It only chooses which one to name.
            let is_ahead = |(update, id): &&(&Update, _)| {
                lease::tracked(self.repo, destination, update).is_ok_and(|tracked| tracked != *id)
            };
            let Some((named, _)) = changes.iter().find(is_ahead).or(changes.first()) else {
                continue;
            };
            let described = if is_stand_in(&named.target, self.policy) {
                let (name, remote) = (word(&named.target), word(&destination.remote));
                Harm::would(format!(
                    "write {name} on {remote}, which can stand in for a protected branch"
                ))
                .advising("push without that ref, or give it another name")
            } else if named.target.starts_with(HEADS) {
                harm("write to the protected branch", destination, named)
            } else {
                harm("write to the protected tag", destination, named)
                    .advising("push without that tag, and ask the user to release it")
            };
            let target = |(update, id)| self.target(destination, update, id);
            let targets = changes.into_iter().map(target);
            found = Some(found.unwrap_or(described).to(targets));
        }
        Ok(found)
    }

    pub fn carries_saved_work(&self) -> Answer {
        let saves = self.repo.refs()?.iter().filter(|it| it.is_in(SAVED_WORK));
        let saves: HashSet<_> = saves.map(|found| found.id).collect();
        if saves.is_empty() {
            return Ok(None);
        }
        // A branch that is at such a commit was put there on purpose.
        let sources = self.updates()?.map(|(_, update)| &update.source);
        let sources = sources.filter(|source| !source.starts_with(HEADS));
        let ids = self.repo.resolve_all(sources)?;
        Harm::when(ids.iter().flatten().any(|id| saves.contains(id)))
    }

    /// Whether it would delete or overwrite what a gateway or a pod has saved on the remote.
    pub fn deletes_saved_work(&self) -> Answer {
        let is_all_forced = self.invocation.any_on(&["force", "force-with-lease"]);
        for destination in self.plan()? {
            for update in self.all_updates(destination)? {
                let destroys = update.source.is_empty() || update.is_forced || is_all_forced;
                if destroys && update.target.starts_with(SAVED_WORK) {
                    return Ok(Some(Harm::default()));
                }
            }
        }
        Ok(None)
    }

    pub fn goes_to_unlisted(&self) -> Answer {
        let names = self.other_repositories()?.map(|it| self.repository(it));
        let names = names
            .collect::<Option<Vec<_>>>()
            .ok_or(Unknown::Unknowable(
                "its URL does not plainly name a repository for the policy's list",
            ))?;
        Ok(unlisted(self.policy, &names))
    }

    /// The folders that the command pushes to; `None` if it may go anywhere else.
    pub fn local_destinations(&self) -> Option<Vec<PathBuf>> {
        if !self.is_push() {
            return Some(Vec::new());
        }
        let plan = self.plan().ok()?.iter();
        plan.map(|it| self.local_path(it)).collect()
    }

    pub fn is_push(&self) -> bool {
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
        let plan = self.plan()?.iter();
        Ok(plan.flat_map(|to| to.updates.iter().map(move |update| (to, update))))
    }

    /// The destinations apart from this repository. `git push . HEAD:main` moves a local branch.
    fn other_repositories(&self) -> Result<impl Iterator<Item = &Destination>, Unknown> {
        Ok(self.plan()?.iter().filter(|it| it.url != "."))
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
        updates: Vec<&'u Update>,
    ) -> Result<Vec<(&'u Update, Option<ObjectId>)>, Unknown> {
        let ids = self.repo.resolve_all(updates.iter().map(|it| &it.source))?;
        let mut changes: Vec<_> = updates.into_iter().zip(ids).collect();
        let wanted = changes
            .iter()
            .map(|&(update, id)| Some((update.target.as_str(), id?)));
        if let Some(wanted) = wanted.collect::<Option<Vec<_>>>()
            && !wanted.is_empty()
            && let Some(receiver) = Receiver::of(self.repo, self.invocation, destination)
        {
            // Telling which ones change takes more questions, and matters only to an exception.
            if !self.policy.exceptions.is_empty() {
                let stale = receiver.lacking(&wanted);
                changes.retain(|(update, _)| stale.contains(update.target.as_str()));
            } else if receiver.has_all(&wanted) {
                changes.clear();
            }
            if !changes.is_empty() && receiver.is_empty() {
                changes.retain(|(update, _)| !update.target.starts_with(HEADS));
            }
        }
        Ok(changes)
    }

    /// A destination as the policy's `repositories` would name it.
    fn repository(&self, destination: &Destination) -> Option<String> {
        address::repository(&destination.url).or_else(|| {
            let path = self.local_path(destination)?;
            let path = path.to_string_lossy();
            Some(path.trim_end_matches(".git").trim_end_matches('/').into())
        })
    }

    fn local_path(&self, destination: &Destination) -> Option<PathBuf> {
        let url = destination.url.as_str();
        if !network::is_local(url)
            || remote::has_own_receiver(self.repo, self.invocation, destination)
        {
            return None;
        }
        let url = url.strip_prefix("file://").unwrap_or(url);
        let top = self.repo.top().ok()?;
        let base = top.map_or_else(|| self.repo.directory(), Into::into);
        fs::canonicalize(base.join(url))
            .or_else(|_| fs::canonicalize(base.join(format!("{url}.git"))))
            .ok()
    }
}

fn harm(verb: &str, destination: &Destination, update: &Update) -> Harm {
    let name = update.target.strip_prefix(HEADS).unwrap_or(&update.target);
    let (name, remote) = (word(name), word(&destination.remote));
    Harm::would(format!("{verb} {name} on {remote}"))
}
