//! Reads npm's arguments as nopt does: one table for the whole line, and the first operand is the command.

use std::collections::VecDeque;

use ai_sandbox_denylist::Tool;
use ai_sandbox_denylist::grammar::{Grammar, Setting};
use ai_sandbox_evaluate::Invocation;

use crate::readings::split_text_value;

/// What this version of npm would run; `None` for help, `--version` or an unknown command.
pub fn parse(grammar: &Grammar, args: &[String]) -> Option<Invocation> {
    let mut invocation = options_and_operands(grammar, args);
    if invocation.operands.is_empty() || invocation.any_on(&["usage", "version", "versions"]) {
        return None;
    }
    invocation.command = find_command(grammar, invocation.operands.remove(0).to_str()?)?;
    Some(invocation)
}

/// The result of nopt alone, with the command's word still among the operands.
pub fn options_and_operands(grammar: &Grammar, args: &[String]) -> Invocation {
    let mut invocation = Invocation::new(Tool::Npm, "");
    let mut rest: VecDeque<&str> = args.iter().map(String::as_str).collect();
    while let Some(word) = rest.pop_front() {
        if ends_options(word) {
            invocation.operands.extend(rest.drain(..).map(Into::into));
        } else if word.len() < 2 || !word.starts_with('-') {
            invocation.operands.push(word.into());
        } else {
            // The value becomes a word of its own, which a boolean leaves behind as an operand.
            let (name, value) = split_text_value(word);
            put_back(&mut rest, value.into_iter());
            let name = name.trim_start_matches('-');
            match expand_shorthand(grammar, name) {
                Some(words) => put_back(&mut rest, words.into_iter()),
                None => option(grammar, name, value.is_some(), &mut rest, &mut invocation),
            }
        }
    }
    invocation
}

/// Makes `words` the next to be read.
pub(super) fn put_back<'a>(
    rest: &mut VecDeque<&'a str>,
    words: impl DoubleEndedIterator<Item = &'a str>,
) {
    words.rev().for_each(|word| rest.push_front(word));
}

fn option(
    grammar: &Grammar,
    mut name: &str,
    had_value: bool,
    rest: &mut VecDeque<&str>,
    invocation: &mut Invocation,
) {
    let mut negated = None;
    while let Some(positive) = strip_prefix_in_any_case(name, "no-") {
        negated = Some(negated != Some(true));
        name = positive;
    }
    let setting = unabbreviate(grammar.settings, |setting| setting.name, name);
    let types = setting.map_or(&[][..], |setting| setting.types);
    let next = rest.front().copied();
    let is_boolean = negated.is_some()
        || types.contains(&"Boolean")
        || (setting.is_none() && !had_value)
        || (next == Some("false") && types.contains(&"null"));

    let (on, value) = match next {
        Some(truth @ ("true" | "false")) if is_boolean => {
            rest.pop_front();
            ((truth == "true") != (negated == Some(true)), None)
        }
        Some(word)
            if is_boolean && setting.is_some_and(|setting| boolean_also_takes(setting, word)) =>
        {
            (word != "null", rest.pop_front())
        }
        _ if is_boolean => (negated != Some(true), None),
        Some(word) if ends_options(word) => (true, None),
        Some(word) if types == ["String"] && looks_like_option(word) => (true, Some("")),
        _ => (true, rest.pop_front()),
    };
    if let Some(setting) = setting {
        invocation.give(setting.name, on, value.map(str::as_bytes));
    }
}

/// Whether an option of mixed type, read as a boolean, takes `word` as its value all the same.
fn boolean_also_takes(setting: &Setting, word: &str) -> bool {
    let dashes = word.len() - word.trim_start_matches('-').len();
    let accepts = |kind: &&str| match *kind {
        "null" => word == "null",
        "Number" => is_number(word),
        "String" => dashes != 1 || word == "-",
        literal => literal.strip_prefix('=') == Some(word),
    };
    setting.types.len() > 1 && !word.is_empty() && setting.types.iter().any(accepts)
}

/// Whether JavaScript's `Number(text)` is a number.
pub(super) fn is_number(text: &str) -> bool {
    let text = trim(text);
    let in_radix = |prefix: &str, radix| {
        let digits = strip_prefix_in_any_case(text, prefix);
        digits.is_some_and(|digits| !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix)))
    };
    text.is_empty()
        || matches!(text, "Infinity" | "+Infinity" | "-Infinity")
        || (text.parse::<f64>().is_ok() && text.contains(|c: char| c.is_ascii_digit()))
        || in_radix("0x", 16)
        || in_radix("0o", 8)
        || in_radix("0b", 2)
}

fn strip_prefix_in_any_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// JavaScript's white space has the byte order mark in it, and lacks the next-line control.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c == '\u{feff}' || (c.is_whitespace() && c != '\u{85}'))
}

fn ends_options(word: &str) -> bool {
    word.len() >= 2 && word.bytes().all(|byte| byte == b'-')
}

fn looks_like_option(word: &str) -> bool {
    let name = word.trim_start_matches('-');
    !name.is_empty() && matches!(word.len() - name.len(), 1 | 2)
}

fn expand_shorthand(grammar: &Grammar, name: &str) -> Option<Vec<&'static str>> {
    if grammar.setting(name).is_some() {
        return None;
    }
    if let Some(words) = shorthand(grammar, name) {
        return Some(words.to_vec());
    }
    let letters = name
        .chars()
        .map(|letter| shorthand(grammar, letter.encode_utf8(&mut [0; 4])));
    if let Some(bundle) = letters.collect::<Option<Vec<_>>>() {
        return Some(bundle.concat());
    }
    if unabbreviate(grammar.settings, |setting| setting.name, name).is_some() {
        return None;
    }
    unabbreviate(grammar.shorthands, |shorthand| shorthand.name, name)
        .map(|found| found.words.to_vec())
}

pub(super) fn shorthand(grammar: &Grammar, name: &str) -> Option<&'static [&'static str]> {
    let mut shorthands = grammar.shorthands.iter();
    Some(shorthands.find(|shorthand| shorthand.name == name)?.words)
}

/// The command that `word` names by its name, an alias, or an abbreviation of either.
pub(super) fn find_command(grammar: &Grammar, word: &str) -> Option<&'static str> {
    let mut dashed = String::new();
    for letter in word.chars() {
        dashed.extend(letter.is_ascii_uppercase().then_some('-'));
        dashed.push(letter.to_ascii_lowercase());
    }
    let spellings = grammar.commands.iter().flat_map(|command| {
        let spellings = [&command.name].into_iter().chain(command.aliases);
        spellings.map(|spelling| (*spelling, command.name))
    });
    unabbreviate(spellings, |(spelling, _)| spelling, &dashed).map(|(_, name)| name)
}

/// The item with this name, or else the only one whose name begins with it.
fn unabbreviate<T>(
    items: impl IntoIterator<Item = T>,
    name: impl Fn(&T) -> &'static str,
    typed: &str,
) -> Option<T> {
    let is_candidate = |item: &T| name(item).starts_with(typed);
    let mut candidates: Vec<T> = items.into_iter().filter(is_candidate).collect();
    match candidates.iter().position(|item| name(item) == typed) {
        Some(exact) => Some(candidates.swap_remove(exact)),
        None if candidates.len() == 1 => candidates.pop(),
        None => None,
    }
}
