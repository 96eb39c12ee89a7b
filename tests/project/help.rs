//! `--help`, and the advice on an unknown word.

use std::collections::BTreeSet;
use std::process::Command;

use crate::common::{BINARY, Ran, assert_holds};

fn ai_sandbox(words: &str) -> Ran {
    Ran::of(Command::new(BINARY).env_clear().args(words.split(' ')))
}

fn headings(help: &str) -> Vec<&str> {
    let unindented = help.lines().filter(|line| !line.starts_with(' '));
    unindented
        .filter_map(|line| line.strip_suffix(':'))
        .collect()
}

#[test]
fn each_command_is_listed_under_one_of_the_manuals_tasks() {
    let help = ai_sandbox("--help").succeeded();
    let (commands, _) = help.split_once("\nOptions:").unwrap();
    let tasks = headings(commands);
    assert_eq!(tasks.len(), 6, "{help}");
    for task in tasks {
        assert_holds(include_str!("../../README.md"), &format!("\n| {task} |"));
    }

    let rows = commands.lines().filter_map(|line| line.strip_prefix("  "));
    let listed = BTreeSet::from_iter(rows.filter_map(|row| row.split(' ').next()));
    // clap itself lists the commands in the man page.
    let man = ai_sandbox("manual man").succeeded().replace("\\-", "-");
    let pages = man
        .lines()
        .filter_map(|line| line.strip_prefix("ai-sandbox-"));
    let mut all = BTreeSet::from_iter(pages.filter_map(|page| page.strip_suffix("(1)")));
    all.remove("help");
    assert_eq!(listed, all);
}

#[test]
fn the_common_options_come_first_and_each_has_a_heading() {
    for command in ["run --help", "init --help"] {
        let help = ai_sandbox(command).succeeded();
        let headings = headings(&help);
        assert_eq!(headings[..2], ["Arguments", "Common options"], "{help}");
        assert!(!headings.contains(&"Options"), "{help}");
    }
}

#[test]
fn an_unknown_word_gets_the_right_one() {
    for (words, advice) in [
        ("run --detatch claude", "'--detach'"),
        ("run --port 3000 claude", "'--publish'"),
        ("run --mount=a:b claude", "'--volume'"),
        ("run --rm claude", "leave it out"),
        ("run -it claude", "leave it out"),
        (
            "run --dangerously-skip-permissions claude",
            "after its name",
        ),
        ("review --sinse 1h", "'--since'"),
        ("reveiw", "'review'"),
        ("codex", "'ai-sandbox run -- codex'"),
    ] {
        let ran = ai_sandbox(words);
        assert_eq!(ran.code, Some(2), "{ran:#?}");
        assert_holds(&ran.stderr, advice);
        assert_eq!(ran.stderr.matches("tip:").count(), 1, "{ran:#?}");
    }
}
