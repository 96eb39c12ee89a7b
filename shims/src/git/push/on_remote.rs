//! What a push would do that depends on the remote's own refs, and so takes a question to the remote.

use std::collections::BTreeMap;

use ai_sandbox_evaluate::Unknown;
use ai_sandbox_evaluate::loss::{CommitKind, Loss, LostCommit};
use ai_sandbox_git::ObjectId;
use ai_sandbox_git::repo::{HEADS, TAGS};

use super::advertised::RemoteRefs;
use super::plan::{self, Destination, Update};
use super::{Push, advertised};

impl Push<'_> {
    /// The default branches of a remote: the one that it names, and the one that this repository has noted.
    pub fn default_branches(&self, remote: Option<&str>) -> Result<Vec<String>, Unknown> {
        let mut branches = advertised::noted_default_branches(self.repo, remote)?;
        for destination in self.destinations_of(remote)? {
            branches.extend(advertised::default_branch(self.repo, &destination.url)?);
        }
        Ok(branches)
    }

    pub fn has_branch(&self, remote: Option<&str>, name: &str) -> Result<bool, Unknown> {
        for destination in self.destinations_of(remote)? {
            if self
                .refs_at(destination)?
                .contains_key(&format!("{HEADS}{name}"))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The tips that the push would drop from the remotes. Their commits are fetched, so that they can be saved here.
    pub fn fetch_dropped_tips(&self) -> Result<Option<Loss>, Unknown> {
        let mut commits = Vec::new();
        for destination in self.other_repositories()? {
            let (refs, mut moved) = (self.refs_at(destination)?, self.all_updates(destination)?);
            moved.retain(|update| refs.contains_key(&update.target));
            let old = |update: &&Update| refs[&update.target];
            let lacking = self.repo.lacking(moved.iter().map(old))?;
            let unfetched = moved.iter().filter(|update| lacking.contains(&old(update)));
            let names = Vec::from_iter(unfetched.map(|update| update.target.as_str()));
            if !names.is_empty() {
                advertised::fetch_objects(self.repo, &destination.url, &names)?;
            }
            let new_ids = self.repo.resolve_all(moved.iter().map(|it| &it.source))?;
            for (update, new) in moved.iter().zip(new_ids) {
                commits.extend(self.dropped(&update.target, old(update), new)?);
            }
        }
        Ok((!commits.is_empty()).then(|| Loss::of_commits(commits)))
    }

    /// All that it would do at one destination, with the tags that it follows and the refs that it prunes.
    pub(super) fn all_updates<'s>(
        &'s self,
        destination: &'s Destination,
    ) -> Result<Vec<&'s Update>, Unknown> {
        let mut updates =
            Vec::from_iter(destination.updates.iter().chain(&destination.followed_tags));
        if self.invocation.on("prune") || self.is_mirror()? {
            // The plan has only guessed at the remote's refs.
            updates.retain(|update| !update.source.is_empty());
            let pruned = self.pruned()?.iter().filter(|it| it.url == destination.url);
            updates.extend(pruned.flat_map(|it| &it.updates));
        }
        Ok(updates)
    }

    /// The old tip of a ref, unless the new one holds it.
    fn dropped(
        &self,
        name: &str,
        old: ObjectId,
        new: Option<ObjectId>,
    ) -> Result<Option<LostCommit>, Unknown> {
        let (kind, is_kept) = if name.starts_with(TAGS) {
            (CommitKind::Tag, new == Some(old))
        } else {
            (
                CommitKind::Branch,
                self.repo.commits_only_in([old], new)?.is_empty(),
            )
        };
        Ok((!is_kept).then(|| LostCommit {
            id: old,
            kind,
            label: name.into(),
        }))
    }

    fn pruned(&self) -> Result<&[Destination], Unknown> {
        let resolve = || {
            let mut pruned = Vec::new();
            for destination in self.plan()? {
                let refs = self.refs_at(destination)?.keys();
                let all = plan::deletions(self.repo, self.invocation, refs)?;
                pruned.extend(all.into_iter().filter(|it| it.url == destination.url));
            }
            Ok(pruned)
        };
        self.pruned
            .get_or_init(resolve)
            .as_deref()
            .map_err(Unknown::clone)
    }

    fn refs_at(&self, destination: &Destination) -> Result<&RemoteRefs, Unknown> {
        let list = || {
            let mut listings = BTreeMap::new();
            for Destination { url, .. } in self.plan()? {
                listings.insert(url.clone(), advertised::refs(self.repo, url)?);
            }
            Ok(listings)
        };
        let listings = self.remote_refs.get_or_init(list).as_ref();
        let listing = listings.map_err(Unknown::clone)?.get(&destination.url);
        listing.ok_or(Unknown::Unknowable("its remote's refs are not known"))
    }

    fn destinations_of(&self, remote: Option<&str>) -> Result<Vec<&Destination>, Unknown> {
        let is_meant = |it: &&Destination| remote.is_none_or(|remote| it.remote == remote);
        Ok(self.other_repositories()?.filter(is_meant).collect())
    }
}
