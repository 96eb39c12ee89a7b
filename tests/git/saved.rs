//! Saved work comes back exactly, and a discard runs only once its work is saved.

use crate::common::{Shell, repository};
use ai_sandbox_verify::Sandbox;

/// Everything about the working tree and the index that a restore has to get right.
const STATE: &str = r"git ls-files -s -z | od -c; find . -name .git -prune -o ! -type d -printf '%y %m %p %l\n' | sort
    find . -name .git -prune -o -type f -exec cksum {} + | sort";

const TEMPORARY_FILES: &str = "find .git -name 'tmp_*' -o -name '*crash*'";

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
fn survives(sandbox: &Sandbox, text: &str) -> bool {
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
fn branches_and_stashes_come_back() {
    let branches = "git for-each-ref refs/heads";
    round_trip(
        "unmerged one; unmerged two",
        "git branch -qD one two",
        branches,
    );
    round_trip("unmerged one", "git branch -f one main", branches);
    let sandbox = repository();
    sandbox
        .setup("echo edit >>README.md; git stash push -qm mine")
        .unwrap();
    let list = "git stash list --format='%H %gs'";
    let before = sandbox.bare(list).succeeded();
    let restore = discard(&sandbox, "git stash drop -q");
    assert_eq!(
        sandbox.bare(list).succeeded(),
        "",
        "a save is not on the stash list"
    );
    sandbox.guarded(&restore).succeeded();
    assert_eq!(sandbox.bare(list).succeeded(), before);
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
fn saves_are_listed_and_shown() {
    let sandbox = repository();
    sandbox.setup("echo edit >>README.md").unwrap();
    let restore = discard(&sandbox, "git restore README.md");
    let id = restore.rsplit(' ').next().unwrap();
    let listed = sandbox.guarded("ai-sandbox saved list").succeeded();
    assert!(
        listed.starts_with(id)
            && listed.contains("git restore would discard uncommitted work in README.md"),
        "{listed}"
    );
    assert!(
        sandbox
            .bare(&format!(r#""$AI_SANDBOX" saved show {id}"#))
            .succeeded()
            .ends_with(" README.md\n")
    );
    sandbox
        .guarded("ai-sandbox saved restore nothing")
        .was_an_error("no saved work with the id nothing");
    sandbox
        .guarded("cd .. && ai-sandbox saved list")
        .was_an_error("not a git repository");
}

#[test]
fn saves_are_bounded_by_age_and_count() {
    let sandbox = repository();
    let plant = r#"
        plant() {
            commit=$(GIT_COMMITTER_DATE="@$(($(date +%s) - $3 * 3600)) +0000" git commit-tree -m old 'HEAD^{tree}')
            seq -f "create refs/ai-sandbox/saved/$1-%04g $commit" "$2" | git update-ref --stdin
        }
        plant 1 3 800; plant 2 600 48; echo edit >>README.md"#;
    sandbox.setup(plant).unwrap();
    discard(&sandbox, "git restore README.md");
    let count = |pattern: &str| {
        sandbox
            .bare(&format!(
                "git for-each-ref 'refs/ai-sandbox/saved/{pattern}' | wc -l"
            ))
            .succeeded()
    };
    assert_eq!((count("1-*").trim(), count("*").trim()), ("0", "500"));
}

#[test]
fn a_discard_is_refused_once_the_days_saves_are_used_up() {
    let sandbox = repository();
    let plant = r#"git pack-refs --all; sed -i 1d .git/packed-refs
        seq -f "$(git commit-tree -m new 'HEAD^{tree}') refs/ai-sandbox/saved/%05g" 10000 >>.git/packed-refs
        echo precious >README.md"#;
    sandbox
        .setup(&format!("unset GIT_COMMITTER_DATE; {plant}"))
        .unwrap();
    let said = sandbox
        .guarded("git restore README.md")
        .was_refused("git.discard.file");
    assert!(said.contains("10000 saves in the last day"), "{said}");
    let left = sandbox.bare("cat README.md; git for-each-ref refs/ai-sandbox | wc -l");
    assert_eq!(left.succeeded(), "precious\n10000\n");
}

#[test]
fn a_save_that_could_not_be_listed_is_taken_back() {
    let sandbox = repository();
    let setup = "mkdir -p .git/refs/ai-sandbox/saved; echo precious >README.md
        git hash-object README.md >.git/refs/ai-sandbox/saved/broken; echo more >>README.md";
    sandbox.setup(setup).unwrap();
    sandbox
        .guarded("git restore README.md")
        .was_refused("git.discard.file");
    let left = sandbox.bare("cat README.md; ls .git/refs/ai-sandbox/saved");
    assert_eq!(left.succeeded(), "precious\nmore\nbroken\n");
}

#[test]
fn a_damaged_save_does_not_hide_another() {
    let sandbox = repository();
    let setup = "mkdir -p .git/refs/ai-sandbox/saved; echo precious >README.md
        git hash-object README.md >.git/refs/ai-sandbox/saved/$(date -u +%Y%m%d)-broken; echo more >>README.md";
    sandbox.setup(setup).unwrap();
    sandbox.guarded("git restore README.md").succeeded();
    let restore = "ai-sandbox saved restore $(ls .git/refs/ai-sandbox/saved | grep -v broken)";
    sandbox.guarded(restore).succeeded();
    assert_eq!(sandbox.setup("cat README.md").unwrap(), "precious\nmore\n");
}

#[test]
fn twenty_concurrent_discards_lose_nothing() {
    let sandbox = repository();
    let setup = r#"
        for n in $(seq 20); do echo old >file$n; done; git add .; git commit -qm files
        for n in $(seq 20); do echo stash$n >>README.md; git stash -q; done
        for n in $(seq 10); do
            git switch -qc a$n; echo branch$n >b; git add b; git commit -qm b; git branch b$n; git switch -q -
        done
        for n in $(seq 20); do echo edit$n >file$n; done"#;
    sandbox.setup(setup).unwrap();
    for (discard, kind, count) in [
        ("git restore file$n", "edit", 20),
        ("git stash drop", "stash", 20),
        (
            "git branch -D $(test $n -gt 10 && echo b$((n - 10)) || echo a$n)",
            "branch",
            10,
        ),
    ] {
        let ran = sandbox.guarded(&format!(
            "for n in $(seq 20); do ({discard} >/dev/null && echo ran) & done; wait"
        ));
        assert!(
            ran.stdout.contains("ran") && !ran.stderr.contains("blocked"),
            "{ran:#?}"
        );
        for n in 1..=count {
            assert!(
                survives(&sandbox, &format!("{kind}{n}")),
                "{kind}{n} is lost"
            );
        }
    }
}

#[test]
#[ignore = "needs strace"]
fn a_kill_at_any_point_of_a_save_loses_nothing() {
    let sandbox = repository();
    let (mut killed, mut edits) = (0, 0);
    // With -f the git that does the writing is killed in turn, and else only the shim.
    for (follow, calls) in [
        ("", "clone3,clone,vfork"),
        ("", "wait4"),
        ("", "linkat"),
        ("", "write"),
        ("", "execve"),
        ("-f", "rename,link"),
    ] {
        for nth in 1.. {
            edits += 1;
            let strace = format!(
                "strace {follow} -qq -o /dev/null -e trace={calls} -e inject={calls}:signal=KILL:when={nth}"
            );
            let edit =
                format!("rm -f .git/index.lock; {{ seq 30000; echo edit{edits}; }} >README.md");
            let ran = sandbox.guarded(&format!("{edit}; {strace} git restore README.md"));
            assert!(
                survives(&sandbox, &format!("edit{edits}")),
                "lost at {calls} {nth}: {ran:#?}"
            );
            if ran.code == Some(0) {
                break;
            }
            killed += 1;
            assert!(nth < 100, "it never succeeds: {ran:#?}");
        }
    }
    assert!(killed >= 15, "only {killed} runs were cut short");
    sandbox.bare("git fsck --strict").succeeded();
    assert_eq!(sandbox.bare(TEMPORARY_FILES).succeeded(), "");
}

#[test]
#[ignore = "needs root"]
fn on_a_full_disk_the_discard_is_refused() {
    let sandbox = repository();
    for spare_kib in [0, 8, 64] {
        let text = format!(
            r#"unshare -m sh -ec '
            mount -t tmpfs -o size=4m none ../tmp; cp -R . ../tmp/work; cd ../tmp/work
            head -c 500000 /dev/urandom >README.md; sum=$(cksum README.md)
            head -c {spare_kib}k /dev/zero >../spare; cat /dev/zero >../filler 2>/dev/null || rm ../spare
            free=$(stat -f -c %f .); git restore README.md || status=$?
            test "$free" -le "$(stat -f -c %f .)"
            test "$sum" = "$(cksum README.md)" && exit $status'"#
        );
        assert!(
            sandbox
                .guarded(&text)
                .was_refused("git.discard.file")
                .contains("could not be saved")
        );
    }
}

#[test]
fn many_files_go_into_one_pack_that_git_accepts() {
    let setup = "mkdir -p many/a many/a.b; for n in $(seq 120); do echo $((n % 50)) >many/a/$n; : >many/a.b/$n; done
        head -c 300000 /dev/urandom >many/a-large";
    round_trip(setup, "git clean -qf $(find many -type f)", STATE);
    let sandbox = repository();
    sandbox.setup(setup).unwrap();
    discard(&sandbox, "git clean -qf $(find many -type f)");
    sandbox.bare("git verify-pack .git/objects/pack/*.idx && git index-pack --strict -o ../own.idx .git/objects/pack/*.pack && cmp ../own.idx .git/objects/pack/*.idx").succeeded();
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
fn refs_whose_names_are_not_utf8_come_back() {
    let names = r#"one=$(printf 'x\376') two=$(printf 'x\377')"#;
    let setup = format!(
        r#"{names}; for name in "$one" "$two"; do git branch "$name" $(git commit-tree -m "$(echo "$name" | od -c)" -p HEAD HEAD^{{tree}}); done"#
    );
    round_trip(
        &setup,
        &format!(r#"{names}; git branch -qD "$one" "$two""#),
        "git for-each-ref refs/heads | od -c",
    );
}

#[test]
fn a_commits_last_tag_comes_back_with_its_message() {
    for options in ["", "-m 'Why it was shelved'"] {
        let setup =
            format!("unmerged topic; git tag {options} archive topic; git branch -qD topic");
        for text in [
            "git tag -d archive",
            "git update-ref -d refs/tags/archive",
            "git fetch -q --prune --prune-tags",
        ] {
            round_trip(&setup, text, "git for-each-ref refs/tags");
        }
    }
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
fn a_save_can_be_dropped_but_not_from_behind_a_gate() {
    let sandbox = repository();
    sandbox.setup("echo secret >README.md").unwrap();
    let drop = discard(&sandbox, "git restore README.md").replace("restore", "drop");
    sandbox.guarded(&drop).was_refused("git.saved.delete");
    assert!(survives(&sandbox, "secret"));
    sandbox
        .bare(&format!(
            "{} nothing",
            drop.replace("ai-sandbox", "\"$AI_SANDBOX\"")
        ))
        .was_an_error("no saved work with the id nothing");
    assert!(survives(&sandbox, "secret"));
    sandbox
        .bare(&drop.replace("ai-sandbox", "\"$AI_SANDBOX\""))
        .succeeded();
    assert!(!survives(&sandbox, "secret"));
}

#[test]
fn a_tag_of_a_tag_comes_back_whole() {
    round_trip(
        "git tag -am a a $(git commit-tree -m Tagged HEAD^{tree}); git tag -am b b a; git tag -am c c b; git tag -d a b",
        "git tag -d c",
        "git rev-list --objects --tags",
    );
}

#[test]
fn folders_come_back_with_their_permissions() {
    round_trip(
        "mkdir -m 700 private; mkdir -m 750 private/keys; echo key >private/keys/one",
        "git clean -qf private/keys/one && rmdir -p private/keys",
        "find . -path './private*' -printf '%m %p\\n'",
    );
}

#[test]
fn a_restore_that_is_killed_leaves_no_partial_file() {
    let sandbox = repository();
    sandbox
        .setup("mkdir out; head -c 20M /dev/zero >out/big; touch out/kept")
        .unwrap();
    let restore = discard(&sandbox, "git clean -qf out/big");
    // The kill comes as soon as the restore has a file open in the folder.
    sandbox.guarded(&format!(
        "{restore} & for try in $(seq 2000); do ls -l /proc/$!/fd | grep -q /out/ && break; kill -0 $! || break; done; kill -9 $!; wait"
    ));
    let left = sandbox.bare("find out -type f ! -size 20480k").succeeded();
    assert_eq!(left.trim(), "out/kept");
}
