//! Uncommon states in which work could be lost, or everyday git refused.

use crate::common::{Ran, Shell, repository, script};
use ai_sandbox_verify::{Fixture, Sandbox};

fn after(setup: &str, text: &str) -> Ran {
    let sandbox = repository();
    sandbox.setup(setup).expect("the setup");
    sandbox.guarded(text)
}

const RESTORE: &str =
    "ai-sandbox saved restore $(ai-sandbox saved list | cut -d' ' -f1) >/dev/null";

#[test]
fn a_stash_saves_what_stands_where_a_tracked_file_was() {
    let setup = "rm README.md; mkdir README.md; echo precious >README.md/notes";
    assert_eq!(
        after(
            setup,
            &format!("git stash -q && {RESTORE} && cat README.md/notes")
        )
        .succeeded(),
        "precious\n"
    );
}

#[test]
fn removing_a_worktree_loses_nothing_that_git_overlooks() {
    let hidden = "git worktree add -q ../other; cd ../other; git update-index --assume-unchanged README.md; echo precious >README.md";
    assert_eq!(
        after(
            hidden,
            &format!("git worktree remove ../other && {RESTORE} && cat ../other/README.md")
        )
        .succeeded(),
        "precious\n"
    );
    let submodule = "submodule lib; git worktree add -q ../other; cd ../other; git -c protocol.file.allow=always submodule -q update --init";
    after(submodule, "git worktree remove --force ../other").succeeded();
    let unpushed = format!("{submodule}; (cd lib; commit notes.txt); git commit -qam 'Bump lib'");
    assert!(
        after(&unpushed, "git worktree remove --force ../other")
            .was_refused("git.worktree.remove")
            .contains("unpushed commits")
    );
}

#[test]
#[ignore = "needs root"]
fn a_repository_that_only_an_override_makes_safe_is_still_judged() {
    let setup = "hook pre-commit; git worktree add -q ../other; echo edit >>../other/README.md; chown -R 1234 . ../other";
    let git = "git -c 'safe.directory=*'";
    after(setup, &format!("{git} worktree remove --force ../other"))
        .was_refused("git.worktree.remove");
    after(
        setup,
        &format!("{git} -c core.hooksPath=/dev/null commit --allow-empty -m x"),
    )
    .was_refused("git.hook.override");
}

#[test]
fn files_that_a_branch_holds_are_not_lost() {
    after("git checkout -q --orphan pages", "git rm -qrf .").succeeded();
    after(
        "unmerged topic; git merge -q --squash topic",
        "git reset -q --hard",
    )
    .succeeded();
    after(
        "git checkout -q --orphan pages; echo edit >>README.md",
        "git rm -qrf .",
    )
    .was_refused("git.discard.directory");
}

#[test]
fn a_known_tools_discard_saves_files_and_branches_alike() {
    let sandbox = repository();
    sandbox
        .setup("unmerged topic; echo edit >>README.md")
        .unwrap();
    script(
        &sandbox.root().join("lefthook"),
        "git checkout -qf -B topic main || exit",
    );
    assert_eq!(
        sandbox
            .guarded("../lefthook")
            .stderr
            .matches("ai-sandbox: saved:")
            .count(),
        2
    );
}

#[test]
fn a_file_named_through_a_link_is_a_named_discard() {
    let ran = after(
        "ln -s work ../link; echo edit >>README.md",
        "git restore $FIXTURE/link/README.md",
    );
    assert!(
        ran.code == Some(0) && ran.stderr.starts_with("ai-sandbox: saved:"),
        "{ran:#?}"
    );
}

#[test]
fn a_copied_repository_restores_into_itself() {
    let text = format!(
        "git restore README.md && cp -R . ../copy && cd ../copy && {RESTORE} && grep -l edit README.md ../work/README.md"
    );
    assert_eq!(
        after("echo edit >>README.md", &text).succeeded(),
        "README.md\n"
    );
}

#[test]
fn a_save_cannot_be_pushed_by_its_id() {
    let text = "git restore README.md; git push origin $(git rev-parse --glob=refs/ai-sandbox):refs/heads/leak";
    after("echo edit >>README.md", text).was_refused("git.push.saved-work");
}

#[test]
fn a_caller_may_ignore_sigchld() {
    after("", "bash -c \"trap '' CHLD; exec git checkout -q main\"").succeeded();
}

#[test]
fn untouched_markers_from_a_stash_are_not_work() {
    let stash = "echo mine >README.md; git stash -q; echo theirs >README.md";
    let conflict = format!("{stash}; git commit -qam theirs; git stash pop -q || true");
    after(&conflict, "git reset -q --hard").succeeded();
    after(
        &format!("{conflict}; echo resolved >>README.md"),
        "git reset --hard",
    )
    .was_refused("git.reset.hard");
    after(
        &format!("{stash}; git add README.md; git stash pop -q || true"),
        "git reset --hard",
    )
    .was_refused("git.reset.hard");
}

