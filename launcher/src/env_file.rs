//! Parses `.env` files. It never expands `$NAME`: the agent may be able to write such a file, and must not
//! read the host's variables through it.

use std::fs;
use std::path::Path;

use crate::{LaunchError, Result};
use ai_sandbox_support::At;

pub(crate) fn read(file: &Path) -> Result<Vec<(String, String)>> {
    let error = |line, why| LaunchError::EnvFile {
        file: file.to_owned(),
        line,
        why,
    };
    let text = String::from_utf8(fs::read(file).at("read", file)?)
        .ok()
        .filter(|text| !text.contains('\0'));
    parse(&text.ok_or_else(|| error(1, "this is not UTF-8 text; save it as UTF-8"))?)
        .map_err(|(line, why)| error(line, why))
}

pub(crate) fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

/// Parses a file. An error gives the line number and the cause, but never the text, which may be a secret.
fn parse(text: &str) -> Result<Vec<(String, String)>, (usize, &'static str)> {
    let text = text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    let mut lines = (1..).zip(text.lines());
    let mut variables = Vec::new();
    while let Some((number, line)) = lines.next() {
        let line = line.trim_start();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let line = line
            .strip_prefix("export")
            .filter(|rest| rest.starts_with(char::is_whitespace))
            .unwrap_or(line);
        let (name, rest) = line.split_once('=').ok_or((
            number,
            "expected NAME=VALUE; to pass one of your own variables, use -e NAME",
        ))?;
        if !is_name(name.trim()) {
            return Err((number, "this is not a variable's name"));
        }
        let value = match rest.trim_start().chars().next() {
            Some(quote @ ('"' | '\'')) => {
                let more = lines.by_ref().map(|(_, line)| line);
                quoted(quote, [&rest.trim_start()[1..]].into_iter().chain(more))
                    .map_err(|why| (number, why))?
            }
            Some('“' | '‘' | '„') => {
                return Err((number, "this value is in curly quotes; use straight ones"));
            }
            _ => {
                let comment = rest
                    .match_indices('#')
                    .find(|(at, _)| rest[..*at].ends_with(char::is_whitespace));
                rest[..comment.map_or(rest.len(), |(at, _)| at)]
                    .trim()
                    .to_owned()
            }
        };
        variables.push((name.trim().to_owned(), value));
    }
    Ok(variables)
}

/// Parses a quoted value, which may span several lines.
fn quoted<'a>(quote: char, lines: impl Iterator<Item = &'a str>) -> Result<String, &'static str> {
    let mut value = String::new();
    for line in lines {
        let mut letters = line.chars();
        while let Some(letter) = letters.next() {
            match letter {
                _ if letter == quote => {
                    let rest = letters.as_str().trim();
                    return if rest.is_empty() || rest.starts_with('#') {
                        Ok(value)
                    } else {
                        Err("there is more text after the closing quote")
                    };
                }
                '\\' if quote == '"' => match letters.next() {
                    Some('n') => value.push('\n'),
                    Some(escaped @ ('"' | '\\' | '$')) => value.push(escaped),
                    other => value.extend(['\\'].into_iter().chain(other)),
                },
                _ => value.push(letter),
            }
        }
        value.push('\n');
    }
    Err("this value's quote is never closed")
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn files_as_people_write_them() {
        let text = "\u{feff}# keys\r\nexport A=1 # one\r\n\r\n B = 'x #y' \r\nC=\"a\\\"b\\n\r\nc\"\r\nD=$HOME#z\r\nE=";
        let expected = [
            ("A", "1"),
            ("B", "x #y"),
            ("C", "a\"b\n\nc"),
            ("D", "$HOME#z"),
            ("E", ""),
        ];
        assert_eq!(
            parse(text).unwrap(),
            expected.map(|(name, value)| (name.to_owned(), value.to_owned()))
        );
    }

    #[test]
    fn a_mistake_gives_its_line() {
        for text in [
            "A=1\nB",
            "A=1\nB=\"open\nC=2",
            "A=1\nB C=2",
            "A=1\nB='x'y",
            "A=1\nB=“x”",
        ] {
            assert_eq!(parse(text).unwrap_err().0, 2, "{text}");
        }
    }
}
