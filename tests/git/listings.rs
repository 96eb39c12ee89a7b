//! A listing of remotes or settings shows no password, and is otherwise git's own.

use crate::common::{Shell, repository};

const PASSWORD: &str = "made-up-password";

#[test]
fn a_listing_differs_from_gits_only_in_its_passwords() {
    let sandbox = repository();
    let setup = format!(
        "git remote add other https://bot:{PASSWORD}@example.invalid/a/b.git
         git config --global url.https://bot:{PASSWORD}@example.invalid/.insteadOf short:
         git config --file ../apart remote.a.url https://bot:{PASSWORD}@example.invalid/c
         git config alias.remotes 'remote -v'"
    );
    sandbox.setup(&setup).unwrap();
    for command in [
        "git remote -v",
        "git remote --verb",
        "git remotes",
        "git remote show -n other",
        "git config --list",
        "git config -lz --show-origin",
        "git config --global -l",
        "git config --file ../apart --list",
        "git config --get-regexp '^remote'",
        "git var -l | grep url",
    ] {
        let bare = sandbox.bare(command).succeeded();
        assert!(bare.contains(PASSWORD), "{command}: {bare}");
        assert_eq!(
            sandbox.guarded(command).succeeded(),
            bare.replace(PASSWORD, "***")
        );
    }
}

#[test]
fn a_script_gets_the_one_value_that_it_asks_for_and_a_failure_keeps_its_status() {
    let sandbox = repository();
    let url = format!("https://bot:{PASSWORD}@example.invalid/a/b.git");
    sandbox
        .setup(&format!("git remote add other {url}"))
        .unwrap();
    for command in [
        "git remote get-url other",
        "git config remote.other.url",
        "git config --file missing --list",
    ] {
        assert_eq!(sandbox.guarded(command), sandbox.bare(command));
    }
}
