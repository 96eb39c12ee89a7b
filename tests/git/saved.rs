//! Saved work comes back exactly, and a discard runs only once its work is saved.

use ai_sandbox_verify::Sandbox;

use crate::common::{Shell, repository};

/// Everything about the working tree and the index that a restore has to get right.
pub const STATE: &str = r"git ls-files -s -z | od -c; find . -name .git -prune -o ! -type d -printf '%y %m %p %l\n' | sort
    find . -name .git -prune -o -type f -exec cksum {} + | sort";

/// Runs a discard, and returns the command that its message offers.
#[track_caller]
pub fn discard(sandbox: &Sandbox, text: &str) -> String {
    let ran = sandbox.guarded(text);
    assert_eq!(ran.code, Some(0), "{ran:#?}");
    let said: Vec<_> = ran
        .stderr
        .lines()
        .filter(|line| line.starts_with("ai-sandbox: "))
        .collect();
    assert!(
        said.len() == 1 && said[0].starts_with("ai-sandbox: saved: "),
        "{ran:#?}"
    );
    said[0]
        .split_once("get it back with: ")
        .expect("a command")
        .1
        .to_owned()
}

#[track_caller]
pub fn round_trip(setup: &str, text: &str, state: &str) {
    let sandbox = repository();
    sandbox.setup(setup).expect("the setup");
    let before = sandbox.bare(state).succeeded();
    let restore = discard(&sandbox, text);
    assert_ne!(
        sandbox.bare(state).succeeded(),
        before,
        "{text} discarded nothing"
    );
    sandbox
        .bare("git reflog expire --expire=now --all && git gc -q --prune=now && git fsck --strict")
        .succeeded();
    sandbox.guarded(&restore).succeeded();
    assert_eq!(sandbox.bare(state).succeeded(), before);
}

/// Whether the text is in a file, or in any save.
pub fn survives(sandbox: &Sandbox, text: &str) -> bool {
    let search = format!(
        "grep -rqx '{text}' --exclude-dir=.git . || git rev-list --objects --no-object-names --glob=refs/ai-sandbox --glob='refs/heads' $(git stash list --format=%H) | git cat-file --batch | grep -qax '{text}'"
    );
    sandbox.bare(&search).code == Some(0)
}

