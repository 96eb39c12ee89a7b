//! The one check for protected refs, whether a push, a REST call or a mutation writes to them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use ai_sandbox_denylist::policy::Policy;

use crate::facts::Facts;
use crate::refs::{HEADS, RefUpdate, TAGS};
use crate::unknown::Unknown;

/// A ref in here makes git show another commit, or another file, in place of one on any branch.
const REPLACE: &str = "refs/replace/";
/// What people and tools write before a branch's name to mean that branch.
const SPELLINGS: [&str; 5] = [
    "refs/heads/",
    "heads/",
    "refs/remotes/origin/",
    "remotes/origin/",
    "origin/",
];

/// Those of `updates` that are to a protected ref: a branch or a tag that the policy names, a remote's default branch,
/// or a ref that git would take for one of those branches.
///
/// `facts` is asked for the default branches at most once for each remote, and only if the policy does not decide.
pub fn protected(
    updates: Vec<RefUpdate>,
    policy: &Policy,
    facts: &dyn Facts,
) -> Result<Vec<RefUpdate>, Unknown> {
    let mut check = Check {
        policy,
        facts,
        defaults: BTreeMap::new(),
    };
    let mut found = Vec::new();
    for update in updates {
        if !found.contains(&update) && check.is_protected(&update)? {
            found.push(update);
        }
    }
    Ok(found)
}

/// Whether a ref that [`protected`] has picked is only a stand-in, and not itself a protected branch or tag.
pub fn is_stand_in(name: &str, policy: &Policy) -> bool {
    match (name.strip_prefix(HEADS), name.strip_prefix(TAGS)) {
        (Some(branch), _) => {
            branch.eq_ignore_ascii_case("HEAD") || without_spelling(branch) != branch
        }
        (_, Some(tag)) => !policy.protects_tag(tag),
        (None, None) => true,
    }
}

struct Check<'a> {
    policy: &'a Policy,
    facts: &'a dyn Facts,
    /// The default branches of each remote that has been asked about.
    defaults: BTreeMap<Option<String>, Vec<String>>,
}

impl Check<'_> {
    fn is_protected(&mut self, update: &RefUpdate) -> Result<bool, Unknown> {
        let Some(name) = &update.name else {
            return Ok(true);
        };
        let (branch, tag) = (name.strip_prefix(HEADS), name.strip_prefix(TAGS));
        if name.starts_with(REPLACE)
            || branch.is_some_and(|branch| self.policy.protects(branch))
            || tag.is_some_and(|tag| self.policy.protects_tag(tag))
        {
            return Ok(true);
        }
        // For a short name, git tries `refs/NAME` and then the tags before the branches.
        let meant = match (branch, tag) {
            (Some(branch), _) => without_spelling(branch),
            (_, Some(tag)) => hidden_by(tag.strip_prefix("upstream/").unwrap_or(tag)),
            // A mirror has remote-tracking refs of its own.
            _ if name.starts_with("refs/remotes/") => name,
            _ => hidden_by(name.strip_prefix("refs/").unwrap_or(name)),
        };
        self.means_a_protected_branch(meant, &update.remote)
    }

    /// Letter case does not count, since a clone on macOS or Windows keeps `Main` and `main` in one file.
    fn means_a_protected_branch(
        &mut self,
        name: &str,
        remote: &Option<String>,
    ) -> Result<bool, Unknown> {
        let is_it = |branch: &str| branch.eq_ignore_ascii_case(name);
        if is_it("HEAD") || self.policy.named_branches().any(is_it) {
            return Ok(true);
        }
        // A pattern such as `release/*` fits tags that hide nothing, so the branch has to exist.
        if self.policy.protects(name) && self.facts.has_branch(remote.as_deref(), name)? {
            return Ok(true);
        }
        let defaults = match self.defaults.entry(remote.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(self.facts.default_branches(remote.as_deref())?),
        };
        Ok(defaults
            .iter()
            .any(|default| is_it(default) || is_it(without_spelling(default))))
    }
}

/// The branch that a short name would lead to, if no tag or other ref had that name.
fn hidden_by(name: &str) -> &str {
    match name.eq_ignore_ascii_case("origin") {
        true => "HEAD",
        false => without_spelling(name),
    }
}

fn without_spelling(name: &str) -> &str {
    for spelling in SPELLINGS {
        if let Some((start, rest)) = name.split_at_checked(spelling.len())
            && start.eq_ignore_ascii_case(spelling)
        {
            return rest;
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use ai_sandbox_denylist::probe::Probe;

    use super::*;
    use crate::Answer;

    /// A remote whose default branch is `trunk`, and which also has `release/1`.
    struct Remote;

    impl Facts for Remote {
        fn probe(&self, _: Probe) -> Answer {
            Err(Unknown::FOREIGN_PROBE)
        }

        fn default_branches(&self, _: Option<&str>) -> Result<Vec<String>, Unknown> {
            Ok(vec!["trunk".to_owned()])
        }

        fn has_branch(&self, _: Option<&str>, name: &str) -> Result<bool, Unknown> {
            Ok(name == "release/1")
        }
    }

    fn is_protected(name: &str) -> bool {
        let policy = Policy::parse("p".as_ref(), r#"protected_branches = ["release/*"]"#).unwrap();
        let updates = vec![RefUpdate::named(name.to_owned())];
        !protected(updates, &policy, &Remote).unwrap().is_empty()
    }

    #[test]
    fn no_ref_stands_in_for_a_protected_branch() {
        for name in [
            "refs/heads/trunk",
            "refs/heads/release/2",
            "refs/heads/Main",
            "refs/heads/HEAD",
            "refs/heads/origin/main",
            "refs/heads/refs/heads/trunk",
            "refs/tags/main",
            "refs/tags/trunk",
            "refs/tags/release/1",
            "refs/tags/origin/main",
            "refs/tags/origin/HEAD",
            "refs/tags/upstream/main",
            "refs/tags/heads/main",
            "refs/tags/origin",
            "refs/tags/Origin/main",
            "refs/heads/head",
            "refs/main",
            "refs/origin/main",
            "refs/replace/0123",
        ] {
            assert!(is_protected(name), "{name}");
        }
    }

    #[test]
    fn a_ref_that_hides_nothing_is_not_protected() {
        for name in [
            "refs/heads/fix/main",
            "refs/heads/upstream/main",
            "refs/tags/v1",
            "refs/tags/release/2",
            "refs/tags/app/main",
            "refs/notes/main",
            "refs/for/main",
            "refs/remotes/origin/main",
        ] {
            assert!(!is_protected(name), "{name}");
        }
    }
}
