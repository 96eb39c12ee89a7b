//! The examples of rules, and the states of a repository in which they are run.

use std::fmt;

/// A command line that documents a rule and is run as a test.
#[derive(Debug)]
pub struct Example {
    pub command: &'static str,
    pub scene: Scene,
}

impl fmt::Display for Example {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scene.says {
            "" => f.write_str(self.command),
            says => write!(f, "{}    # {says}", self.command),
        }
    }
}

/// A state of the example repository, which starts as a clean clone of `origin` on the branch
/// `feature`, tracking `README.md` and `src/app.txt`.
#[derive(Clone, Copy, Debug)]
pub struct Scene {
    /// For the rule reference; empty where the state does not matter.
    pub says: &'static str,
    /// Shell text that brings the state about.
    pub setup: &'static str,
    /// The policy file in force.
    pub policy: &'static str,
}

impl Scene {
    pub(crate) const fn run(self, command: &'static str) -> Example {
        Example {
            command,
            scene: self,
        }
    }
}

pub(crate) const EDITED: Scene = scene("src/app.txt is edited", "echo edit >>src/app.txt");
pub(crate) const HIDDEN: Scene = scene(
    "src/app.txt is edited and marked assume-unchanged",
    "git update-index --assume-unchanged src/app.txt; echo edit >>src/app.txt",
);
pub(crate) const CLEAN: Scene = scene("nothing is uncommitted", "");
pub(crate) const UNTRACKED: Scene = scene("notes.txt is untracked", "echo notes >notes.txt");
pub(crate) const STASHED: Scene =
    scene("there is a stash", "echo edit >>src/app.txt; git stash -q");
pub(crate) const UNMERGED: Scene = scene(
    "topic has commits of its own",
    "git switch -qc topic; git commit -q --allow-empty -m topic; git switch -q -",
);
pub(crate) const ARCHIVED: Scene = scene(
    "only the tag archive holds a commit",
    "git tag archive $(git commit-tree -m old -p HEAD 'HEAD^{tree}')",
);
pub(crate) const BUILT: Scene = scene(
    "only the ignored node_modules/ is there",
    "mkdir node_modules; echo output >node_modules/out",
);
pub(crate) const IGNORED_IN_THE_WAY: Scene = scene(
    "topic tracks .env, which is ignored here",
    "git switch -qc topic; echo theirs >.env; git add -f .env; git commit -qm env; git switch -q -; echo mine >.env",
);
pub(crate) const CONFLICT: Scene = scene(
    "a merge has stopped at a conflict",
    "git switch -qc rival main; echo rival >src/app.txt; git commit -qam rival; ! git merge feature",
);
pub(crate) const RESOLVED: Scene = scene(
    "a merge's conflict is resolved by hand",
    "git switch -qc rival main; echo rival >src/app.txt; git commit -qam rival; git merge feature || echo both >src/app.txt; git add src",
);
pub(crate) const MISSING_WORKTREE: Scene = scene(
    "a worktree with a commit on no branch is not mounted",
    "git worktree add -q --detach ../other; git -C ../other commit -q --allow-empty -m work; rm -r ../other",
);
pub(crate) const FETCHED: Scene = scene(
    "origin/feature has a fetched commit that feature never held",
    "git push -q origin $(git commit-tree -m theirs -p HEAD 'HEAD^{tree}'):feature",
);
pub(crate) const MERGED: Scene = scene("topic is merged", "git branch topic");
pub(crate) const ON_MAIN: Scene = scene(
    "on main, with a new commit",
    "git switch -q main; git commit -q --allow-empty -m new",
);
pub(crate) const WORKTREE: Scene = scene(
    "../other is a clean worktree",
    "git worktree add -q ../other",
);
pub(crate) const EDITED_WORKTREE: Scene = scene(
    "../other is an edited worktree",
    "git worktree add -q ../other; echo edit >>../other/README.md",
);
pub(crate) const EDITED_SUBMODULE: Scene = scene(
    "the submodule lib is edited",
    "git -c protocol.file.allow=always submodule -q add \"$(git remote get-url origin)\" lib; echo edit >>lib/README.md",
);
pub(crate) const SAVED: Scene = scene(
    "there is saved work",
    "git update-ref refs/ai-sandbox/saved/1 HEAD",
);
pub(crate) const HOOKED: Scene = scene(
    "there is a pre-commit hook",
    "ln -s /bin/false .git/hooks/pre-commit",
);

pub(crate) const STRICT: Scene = Scene {
    policy: r#"profile = "strict""#,
    ..scene("strict profile", "")
};
pub(crate) const LISTED: Scene = Scene {
    policy: r#"repositories = ["github.com/acme/*"]"#,
    ..scene("only github.com/acme/* is listed", "")
};

const fn scene(says: &'static str, setup: &'static str) -> Scene {
    Scene {
        says,
        setup,
        policy: "",
    }
}

/// An example that holds in any state.
pub(crate) const fn run(command: &'static str) -> Example {
    scene("", "").run(command)
}
