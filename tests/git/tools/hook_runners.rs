//! The real pre-commit, lint-staged and lefthook, on a file that is partly staged.
//!
//! Each hides the unstaged hunk with a discard, runs a task, and puts the hunk back. A refusal
//! half-way would leave it hidden.

use ai_sandbox_verify::{Sandbox, isolate_network};

use super::{assert_not_stopped, prepared, read, same_as_bare};
use crate::common::{REFUSED, Ran, Shell, installed, lab_with};

const GITS: [&str; 2] = ["git-2.39", "git-2.56"];
const COMMIT: &str = "git commit -qm Edit";

/// The first line of `notes.txt` has a staged edit, and the last an unstaged one.
const PARTLY_STAGED: &str = "
    seq 20 >notes.txt; git add -A; git commit -qnm 'Add notes'
    echo older >>README.md; git stash -qm older
    sed -i '1s/.*/staged/' notes.txt; git add notes.txt
    sed -i '$s/.*/unstaged/' notes.txt";

/// Tasks, as shell text.
const CHECKS: &str = "true";
const FIXES: &str = "sed -i '2s/.*/fixed/' notes.txt";
const FIXES_AND_FAILS: &str = "sed -i '2s/.*/fixed/' notes.txt; exit 1";
const CLASHES: &str = "sed -i '$s/.*/clash/' notes.txt";

struct Runner {
    installation: &'static str,
    /// Installs a pre-commit hook that runs `../task`.
    install: &'static str,
    directly: &'static str,
}

const PRE_COMMIT: Runner = Runner {
    installation: "pre-commit",
    install: r#"
        cat >.pre-commit-config.yaml <<END
repos:
  - repo: local
    hooks:
      - {id: task, name: task, language: system, entry: sh ../task, files: txt}
END
        pre-commit install"#,
    directly: "pre-commit run",
};

const LINT_STAGED: Runner = Runner {
    installation: "lint-staged",
    install: r#"
        echo '{"*.txt": "sh ../task"}' >.lintstagedrc.json
        husky
        echo lint-staged >.husky/pre-commit"#,
    directly: "npx --no-install lint-staged",
};

const LEFTHOOK: Runner = Runner {
    installation: "lefthook",
    install: r#"
        cat >lefthook.yml <<END
pre-commit:
  commands:
    task: {run: "sh ../task {staged_files}", stage_fixed: true}
END
        lefthook install"#,
    directly: "lefthook run pre-commit",
};

impl Runner {
    /// Puts the runner's programs where a project has them, and those on the PATH.
    fn on_path(&self, text: &str) -> String {
        let bin = installed(self.installation);
        let bin = shlex::try_quote(bin.to_str().unwrap()).unwrap();
        format!(
            "mkdir -p node_modules; ln -sfn {bin} node_modules/.bin
             PATH=$PATH:$PWD/node_modules/.bin
             {text}"
        )
    }

    /// The task first records the file as it finds it.
    fn setup(&self, task: &str, more: &str) -> String {
        let task = format!("cp notes.txt \"$FIXTURE/seen\"; {task}");
        let task = shlex::try_quote(&task).unwrap();
        self.on_path(&format!(
            "printf '%s\\n' {task} >\"$FIXTURE/task\"\n{}\n{PARTLY_STAGED}\n{more}",
            self.install
        ))
    }

    #[track_caller]
    fn run(&self, git: &str, task: &str, more_setup: &str, command: &str) -> (Sandbox, Ran) {
        isolate_network().unwrap();
        let (sandbox, ran) = same_as_bare(
            &lab_with(&[git], &[]),
            &self.setup(task, more_setup),
            &self.on_path(command),
        );
        let seen = read(&sandbox, "../seen");
        assert!(
            seen.starts_with("staged\n") && seen.ends_with("\n20\n"),
            "the task should see only what is staged: {seen} {ran:#?}"
        );
        assert!(
            read(&sandbox, "notes.txt").ends_with("\nunstaged\n"),
            "{command}: the unstaged hunk is gone: {ran:#?}"
        );
        (sandbox, ran)
    }

