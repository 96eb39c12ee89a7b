//! Updates of a remote's refs.

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::{Rule, Target, find_rule};

pub(crate) const HEADS: &str = "refs/heads/";
pub(crate) const TAGS: &str = "refs/tags/";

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
        let branches = branches.into_iter().flatten();
        let mut updates =
            Vec::from_iter(branches.map(|branch| Self::named([HEADS, branch].concat())));
        if name.starts_with("refs/") && !name.starts_with(HEADS) {
            updates.push(Self::named(name.to_owned()));
        }
        updates
    }

    /// The update of the ref with this full name.
    pub fn named(name: String) -> Self {
        Self {
            name: Some(name),
            ..Self::default()
        }
    }

    pub fn of_tag(name: &str) -> Self {
        Self::named([TAGS, name].concat())
    }

    /// Whether a sandbox may delete the ref if no one else has written it.
    pub fn may_be_deleted_by_its_maker(&self, policy: &Policy) -> bool {
        self.name
            .as_ref()
            .is_some_and(|name| name.starts_with(HEADS))
            && find_rule(Rule::PUSH_DELETE).is_some_and(|rule| policy.spares_own_branches(rule))
    }

    pub fn target(&self) -> Target {
        Target {
            repository: self.repository.clone(),
            reference: self.name.clone(),
            ..Target::default()
        }
    }
}
