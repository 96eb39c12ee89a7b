//! The policy's globs: of refs, repositories, paths and packages.
//!
//! To learn whether a glob can match anything, we make one name that it matches, and check that name as git,
//! a host or the file system would. A character in brackets is taken as meant, whatever it is.

use glob::Pattern;

use super::Flaw;
use super::characters::{check_punctuation, check_visible, is_plain};

pub(super) fn branch(text: &str) -> Result<Pattern, Flaw> {
    let glob = Glob::new(text.strip_prefix("refs/heads/").unwrap_or(text))?;
    let name = glob.example.as_str();
    check_punctuation(&glob.literals)?;
    for prefix in ["refs/", "heads/", "remotes/", "origin/"] {
        if glob.literals.starts_with(prefix) {
            return Err(Flaw::RefPrefix(prefix));
        }
    }
    if glob.literals.split('/').any(|part| part.starts_with(".*")) {
        return Err(Flaw::RegexSyntax(".*"));
    }
    // The rules of `git check-ref-format --branch`.
    let has_odd_characters = !is_plain(name, b"/-_");
    let bad_part = |part: &str| part.is_empty() || part.starts_with('.') || part.ends_with(".lock");
    let why = if has_odd_characters && name.contains(char::is_whitespace) {
        "a branch's name has no spaces"
    } else if has_odd_characters
        && (name.contains(['~', '^', ':', '?', '*', '[', '\\']) || name.contains("@{"))
    {
        "git allows none of `~ ^ : ? * [ \\ @{` in a branch's name"
    } else if name.ends_with('/') {
        "a branch's name does not end with `/`; add `*` to cover the branches below it"
    } else if name.split('/').any(bad_part) {
        "no part of a branch's name is empty, starts with `.` or ends with `.lock`"
    } else if name.contains("..") || name.ends_with('.') || name.starts_with('-') || name == "HEAD"
    {
        "a branch's name is not HEAD, has no `..`, does not start with `-` and does not end with `.`"
    } else {
        return Ok(glob.pattern);
    };
    Err(Flaw::Form(why))
}

pub(super) fn tag(text: &str) -> Result<Pattern, Flaw> {
    if text.starts_with("refs/heads/") {
        return Err(Flaw::RefPrefix("refs/heads/"));
    }
    branch(text.strip_prefix("refs/tags/").unwrap_or(text))
}

/// A branch's short name, or any ref's full one.
pub(super) fn reference(text: &str) -> Result<Pattern, Flaw> {
    let Some(rest) = text.strip_prefix("refs/") else {
        return branch(text);
    };
    branch(&format!("any/{rest}"))?;
    Ok(Glob::new(text)?.pattern)
}

/// An absolute path, or one from the root of a working tree.
pub(super) fn path(text: &str) -> Result<Pattern, Flaw> {
    if text.starts_with('/') {
        return folder(text);
    }
    let glob = Glob::new(text.trim_start_matches("./").trim_end_matches('/'))?;
    if glob.literals.starts_with('~') || !has_plain_parts(&glob.example) {
        return Err(Flaw::Form(
            "give an absolute path, or one from the repository's root, with no `~`, `//`, `.` or `..`",
        ));
    }
    Ok(glob.pattern)
}

pub(super) fn package(text: &str) -> Result<Pattern, Flaw> {
    let glob = Glob::new(text)?;
    check_punctuation(&glob.literals)?;
    if glob.literals.trim_start_matches('@').contains(['@', ' ']) {
        return Err(Flaw::Form("give a package's name, with no version"));
    }
    Ok(glob.pattern)
}

pub(super) fn repository(text: &str) -> Result<Pattern, Flaw> {
    // People paste the address from their browser.
    let text = text.strip_prefix("https://").unwrap_or(text);
    let text = text.trim_end_matches('/');
    let glob = Glob::new(text.strip_suffix(".git").unwrap_or(text))?;
    if text.ends_with("/.git") {
        return Err(Flaw::Form("leave out `/.git`"));
    }
    if text.starts_with('/') {
        return glob.into_path();
    }
    check_punctuation(&glob.literals)?;
    if glob.literals.ends_with("/.*") {
        return Err(Flaw::RegexSyntax(".*"));
    }
    let name = glob.example.to_ascii_lowercase();
    let (host, path) = name.split_once('/').unwrap_or((&name, ""));
    let is_address = (text.matches('/').count() >= 2 || text.ends_with("/**") || text == "**")
        && !text.contains(['@', ':', ' ', '#', '%', '='])
        && !host.starts_with(['~', '.'])
        && !host.ends_with('.')
        && has_plain_parts(&name);
    let is_github = |host: &str| host == "github.com" || host.ends_with(".ghe.com");
    let is_alias =
        |(label, rest)| ["www", "ssh", "api", "uploads"].contains(&label) && is_github(rest);
    let why = if !is_address {
        "write it as HOST/OWNER/NAME, such as github.com/acme/*, or as an absolute path"
    } else if host.split_once('.').is_some_and(is_alias) {
        "GitHub's addresses are compared without `www.`, `ssh.`, `api.` and `uploads.`"
    } else if is_github(host) && (path.matches('/').count() > 1 || !is_plain(path, b"._-/")) {
        "on GitHub only OWNER/NAME follows the host, in letters, digits, `.`, `_` and `-`"
    } else {
        return Ok(glob.pattern);
    };
    Err(Flaw::Form(why))
}

