//! Parses `.env` files. It never expands `$NAME`: the agent may be able to write such a file, and must not
//! read the host's variables through it.

use std::fs;
use std::path::Path;

use ai_sandbox_support::At;

use super::values::Variable;
use crate::{LaunchError, Result};

pub(super) fn read(file: &Path) -> Result<Vec<(String, String)>> {
    let error = |line, why| LaunchError::EnvFile {
        file: file.to_owned(),
        line,
        why,
    };
    match String::from_utf8(fs::read(file).at("read", file)?) {
        Ok(text) if !text.contains('\0') => parse(&text).map_err(|(line, why)| error(line, why)),
        _ => Err(error(1, "this is not UTF-8 text; save it as UTF-8")),
    }
}

/// One line of a file, or the several that a quoted value spans.
pub(super) struct Line {
    pub number: usize,
    pub text: String,
    /// The name and the value, of which a comment has none. An error never quotes the text, which may be a secret.
    pub variable: Result<Option<(String, String)>, &'static str>,
}

/// Parses a file. An error gives the line number and the cause.
fn parse(text: &str) -> Result<Vec<(String, String)>, (usize, &'static str)> {
    let variable = |line: Line| line.variable.map_err(|why| (line.number, why)).transpose();
    lines(text).into_iter().filter_map(variable).collect()
}

pub(super) fn lines(text: &str) -> Vec<Line> {
    let text = text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    let (mut rest, mut lines) = ((1..).zip(text.lines()), Vec::new());
    while let Some((number, first)) = rest.next() {
        let mut text = first.to_owned();
        let more = rest.by_ref().map(|(_, line)| line);
        let variable = variable(first, more.inspect(|line| text.extend(["\n", line])));
        lines.push(Line {
            number,
            text,
            variable,
        });
    }
    lines
}

/// Parses a line. It takes `more` of them until a quote is closed.
fn variable<'a>(
    line: &'a str,
    more: impl Iterator<Item = &'a str>,
) -> Result<Option<(String, String)>, &'static str> {
    let line = line.trim_start();
    if line.is_empty() || line.starts_with('#') {
        return Ok(None);
    }
    let line = match line.split_once(char::is_whitespace) {
        Some(("export", rest)) => rest,
        _ => line,
    };
    let (name, rest) = line
        .split_once('=')
        .ok_or("expected NAME=VALUE; to pass one of your own variables, use -e NAME")?;
    if !Variable::is_name(name.trim()) {
        return Err("this is not a variable's name");
    }
    let value = match rest.trim_start().chars().next() {
        Some(quote @ ('"' | '\'')) => {
            quoted(quote, [&rest.trim_start()[1..]].into_iter().chain(more))?
        }
        Some('“' | '‘' | '„') => {
            return Err("this value is in curly quotes; use straight ones");
        }
        _ => without_comment(rest).trim().to_owned(),
    };
    Ok(Some((name.trim().to_owned(), value)))
}

/// An unquoted value, up to the first `#` that follows white space.
fn without_comment(value: &str) -> &str {
    let mut heads = value.match_indices('#').map(|(at, _)| &value[..at]);
    let head = heads.find(|head| head.ends_with(char::is_whitespace));
    head.unwrap_or(value)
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
