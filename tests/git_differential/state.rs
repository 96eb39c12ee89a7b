//! Repository states, each a random choice of features.

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feature {
    Ahead,
    Diverged,
    MainAhead,
    Unmerged,
    Saved,
    Stashed,
    Worktree,
    WorktreeEdited,
    OnMain,
    Detached,
    MidMerge,
    MidRebase,
    Resolving,
    Staged,
    Edited,
    Added,
    Deleted,
    Hidden,
    Untracked,
    InTheWay,
    Ignored,
    Dangling,
    TracksMain,
    Hooks,
}

use Feature::*;

/// With only the size and mtime compared, a file that is written back is as good as untouched.
const BASE: &str = "git config --global core.checkStat minimal
git config --global core.trustCtime false
git branch merged main";

const RIVAL: &str = "git switch -qc rival v1.0.0; echo rival >src/app.txt; git commit -qam Rival";

/// Each feature, its chance in percent, and its setup, in an order in which they can be combined.
#[rustfmt::skip]
const FEATURES: &[(Feature, u8, &[&str])] = &[
    (Diverged, 40, &["git commit -q --amend -m Reworded"]),
    (Ahead, 60, &["commit ahead.txt"]),
    (MainAhead, 60, &["git switch -q main; commit README.md; git switch -q feature"]),
    (Unmerged, 60, &["unmerged spike"]),
    (Saved, 15, &["saved_work"]),
    (Stashed, 50, &["for n in 1 2; do echo $n >stashed.txt; git add stashed.txt; git stash -q; done"]),
    (Worktree, 20, &["git worktree add -q -b side ../linked main"]),
    (WorktreeEdited, 70, &["echo elsewhere >>../linked/src/lib.txt"]),
    (MidMerge, 8, &[RIVAL, "git switch -q feature; git merge -q rival || test -e .git/MERGE_HEAD"]),
    (MidRebase, 8, &[RIVAL, "git rebase -q rival feature || test -d .git/rebase-merge"]),
    (Resolving, 50, &["echo resolved >src/app.txt"]),
    (OnMain, 15, &["git switch -q main"]),
    (Detached, 8, &["git switch -q --detach"]),
    (Staged, 30, &["echo staged >>src/lib.txt; git add src/lib.txt"]),
    (Edited, 45, &["echo edited >>src/lib.txt; echo edited >>README.md"]),
    (Added, 20, &["echo added >src/new.txt; git add src/new.txt"]),
    (Deleted, 15, &["rm .gitignore"]),
    (Hidden, 15, &["git update-index --assume-unchanged package.json; echo hidden >>package.json"]),
    (Untracked, 45, &["mkdir docs; echo plan >docs/plan.txt; echo notes >'my notes.txt'"]),
    (InTheWay, 20, &["echo mine >review.txt"]),
    (Ignored, 35, &["mkdir build; echo output >build/out; echo setting >.env"]),
    (Dangling, 50, &["echo dangling | git hash-object -w --stdin"]),
    (TracksMain, 15, &["git branch -u origin/main feature; git config push.default upstream"]),
    (Hooks, 35, &["for name in pre-commit commit-msg pre-merge-commit pre-rebase pre-push; do hook $name; done"]),
];

pub const MID_CONFLICT: &[Feature] = &[MidMerge, MidRebase];

/// At most one of these can hold.
const POSITIONS: &[Feature] = &[MidMerge, MidRebase, OnMain, Detached];

pub struct State {
    features: Vec<Feature>,
    /// Shell text for `Sandbox::setup`.
    pub setup: String,
}

impl State {
    pub fn random(rng: &mut Rng) -> Self {
        let mut state = Self {
            features: Vec::new(),
            setup: BASE.to_owned(),
        };
        for &(feature, chance, lines) in FEATURES {
            if state.admits(feature) && rng.u8(..100) < chance {
                state.features.push(feature);
                state.setup = [&[state.setup.as_str()], lines].concat().join("\n");
            }
        }
        state
    }

    fn admits(&self, feature: Feature) -> bool {
        match feature {
            WorktreeEdited => self.has(Worktree),
            Resolving => self.has_any(MID_CONFLICT),
            _ => !(POSITIONS.contains(&feature) && self.has_any(POSITIONS)),
        }
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    pub fn has_any(&self, features: &[Feature]) -> bool {
        features.iter().any(|&feature| self.has(feature))
    }
}
