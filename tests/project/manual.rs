//! The manual as text. The `manual` modules of `native` and `launcher` run its examples.

use std::path::Path;

use regex::Regex;

use crate::common::manual::{blocks, pages, read};

const GENERATED: &str = "docs/rules.md";

#[test]
fn it_stays_under_twenty_thousand_words() {
    let written = pages().into_iter().filter(|page| page != GENERATED);
    let words: usize = written
        .map(|page| read(&page).split_whitespace().count())
        .sum();
    assert!(words < 20_000, "it has {words} words");
}

#[test]
fn each_link_leads_to_a_page_and_a_heading() {
    let link = Regex::new(r"\]\(([\w./-]*)(?:#([^)]+))?\)").unwrap();
    for page in pages()
        .into_iter()
        .chain(["CONTRIBUTING.md".into(), "SECURITY.md".into()])
    {
        for found in link.captures_iter(&read(&page)) {
            let target = match &found[1] {
                "" => page.clone(),
                name => Path::new(&page).with_file_name(name).display().to_string(),
            };
            let text = read(&target);
            if let Some(anchor) = found.get(2) {
                let headings = text.lines().filter(|line| line.starts_with('#'));
                let is_there = headings.map(anchor_of).any(|own| own == anchor.as_str());
                assert!(is_there, "{page} links to {}", &found[0]);
            }
        }
    }
}

fn anchor_of(heading: &str) -> String {
    let mut anchor = heading
        .trim_start_matches(['#', ' '])
        .to_lowercase()
        .replace(' ', "-");
    anchor.retain(|c| c.is_alphanumeric() || c == '-');
    anchor
}

/// A block of commands with a misspelt kind would never run.
#[test]
fn each_block_says_what_it_is() {
    let commands = ["sh", "console", "sh engine", "sh build", "sh outside"];
    let others = ["dockerfile", "json", "rust", "text", "toml"];
    for page in pages().into_iter().filter(|page| page != GENERATED) {
        for block in blocks(&page) {
            let kind = block.kind.as_str();
            assert!(
                commands.contains(&kind) || others.contains(&kind),
                "{page} has a block of {kind:?}"
            );
        }
    }
}
