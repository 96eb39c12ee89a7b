//! The text of a `[[deny]]` rule's `command` and `args`. The shims check both against the tools' grammars.

use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Hir, HirKind, Look};

use super::Flaw;
use super::characters::{check_punctuation, check_visible, is_plain};

/// Splits a `command` into words. They are compared literally, so what a shell would interpret has to be quoted.
pub(super) fn command_words(text: &str) -> Result<Vec<String>, Flaw> {
    let words = shlex::split(text).ok_or(Flaw::Form("it has an open quote"))?;
    if is_plain(text, b" -_/:=") {
        return Ok(words);
    }
    words.iter().try_for_each(|word| check_visible(word))?;
    for (number, line) in unquoted(text).trim().lines().enumerate() {
        let mut words = line
            .split_whitespace()
            .take_while(|word| !word.starts_with('#'));
        if number > 0 && matches!(words.clone().next(), Some("git" | "gh" | "npm" | "npx")) {
            return Err(Flaw::Form("give each command a [[deny]] of its own"));
        }
        words.try_for_each(check_unquoted)?;
    }
    Ok(words)
}

/// Shell text with `_` in place of each quoted or escaped character.
fn unquoted(text: &str) -> String {
    let (mut quote, mut escaped) = (None, false);
    let hide = |c| {
        match (c, quote) {
            _ if escaped => escaped = false,
            ('\\', None | Some('"')) => escaped = true,
            ('\'' | '"', None) => quote = Some(c),
            (_, None) => return c,
            (_, Some(open)) => quote = Some(open).filter(|open| *open != c),
        }
        '_'
    };
    text.chars().map(hide).collect()
}

fn check_unquoted(word: &str) -> Result<(), Flaw> {
    check_punctuation(word)?;
    // People type these without quotes, and the tools get them as typed.
    let is_refspec = word
        .split_once(':')
        .is_some_and(|(from, to)| from.contains('*') && to.contains('*'));
    let is_query_or_field = word.contains('=');
    let is_list = word.contains(',');
    let is_placeholder = word == "..." || word.starts_with("~/");
    let is_syntax = |c: &char| match c {
        '|' | ';' | '<' | '>' | '(' | ')' | '$' | '`' => true,
        '*' => !is_refspec,
        '?' | '&' | '[' => !is_query_or_field,
        '{' => is_list,
        '.' | '~' => is_placeholder,
        _ => false,
    };
    word.chars()
        .find(is_syntax)
        .map_or(Ok(()), |c| Err(Flaw::ShellSyntax(c)))
}

/// The checks of `args` that need no regex parser, and so are made each time the policy is read.
pub(super) fn check_args(text: &str) -> Result<(), Flaw> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return Ok(());
    }
    // A rule may look for an odd character on purpose: by itself, or in brackets.
    if !text.contains(|c: char| c.is_ascii_alphanumeric()) {
        return Ok(());
    }
    let outside_brackets = text
        .split('[')
        .map(|part| part.rsplit(']').next().unwrap_or(part));
    for part in outside_brackets {
        check_visible(part)?;
        if !text.contains(' ') {
            check_punctuation(part)?;
        }
    }
    Ok(())
}

pub(super) fn compile_args(text: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(text).size_limit(1 << 20).build()
}

/// Rejects a valid regex that no argument can match.
pub(super) fn check_satisfiable(text: &str) -> Result<(), Flaw> {
    match ParserBuilder::new().utf8(false).build().parse(text) {
        Ok(regex) if !can_match(&regex) => Err(Flaw::Form(
            "it needs text before a `^` or after a `$`, or a character from an empty set; write a literal `$` as `[$]`",
        )),
        _ => Ok(()),
    }
}

/// The parser's limit on nesting bounds the recursion.
fn can_match(regex: &Hir) -> bool {
    match regex.kind() {
        HirKind::Empty | HirKind::Look(_) | HirKind::Literal(_) => true,
        HirKind::Class(class) => !class.is_empty(),
        HirKind::Repetition(repeated) => repeated.min == 0 || can_match(&repeated.sub),
        HirKind::Capture(group) => can_match(&group.sub),
        HirKind::Alternation(choices) => choices.iter().any(can_match),
        HirKind::Concat(parts) => {
            let takes_text = |part: &Hir| matches!(part.properties().minimum_len(), Some(1..));
            let is_start = |part: &Hir| part.properties().look_set_prefix().contains(Look::Start);
            let is_end = |part: &Hir| part.properties().look_set_suffix().contains(Look::End);
            let mut after_text = parts.iter().skip_while(|part| !takes_text(part)).skip(1);
            let mut after_end = parts.iter().skip_while(|part| !is_end(part)).skip(1);
            parts.iter().all(can_match) && !after_text.any(is_start) && !after_end.any(takes_text)
        }
    }
}
