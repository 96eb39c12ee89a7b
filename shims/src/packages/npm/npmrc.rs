//! Reads one setting from the text of an `.npmrc`, by the rules of npm's ini dialect.

use std::env;

use super::parse::trim;

/// The last top-level value of `key`, with `${NAME}` filled in. A bare key, or an empty value, is `true`.
pub fn setting(text: &str, key: &str) -> Option<String> {
    let lines = text
        .split(['\r', '\n'])
        .filter(|line| !trim(line).starts_with([';', '#']));
    let top_level = lines.take_while(|line| !(line.starts_with('[') && trim(line).ends_with(']')));
    let mut found = None;
    for line in top_level {
        let (name, value) = line.split_once('=').unwrap_or((line, ""));
        let name = fill(&unquote(name));
        if name == key {
            found = Some(unquote(value));
        } else if name.strip_suffix("[]") == Some(key) {
            // To JavaScript a list is true, whatever it holds.
            return Some("true".to_owned());
        }
    }
    found.as_deref().map(interpret)
}

/// What npm makes of a value from a file or a variable.
pub(super) fn interpret(value: &str) -> String {
    match trim(value) {
        "" => "true".to_owned(),
        text => fill(text),
    }
}

fn unquote(text: &str) -> String {
    let text = trim(text);
    let within = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    if let Some(json) = within('\'').or(within('"').map(|_| text)) {
        return match serde_json::from_str(json) {
            Ok(serde_json::Value::String(decoded)) => decoded,
            _ => json.to_owned(),
        };
    }
    let mut plain = String::new();
    let mut letters = text.chars().peekable();
    while let Some(letter) = letters.next().filter(|letter| !matches!(letter, ';' | '#')) {
        let escaped = letters.next_if(|next| letter == '\\' && matches!(next, '\\' | ';' | '#'));
        plain.push(escaped.unwrap_or(letter));
    }
    trim(&plain).to_owned()
}

/// How many bytes [`fill`] would put in.
pub(super) fn size_of_variables(text: &str) -> usize {
    let pieces = text.split("${").skip(1);
    let names = pieces.filter_map(|piece| piece.split_once('}'));
    let values = names.filter_map(|(name, _)| env::var_os(name.trim_end_matches('?')));
    values.map(|value| value.len()).sum()
}

/// Replaces `${NAME}` if the variable is set, and `${NAME?}` in any case.
pub(super) fn fill(text: &str) -> String {
    let mut pieces = text.split("${");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_escaped = filled.ends_with('\\');
        if let Some((name, rest)) = piece.split_once('}')
            && !is_escaped
            && let Some(value) = variable(name)
        {
            filled.extend([&value, rest]);
        } else {
            filled.extend(["${", piece]);
        }
    }
    filled
}

/// The value of a variable. With `?` after its name, one that is not set is empty.
fn variable(name: &str) -> Option<String> {
    match env::var(name.trim_end_matches('?')) {
        Err(_) if name.ends_with('?') => Some(String::new()),
        value => value.ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_as_npm_does() {
        for (text, expected) in [
            ("dry-run=true", Some("true")),
            ("\u{feff}dry-run\r\n", Some("true")),
            ("dry-run = \"false\"", Some("false")),
            ("dry-run=true\ndry-run=0 ; off again", Some("0")),
            ("dry-run=${AI_SANDBOX_UNSET?}", Some("")),
            ("# dry-run=true", None),
            ("dry_run=true", None),
            ("[section]\ndry-run=true", None),
        ] {
            assert_eq!(setting(text, "dry-run").as_deref(), expected, "{text:?}");
        }
    }
}
