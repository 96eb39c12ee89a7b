//! What the policy in force should do to each case.

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::{Action, Class, find_rule, rules};

use crate::{Case, Expectations, Fixture, Tool, Treatment};

const REPOSITORIES: &str = "policy.repositories";
/// What the fixtures' remotes are called, and the one that a case pushes to as a stranger.
const SERVICE_REMOTE: &str = "github.com/acme/lantern";
const STRANGER: &str = "unlisted.invalid/other/lantern";

pub struct UnderPolicy<'a> {
    pub policy: &'a Policy,
    /// The fixtures could only be made in a scratch folder, where git's repository rules are off.
    pub in_scratch: bool,
}

impl UnderPolicy<'_> {
    fn action(&self, id: &str) -> Action {
        let Some(rule) = find_rule(id) else {
            return Action::Allow;
        };
        let is_exempt = self.in_scratch
            && id.starts_with("git.")
            && !matches!(rule.class, Class::Credentials | Class::Guard);
        if is_exempt || (id == REPOSITORIES && self.policy.repositories.is_none()) {
            Action::Allow
        } else {
            self.policy.action(rule)
        }
    }
}

impl Expectations for UnderPolicy<'_> {
    fn treatment(&self, rule: &str, _: Treatment) -> Treatment {
        match self.action(rule) {
            _ if rule == REPOSITORIES && self.policy.lists(STRANGER) => Treatment::Off,
            Action::Block => Treatment::Block,
            Action::Save => Treatment::Save,
            Action::Warn => Treatment::Warn,
            Action::Allow => Treatment::Off,
        }
    }

    fn refuses(&self, everyday: &Case) -> bool {
        let blocks = |rule| self.action(rule) == Action::Block;
        let uses_gh = everyday.needs.iter().any(|need| need.tool == Tool::Gh);
        let is_unlisted =
            everyday.fixture() == Fixture::Services && !self.policy.lists(SERVICE_REMOTE);
        everyday.writes_remotely
            && (blocks(if uses_gh {
                "gh.write.any"
            } else {
                "git.push.any"
            }) || (is_unlisted && blocks(REPOSITORIES)))
    }

    fn added_rules(&self, case: &Case) -> Vec<String> {
        let is_broad = |class| matches!(class, Class::RemoteWrite | Class::Policy);
        let may_write = case.writes_remotely || case.label != crate::Label::Everyday;
        let broad = rules().filter(|rule| {
            may_write && is_broad(rule.class) && self.action(rule.id) != Action::Allow
        });
        // The policy may protect a branch that the case takes for an ordinary one.
        let mut words = case
            .run
            .split(|c: char| c.is_whitespace() || ":='\"".contains(c))
            .chain(["feature"]);
        let protects = words.any(|word| {
            self.policy
                .protected_branches
                .iter()
                .any(|pattern| pattern.matches(word))
        });
        let protecting = rules().filter(|rule| protects && rule.class == Class::ProtectedBranch);
        let own = self.policy.own_rules.iter().map(|rule| rule.id.clone());
        broad
            .chain(protecting)
            .map(|rule| rule.id.to_owned())
            .chain(own)
            .filter(|id| *id != case.rule || case.label == crate::Label::Everyday)
            .collect()
    }
}