#[test]
fn a_restore_is_byte_exact() {
    let setup = r#"
        mkdir odd; cd odd
        for name in binary mode private link crlf hidden 'two words' "$(printf 'new\nline')" "$(printf 'bad\377')" '"q"' -n; do
            echo old >"./$name"
        done
        echo 'crlf text eol=lf' >.gitattributes
        git add . && git commit -qm odd
        for file in ./*; do echo staged >"$file"; done
        git add .
        git reset -q hidden && git update-index --assume-unchanged hidden
        for file in ./*; do echo "on disk $file" >>"$file"; done
        head -c 200000 /dev/urandom >binary
        printf 'a\r\nb\r\n' >crlf
        chmod 755 mode; chmod 600 private; ln -sf ../nowhere link"#;
    round_trip(setup, "cd odd && git checkout -q HEAD -- *", STATE);
}

#[test]
fn a_change_of_mode_alone_is_work() {
    round_trip("chmod +x README.md", "git restore README.md", STATE);
}

#[test]
fn removed_and_replaced_files_come_back() {
    round_trip(
        "echo new >new.txt; git add new.txt; echo more >>new.txt",
        "git rm -qf new.txt",
        STATE,
    );
    round_trip("echo notes >.env", "git mv -f README.md .env", "cat .env");
}

#[test]
fn deletions_and_renames_come_back() {
    let state = format!("git status --porcelain -uall; {STATE}");
    let both = "git restore --staged --worktree";
    for (setup, text) in [
        ("git mv README.md new", format!("{both} README.md new")),
        (
            "git mv README.md new; echo more >>new; git rm -q src/app.txt",
            format!("{both} README.md new src/app.txt"),
        ),
        (
            "mv src/app.txt moved; echo edit >>README.md",
            "git restore README.md src/app.txt".to_owned(),
        ),
        (
            "git rm -q --cached src/app.txt; echo edit >>README.md",
            "git checkout -q HEAD README.md src/app.txt".to_owned(),
        ),
        (
            "echo staged >>README.md; git add README.md; rm README.md",
            format!("{both} README.md"),
        ),
        (
            "git mv README.md old; git commit -qm Away; git mv old README.md; echo edit >>src/app.txt",
            format!("{both} README.md old src/app.txt"),
        ),
        ("echo edit >>README.md", "git rm -qf README.md".to_owned()),
    ] {
        round_trip(setup, &text, &state);
    }
}

#[test]
fn a_restore_deletes_only_what_the_discard_brought_back_and_saves_that_first() {
    let sandbox = repository();
    let setup = "commit other; rm other; git rm -q src/app.txt; echo edit >>README.md";
    sandbox.setup(setup).unwrap();
    let restore = discard(&sandbox, "git checkout -q HEAD README.md src/app.txt");
    let newer = "git restore other; echo newer-staged >src/app.txt; git add src; echo newer-edit >src/app.txt";
    sandbox.setup(newer).unwrap();
    sandbox.guarded(&restore).succeeded();
    let status = sandbox.bare("git status --porcelain").succeeded();
    assert_eq!(status, " M README.md\nD  src/app.txt\n");
    assert!(survives(&sandbox, "newer-staged") && survives(&sandbox, "newer-edit"));
}

#[test]
fn a_small_folder_with_the_name_of_build_products_is_saved_and_removed() {
    for name in ["build", "dist", "src/target", "coverage"] {
        let setup =
            format!("echo {name} >.git/info/exclude; mkdir {name}; echo source >{name}/steps");
        round_trip(&setup, "git clean -qfdx", STATE);
    }
    round_trip(
        "git worktree add -q ../linked; mkdir ../linked/build; echo source >../linked/build/steps",
        "git worktree remove ../linked",
        "cat ../linked/build/steps || true",
    );
}

#[test]
#[ignore = "takes over five seconds"]
fn a_nested_repository_is_work_unless_a_clone_could_replace_it() {
    for folder in [".venv/src", "build", "cache", "plain"] {
        let clone = format!(
            "printf '.venv\\ncache\\n' >.git/info/exclude; git clone -q ../remote.git {folder}/lib; mkdir -p cache
            echo 'Signature: 8a477f597d28d172789f06886806bc55' >cache/CACHEDIR.TAG; cd {folder}/lib"
        );
        for work in [
            "commit fix",
            "echo edit >>README.md",
            "echo new >new",
            "echo edit >>README.md; git stash -q",
        ] {
            let sandbox = repository();
            sandbox.setup(&format!("{clone}; {work}")).unwrap();
            let ran = sandbox.guarded("git clean -qffdx");
            assert!(
                ran.stderr.contains("nested repository"),
                "{folder}, {work}: {ran:#?}"
            );
            ran.was_refused("git.clean");
            let spared = format!("git clean -qfdx && test -d {folder}/lib/.git");
            sandbox.guarded(&spared).succeeded();
        }
        let sandbox = repository();
        sandbox.setup(&clone).unwrap();
        let ran = sandbox.guarded(&format!("git clean -qffdx && test ! -e {folder}"));
        assert_eq!((ran.code, &*ran.stderr), (Some(0), ""), "{folder}");
        round_trip(
            &format!("{clone}; echo local >.git/info/exclude; echo setting >local"),
            "git clean -qffdx",
            &format!("cat {folder}/lib/local || true"),
        );
    }
}

#[test]
fn the_offered_command_works_from_where_the_discard_was_run() {
    let sandbox = repository();
    sandbox.setup("echo first >>README.md").unwrap();
    let restore = discard(&sandbox, "cd .. && git -C work restore README.md");
    sandbox
        .guarded(&format!("cd .. && {restore} && grep first work/README.md"))
        .succeeded();
}

#[test]
fn a_restore_saves_newer_work_first() {
    let sandbox = repository();
    sandbox
        .setup("unmerged topic; echo first >>README.md; git add README.md")
        .unwrap();
    let file = discard(&sandbox, "git checkout -q HEAD -- README.md");
    let branch = discard(&sandbox, "git branch -qD topic");
    sandbox.setup("unmerged topic; git switch -q topic; echo newer-commit >c; git add c; git commit -qm c; git switch -q -").unwrap();
    sandbox
        .setup("echo newer-staged >README.md; git add README.md; echo newer-edit >README.md")
        .unwrap();
    assert!(
        sandbox
            .guarded(&format!("{file} && {branch}"))
            .succeeded()
            .contains("saved newer work first")
    );
    sandbox.bare("grep first README.md").succeeded();
    for text in ["newer-commit", "newer-staged", "newer-edit"] {
        assert!(survives(&sandbox, text), "{text}");
    }
}

#[test]
fn a_repository_with_sha256_ids_saves_too() {
    for count in [1, 150] {
        let setup = format!(
            "rm -rf .git; git init -q --object-format=sha256; git add .; git commit -qm start; for n in $(seq {count}); do echo $n >new$n; done"
        );
        round_trip(&setup, "git clean -qf new*", STATE);
    }
}

#[test]
fn names_that_differ_only_in_case_stay_apart() {
    let setup = "echo old >a; echo old >A; git add a A; git commit -qm both; git config core.ignorecase true; echo lower >a; echo UPPER >A";
    round_trip(setup, "git restore a A", STATE);
}

#[test]
fn a_pipe_in_the_place_of_a_file_holds_nothing_to_save() {
    let sandbox = repository();
    sandbox
        .setup("rm README.md; mkfifo README.md; echo edit >>src/app.txt")
        .unwrap();
    let restore = discard(&sandbox, "timeout 60 git restore README.md src/app.txt");
    sandbox
        .guarded(&format!(
            "{restore} && test -f README.md && grep edit src/app.txt"
        ))
        .succeeded();
}

#[test]
fn what_a_clean_filter_leaves_out_is_saved() {
    let setup = "echo 'README.md filter=strip' >.gitattributes; git config filter.strip.clean 'sed /OUTPUT/d'
        echo 'OUTPUT 1' >>README.md; touch -d yesterday README.md; git add .; git commit -qm filter";
    for (edit, text) in [
        (
            "sed -i 's/OUTPUT 1/OUTPUT 2/' README.md",
            "git restore README.md",
        ),
        (
            "sed -i 's/OUTPUT 1/OUTPUT 2/' README.md",
            "git reset -q --hard",
        ),
        (
            "sed -i 's/OUTPUT 1/OUTPUT 2/' README.md; echo edit >>README.md; git add README.md",
            "git stash -q",
        ),
        ("", "git rm -q README.md"),
    ] {
        round_trip(&format!("{setup}\n{edit}"), text, "cat README.md || true");
    }
    // A filter that gives everything back hides nothing.
    let sandbox = repository();
    let cipher = "echo 'README.md filter=rot' >.gitattributes; git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'
        git add --renormalize .; git add .; git commit -qm filter; touch -d yesterday README.md";
    sandbox.setup(cipher).unwrap();
    assert_eq!(sandbox.guarded("git reset -q --hard").stderr, "");
}

#[test]
fn a_moved_repository_restores_into_itself_and_its_submodules() {
    let sandbox = repository();
    sandbox.setup("submodule lib; echo inner >>lib/README.md; echo staged >>README.md; git add README.md; echo .env >>.git/modules/lib/info/exclude; git -C lib stash -q; echo secret >lib/.env").unwrap();
    let restores = [
        "git checkout -q HEAD README.md",
        "git submodule -q deinit lib",
    ]
    .map(|text| discard(&sandbox, text))
    .join(" && ");
    let text = format!(
        "cd .. && mv work moved && cd moved && {{ {restores}; }} >/dev/null && git diff --cached --name-only && cat lib/.env && test ! -e ../work"
    );
    assert_eq!(sandbox.guarded(&text).succeeded(), "README.md\nsecret\n");
}

#[test]
fn a_separate_git_folder_gets_its_files_and_index_back() {
    for bare in ["true", "false"] {
        let sandbox = repository();
        sandbox.setup(&format!("echo staged >>README.md; git add README.md; echo edit >>README.md; git config core.bare {bare}; mv .git ../dots")).unwrap();
        let git = "git --git-dir=../dots --work-tree=.";
        let restore = discard(&sandbox, &format!("{git} checkout -q HEAD README.md"));
        let text = format!(
            "(cd ../home && {restore} >/dev/null) && tail -n1 README.md && {git} show :README.md | tail -n1"
        );
        assert_eq!(sandbox.guarded(&text).succeeded(), "edit\nstaged\n");
    }
}

#[test]
fn restoring_an_old_save_over_newer_work_keeps_it() {
    let sandbox = repository();
    sandbox.setup("echo precious >README.md").unwrap();
    discard(&sandbox, "git restore README.md");
    let backdate = "git update-ref refs/ai-sandbox/saved/old $(GIT_COMMITTER_DATE='@1 +0000' git commit-tree -m old $(git rev-parse --glob=refs/ai-sandbox)^{tree})";
    sandbox
        .setup(&format!("{backdate}; echo newer >README.md"))
        .unwrap();
    sandbox
        .guarded(
            "ai-sandbox saved restore old && ai-sandbox saved show old && grep precious README.md",
        )
        .succeeded();
}

#[test]
fn folders_come_back_with_their_permissions() {
    round_trip(
        "mkdir -m 700 private; mkdir -m 750 private/keys; echo key >private/keys/one",
        "git clean -qf private/keys/one && rmdir -p private/keys",
        "find . -path './private*' -printf '%m %p\\n'",
    );
}