pub(super) fn folder(text: &str) -> Result<Pattern, Flaw> {
    if !text.starts_with('/') {
        return Err(Flaw::Form("it has to be an absolute path"));
    }
    Glob::new(text.trim_end_matches('/'))?.into_path()
}

pub(super) fn folder_name(text: &str) -> Result<Pattern, Flaw> {
    let glob = Glob::new(text.trim_end_matches('/'))?;
    if glob.literals.contains('/') || !has_plain_parts(&glob.example) {
        return Err(Flaw::Form("give a folder's name, not its path"));
    }
    Ok(glob.pattern)
}

/// A compiled glob, with what the checks need to know of it.
struct Glob {
    pattern: Pattern,
    /// Its text, with the inside of each `[...]` left out.
    literals: String,
    /// A name that it matches, with as few parts as possible.
    example: String,
}

impl Glob {
    /// Rejects what is a mistake under every key.
    fn new(text: &str) -> Result<Self, Flaw> {
        if text.is_empty() {
            return Err(Flaw::Form("it is empty"));
        }
        let (literals, example) = expand(text)?;
        if !is_plain(text, b"/*-_") {
            check_visible(&literals)?;
            check_syntax(&literals)?;
            if text.contains([',', '{', '\n']) {
                return Err(Flaw::Several);
            }
        }
        let pattern = Pattern::new(text).map_err(|error| Flaw::Form(error.msg))?;
        Ok(Self {
            pattern,
            literals,
            example,
        })
    }

    /// The glob as a pattern for canonical absolute paths.
    fn into_path(self) -> Result<Pattern, Flaw> {
        let mut pairs = self.literals.as_bytes().windows(2);
        if pairs.any(|pair| matches!(pair, [b' ' | b':' | b';', b'/'])) {
            return Err(Flaw::Several);
        }
        if !self.example.strip_prefix('/').is_some_and(has_plain_parts) {
            return Err(Flaw::Form(
                "paths are compared in their real form, which has no `//`, `.` or `..`",
            ));
        }
        Ok(self.pattern)
    }
}

fn has_plain_parts(path: &str) -> bool {
    path.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

/// Returns a glob's [`literals`](Glob::literals) and [`example`](Glob::example).
fn expand(mut rest: &str) -> Result<(String, String), Flaw> {
    let (mut literals, mut example) = (String::new(), String::new());
    while let Some(c) = rest.chars().next() {
        let token = match c {
            '[' => class(rest)?,
            '*' if rest.starts_with("**/") => "**/",
            _ => &rest[..c.len_utf8()],
        };
        rest = &rest[token.len()..];
        literals += if c == '[' { "[]" } else { token };
        match c {
            '*' if token == "**/" && !rest.is_empty() => {}
            '*' | '?' => example.push('x'),
            '[' => example.push(member(token)?),
            _ => example.push(c),
        }
    }
    Ok((literals, example))
}

/// The `[...]` at the start of `text`. Its first member may be `]`.
fn class(text: &str) -> Result<&str, Flaw> {
    if text.starts_with("[[:") || (text.starts_with("[^") && !text.starts_with("[^]")) {
        return Err(Flaw::Form(
            "write a set of characters as [0-9], and its opposite as [!0-9]",
        ));
    }
    let first = if text.starts_with("[!") { 2 } else { 1 };
    let close = text.match_indices(']').find(|(at, _)| *at > first);
    let (at, _) = close.ok_or(Flaw::Form("its `[` is not closed"))?;
    Ok(&text[..=at])
}

/// A character that `class` matches, and a letter or digit if there is one.
fn member(class: &str) -> Result<char, Flaw> {
    let pattern = Pattern::new(class).map_err(|error| Flaw::Form(error.msg))?;
    let usual = ['0'..='9', 'a'..='z', 'A'..='Z'].into_iter().flatten();
    usual
        .chain(['_', '-', 'é'])
        .chain(class.chars().skip(1).take(16))
        .find(|c| pattern.matches(c.encode_utf8(&mut [0; 4])))
        .ok_or(Flaw::Form(
            "its `[...]` holds no character; a range runs from low to high",
        ))
}

/// Rejects the syntax of regexes, shells and ignore files, which a glob would take literally.
fn check_syntax(literals: &str) -> Result<(), Flaw> {
    const REGEX: [&str; 10] = ["\\", "|", ".+", "]+", ")+", ")?", "(?", "(.*", "-.*", "_.*"];
    if literals.starts_with('^') {
        return Err(Flaw::RegexSyntax("^"));
    }
    if literals.ends_with('$') {
        return Err(Flaw::RegexSyntax("$"));
    }
    if let Some(syntax) = REGEX.into_iter().find(|syntax| literals.contains(syntax)) {
        return Err(Flaw::RegexSyntax(syntax));
    }
    let names_a_variable =
        |after: &str| after.starts_with(|c: char| c.is_ascii_uppercase() || "{(".contains(c));
    if literals.split('$').skip(1).any(names_a_variable) {
        return Err(Flaw::Form("variables are not expanded"));
    }
    if literals.starts_with('!') || literals.contains("!(") {
        return Err(Flaw::Form(
            "`!` does not exclude anything here; list only what should match",
        ));
    }
    if literals.starts_with(['"', '\'', '`', '“', '‘']) {
        return Err(Flaw::Form("it has quotes inside its quotes"));
    }
    Ok(())
}
