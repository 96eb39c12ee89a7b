//! The work that the shims, a gateway and a pod have saved.

use ai_sandbox_verify::Sandbox;

use super::{as_user, assert_holds};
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

#[test]
fn an_earlier_save_can_be_dropped() {
    for bundle in ["27355de/saves.bundle", "a374d40/saves.bundle"] {
        let sandbox = clone_of(bundle);
        let refs = || as_user(&sandbox, "git for-each-ref refs/ai-sandbox").succeeded();
        assert_ne!(refs(), "");
        as_user(&sandbox, &RESTORE_ALL.replace("restore", "drop")).succeeded();
        assert_eq!(refs(), "");
    }
}

#[test]
fn a_gateways_save_is_listed_and_restored() {
    const ID: &str = "827f0c280d68ef5c902dc5ac1fd35c4405efed67";
    let sandbox = clone_of("a374d40/remote.bundle");
    let run = |text: &str| as_user(&sandbox, text).succeeded();
    assert_holds(&run("ai-sandbox saved list"), ID);
    run(&format!("ai-sandbox saved restore {ID}"));
    assert_eq!(
        run("git log -1 --format=%s --branches='dropped-*'"),
        "Theirs\n"
    );
}

#[test]
fn a_pods_save_is_listed_and_restored() {
    const ID: &str = "agent-0.ced08656adb65d93";
    let sandbox = clone_of("a374d40/remote.bundle");
    let run = |text: &str| as_user(&sandbox, text).succeeded();
    assert_holds(&run("ai-sandbox saved list"), ID);
    run(&format!("ai-sandbox saved restore {ID}"));
    assert_eq!(run("cat a.txt notes.txt"), "edited\nnotes\n");
    assert_eq!(
        run("git show :a.txt unpushed:u.txt stash:a.txt"),
        "staged\nunpushed\nstashed\n"
    );
}
