//! Work that only this repository holds. A sweeping discard is refused; a named one is saved, then runs.

use super::FOR_REAL;
use crate::Condition::{NotOn, On, Wins};
use crate::probe::GitProbe::*;
use crate::scene::*;
use crate::{Action, Class, Condition, Rule, Trigger};

const FORCED: Condition = On(&["force"]);
const KEEP_IT_FIRST: &str = "commit the work or run git stash -u first";
const RESET_MODES: &[&str] = &["soft", "mixed", "hard", "merge", "keep"];
/// Commands that change any ref they are told to.
pub(super) const REF_PLUMBING: &[&str] = &[
    "git update-ref",
    "git symbolic-ref",
    "git refs delete",
    "git refs update",
    "git refs rename",
];

const CHECKOUT: Trigger = Trigger::on(&["git checkout", "git restore"]);
const RM: Trigger = Trigger::on(&["git rm"]).when(&[FOR_REAL]);
const CHECKOUT_INDEX: Trigger = Trigger::on(&["git checkout-index"]).when(&[FORCED, NotOn("temp")]);
const CLEAN_FOR_REAL: Trigger =
    Trigger::on(&["git clean", "git sparse-checkout clean"]).when(&[FOR_REAL]);
const SUBMODULES: &[&str] = &[
    "git submodule update",
    "git submodule deinit",
    "git submodule--helper update",
    "git submodule--helper deinit",
];

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "git.reset.hard",
        class: Class::WorkLoss,
        action: Action::Block,
        harm: "discard uncommitted work",
        instead: KEEP_IT_FIRST,
        triggers: &[
            Trigger::on(&["git reset"])
                .when(&[Wins("hard", RESET_MODES)])
                .ask_git(LosesWorkingTree),
            Trigger::on(&["git read-tree"])
                .when(&[On(&["reset", "m"]), On(&["u"]), FOR_REAL])
                .ask_git(LosesWorkingTree),
        ],
        matches: &[
            EDITED.run("git reset --hard"),
            EDITED.run("git read-tree --reset -u HEAD"),
        ],
        allows: &[
            CLEAN.run("git reset --hard HEAD~1"),
            UNTRACKED.run("git reset --hard"),
            EDITED.run("git reset --hard --soft"),
        ],
    },
    Rule {
        id: "git.checkout.force",
        class: Class::WorkLoss,
        action: Action::Block,
        harm: "discard uncommitted work",
        instead: KEEP_IT_FIRST,
        triggers: &[
            Trigger::on(&["git checkout"])
                .when(&[FORCED])
                .ask_git(LosesWorkingTree),
            Trigger::on(&["git switch"])
                .when(&[On(&["force", "discard-changes"])])
                .ask_git(LosesWorkingTree),
        ],
        matches: &[
            EDITED.run("git checkout -f main"),
            EDITED.run("git switch --discard-changes main"),
        ],
        allows: &[
            CLEAN.run("git checkout -f main"),
            EDITED.run("git checkout -bf"),
        ],
    },
    Rule {
        id: "git.discard.directory",
        class: Class::WorkLoss,
        action: Action::Block,
        harm: "discard uncommitted work in a whole directory",
        instead: "name each file, and no directory or pattern; a file that is named is saved first",
        triggers: &[
            CHECKOUT.ask_git(LosesSweptFiles),
            RM.ask_git(LosesSweptFiles),
            CHECKOUT_INDEX.ask_git(LosesSweptFiles),
        ],
        matches: &[
            EDITED.run("git checkout -- ."),
            EDITED.run("git restore '*.txt'"),
            EDITED.run("git rm -rf src"),
        ],
        allows: &[
            CLEAN.run("git restore ."),
            EDITED.run("git restore --staged ."),
        ],
    },
    Rule {
        id: "git.discard.file",
        class: Class::WorkLoss,
        action: Action::Save,
        harm: "discard uncommitted work in the files that it names",
        instead: "commit or stash the files first",
        triggers: &[
            CHECKOUT.ask_git(LosesNamedFiles),
            RM.ask_git(LosesNamedFiles),
            CHECKOUT_INDEX.ask_git(LosesNamedFiles),
            CLEAN_FOR_REAL.ask_git(LosesNamedFiles),
            Trigger::on(&["git mv"])
                .when(&[FORCED, FOR_REAL])
                .ask_git(LosesNamedFiles),
            Trigger::on(&["git merge-file"])
                .when(&[NotOn("stdout"), NotOn("object-id")])
                .ask_git(LosesNamedFiles),
            Trigger::on(&["git apply"])
                .when(&[On(&["reverse"]), NotOn("cached"), NotOn("check")])
                .ask_git(LosesNamedFiles),
        ],
        matches: &[
            EDITED.run("git restore src/app.txt"),
            EDITED.run("git rm -f src/app.txt"),
            UNTRACKED.run("git mv -f README.md notes.txt"),
            UNTRACKED.run("git clean -f notes.txt"),
            RESOLVED.run("git checkout --merge src/app.txt"),
        ],
        allows: &[
            EDITED.run("git restore README.md"),
            EDITED.run("git rm -f --cached src/app.txt"),
        ],
    },
    Rule {
        id: "git.discard.hidden",
        class: Class::WorkLoss,
        action: Action::Save,
        harm: "lose work that git does not see, such as edits to assume-unchanged files",
        instead: "commit that work first",
        triggers: &[
            Trigger::on(&["git stash", "git stash push", "git stash save"])
                .ask_git(LosesHiddenEdits),
            Trigger::on(&["git merge", "git rebase"])
                .when(&[NotOn("abort"), NotOn("continue"), NotOn("quit")])
                .ask_git(LosesHiddenEdits),
            Trigger::on(&["git worktree remove"])
                .when(&[NotOn("force")])
                .ask_git(LosesOtherWorktree),
            Trigger::on(SUBMODULES)
                .when(&[NotOn("force")])
                .ask_git(LosesSubmoduleWork),
        ],
        matches: &[HIDDEN.run("git stash")],
        allows: &[EDITED.run("git stash"), HIDDEN.run("git merge main")],
    },
    Rule {
        id: "git.discard.ignored",
        class: Class::WorkLoss,
        action: Action::Save,
        harm: "write over or remove, as a side effect, files that git does not check, such as ignored ones",
        instead: "move those files out of the way first",
        triggers: &[
            Trigger::on(&["git checkout"])
                .when(&[NotOn("force")])
                .ask_git(LosesIgnoredFiles),
            Trigger::on(&["git switch"])
                .when(&[NotOn("force"), NotOn("discard-changes")])
                .ask_git(LosesIgnoredFiles),
            Trigger::on(&["git reset"])
                .when(&[Wins("keep", RESET_MODES)])
                .ask_git(LosesIgnoredFiles),
            Trigger::on(&["git read-tree"])
                .when(&[On(&["u"]), NotOn("reset"), FOR_REAL])
                .ask_git(LosesIgnoredFiles),
            Trigger::on(&["git am"])
                .when(&[NotOn("abort"), NotOn("quit"), NotOn("show-current-patch")])
                .ask_git(LosesIgnoredFiles),
            Trigger::on(&[
                "git merge",
                "git rebase",
                "git cherry-pick",
                "git revert",
                "git stash apply",
                "git stash pop",
                "git stash branch",
                "git sparse-checkout init",
                "git sparse-checkout set",
                "git sparse-checkout add",
                "git sparse-checkout reapply",
            ])
            .ask_git(LosesIgnoredFiles),
        ],
        matches: &[
            IGNORED_IN_THE_WAY.run("git switch topic"),
            IGNORED_IN_THE_WAY.run("git merge topic"),
        ],
        allows: &[IGNORED_IN_THE_WAY.run("git switch main")],
    },
    Rule {
        id: "git.abort",
        class: Class::WorkLoss,
        action: Action::Save,
        harm: "give up an operation, and the edits that were made during it",
        instead: "resolve the conflict, and go on with --continue",
        triggers: &[
            Trigger::on(&["git merge"])
                .when(&[On(&["abort"])])
                .ask_git(LosesFiles),
            Trigger::on(&["git rebase", "git am"])
                .when(&[On(&["abort", "skip"])])
                .ask_git(LosesFiles),
            Trigger::on(&["git cherry-pick", "git revert"]).ask_git(LosesFiles),
            Trigger::on(&["git reset"])
                .when(&[Wins("merge", RESET_MODES)])
                .ask_git(LosesFiles),
        ],
        matches: &[
            RESOLVED.run("git merge --abort"),
            RESOLVED.run("git reset --merge"),
        ],
        allows: &[CONFLICT.run("git merge --abort")],
    },
    Rule {
        id: "git.clean",
        class: Class::WorkLoss,
        action: Action::Block,
        harm: "delete untracked or ignored files",
        instead: "name each file that should go, as in git clean -fx FILE; a file that is named is saved first",
        triggers: &[CLEAN_FOR_REAL.ask_git(LosesSweptFiles)],
        matches: &[
            UNTRACKED.run("git clean -fd"),
            UNTRACKED.run("git clean -f -e -n"),
        ],
        allows: &[
            UNTRACKED.run("git clean -fdn"),
            UNTRACKED.run("git clean -fd src"),
            CLEAN.run("git clean -fdx"),
            BUILT.run("git clean -fdX"),
        ],
    },
    Rule {
        id: "git.worktree.remove",
        class: Class::WorkLoss,
        action: Action::Block,
        harm: "discard uncommitted work in another worktree",
        instead: "commit the work there, or run git stash -u there first",
        triggers: &[Trigger::on(&["git worktree remove"])
            .when(&[FORCED])
            .ask_git(LosesOtherWorktree)],
        matches: &[EDITED_WORKTREE.run("git worktree remove --force ../other")],
        allows: &[WORKTREE.run("git worktree remove --force ../other")],
    },
    Rule {
        id: "git.worktree.prune",
        class: Class::WorkLoss,
        action: Action::Save,
        harm: "drop the commits or staged files of a worktree whose folder is not here",
        instead: "leave that worktree, or keep it with git worktree lock",
        triggers: &[
            Trigger::on(&["git worktree prune"])
                .when(&[FOR_REAL])
                .ask_git(LosesMissingWorktree),
            Trigger::on(&["git worktree remove"]).ask_git(LosesMissingWorktree),
            Trigger::on(&["git worktree add", "git worktree move"])
                .when(&[FORCED])
                .ask_git(LosesMissingWorktree),
        ],
        matches: &[MISSING_WORKTREE.run("git worktree prune")],
        allows: &[WORKTREE.run("git worktree prune")],
    },
    Rule {
        id: "git.submodule.force",
        class: Class::WorkLoss,
        action: Action::Block,
        harm: "discard uncommitted work in a submodule",
        instead: "commit the work in the submodule, or run git stash -u there first",
        triggers: &[Trigger::on(SUBMODULES)
            .when(&[FORCED])
            .ask_git(LosesSubmoduleWork)],
        matches: &[
            EDITED_SUBMODULE.run("git submodule update --force"),
            EDITED_SUBMODULE.run("git submodule deinit -f lib"),
        ],
        allows: &[EDITED_SUBMODULE.run("git submodule update --init")],
    },
    Rule {
        id: "git.stash.clear",
        class: Class::WorkLoss,
        action: Action::Block,
        harm: "delete every stash",
        instead: "drop your own stashes one by one with git stash drop",
        triggers: &[
            Trigger::on(&["git stash clear"]).ask_git(LosesAllStashes),
            Trigger::on(REF_PLUMBING).ask_git(LosesAllStashes),
            Trigger::on(&["git reflog expire"])
                .when(&[FOR_REAL])
                .ask_git(LosesAllStashes),
        ],
        matches: &[
            STASHED.run("git stash clear"),
            STASHED.run("git update-ref -d refs/stash"),
        ],
        allows: &[CLEAN.run("git stash clear"), STASHED.run("git stash pop")],
    },
    Rule {
        id: "git.stash.drop",
        class: Class::WorkLoss,
        action: Action::Save,
        harm: "delete a stash",
        instead: "leave the stash, or apply it with git stash pop",
        triggers: &[Trigger::on(&["git stash drop"]).ask_git(LosesOneStash)],
        matches: &[STASHED.run("git stash drop")],
        allows: &[STASHED.run("git stash push -m drop")],
    },
    Rule {
        id: "git.branch.rename-over",
        class: Class::WorkLoss,
        action: Action::Block,
        harm: "replace an unmerged branch, and its reflog with it",
        instead: "choose another name, or delete that branch first with git branch -D",
        triggers: &[Trigger::on(&["git branch"])
            .when(&[On(&["M", "C", "force"])])
            .ask_git(ReplacesBranch)],
        matches: &[UNMERGED.run("git branch -M topic")],
        allows: &[
            MERGED.run("git branch -M topic"),
            run("git branch -M renamed"),
        ],
    },
    Rule {
        id: "git.branch.discard",
        class: Class::WorkLoss,
        action: Action::Save,
        harm: "drop commits that no other branch holds",
        instead: "merge or push the branch first",
        triggers: &[
            Trigger::on(&["git branch"])
                .when(&[On(&["D", "force"])])
                .ask_git(LosesBranch),
            Trigger::on(&["git checkout", "git worktree add"])
                .when(&[On(&["B"])])
                .ask_git(LosesBranch),
            Trigger::on(&["git switch"])
                .when(&[On(&["force-create"])])
                .ask_git(LosesBranch),
            Trigger::on(&["git fetch", "git history drop"])
                .when(&[FOR_REAL])
                .ask_git(LosesBranch),
            Trigger::on(&["git fast-import"]).ask_git(LosesBranch),
            Trigger::on(REF_PLUMBING).ask_git(LosesBranch),
        ],
        matches: &[
            UNMERGED.run("git branch -D topic"),
            UNMERGED.run("git checkout -B topic main"),
            UNMERGED.run("git fetch origin +main:topic"),
        ],
        allows: &[
            MERGED.run("git branch -D topic"),
            run("git checkout -B fresh"),
            UNMERGED.run("git fetch --force --prune"),
        ],
    },
    Rule {
        id: "git.tag.discard",
        class: Class::WorkLoss,
        action: Action::Save,
        harm: "drop commits that only a tag holds",
        instead: "put the commits on a branch first",
        triggers: &[
            Trigger::on(&["git tag"])
                .when(&[On(&["delete", "force"])])
                .ask_git(LosesTag),
            Trigger::on(&["git fetch"])
                .when(&[FOR_REAL])
                .ask_git(LosesTag),
            Trigger::on(&["git fast-import"]).ask_git(LosesTag),
            Trigger::on(REF_PLUMBING).ask_git(LosesTag),
        ],
        matches: &[
            ARCHIVED.run("git tag -d archive"),
            ARCHIVED.run("git fetch --prune --prune-tags"),
        ],
        allows: &[
            run("git tag -d v1.0.0"),
            ARCHIVED.run("git fetch --prune --tags"),
        ],
    },
];
