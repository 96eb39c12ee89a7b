//! Work that git removes without a check: around submodules, behind filters, and in ignored files.

use crate::common::{Shell, repository};

/// `other` moves the submodule to a commit that adds `added.txt`.
const BUMPED: &str = "submodule lib; git switch -qc other; (cd lib; git switch -q --detach; commit added.txt); git commit -qam Bump
    git switch -q --recurse-submodules feature; git config submodule.recurse true";
/// `other` has a file where the submodule is.
const RETYPED: &str = "submodule lib; git switch -qc other; git rm -q lib; commit lib; git switch -q feature; git submodule -q update --init";
const UNINITIALISED: &str = "submodule lib; git submodule -q deinit lib";
/// The filter drops each line that has "precious" in it.
const FILTERED: &str = "git config filter.strip.clean 'sed /precious/d'; echo '*.nb filter=strip' >.git/info/attributes";
const IGNORES: &str =
    "echo .env >.git/info/exclude; track() { echo tracked >$1; git add -f $1; git commit -qm $1; }";
const STOPS: &str = "GIT_SEQUENCE_EDITOR='sed -i 1s/^pick/edit/' git rebase -q -i";

/// In each case the setup writes the word "precious" somewhere. The real git must lose it. Behind the
/// gate the command must run, and the word must be in a save.
fn are_saved(cases: &[(&[&str], &str)]) {
    let find = r#"{ for folder in . lib; do git -C $folder log --all --root -m -p --text | grep -a '^+'; done
        for part in $(find "$FIXTURE" -path '*/ai-sandbox-saved/*' -prune -type d); do
            GIT_OBJECT_DIRECTORY=$part git cat-file --batch-all-objects --batch
        done; } 2>/dev/null | grep -a precious"#;
    for (setup, command) in cases {
        let [bare, guarded] = [(); 2].map(|()| repository());
        for sandbox in [&bare, &guarded] {
            sandbox.setup(&setup.join("\n")).expect("the setup");
        }
        let left = bare.bare(&format!(
            "({command}) >/dev/null; grep -rl --exclude-dir=.git precious ..; {find}; true"
        ));
        assert_eq!(left.stdout, "", "git itself loses nothing by {command}");
        let ran = guarded.guarded(&format!("({command}) >/dev/null && {find}"));
        assert!(ran.stdout.contains("precious"), "{command}: {}", ran.stderr);
    }
}

#[test]
fn work_in_a_submodule_is_saved_when_git_goes_into_it() {
    are_saved(&[
        (
            &[BUMPED, "echo precious >lib/added.txt"],
            "git switch other",
        ),
        (
            &[BUMPED, "echo precious >lib/added.txt"],
            "git reset --hard other",
        ),
        (
            &[
                BUMPED,
                "echo precious >lib/$(git -C lib ls-files | head -1)",
            ],
            "git switch other",
        ),
        (
            &[
                "submodule lib; file=$(git -C lib ls-files | head -1); git submodule -q deinit lib; echo precious >lib/$file",
            ],
            "git submodule update --init",
        ),
    ]);
}

#[test]
#[ignore = "takes over five seconds"]
fn work_is_saved_when_a_submodule_and_a_file_change_places() {
    are_saved(&[
        (
            &[RETYPED, "echo precious >lib/notes"],
            "git reset --hard other",
        ),
        (&[RETYPED, "echo precious >lib/notes"], "git switch other"),
        (
            &[
                "submodule lib; git branch other; git reset -q --hard HEAD~; rm -rf lib; echo precious >lib",
            ],
            "git reset --hard other",
        ),
        (
            &["submodule lib; rm -rf lib; echo precious >lib"],
            "git checkout -- lib",
        ),
        (
            &[UNINITIALISED, "echo precious >lib/notes"],
            "git rm -f lib",
        ),
        (
            &[UNINITIALISED, "echo precious >lib/notes"],
            "git submodule deinit -f lib",
        ),
        (
            &["submodule lib; git worktree add -q ../other; echo precious >../other/lib/notes"],
            "git worktree remove ../other",
        ),
    ]);
}

