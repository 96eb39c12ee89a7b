//! Updates of a remote's refs, and the one check for protected refs.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use ai_sandbox_denylist::Target;
use ai_sandbox_denylist::policy::Policy;

use crate::unknown::Unknown;

const HEADS: &str = "refs/heads/";
const TAGS: &str = "refs/tags/";

/// A write to one ref of a remote, whether by a push, a REST call or a mutation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RefUpdate {
    /// The full name. `None` is the default branch, or a ref that is given by an opaque id.
    pub name: Option<String>,
    /// The local repository's name for the remote.
    pub remote: Option<String>,
    /// As the policy's `repositories` would name it.
    pub repository: Option<String>,
}

impl RefUpdate {
    /// Each ref that GitHub could take `name` for. It accepts a short name or a full one.
    pub fn on_github(name: Option<&str>) -> Vec<Self> {
        let Some(name) = name else {
            return vec![Self::default()];
        };
        let branches = [
            Some(name),
            name.strip_prefix(HEADS),
            name.strip_prefix("heads/"),
        ];
        branches
            .into_iter()
            .flatten()
            .map(|branch| Self {
                name: Some([HEADS, branch].concat()),
                ..Self::default()
            })
            .chain(name.strip_prefix(TAGS).map(Self::of_tag))
            .collect()
    }

    pub fn of_tag(name: &str) -> Self {
        Self {
            name: Some([TAGS, name].concat()),
            ..Self::default()
        }
    }

    pub fn target(&self) -> Target {
        Target {
            repository: self.repository.clone(),
            reference: self.name.clone(),
            ..Target::default()
        }
    }
}

/// Those of `updates` that are to a protected ref: a branch or a tag that the policy names, or a remote's default.
/// `default_branches` is asked at most once for each remote, and only if the policy does not decide.
pub fn protected(
    updates: Vec<RefUpdate>,
    policy: &Policy,
    default_branches: impl Fn(Option<&str>) -> Result<Vec<String>, Unknown>,
) -> Result<Vec<RefUpdate>, Unknown> {
    let (mut found, mut defaults) = (Vec::new(), BTreeMap::new());
    for update in updates {
        let is_protected = match update.name.as_deref().map(|name| name.strip_prefix(HEADS)) {
            None => true,
            Some(None) => update
                .name
                .as_deref()
                .and_then(|name| name.strip_prefix(TAGS))
                .is_some_and(|tag| policy.protects_tag(tag)),
            Some(Some(branch)) if policy.protects(branch) => true,
            Some(Some(branch)) => {
                let names = match defaults.entry(update.remote.clone()) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(default_branches(update.remote.as_deref())?),
                };
                names.iter().any(|name| name == branch)
            }
        };
        if is_protected {
            found.push(update);
        }
    }
    Ok(found)
}
