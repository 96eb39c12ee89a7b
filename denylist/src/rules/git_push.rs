//! What git may send to a remote.

use super::FOR_REAL;
use crate::Condition::{AnyOperand, On};
use crate::endpoint::Check::StartsWith;
use crate::endpoint::{mutations, rest};
use crate::probe::{GitProbe, Probe, Refs, WireProbe};
use crate::scene::{FETCHED, ON_MAIN, SAVED, run};
use crate::{Action, Class, Rule, Trigger, Word};

const PUSH: &[&str] = &["git push", "git send-pack", "git http-push"];

impl Rule {
    /// The id of the rule against deleting a remote's ref.
    pub const PUSH_DELETE: &str = "git.push.delete";
}

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "git.push.force",
        class: Class::RemoteRewrite,
        action: Action::Block,
        harm: "overwrite commits on the remote",
        instead: "use --force-with-lease, or push to a new branch",
        triggers: &[
            Trigger::on(PUSH).when(&[On(&["force"]), FOR_REAL]),
            Trigger::on(PUSH).when(&[AnyOperand(Word::Prefixed("+")), FOR_REAL]),
            Trigger::on(PUSH)
                .when(&[FOR_REAL])
                .ask_git(GitProbe::PushForces),
            Trigger::on_ref(Probe::Git(GitProbe::PushForces)),
        ],
        matches: &[
            run("git push --force"),
            run("git -C . push -qf origin feature"),
            run("git push origin +feature"),
            run("git push --force-with-lease --force"),
            run("git -c remote.origin.push=+HEAD push"),
            run("git -c alias.up='push -f' up"),
            FETCHED.run("git push --force-with-lease"),
        ],
        allows: &[
            run("git push --force-with-lease"),
            run("git push --force --dry-run"),
            run("git push -o --force origin feature"),
            run("git push origin HEAD:login-fix"),
        ],
    },
    Rule {
        id: "git.push.rewrite",
        class: Class::RemoteRewrite,
        action: Action::Save,
        harm: "drop commits that this sandbox did not bring to the remote",
        instead: "add commits on top of the remote's branch, or push to a new branch",
        triggers: &[Trigger::on_ref(Probe::Wire(WireProbe::DropsOthersCommits))],
        matches: &[],
        allows: &[],
    },
    Rule {
        id: Rule::PUSH_DELETE,
        class: Class::RemoteRewrite,
        action: Action::Block,
        harm: "delete a branch or tag on the remote",
        instead: "leave it there, and tell the user that it can go",
        triggers: &[
            Trigger::on(&["git push"]).when(&[On(&["delete"]), FOR_REAL]),
            Trigger::on(&["git http-push"]).when(&[On(&["d", "D"])]),
            Trigger::on(PUSH).when(&[AnyOperand(Word::Prefixed(":")), FOR_REAL]),
            Trigger::on(PUSH)
                .when(&[FOR_REAL])
                .ask_git(GitProbe::PushDeletes),
            Trigger::on_ref(Probe::Git(GitProbe::PushDeletes)),
        ],
        matches: &[
            run("git push origin --delete feature"),
            run("git push origin :feature"),
        ],
        allows: &[run("git push --delete --no-delete origin feature")],
    },
    Rule {
        id: "git.push.mirror",
        class: Class::RemoteRewrite,
        action: Action::Block,
        harm: "overwrite and delete refs on the remote until it equals this repository",
        instead: "push the branches you need by name",
        triggers: &[
            Trigger::on(&["git push", "git send-pack"]).when(&[On(&["mirror"]), FOR_REAL]),
            Trigger::on(&["git push"])
                .when(&[FOR_REAL])
                .ask_git(GitProbe::PushMirrors),
        ],
        matches: &[
            run("git push --mirror"),
            run("git -c remote.origin.mirror push"),
        ],
        allows: &[run("git push --mirror --dry-run")],
    },
    Rule {
        id: "git.push.prune",
        class: Class::RemoteRewrite,
        action: Action::Block,
        harm: "delete the remote's refs that this repository lacks",
        instead: "push without --prune",
        triggers: &[Trigger::on(&["git push"]).when(&[On(&["prune"]), FOR_REAL])],
        matches: &[run("git push --prune origin 'refs/heads/*:refs/heads/*'")],
        allows: &[run("git fetch --prune"), run("git remote prune origin")],
    },
    Rule {
        id: "git.push.protected",
        class: Class::ProtectedBranch,
        action: Action::Block,
        harm: "write to a protected branch",
        instead: "push to another branch, and open a pull request",
        triggers: &[
            Trigger::on(PUSH)
                .when(&[FOR_REAL])
                .ask(Probe::Protected(Refs::Pushed)),
            Trigger::on_ref(Probe::Protected(Refs::Pushed)),
        ],
        matches: &[
            run("git push origin HEAD:main"),
            run("git push origin HEAD:refs/tags/main"),
            ON_MAIN.run("git push"),
            ON_MAIN.run("git push --all"),
        ],
        allows: &[
            run("git push"),
            ON_MAIN.run("git push origin HEAD:review"),
            ON_MAIN.run("git push --tags"),
        ],
    },
    Rule {
        id: "git.push.saved-work",
        class: Class::Publish,
        action: Action::Block,
        harm: "publish saved work, which can hold files that were never meant to be committed",
        instead: "push branches and tags by name",
        triggers: &[
            Trigger::on(PUSH)
                .when(&[FOR_REAL])
                .ask_git(GitProbe::PushesSavedWork),
            Trigger::on_ref(Probe::Git(GitProbe::PushesSavedWork)),
            // A ref there could stand in the way of the gateway's own.
            Trigger::api(&[
                rest(&["POST"], "repos/*/*/git/refs").with(StartsWith("ref", "refs/ai-sandbox")),
                mutations(&["createRef"]).with(StartsWith("name", "refs/ai-sandbox")),
                mutations(&["updateRefs"]).with(StartsWith("refUpdates.name", "refs/ai-sandbox")),
            ]),
        ],
        matches: &[SAVED.run("git push origin 'refs/*:refs/backup/*'")],
        allows: &[SAVED.run("git push origin feature")],
    },
];