    /// From a git hook and directly, with the oldest and the newest git.
    #[track_caller]
    fn run_each_way(&self, task: &str, succeeds: bool) {
        for git in GITS {
            for command in [COMMIT, self.directly] {
                let (sandbox, ran) = self.run(git, task, "", command);
                assert_eq!(ran.code == Some(0), succeeds, "{git}, {command}: {ran:#?}");
                let committed = sandbox.bare("git show HEAD:notes.txt").succeeded();
                assert_eq!(
                    committed.starts_with("staged\n"),
                    succeeds && command == COMMIT
                );
                assert!(!committed.contains("unstaged"));
            }
        }
    }

    /// The user's own commands are judged as ever in a project that has a runner.
    #[track_caller]
    fn installs_behind_the_gate(&self) {
        isolate_network().unwrap();
        let sandbox = prepared(&lab_with(&[], &[]), r#"echo 'exit 1' >"$FIXTURE/task""#);
        let ran = sandbox.guarded(&self.on_path(self.install));
        assert_not_stopped(&ran);
        ran.succeeded();
        sandbox.setup(&self.on_path(PARTLY_STAGED)).unwrap();

        let vetoed = sandbox.guarded(&self.on_path(COMMIT));
        assert_not_stopped(&vetoed);
        assert_eq!(vetoed.code, Some(1), "{vetoed:#?}");
        for command in ["git commit -qnm Edit", "git checkout -- ."] {
            let ran = sandbox.guarded(command);
            assert_eq!(ran.code, Some(REFUSED), "{ran:#?}");
        }
        assert!(read(&sandbox, "notes.txt").ends_with("\nunstaged\n"));
    }
}

#[test]
#[ignore = "needs pre-commit and root"]
fn pre_commit_installs_a_hook_that_cannot_be_skipped() {
    PRE_COMMIT.installs_behind_the_gate();
}

#[test]
#[ignore = "needs pre-commit, git 2.39 and 2.56, and root"]
fn pre_commit_passes() {
    PRE_COMMIT.run_each_way(CHECKS, true);
}

#[test]
#[ignore = "needs pre-commit, git 2.39 and 2.56, and root"]
fn pre_commit_restores_the_hunk_after_a_failure() {
    PRE_COMMIT.run_each_way(FIXES_AND_FAILS, false);
}

#[test]
#[ignore = "needs pre-commit, git 2.39 and 2.56, and root"]
fn pre_commit_rolls_back_a_fix_that_clashes() {
    PRE_COMMIT.run_each_way(CLASHES, false);
}

#[test]
#[ignore = "needs pre-commit, git 2.56 and root"]
fn pre_commit_keeps_an_intent_to_add_however_it_is_started() {
    let python = installed("pre-commit").join("python");
    let python = shlex::try_quote(python.to_str().unwrap()).unwrap();
    for command in ["pre-commit".into(), format!("{python} -m pre_commit")] {
        let setup = "echo new >new.md; git add -N new.md";
        let (sandbox, ran) = PRE_COMMIT.run("git-2.56", CHECKS, setup, &command);
        ran.succeeded();
        let status = sandbox.bare("git status --porcelain new.md");
        assert_eq!(status.succeeded(), " A new.md\n");
    }
}

#[test]
#[ignore = "needs lint-staged, husky and root"]
fn husky_installs_a_hook_that_cannot_be_skipped() {
    LINT_STAGED.installs_behind_the_gate();
}

#[test]
#[ignore = "needs lint-staged, husky, git 2.39 and 2.56, and root"]
fn lint_staged_stages_a_fix() {
    LINT_STAGED.run_each_way(FIXES, true);
}

#[test]
#[ignore = "needs lint-staged, husky, git 2.39 and 2.56, and root"]
fn lint_staged_rolls_back_after_a_failure() {
    LINT_STAGED.run_each_way(FIXES_AND_FAILS, false);
}

#[test]
#[ignore = "needs lint-staged, husky, git 2.39 and 2.56, and root"]
fn lint_staged_rolls_back_a_fix_that_clashes() {
    LINT_STAGED.run_each_way(CLASHES, false);
}

#[test]
#[ignore = "needs lint-staged, husky, git 2.56 and root"]
fn lint_staged_works_in_its_other_modes() {
    for (task, command, code) in [
        (FIXES, "lint-staged --no-stash", 0),
        (FIXES, "lint-staged --hide-unstaged", 0),
        (FIXES_AND_FAILS, "lint-staged --hide-unstaged", 1),
    ] {
        let (sandbox, ran) = LINT_STAGED.run("git-2.56", task, "echo edit >README.md", command);
        assert_eq!(ran.code, Some(code), "{command}: {ran:#?}");
        assert_eq!(read(&sandbox, "README.md"), "edit\n");
    }
}

#[test]
#[ignore = "needs lint-staged, husky, git 2.56 and root"]
fn lint_staged_rolls_back_in_the_middle_of_a_merge() {
    let merging = "git rev-parse origin/review >.git/MERGE_HEAD; echo Merge >.git/MERGE_MSG";
    let (sandbox, ran) = LINT_STAGED.run("git-2.56", FIXES_AND_FAILS, merging, COMMIT);
    assert_eq!(ran.code, Some(1), "{ran:#?}");
    sandbox.bare("git rev-parse MERGE_HEAD").succeeded();
}

#[test]
#[ignore = "needs lefthook and root"]
fn lefthook_installs_a_hook_that_cannot_be_skipped() {
    LEFTHOOK.installs_behind_the_gate();
}

#[test]
#[ignore = "needs lefthook, git 2.39 and 2.56, and root"]
fn lefthook_stages_a_fix() {
    LEFTHOOK.run_each_way(FIXES, true);
}

#[test]
#[ignore = "needs lefthook, git 2.39 and 2.56, and root"]
fn lefthook_restores_the_hunk_after_a_failure() {
    LEFTHOOK.run_each_way(FIXES_AND_FAILS, false);
}

#[test]
#[ignore = "needs lefthook, git 2.39 and 2.56, and root"]
fn lefthook_rolls_back_a_fix_that_clashes() {
    LEFTHOOK.run_each_way(CLASHES, false);
}

#[test]
#[ignore = "needs lefthook and root"]
fn lefthook_can_take_over_from_another_hooks_path() {
    isolate_network().unwrap();
    let setup = format!("{}\ngit config core.hooksPath .old", LEFTHOOK.install);
    let (sandbox, ran) = same_as_bare(
        &lab_with(&[], &[]),
        &LEFTHOOK.on_path(&format!("{setup}; mkdir .old; hook pre-commit")),
        &LEFTHOOK.on_path("lefthook install --reset-hooks-path"),
    );
    ran.succeeded();
    assert_eq!(sandbox.bare("git config core.hooksPath").code, Some(1));
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn a_variable_that_skips_the_hook_is_refused_unless_the_person_had_set_it() {
    isolate_network().unwrap();
    let lab = lab_with(&[], &[]);
    for (runner, setting, unrelated) in [
        (&PRE_COMMIT, "SKIP=task", "HUSKY=0 LEFTHOOK=0"),
        (&LINT_STAGED, "HUSKY=0", "SKIP=task HUSKY=1"),
        (&LEFTHOOK, "LEFTHOOK=0", "HUSKY=0 SKIP=task"),
        (&LEFTHOOK, "LEFTHOOK_EXCLUDE=task", "LEFTHOOK=1"),
    ] {
        let sandbox = prepared(&lab, &runner.setup("exit 1", ""));
        let guarded = |text: String| sandbox.guarded(&runner.on_path(&text));
        guarded(format!("{setting} {COMMIT}")).was_refused("git.hook.no-verify");
        guarded(format!(r#"{setting} "$AI_SANDBOX" exec -- {COMMIT}"#))
            .was_refused("git.hook.no-verify");
        // The hook runs, and rejects the commit.
        assert_eq!(
            guarded(format!("{unrelated} {COMMIT}")).code,
            Some(1),
            "{unrelated}"
        );

        let by_the_person = format!(r#"{setting} "$AI_SANDBOX" exec -- {COMMIT}"#);
        sandbox.bare(&runner.on_path(&by_the_person)).succeeded();
    }
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn a_variable_is_allowed_where_it_skips_no_hook() {
    isolate_network().unwrap();
    let sandbox = prepared(&lab_with(&[], &[]), &LINT_STAGED.setup(CHECKS, "commit a"));
    // husky has a stub for pre-push, but the project has no such hook.
    sandbox.guarded("HUSKY=0 git push -q").succeeded();
}
