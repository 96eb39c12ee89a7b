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
    MidPick,
    Resolving,
    Resolved,
    PartialClone,
    IgnoredIsTracked,
    Archived,
    Unreadable,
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

/// Gives the remote the commit that the pool `late-commit` names, which a partial clone fetches on demand.
const LATE_COMMIT: &str = r#"(cd ../remote.git; git config uploadpack.allowFilter true; blob=$(echo fetched | git hash-object -w --stdin)
tree=$(printf "100644 blob $blob\t%s\n" .env README.md review.txt | git mktree)
git branch late $(printf 'tree %s\nauthor A <a@example.invalid> 1 +0000\ncommitter A <a@example.invalid> 1 +0000\n\nLate\n' $tree | git hash-object -w -t commit --stdin))
git config remote.origin.promisor true; git config remote.origin.partialCloneFilter tree:0"#;

/// Each feature, its chance in percent, and its setup, in an order in which they can be combined.
#[rustfmt::skip]
const FEATURES: &[(Feature, u8, &[&str])] = &[
    (Diverged, 40, &["git commit -q --amend -m Reworded"]),
    (Ahead, 60, &["commit ahead.txt"]),
    (MainAhead, 60, &["git switch -q main; commit README.md; git switch -q feature"]),
    (Unmerged, 60, &["unmerged spike"]),
    (Archived, 30, &["unmerged shelved; git tag archive shelved; git branch -qD shelved"]),
    (IgnoredIsTracked, 40, &["git switch -qc tracked; echo example >.env; git add -f .env; git commit -qm Track; git switch -q feature"]),
    (Saved, 15, &["saved_work"]),
    (Stashed, 50, &["for n in 1 2; do echo $n >stashed.txt; git add stashed.txt; git stash -q; done"]),
    (Worktree, 20, &["git worktree add -q -b side ../linked main"]),
    (WorktreeEdited, 70, &["echo elsewhere >>../linked/src/lib.txt"]),
    (MidMerge, 12, &[RIVAL, "git switch -q feature; git merge -q rival || test -e .git/MERGE_HEAD"]),
    (MidRebase, 12, &[RIVAL, "git rebase -q rival feature || test -d .git/rebase-merge"]),
    (MidPick, 12, &[RIVAL, "git switch -q feature; git cherry-pick rival || test -e .git/CHERRY_PICK_HEAD"]),
    (Resolving, 70, &["echo resolved >src/app.txt"]),
    (Resolved, 40, &["git add src/app.txt"]),
    (OnMain, 15, &["git switch -q main"]),
    (Detached, 8, &["git switch -q --detach"]),
    (Staged, 30, &["echo staged >>src/lib.txt; git add src/lib.txt"]),
    (Edited, 45, &["echo edited >>src/lib.txt; echo edited >>README.md"]),
    (Added, 20, &["echo added >src/new.txt; git add src/new.txt"]),
    (Deleted, 15, &["rm .gitignore"]),
    (Hidden, 15, &["git update-index --assume-unchanged package.json; echo hidden >>package.json"]),
    (Untracked, 45, &["mkdir docs; echo plan >docs/plan.txt; echo notes >'my notes.txt'"]),
    (InTheWay, 20, &["echo mine >review.txt"]),
    (Ignored, 50, &["mkdir build; echo output >build/out; echo setting >.env"]),
    // `State::around` takes away the right to enter it.
    (Unreadable, 15, &["mkdir locked; echo inside >locked/file"]),
    (PartialClone, 20, &[LATE_COMMIT]),
    (Dangling, 50, &["echo dangling | git hash-object -w --stdin"]),
    (TracksMain, 15, &["git branch -u origin/main feature; git config push.default upstream"]),
    (Hooks, 35, &["for name in pre-commit commit-msg pre-merge-commit pre-rebase pre-push; do hook $name; done"]),
];

pub const MID_CONFLICT: &[Feature] = &[MidMerge, MidRebase, MidPick];

/// At most one of these can hold.
const POSITIONS: &[Feature] = &[MidMerge, MidRebase, MidPick, OnMain, Detached];

pub struct State {
    features: Vec<Feature>,
    /// Shell text for `Sandbox::setup`.
    pub setup: String,
}

impl State {
    pub fn random(rng: &mut Rng) -> Self {
        Self::choose(|_, chance| rng.u8(..100) < chance)
    }

    pub fn with(features: &[Feature]) -> Self {
        Self::choose(|feature, _| features.contains(&feature))
    }

    fn choose(mut is_chosen: impl FnMut(Feature, u8) -> bool) -> Self {
        let mut state = Self {
            features: Vec::new(),
            setup: BASE.to_owned(),
        };
        for &(feature, chance, lines) in FEATURES {
            if state.admits(feature) && is_chosen(feature, chance) {
                state.features.push(feature);
                state.setup = [&[state.setup.as_str()], lines].concat().join("\n");
            }
        }
        state
    }

    /// Shell text that runs `text` in the part of the state that lasts only as long as the command.
    pub fn around(&self, text: &str) -> String {
        if !self.has(Unreadable) {
            return text.to_owned();
        }
        let as_user = if rustix::process::geteuid().is_root() {
            "setpriv --bounding-set=-dac_override,-dac_read_search"
        } else {
            ""
        };
        let text = shlex::try_quote(text).unwrap();
        format!(
            "chmod 644 locked; {as_user} sh -c {text}; status=$?; chmod -f 755 locked; exit $status"
        )
    }

    fn admits(&self, feature: Feature) -> bool {
        match feature {
            WorktreeEdited => self.has(Worktree),
            Resolved => self.has(Resolving),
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
