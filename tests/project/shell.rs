//! The tests' shell text has no check that cannot fail.

use std::fs;
use std::path::Path;
use std::process::Command;

use regex::Regex;

use crate::common::Ran;

/// Matches a `!` at the start of a command. `set -e` ignores the status of such a command.
fn negated_command() -> Regex {
    Regex::new(r#"(^|[;&|({"']|\\n|\b(then|else|do)\s)\s*!\s+[^\s{]"#).unwrap()
}

#[test]
fn no_command_is_negated() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut find = Command::new("find");
    find.args([
        ".", "-name", "target", "-prune", "-o", "-name", ".git", "-prune", "-o",
    ]);
    let files = Ran::of(find.args(["-type", "f", "-print"]).current_dir(root)).succeeded();
    let places = [
        "/tests/",
        "tests.rs",
        "/verify/cases/",
        "/verify/src/fixture/",
    ];
    let holds_shell = |file: &&str| {
        places.iter().any(|place| file.contains(place))
            && [".rs", ".sh", ".toml"]
                .iter()
                .any(|ending| file.ends_with(ending))
            && !file.ends_with(file!())
    };
    let files = Vec::from_iter(files.lines().filter(holds_shell));
    assert!(files.contains(&"./tests/common/mod.rs"), "{files:#?}");

    let (negated, mut found) = (negated_command(), Vec::new());
    for file in files {
        let text = fs::read_to_string(root.join(file)).unwrap();
        for (number, line) in (1..).zip(text.lines()) {
            if negated.is_match(line) {
                found.push(format!("{file}:{number}: {}", line.trim()));
            }
        }
    }
    assert!(
        found.is_empty(),
        "write `if COMMAND; then exit 1; fi` or `test ! ...`, or check the status in Rust:\n{}",
        found.join("\n")
    );
}

#[test]
fn a_negation_is_told_from_a_condition_and_from_rust() {
    let negated = negated_command();
    for line in [
        "  ! a",
        r#"sh("! a")"#,
        "a; ! b",
        "a && ! b",
        "if a; then ! b; fi",
        r"a\n! b",
    ] {
        assert!(negated.is_match(line), "{line}");
    }
    for line in [
        "if ! a; then",
        "test ! -e a",
        "[ ! -e a ]",
        "fn a() -> ! {",
        "a && !b",
        "//! a",
    ] {
        assert!(!negated.is_match(line), "{line}");
    }
}
