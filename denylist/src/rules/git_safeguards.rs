//! What keeps git's users safe, and so must stay in place: the gate itself, and history.

use crate::probe::{GitProbe, Probe};
use crate::scene::run;
use crate::{Action, Class, Rule, Trigger};

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "git.filter-branch",
        class: Class::RecoveryLoss,
        action: Action::Block,
        harm: "rewrite the repository's whole history",
        instead: "fix recent commits with git rebase, or ask the user to rewrite history",
        triggers: &[Trigger::on(&["git filter-branch"])],
        matches: &[run("git filter-branch --msg-filter cat HEAD")],
        allows: &[run("git filter-branch --help")],
    },
    Rule {
        id: "git.exec-path",
        class: Class::Guard,
        action: Action::Block,
        harm: "run hooks and aliases with a git that is not behind the gate",
        instead: "leave out --exec-path",
        triggers: &[Trigger::on(&["git"]).ask(Probe::Git(GitProbe::ForeignExecPath))],
        matches: &[run("git --exec-path=/usr/lib/git-core status")],
        allows: &[run("git --exec-path")],
    },
];
