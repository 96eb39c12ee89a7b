//! The states that rules' examples are told in.

use crate::Example;

/// A state of the example repository, which starts as a clean clone of `origin` on the branch
/// `feature`, tracking `README.md` and `src/app.txt`.
#[derive(Clone, Copy, Debug)]
pub struct Scene {
    /// For the rule reference; empty where the state does not matter.
    pub says: &'static str,
    /// Shell text that brings the state about.
    pub setup: &'static str,
}

impl Scene {
    pub(crate) const fn run(self, command: &'static str) -> Example {
        Example {
            command,
            scene: self,
        }
    }
}

pub(crate) const EDITED: Scene = Scene {
    says: "src/app.txt is edited",
    setup: "echo edit >>src/app.txt",
};
pub(crate) const HIDDEN: Scene = Scene {
    says: "src/app.txt is edited and marked assume-unchanged",
    setup: "git update-index --assume-unchanged src/app.txt; echo edit >>src/app.txt",
};
pub(crate) const CLEAN: Scene = Scene {
    says: "nothing is uncommitted",
    setup: "",
};
pub(crate) const UNTRACKED: Scene = Scene {
    says: "notes.txt is untracked",
    setup: "echo notes >notes.txt",
};
pub(crate) const STASHED: Scene = Scene {
    says: "there is a stash",
    setup: "echo edit >>src/app.txt; git stash -q",
};
pub(crate) const UNMERGED: Scene = Scene {
    says: "topic has commits of its own",
    setup: "git switch -qc topic; git commit -q --allow-empty -m topic; git switch -q -",
};
pub(crate) const MERGED: Scene = Scene {
    says: "topic is merged",
    setup: "git branch topic",
};
pub(crate) const ON_MAIN: Scene = Scene {
    says: "on main, with a new commit",
    setup: "git switch -q main; git commit -q --allow-empty -m new",
};
pub(crate) const WORKTREE: Scene = Scene {
    says: "../other is a clean worktree",
    setup: "git worktree add -q ../other",
};
pub(crate) const EDITED_WORKTREE: Scene = Scene {
    says: "../other is an edited worktree",
    setup: "git worktree add -q ../other; echo edit >>../other/README.md",
};
pub(crate) const EDITED_SUBMODULE: Scene = Scene {
    says: "the submodule lib is edited",
    setup: "git -c protocol.file.allow=always submodule -q add \"$(git remote get-url origin)\" lib; echo edit >>lib/README.md",
};
pub(crate) const SAVED: Scene = Scene {
    says: "there is saved work",
    setup: "git update-ref refs/ai-sandbox/saved/1 HEAD",
};
pub(crate) const HOOKED: Scene = Scene {
    says: "there is a pre-commit hook",
    setup: "ln -s /bin/false .git/hooks/pre-commit",
};

/// An example that holds in any state.
pub(crate) const fn run(command: &'static str) -> Example {
    Scene {
        says: "",
        setup: "",
    }
    .run(command)
}
