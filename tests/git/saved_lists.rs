//! Saves are listed, shown and dropped, and their age and number are bounded.

use crate::common::{Shell, repository};
use crate::saved::{discard, survives};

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
