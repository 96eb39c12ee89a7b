//! What can be had again is not work, so discarding it is neither refused nor saved.

use crate::common::{Shell, repository};
use crate::corners::{RESTORE, after};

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
