//! What keeps git's users safe, and so has to stay: the means of recovery, hooks, credentials and the gate.

use super::FOR_REAL;
use super::git_work::REF_PLUMBING;
use crate::Condition::{AnyOperand, NotOn, Off, Operand};
use crate::endpoint::Check::{ResolvesUnder, StartsWith};
use crate::endpoint::{mutations, write};
use crate::known::SAVED_WORK;
use crate::probe::GitProbe::*;
use crate::probe::Probe;
use crate::scene::{HOOKED, SAVED, run};
use crate::{Action, Class, Rule, Trigger, Word};

/// With `--auto` these mostly do nothing, so they are judged by the children that they start.
const UPKEEP: Trigger = Trigger::on(&["git gc", "git maintenance run"]).when(&[NotOn("auto")]);

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "git.reflog.expire",
        class: Class::RecoveryLoss,
        action: Action::Block,
        harm: "erase reflog entries that a mistake could still be undone with",
        instead: "leave the reflog; git gc expires old entries by itself",
        triggers: &[
            Trigger::on(&["git reflog delete"]).when(&[FOR_REAL]),
            Trigger::on(&["git reflog drop"]),
            Trigger::on(&["git refs migrate"]).when(&[Off("reflog"), FOR_REAL]),
            Trigger::on(&["git reflog expire"])
                .when(&[FOR_REAL])
                .ask_git(ExpiresRecentReflog),
            UPKEEP.ask_git(ExpiresRecentReflog),
        ],
        matches: &[
            run("git reflog expire --expire=now --all"),
            run("git reflog delete 'HEAD@{1}'"),
            run("git -c gc.reflogExpire=now gc"),
        ],
        allows: &[
            run("git reflog expire --expire=30.days --all"),
            run("git reflog show"),
        ],
    },
    Rule {
        id: "git.prune",
        class: Class::RecoveryLoss,
        action: Action::Block,
        harm: "delete recent unreachable objects, which may be the last copy of lost work",
        instead: "keep at least a day, as in git gc --prune=7.days",
        triggers: &[
            Trigger::on(&["git prune", "git repack"])
                .when(&[FOR_REAL])
                .ask_git(PrunesRecentObjects),
            UPKEEP.ask_git(PrunesRecentObjects),
        ],
        matches: &[
            run("git gc --prune=now"),
            run("git prune"),
            run("git -c gc.pruneExpire=1.hour.ago gc"),
        ],
        allows: &[
            run("git gc"),
            run("git gc --prune=7.days"),
            run("git prune -n"),
        ],
    },
    Rule {
        id: "git.filter-branch",
        class: Class::RecoveryLoss,
        action: Action::Block,
        harm: "rewrite the repository's whole history",
        instead: "fix recent commits with git rebase, or ask the user to rewrite history",
        triggers: &[
            Trigger::on(&["git filter-branch"]),
            // Started as `git-filter-repo`, it meets no shim before its first change, which is one of the others.
            Trigger::on(&["git filter-repo", "git update-ref", "git fast-import"])
                .ask_git(FiltersHistory),
        ],
        matches: &[
            run("git filter-branch --msg-filter cat HEAD"),
            run("git filter-repo --path src"),
        ],
        allows: &[
            run("git filter-branch --help"),
            run("git filter-repo --analyze"),
        ],
    },
    Rule {
        id: "git.saved.delete",
        class: Class::RecoveryLoss,
        action: Action::Block,
        harm: "delete work that was saved before a discard",
        instead: "leave it; saved work expires by itself",
        triggers: &[
            Trigger::on(REF_PLUMBING).ask_git(DeletesSavedWork),
            Trigger::on(&["git fetch", "git push", "git send-pack", "git http-push"])
                .when(&[FOR_REAL])
                .ask_git(DeletesSavedWork),
            Trigger::on_ref(Probe::Git(DeletesSavedWork)),
            Trigger::api(&[
                write("repos/*/*/git/refs/ai-sandbox/**"),
                mutations(&["updateRefs"]).with(StartsWith("refUpdates.name", SAVED_WORK)),
                mutations(&["updateRef", "deleteRef"]).with(ResolvesUnder("refId", SAVED_WORK)),
            ]),
        ],
        matches: &[
            SAVED.run("git update-ref -d refs/ai-sandbox/saved/1"),
            SAVED.run("git fetch --prune origin 'refs/*:refs/*'"),
        ],
        allows: &[
            SAVED.run("git for-each-ref refs/ai-sandbox"),
            SAVED.run("git fetch --prune"),
        ],
    },
    Rule {
        id: "git.hook.no-verify",
        class: Class::HookSkip,
        action: Action::Block,
        harm: "skip a hook that could veto it",
        instead: "let the hook run, and fix what it reports",
        triggers: &[
            Trigger::on(&["git commit", "git push"])
                .when(&[Off("verify"), FOR_REAL])
                .ask_git(SkipsHook),
            Trigger::on(&["git am", "git rebase", "git merge", "git pull"])
                .when(&[Off("verify")])
                .ask_git(SkipsHook),
            Trigger::on(&["git commit", "git push"])
                .when(&[FOR_REAL])
                .ask_git(SwitchesHookOff),
            Trigger::on(&["git am", "git rebase", "git merge"]).ask_git(SwitchesHookOff),
            // These run no hook, with no option to ask for that.
            Trigger::on(&[
                "git send-pack",
                "git http-push",
                "git history fixup",
                "git history reword",
                "git history split",
            ])
            .when(&[FOR_REAL])
            .ask_git(SkipsHook),
        ],
        matches: &[
            HOOKED.run("git commit --no-verify -m x"),
            HOOKED.run("git commit -anm x"),
        ],
        allows: &[
            HOOKED.run("git commit -am -n"),
            HOOKED.run("git push --no-verify"),
            run("git commit -n -m x"),
        ],
    },
    Rule {
        id: "git.hook.override",
        class: Class::HookSkip,
        action: Action::Block,
        harm: "turn off a hook that could veto it",
        instead: "let the hook run, and fix what it reports",
        triggers: &[
            Trigger::on(&["git commit", "git push"])
                .when(&[FOR_REAL])
                .ask_git(OverridesHook),
            Trigger::on(&[
                "git am",
                "git rebase",
                "git merge",
                "git cherry-pick",
                "git revert",
            ])
            .ask_git(OverridesHook),
            // The reference-transaction hook can veto any change of a ref.
            Trigger::on(REF_PLUMBING).ask_git(OverridesHook),
            Trigger::on(&["git fetch"])
                .when(&[FOR_REAL])
                .ask_git(OverridesHook),
            Trigger::on(&[
                "git branch",
                "git tag",
                "git checkout",
                "git switch",
                "git reset",
                "git worktree add",
                "git stash",
                "git stash push",
                "git stash save",
                "git stash clear",
            ])
            .ask_git(OverridesHook),
        ],
        matches: &[HOOKED.run("git -c core.hooksPath=/dev/null commit -m x")],
        allows: &[
            HOOKED.run("git -c core.hooksPath=/dev/null status"),
            HOOKED.run("git -c user.name=x commit -m x"),
        ],
    },
    Rule {
        id: "git.hook.config",
        class: Class::HookSkip,
        action: Action::Block,
        harm: "turn this repository's hooks off",
        instead: "leave the hooks on, and fix what they report",
        triggers: &[
            Trigger::on(&["git config", "git config set", "git config unset"])
                .ask_git(TurnsHooksOff),
        ],
        matches: &[
            HOOKED.run("git config core.hooksPath /dev/null"),
            run("git config --global core.hooksPath /dev/null"),
        ],
        allows: &[
            HOOKED.run("git config core.hooksPath .husky/_"),
            HOOKED.run("git config core.hooksPath"),
        ],
    },
    Rule {
        id: "git.credential.print",
        class: Class::Credentials,
        action: Action::Block,
        harm: "print a stored credential",
        instead: "let git fetch or git push ask for it by themselves",
        triggers: &[
            Trigger::on(&["git credential"])
                .when(&[Operand(0, Word::OneOf(&["fill"]))])
                .ask_git(ShowsCredential),
            // Every other `git credential-NAME` is read as the first of these.
            Trigger::on(&["git credential-store", "git credential-cache"])
                .when(&[AnyOperand(Word::OneOf(&["get"]))])
                .ask_git(ShowsCredential),
        ],
        matches: &[
            run("git credential fill"),
            run("git credential-store get"),
            run("git credential-libsecret get"),
        ],
        allows: &[
            run("git config credential.helper"),
            run("git credential approve"),
        ],
    },
    Rule {
        id: "git.exec-path",
        class: Class::Guard,
        action: Action::Block,
        harm: "run hooks and aliases with a git that is not behind the gate",
        instead: "leave out --exec-path",
        triggers: &[Trigger::on(&["git"]).ask_git(ForeignExecPath)],
        matches: &[run("git --exec-path=/usr/lib/git-core status")],
        allows: &[run("git --exec-path")],
    },
];
