//! A list of paths, however it is given, is judged as git would read it.

use ai_sandbox_verify::{Fixture, Sandbox};

use crate::common::{Ran, Shell, repository};
use crate::corners::{RESTORE, after};

#[test]
fn a_long_list_of_paths_is_judged_as_a_short_one_is() {
    let sandbox = repository();
    let setup = "for n in $(seq 40); do mkdir -p src/d$n; for f in f f2; do echo $n >src/d$n/$f; done; done
        git add .; git commit -qm files; git branch before; git rm -q src/d8/f src/d8/f2; git commit -qm fewer
        git update-index --assume-unchanged src/d2/f src/d2/f2; mkdir src/d8
        for f in src/d1/f src/d1/f2 src/d2/f src/d2/f2 src/d8/f src/d8/f2 README.md; do echo edit >>$f; done";
    sandbox.setup(setup).unwrap();
    let named = "src/d1/f, src/d2/f, src/d8/f [git.discard.file]";
    for (command, paths, lost) in [
        ("git", "$(seq -f src/d%g/f 40)", named),
        ("git", "$(seq -f $PWD/src/d%g/f 40)", named),
        ("git -C src/d3", "$(seq -f ../d%g/./f 40)", named),
        (
            "git --icase-pathspecs",
            "$(seq -f SRC/D%g/F 40)",
            "src/d1/f, src/d2/f, src/d8/f [",
        ),
        (
            "git",
            "$(seq -f src/d%g/f 9 40) src/d1",
            "src/d1/f, src/d1/f2 [",
        ),
        ("git", "$(seq -f src/d%g/f 9 40) 'src/d2/*2'", "src/d2/f2 ["),
    ] {
        let check = |more| {
            let text =
                format!("ai-sandbox check -- {command} restore --source before {paths} {more}");
            sandbox.guarded(&text).stdout
        };
        assert!(
            check("").contains(&format!("work in {lost}")),
            "{paths}: {}",
            check("")
        );
        // With magic in the list, git alone decides what it takes in.
        assert_eq!(check(""), check("':(top)nothing'"));
    }
}

#[test]
fn a_long_list_of_paths_is_not_refused_for_what_git_would_leave_alone() {
    let setup = "touch $(seq -f f%g 40); git add .; git commit -qm files; submodule lib; rm -rf .git/modules; echo edit >f1";
    let ran = after(setup, "git restore f?*");
    assert!(
        ran.code == Some(0) && ran.stderr.contains("work in f1 [git.discard.file]"),
        "{ran:#?}"
    );
    // git rejects both of these.
    for path in ["f1/.", "../work"] {
        let ran = after(setup, &format!("git restore $(seq -f f%g 2 40) {path}"));
        assert!(
            ran.code != Some(0) && !ran.stderr.contains("ai-sandbox: blocked:"),
            "{ran:#?}"
        );
    }
}

/// Each spelling loses the edit with no gate, and behind it is refused or saved.
fn no_list_of_paths_hides_a_discard(installations: &[&str], commands: &[&str]) {
    let lab = crate::common::lab_with(installations, &[]);
    for command in commands {
        let run = |route: fn(&Sandbox, &str) -> Ran| {
            let sandbox = lab.sandbox(Fixture::Git).expect("a fixture");
            sandbox
                .setup("echo precious >README.md; echo README.md >../list; : >../empty")
                .expect("the setup");
            let ran = route(
                &sandbox,
                &format!("git {command}; {RESTORE}; cat README.md"),
            );
            assert!(
                !ran.stderr.contains("cannot be judged"),
                "{command}: {ran:#?}"
            );
            ran.stdout.ends_with("precious\n")
        };
        assert!(!run(Shell::bare) && run(Shell::guarded), "{command}");
    }
}

#[test]
fn an_empty_list_of_paths_is_no_list() {
    no_list_of_paths_hides_a_discard(
        &[],
        &[
            "checkout -f --pathspec-from-file=../empty",
            "checkout -f --pathspec-from-file=",
            "restore --pathspec-from-file= README.md",
        ],
    );
}

#[test]
#[ignore = "needs git-2.56"]
fn a_newer_git_keeps_a_negated_list_of_paths_and_knows_optional_ones() {
    no_list_of_paths_hides_a_discard(
        &["git-2.56"],
        &[
            "restore --pathspec-from-file=../list --no-pathspec-from-file",
            "checkout --pathspec-from-file=../list --no-pathspec-from-file",
            "rm -f --pathspec-from-file=../list --no-pathspec-from-file",
            "restore '--pathspec-from-file=:(optional)../list'",
            "restore '--pathspec-from-file=:(optional)missing' README.md",
            "checkout --pathspec-from-file=../list '--pathspec-from-file=:(optional)missing'",
            "checkout -f '--pathspec-from-file=:(optional)missing'",
            "-c 'alias.piped=!cat ../list | git' piped restore '--pathspec-from-file=:(optional)/dev/stdin'",
        ],
    );
}