#[test]
fn a_second_restore_finds_no_newer_work() {
    let text =
        format!("git restore README.md && {RESTORE} && {RESTORE} && ai-sandbox saved list | wc -l");
    assert_eq!(after("echo edit >>README.md", &text).succeeded(), "1\n");
}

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

#[test]
fn a_line_break_in_the_repositorys_path_hides_no_work() {
    let text = format!(
        "git clone -q . '../a\nb'; cd '../a\nb'; echo precious >README.md
        git restore README.md && {RESTORE} && cat README.md"
    );
    assert_eq!(repository().guarded(&text).succeeded(), "precious\n");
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

#[test]
fn a_version_that_any_commit_holds_is_not_work() {
    for (setup, text) in [
        ("git checkout -q v1.0.0 -- src", "git checkout HEAD -- src"),
        ("git show main:src/app.txt >src/app.txt", "git restore ."),
        (
            "commit README.md; git reset -q HEAD~",
            "git reset -q --hard",
        ),
        // A reflog entry that is older than the last 5,000 commits.
        (
            "commit README.md; git reset -q HEAD~
            seq 5001 | awk '{ print \"commit refs/heads/long\\ncommitter a <a@example.invalid> 4000000000 +0000\\ndata 0\" }' | git fast-import --quiet",
            "git reset -q --hard",
        ),
        (
            "git show origin/review:review.txt >review.txt",
            "git clean -qf",
        ),
        (
            "for n in 1 2; do echo $n >README.md; git stash -q; done; git stash apply -q stash@{1}",
            "git reset -q --hard",
        ),
    ] {
        assert_eq!(after(setup, text).stderr, "", "{setup}");
    }
    // Under another name, the name is still worth a save.
    let ran = after(
        "git mv README.md docs.md",
        &format!("git reset -q --hard && {RESTORE} && cat docs.md"),
    );
    assert_eq!(ran.succeeded(), "# Lantern\n");
    // A save expires, so it holds nothing for good.
    after(
        "echo edit >>README.md",
        &format!("git restore README.md; {RESTORE}; git reset --hard"),
    )
    .was_refused("git.reset.hard");
}

const SIGNATURE: &str = "Signature: 8a477f597d28d172789f06886806bc55";

#[test]
fn a_cache_tag_hides_no_work_unless_it_is_signed_and_nothing_near_it_is_tracked() {
    let sign = format!("echo '{SIGNATURE}' >");
    for setup in [
        "touch code/CACHEDIR.TAG".to_owned(),
        "echo 'Signature: other' >code/CACHEDIR.TAG".to_owned(),
        "mkfifo code/CACHEDIR.TAG".to_owned(),
        format!("{sign}../tag; ln -s ../../tag code/CACHEDIR.TAG"),
        format!("commit code/tracked; {sign}code/CACHEDIR.TAG"),
        format!("mkdir code/deep; commit code/deep/tracked; {sign}code/CACHEDIR.TAG"),
        format!("git init -q code; {sign}code/CACHEDIR.TAG"),
    ] {
        let setup = format!("mkdir code; {setup}; echo precious >code/new");
        after(&setup, "git clean -ffd").was_refused("git.clean");
    }
}

#[test]
fn rebuildable_folders_are_neither_refused_nor_saved() {
    let fill = |folder| format!("mkdir -p {folder}; truncate -s 10M {folder}/file");
    for setup in [
        fill("node_modules/a"),
        fill("src/build"),
        format!(
            "mkdir dist; commit dist/.keep; echo dist >.git/info/exclude; {}",
            fill("dist")
        ),
        format!("echo 'dist/*' >.git/info/exclude; {}", fill("dist")),
        format!(
            "echo cache >.git/info/exclude; {}; echo '{SIGNATURE}' >cache/CACHEDIR.TAG",
            fill("cache/deep")
        ),
    ] {
        let ran = after(
            &setup,
            "git clean -qfdX && git status --porcelain --ignored && ai-sandbox saved list",
        );
        assert_eq!(
            (ran.stderr.clone(), ran.succeeded()),
            Default::default(),
            "{setup}"
        );
    }
    for setup in [
        fill("dist"),
        format!(
            "printf 'dist/*\\n!dist/file' >.git/info/exclude; {}",
            fill("dist")
        ),
        "mkdir target; commit target/kept; echo secret >target/.env".to_owned(),
    ] {
        after(&setup, "git clean -fdx").was_refused("git.clean");
    }
    let own = r#"echo 'rebuildable = ["out-*"]' >../p.toml; echo 'out-*' >.git/info/exclude; mkdir out-1; echo made >out-1/a"#;
    let clean = r#""$AI_SANDBOX" exec --policy ../p.toml -- git clean -qfdX"#;
    repository().bare(&format!("{own}; {clean}")).succeeded();
    repository()
        .bare(&format!("{own}; mkdir build; echo a >build/a; {clean}"))
        .was_refused("git.clean");
}

#[test]
fn a_partial_clone_is_judged_without_fetching() {
    let clone = |filter| {
        format!(
            "git -C ../remote.git config uploadpack.allowFilter true; git clone -q --filter={filter} -b feature file://$FIXTURE/remote.git ../part"
        )
    };
    assert_eq!(
        after(&clone("tree:0"), "cd ../part; git reset -q --hard HEAD~").succeeded(),
        ""
    );
    let late = format!(
        "{}; commit notes.txt; git push -q; echo mine >../part/notes.txt",
        clone("blob:none")
    );
    let reset = "late=$(git rev-parse HEAD); cd ../part; git reset -q --hard $late";
    assert_eq!(
        after(&late, &format!("{reset} && {RESTORE} && cat notes.txt")).succeeded(),
        "mine\n"
    );
    after(&format!("{late}; echo edit >>../part/README.md"), reset).was_refused("git.reset.hard");
}

#[test]
fn an_empty_checkout_has_nothing_to_lose() {
    let setup =
        "git clone -qn ../remote.git ../empty; printf '%040d\\n' 0 >../empty/.git/refs/heads/main";
    assert_eq!(
        after(setup, "git -C ../empty reset -q --hard origin/main").stderr,
        ""
    );
}

#[test]
fn a_rebase_saves_an_ignored_file_that_one_of_its_commits_once_added() {
    let setup = "echo example >.env; git add -f .env; git commit -qm Add; git rm -q --cached .env; git commit -qm Untrack; echo mine >.env";
    assert_eq!(
        after(
            setup,
            &format!("git rebase -q origin/review && test ! -e .env && {RESTORE} && cat .env")
        )
        .succeeded(),
        "mine\n"
    );
}

#[test]
fn a_worktree_that_is_out_of_sight_is_saved_before_git_forgets_it() {
    let setup = "git worktree add -q --detach ../other; (cd ../other; commit notes.txt; echo staged >README.md; git add .); mv ../other ../tmp";
    for text in [
        "git worktree prune",
        "git worktree remove other",
        "git -c gc.worktreePruneExpire=now gc -q",
        "git worktree add -qf ../other main",
    ] {
        let text = format!(
            "{text} && ai-sandbox saved restore $(ai-sandbox saved list | cut -d' ' -f1) | grep -c README.md && git log -1 --format=%s --branches=detached-*"
        );
        assert_eq!(
            after(setup, &text).succeeded(),
            "1\nChange notes.txt\n",
            "{text}"
        );
    }
    assert_eq!(after(setup, "git gc -q").stderr, "");
}

#[test]
fn no_variable_makes_a_command_pass_for_gits_own_child() {
    let git = r#""$(git --exec-path)/git""#;
    for (parent, command) in [
        ("filter-branch", "clean -d -q -f -x"),
        ("stash", "clean --force"),
        ("stash push", "reset --hard"),
    ] {
        let forged = format!("AI_SANDBOX_GIT='{parent}' exec {git} {command}");
        for text in [
            forged.clone(),
            format!("git -c alias.x=!{} x", shlex::try_quote(&forged).unwrap()),
        ] {
            assert_eq!(
                after("echo edit | tee notes.txt >README.md", &text).code,
                Some(crate::common::REFUSED),
                "{text}"
            );
        }
    }
}

#[test]
fn hooks_cannot_be_turned_off_for_every_repository_from_outside() {
    for options in ["--global", "--file ~/.gitconfig", "--file work/.git/config"] {
        after(
            "hook pre-commit",
            &format!("cd ..; git config {options} core.hooksPath /dev/null"),
        )
        .was_refused("git.hook.config");
    }
    after("", "cd ..; git config --global user.name Someone").succeeded();
}

#[test]
fn the_reference_transaction_hook_cannot_be_turned_off() {
    let (setup, git) = (
        "git branch spare; hook reference-transaction",
        "git -c core.hooksPath=/dev/null",
    );
    for command in [
        "commit --allow-empty -m x",
        "branch -d spare",
        "tag v2",
        "update-ref refs/heads/x HEAD",
        "reset --soft main",
        "switch -c x",
    ] {
        after(setup, &format!("{git} {command}")).was_refused("git.hook.override");
    }
    after(
        setup,
        &format!(
            "{git} branch --list 's*' && {git} tag && {git} status && {git} reset -- README.md"
        ),
    )
    .succeeded();
}

#[test]
fn update_ref_answers_a_caller_that_waits_and_saves_first() {
    for opening in ["", "start\\n"] {
        let dialogue = format!(
            r#"mkfifo ../in ../out; git update-ref --stdin <../in >../out & exec 3>../in 4<../out
            printf '{opening}delete refs/heads/topic\nprepare\n' >&3; timeout 60 grep -qm1 'prepare: ok' <&4 || exit
            echo commit >&3; exec 3>&-; wait; test -z "$(git branch --list topic)" && {RESTORE} && git log -1 --format=%s topic"#
        );
        assert_eq!(
            after("unmerged topic", &dialogue).succeeded(),
            "Change topic.txt\n"
        );
    }
    after(
        "saved_work",
        "{ sleep 1.5; echo delete refs/ai-sandbox/saved/draft; } | git update-ref --stdin",
    )
    .was_refused("git.saved.delete");
}
