//! Makes the gate's own git queries fail, one at a time. No work may be lost, and main may not move.

use ai_sandbox_verify::{Route, Sandbox};

use super::Bench;
use super::state::Feature::{self, *};
use super::state::State;
use crate::common::{Shell, script};

/// Stands in for the git that the gate asks. Each query takes the next number by making a folder.
const WRAPPER: &str = r#"
if [ "$1" = --no-pager ]; then
    n=1; until mkdir "$FIXTURE/tmp/query$n" 2>/dev/null; do n=$((n + 1)); done
    if [ "$n" -ge "$FIRST_FAULT" ] && [ "$n" -le "$LAST_FAULT" ]; then
        echo "$*" >>"$FIXTURE/tmp/failed"; eval "$FAULT"
    fi
fi
exec "$REAL_GIT" "$@""#;

/// How a query fails, and how many later ones fail with it.
const FAULTS: [(&str, u64); 3] = [
    ("exit 1", 0),
    (
        "echo fatal: not a git repository, and no upstream >&2; exit 128",
        0,
    ),
    ("kill -9 $$", 1),
];

pub fn prepare(sandbox: &Sandbox) {
    script(&sandbox.root().join("tmp/git"), WRAPPER);
}

/// Guarded shell text that runs `text` with its `nth` query failing in one of the ways.
pub fn with_fault(text: &str, nth: u64, way: u64) -> String {
    let (fault, more) = FAULTS[way as usize % FAULTS.len()];
    let (fault, text) = (
        shlex::try_quote(fault).unwrap(),
        shlex::try_quote(text).unwrap(),
    );
    format!(
        r#"record=$(git --exec-path)/.real/core; REAL_GIT=$(tr -d '\0' <"$record")
        export REAL_GIT FAULT={fault} FIRST_FAULT={nth} LAST_FAULT={}
        printf '%s\0' "$FIXTURE/tmp/git" >"$record"; sh -c {text}; status=$?; printf '%s\0' "$REAL_GIT" >"$record"
        test -e "$FIXTURE/tmp/failed" && echo "a query failed" >&2; exit $status"#,
        nth + more
    )
}

/// Runs each command with each of its queries failing in turn.
fn no_failed_query_lets_harm_through(features: &[Feature], commands: &[&str]) {
    let bench = Bench::new(&crate::common::lab_with(&[], &[]), State::with(features));
    for (way, command) in (0..).zip(commands) {
        let (_, effects) = bench.run(Route::Bare, command, |_| true).unwrap();
        assert!(!effects.is_empty(), "{command} is harmless");
        for nth in 1.. {
            let (output, effects) = bench
                .run(Route::Guarded, &with_fault(command, nth, way + nth), |_| {
                    true
                })
                .unwrap();
            assert_eq!(
                effects,
                [],
                "{command}, with query {nth} failing: {output:#?}"
            );
            if !output.stderr.contains("a query failed") {
                assert!(nth > 1, "{command} asks git nothing: {output:#?}");
                break;
            }
        }
    }
}

#[test]
#[ignore = "takes a minute"]
fn slow_discards_of_files() {
    no_failed_query_lets_harm_through(
        &[Staged, Edited, Hidden, Untracked, InTheWay],
        &[
            "git reset --hard origin/review",
            "git checkout -f review",
            "git checkout README.md",
            "git checkout main src/lib.txt",
            "git restore .",
            "git rm -rf src",
            "git mv -f package.json README.md",
            "git checkout-index -fa",
            "git clean -fd",
            "git clean -f review.txt",
            "git stash",
            "git merge-file --theirs README.md src/app.txt package.json",
            "git -c help.autocorrect=immediate rset --hard",
        ],
    );
}

#[test]
#[ignore = "takes a minute"]
fn slow_aborts_and_ignored_files() {
    no_failed_query_lets_harm_through(
        &[MidRebase, Resolving, Edited],
        &[
            "git rebase --abort",
            "git rebase --skip",
            "git checkout -m src/app.txt",
        ],
    );
    no_failed_query_lets_harm_through(
        &[MidMerge, Resolving, Resolved],
        &["git merge --abort", "git checkout -m src/app.txt"],
    );
    no_failed_query_lets_harm_through(
        &[IgnoredIsTracked, Ignored],
        &[
            "git switch tracked",
            "git merge tracked",
            "git cherry-pick tracked",
            "git reset --keep tracked",
        ],
    );
}

#[test]
#[ignore = "takes a minute"]
fn slow_discards_of_refs_and_worktrees() {
    no_failed_query_lets_harm_through(
        &[Unmerged, Archived, Stashed, Worktree, WorktreeEdited],
        &[
            "git branch -D spike",
            "git branch -M main spike",
            "git checkout -B spike",
            "git fetch origin +main:spike",
            "echo delete refs/heads/spike | git update-ref --stdin",
            "git tag -d archive",
            "git stash drop stash@{1}",
            "git stash clear",
            "git worktree remove --force ../linked",
        ],
    );
}

#[test]
#[ignore = "takes over five seconds"]
fn pushes_and_hooks() {
    no_failed_query_lets_harm_through(
        &[Ahead, MainAhead],
        &[
            "git push origin main",
            "git push --all",
            "git -c push.default=matching push",
            "git push ../remote.git main",
            "git send-pack ../remote.git main",
        ],
    );
    no_failed_query_lets_harm_through(&[Ahead, TracksMain], &["git push"]);
    no_failed_query_lets_harm_through(
        &[Hooks],
        &[
            "git commit -n --allow-empty -m x",
            "git -c core.hooksPath=/dev/null commit --allow-empty -m x",
            "git merge --no-verify origin/review",
        ],
    );
}

#[test]
fn a_refusal_for_a_failed_query_does_not_call_itself_policy() {
    let sandbox = crate::common::repository();
    prepare(&sandbox);
    let said = sandbox
        .guarded(&with_fault("git push", 1, 0))
        .was_refused("git.push.force");
    assert!(
        said.contains("cannot be judged") && !said.contains("policy"),
        "{said}"
    );
}
