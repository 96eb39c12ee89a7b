//! Branches, stashes and tags come back.

use crate::common::{Shell, repository};
use crate::saved::{discard, round_trip};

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
fn a_tag_of_a_tag_comes_back_whole() {
    round_trip(
        "git tag -am a a $(git commit-tree -m Tagged HEAD^{tree}); git tag -am b b a; git tag -am c c b; git tag -d a b",
        "git tag -d c",
        "git rev-list --objects --tags",
    );
}
