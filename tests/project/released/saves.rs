//! Saved work.

use ai_sandbox_verify::Sandbox;

use super::as_user;
use crate::common::repository;

const RESTORE_ALL: &str = "ai-sandbox saved restore $(ai-sandbox saved list | cut -d' ' -f1)";

/// A sandbox whose clone is that of a bundle, with the bundle's saves.
fn clone_of(bundle: &str) -> Sandbox {
    let sandbox = repository();
    let clone = format!(
        r#"cd ..; rm -rf work; git clone -q -b main "$RELEASED/{bundle}" work
        git -C work fetch -q origin 'refs/ai-sandbox/*:refs/ai-sandbox/*'"#
    );
    as_user(&sandbox, &clone).succeeded();
    sandbox
}

#[test]
fn version_1_is_listed_and_restored() {
    let sandbox = clone_of("27355de/saves.bundle");
    let run = |text| as_user(&sandbox, text).succeeded();
    assert_eq!(
        run("ai-sandbox saved list --json"),
        include_str!("27355de/saves.json")
    );
    run(RESTORE_ALL);
    assert_eq!(run("cat a.txt; stat -c %a a.txt"), "edited\n600\n");
    assert_eq!(run("readlink link"), "elsewhere\n");
    assert_eq!(
        run("git show :a.txt topic:t.txt stash:a.txt"),
        "staged\ntopic\nstashed\n"
    );
}

#[test]
fn version_2_is_listed_and_restored() {
    let sandbox = clone_of("a374d40/saves.bundle");
    let run = |text| as_user(&sandbox, text).succeeded();
    assert_eq!(
        run("ai-sandbox saved list --json"),
        include_str!("a374d40/saves.json")
    );
    run(RESTORE_ALL);
    assert_eq!(run("cat inner/a.txt"), "unsaved\n");
    assert_eq!(run("git show draft:t.txt"), "tagged\n");
    assert_eq!(
        run("git tag --list --format='%(objecttype) %(subject)'"),
        "tag The first draft\n"
    );
}
