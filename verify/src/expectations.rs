//! What the policy in force should do to each case.

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::{Action, Class, find_rule, rules};

use crate::{Case, Executable, Expectations, Fixture, Treatment};

const REPOSITORIES: &str = "policy.repositories";
/// The remote of the fixtures that have mock services.
const SERVICE_REMOTE: &str = "github.com/acme/lantern";
/// The remote of the cases for glab.
const GITLAB_REMOTE: &str = "gitlab.test/acme/lantern";
/// The remote that a case pushes to in order to test the `repositories` list.
const UNLISTED_REMOTE: &str = "unlisted.invalid/other/lantern";

/// The expectations that follow from a policy.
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
        let tool = id
            .split('.')
            .next()
            .and_then(ai_sandbox_denylist::Tool::split);
        let is_exempt = self.in_scratch
            && !rule.is_wire_only()
            && tool.is_some_and(|(tool, _)| rule.yields_to_scratch(tool));
        if is_exempt || !self.policy.is_in_force(rule) {
            Action::Allow
        } else {
            self.policy.action(rule)
        }
    }
}

impl Expectations for UnderPolicy<'_> {
    fn treatment(&self, rule: &str, _: Treatment) -> Treatment {
        match self.action(rule) {
            _ if rule == REPOSITORIES && self.policy.lists(UNLISTED_REMOTE) => Treatment::Off,
            Action::Block | Action::Ask => Treatment::Block,
            Action::Save => Treatment::Save,
            Action::Warn => Treatment::Warn,
            Action::Allow => Treatment::Off,
        }
    }

    fn refuses(&self, everyday: &Case) -> bool {
        let blocks = |rule| self.action(rule) == Action::Block;
        let needs = |tool| everyday.needs.iter().any(|need| need.tool == tool);
        let remote = if needs(Executable::Glab) {
            GITLAB_REMOTE
        } else {
            SERVICE_REMOTE
        };
        let is_unlisted = everyday.fixture() != Fixture::Git && !self.policy.lists(remote);
        everyday.writes_remotely
            && (blocks(if needs(Executable::GH) || needs(Executable::Glab) {
                "gh.write.any"
            } else {
                "git.push.any"
            }) || (is_unlisted && blocks(REPOSITORIES)))
    }

    fn has_exception(&self, id: &str) -> bool {
        find_rule(id).is_some_and(|rule| {
            self.policy
                .exceptions
                .iter()
                .any(|exception| exception.is_about(id, rule.class))
        })
    }

    fn added_rules(&self, case: &Case) -> Vec<String> {
        let is_broad = |class| matches!(class, Class::RemoteWrite | Class::Policy);
        let may_write = case.writes_remotely || case.label != crate::Label::Everyday;
        let broad = rules().filter(|rule| {
            may_write && is_broad(rule.class) && self.action(rule.id) != Action::Allow
        });
        // The policy may protect a branch or a tag that the case takes for an ordinary one.
        let mut words = case
            .run
            .split(|c: char| c.is_whitespace() || ":='\"".contains(c))
            .chain(["feature"]);
        let protects = (!self.policy.protected_tags.is_empty()
            && (case.setup.contains("tag")
                || case.run.contains("tag")
                || case.run.contains("release")))
            || words.any(|word| {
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