#[test]
fn edits_that_git_overlooks_are_saved() {
    are_saved(&[
        (
            &[
                "commit README.md; git update-index --skip-worktree README.md; echo precious >README.md",
            ],
            "git checkout HEAD~ -- README.md",
        ),
        (
            &[FILTERED, "printf 'code\\nprecious\\n' >new.nb"],
            "git stash -u",
        ),
        (
            &[
                FILTERED,
                "commit a.nb; git branch other; commit a.nb; echo precious >>a.nb; git add a.nb",
            ],
            "git switch other",
        ),
        (
            &[
                "printf '\\0a\\n' >data; git add data; git commit -qm a; git branch other; printf '\\0b\\n' >data; git commit -qam b; printf '\\0\\nprecious\\n' >data",
            ],
            "git checkout -m other && git reset --hard",
        ),
    ]);
}

#[test]
fn ignored_files_are_saved_from_later_steps_and_from_renamed_folders() {
    let rebase = format!("commit README.md; track .env; {STOPS} HEAD~2; echo precious >.env");
    are_saved(&[
        (&[IGNORES, &rebase], "git rebase --continue"),
        (
            &[
                IGNORES,
                "track .env; git format-patch -1 --stdout >../patch; git reset -q --hard HEAD~; echo precious >.env",
            ],
            "git am -3 ../patch",
        ),
        (
            &[
                IGNORES,
                "git switch -qc other; track src/.env; git switch -q feature; git mv src app; git commit -qm Move; echo precious >app/.env",
            ],
            "git -c merge.directoryRenames=true merge --no-edit other",
        ),
    ]);
}

#[test]
fn what_only_a_worktrees_git_folder_holds_is_saved() {
    let stopped = format!(
        "commit notes; git worktree add -q ../other; cd ../other; echo precious >README.md; {STOPS} --autostash HEAD~"
    );
    are_saved(&[
        (&[&stopped], "git worktree remove ../other"),
        (
            &[
                "git worktree add -q ../other; (cd ../other; git switch -q --orphan new; echo precious >notes; git add notes); rm -r ../other",
            ],
            "git worktree prune",
        ),
    ]);
}

#[test]
fn a_refusal_around_another_repository_gives_advice_that_reaches_into_it() {
    let edited = "submodule lib; echo precious >lib/$(git -C lib ls-files | head -1)";
    let nested = "git worktree add -q ../other; echo deps >.git/info/exclude; git init -q ../other/deps/x; touch ../other/deps/x/notes";
    for (setup, command, advice) in [
        (
            edited,
            "git -c submodule.recurse restore .",
            "in the submodule",
        ),
        (
            edited,
            "git submodule update -f --merge --checkout",
            "in the submodule",
        ),
        (
            "git init -q nested; (cd nested; commit notes)",
            "git clean -ffd",
            "move the nested repository",
        ),
        (
            nested,
            "git worktree remove ../other",
            "move the nested repository",
        ),
    ] {
        let sandbox = repository();
        sandbox.setup(setup).expect("the setup");
        let ran = sandbox.guarded(command);
        assert!(
            ran.stderr.contains("blocked:") && ran.stderr.contains(advice),
            "{command}: {}",
            ran.stderr
        );
    }
}

#[test]
fn what_loses_nothing_runs_without_a_word() {
    let sparse = "mkdir a b; commit a/x; commit b/x; printf 'deps\\n.env\\n' >.git/info/exclude; git sparse-checkout set a; echo secret >a/.env; git init -q deps/x";
    let worktree = "submodule lib; git worktree add -q ../other; cd ../other; git -c protocol.file.allow=always submodule -q update --init";
    for (setup, command) in [
        (
            sparse,
            "git sparse-checkout add b && git sparse-checkout reapply && git sparse-checkout set a",
        ),
        (
            worktree,
            "(cd ../other/lib; file=$(git ls-files | head -1); echo edit >>$file; git restore $file 2>/dev/null); git worktree remove --force ../other",
        ),
        (BUMPED, "git switch -q other && git reset -q --hard feature"),
    ] {
        let sandbox = repository();
        sandbox.setup(setup).expect("the setup");
        let ran = sandbox.guarded(command);
        assert_eq!(ran.stderr, "", "{command}");
        ran.succeeded();
    }
}
