//! A form in parts. Parsers differ on all but its plainest shape, so only that is read.

use bstr::ByteSlice;

use super::Result;
use super::fields::Fields;
use crate::unknown::Unknown;

const NOT_PLAIN: Unknown = Unknown::Unknowable("servers differ on how to read its multipart body");

/// Adds each part to `fields`. `kind` is the value of `Content-Type`.
pub(super) fn read(fields: &mut Fields, kind: &str, body: &[u8]) -> Result<()> {
    let delimiter = format!("--{}", boundary(kind).ok_or(NOT_PLAIN)?);
    let mut pieces = body.split_str(&delimiter);
    let preamble = pieces.next().unwrap_or_default();
    if !preamble.is_empty() && preamble != b"\r\n" {
        return Err(NOT_PLAIN);
    }
    while let Some(piece) = pieces.next() {
        if piece.trim_ascii_end() == b"--" && pieces.next().is_none() {
            return Ok(());
        }
        let (name, value) = part(piece).ok_or(NOT_PLAIN)?;
        fields.add_from_form(name, &value.to_str_lossy())?;
    }
    Err(NOT_PLAIN)
}

fn boundary(kind: &str) -> Option<&str> {
    if kind.to_ascii_lowercase().matches("boundary=").count() != 1 {
        return None;
    }
    let mut parameters = kind.split(';');
    let value = parameters.find_map(|it| it.trim_start().strip_prefix("boundary="))?;
    plain_word(value, "'+_-.=/")
}

/// The name and the value of what lies between two delimiters.
fn part(piece: &[u8]) -> Option<(&str, &[u8])> {
    let piece = piece.strip_prefix(b"\r\n")?.strip_suffix(b"\r\n")?;
    let (head, value) = piece.split_once_str("\r\n\r\n")?;
    let head = head.to_str().ok()?;
    let mut name = None;
    for line in head.split("\r\n") {
        let (header, value) = line.split_once(':')?;
        let lower = value.trim().to_ascii_lowercase();
        // Rack finds a header's name anywhere in the head, even within a value.
        let has_header = ["content-disposition:", "content-id:", "content-type:"]
            .iter()
            .any(|name| lower.contains(name));
        if line.contains(['\r', '\n']) || has_header {
            return None;
        }
        match header.to_ascii_lowercase().as_str() {
            "content-disposition" if name.is_none() => name = Some(field_name(value)?),
            "content-type" if !lower.contains(';') || is_utf8(&lower) => {}
            "content-transfer-encoding" if lower == "binary" || lower == "8bit" => {}
            "content-length" if lower.parse::<u64>().is_ok() => {}
            _ => return None,
        }
    }
    Some((name?, value))
}

fn is_utf8(kind: &str) -> bool {
    kind.split(';')
        .skip(1)
        .all(|it| it.trim() == "charset=utf-8")
}

/// The name in `form-data; name="NAME"`, after which only a file's name may come.
fn field_name(disposition: &str) -> Option<&str> {
    let mut parameters = disposition.split(';').map(str::trim);
    if parameters.next()? != "form-data" {
        return None;
    }
    let name = plain_word(parameters.next()?.strip_prefix("name=")?, "_-.[]")?;
    parameters
        .all(|it| it.starts_with("filename"))
        .then_some(name)
}

/// A value without its quotes, if it has only letters, digits and these marks.
fn plain_word<'a>(value: &'a str, marks: &str) -> Option<&'a str> {
    let word = match value.strip_prefix('"') {
        Some(quoted) => quoted.strip_suffix('"')?,
        None => value,
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || marks.contains(c);
    (!word.is_empty() && word.chars().all(is_plain)).then_some(word)
}
