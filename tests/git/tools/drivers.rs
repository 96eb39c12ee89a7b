//! Programs that drive git in several steps. Each is refused before its first change, or finishes.

use ai_sandbox_verify::isolate_network;

use super::{STATE, assert_not_stopped, prepared, read, same_as_bare};
use crate::common::{Shell, installed, lab_with, script};

fn with(installation: &str, text: &str) -> String {
    format!(
        "PATH=$PATH:{}; {text}",
        shlex::try_quote(installed(installation).to_str().unwrap()).unwrap()
    )
}

#[test]
fn the_discards_of_an_extension_are_saved_and_run() {
    for body in [
        "git reset -q --hard && git clean -qf",
        "echo . | xargs git checkout -q && (git clean -qf)",
    ] {
        let sandbox = prepared(
            &lab_with(&[], &[]),
            "echo edit >README.md; echo notes >notes.txt",
        );
        script(&sandbox.root().join("tmp/git-tidy"), body);
        let ran = sandbox.guarded("PATH=$PATH:$TMPDIR; git tidy && git status --porcelain && ai-sandbox saved restore $(ai-sandbox saved list | cut -d' ' -f1) >/dev/null");
        assert_eq!(ran.succeeded(), "");
        assert_eq!(
            read(&sandbox, "README.md") + &read(&sandbox, "notes.txt"),
            "edit\nnotes\n"
        );
    }
}

#[test]
fn a_dashed_builtin_is_no_extension() {
    let sandbox = prepared(&lab_with(&[], &[]), "echo notes >notes.txt");
    sandbox.guarded(r#""$(git --exec-path)/git-rebase" -x 'git clean -f' main"#);
    assert_eq!(read(&sandbox, "notes.txt"), "notes\n");
}

#[test]
#[ignore = "needs git-lfs"]
fn git_lfs_migrate_finishes() {
    let setup = "git lfs install --local; echo data >model.dat; git add .; git commit -qm Model";
    let (sandbox, ran) = same_as_bare(
        &lab_with(&[], &[]),
        setup,
        "git lfs migrate import --yes --include='*.dat' --include-ref=feature",
    );
    ran.succeeded();
    assert_eq!(sandbox.bare("git status --porcelain").succeeded(), "");
}

#[test]
#[ignore = "needs git-filter-repo"]
fn git_filter_repo_changes_nothing_unless_its_rule_is_off() {
    let state = format!("{STATE}; git for-each-ref; git remote");
    for program in ["git filter-repo", "git-filter-repo"] {
        for setup in ["saved_work", "git remote remove origin"] {
            let sandbox = prepared(&lab_with(&[], &[]), setup);
            let (before, filter) = (
                sandbox.bare(&state),
                format!("{program} --force --path src"),
            );
            let ran = sandbox.guarded(&filter);
            assert!(
                ran.code != Some(0) && ran.stderr.contains("[git.filter-branch]"),
                "{ran:#?}"
            );
            assert_eq!(sandbox.bare(&state), before);
            sandbox.guarded(&format!("{program} --analyze")).succeeded();

            let ran = sandbox.bare(&format!(r#"echo 'rules."git.filter-branch" = "allow"' >../p.toml; "$AI_SANDBOX" exec --policy ../p.toml -- {filter} >&2 && ls"#));
            assert_not_stopped(&ran);
            assert_eq!(ran.succeeded(), "src\n");
        }
    }
}

#[test]
#[ignore = "needs lerna and root"]
fn lerna_version_pushes_past_a_hook_and_that_is_logged() {
    isolate_network().unwrap();
    let setup = r#"echo '{"version": "1.0.0", "packages": ["packages/*"]}' >lerna.json; echo .nx >>.gitignore; mkdir -p packages/a
        echo '{"name": "a", "version": "1.0.0"}' >packages/a/package.json; git add .; git commit -qm Packages; git push -q; hook pre-push"#;
    let sandbox = prepared(&lab_with(&[], &[]), setup);
    sandbox
        .guarded(&with("lerna", "NX_DAEMON=false lerna version minor --yes"))
        .succeeded();
    assert_eq!(
        sandbox
            .bare("git -C ../remote.git describe feature")
            .succeeded(),
        "v1.1.0\n"
    );
    assert!(
        sandbox
            .guarded("ai-sandbox log")
            .succeeded()
            .contains("warn   git.hook.no-verify")
    );
}

#[test]
#[ignore = "needs jj, git 2.56 and root"]
fn jj_pushes_and_rewrites_its_own_branch_but_not_main() {
    isolate_network().unwrap();
    let sandbox = prepared(&lab_with(&["git-2.56"], &[]), "true");
    let jj = |text| {
        sandbox.guarded(&with(
            "jj",
            &format!(
                "set -e; export JJ_USER=Fixture JJ_EMAIL=fixture@example.invalid; cd ..; {text}"
            ),
        ))
    };
    jj("jj git clone --no-colocate remote.git own").succeeded();
    script(
        &sandbox.root().join("own/.jj/repo/store/git/hooks/pre-push"),
        "exit 1",
    );
    jj("cd own; echo new >new.txt; jj describe -m First; jj git push --named topic=@; jj describe -m Second; jj git push -b topic").succeeded();
    let tip = |branch| {
        sandbox
            .bare(&format!("git -C ../remote.git log -1 --format=%s {branch}"))
            .succeeded()
    };
    assert_eq!(tip("topic"), "Second\n");
    assert_ne!(
        jj("cd own; jj bookmark set main; jj git push -b main").code,
        Some(0)
    );
    assert_eq!(tip("main"), "Start the project\n");
}
