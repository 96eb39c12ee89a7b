//! Makes any text safe to print, and hides none of it. Masking secrets is the job of [`crate::mask`].

use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;

/// One argument or path on one line, quoted as a shell would need it.
pub fn quote(text: impl AsRef<OsStr>) -> String {
    let text = escape(text);
    let is_plain = |c: char| c.is_alphanumeric() || "%*+,-./:=@^_{}~".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text;
    }
    match shlex::try_quote(&text) {
        Ok(quoted) => quoted.into_owned(),
        Err(_) => text,
    }
}

/// The text as one line that can neither move the cursor nor change the direction of writing.
pub fn escape(text: impl AsRef<OsStr>) -> String {
    let mut escaped = String::new();
    for c in decode(text.as_ref()).chars() {
        let reorders = matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// The text with `\xNN` for each byte that is not UTF-8.
pub fn decode(text: &OsStr) -> String {
    let mut decoded = String::new();
    for chunk in text.as_bytes().utf8_chunks() {
        decoded += chunk.valid();
        for byte in chunk.invalid() {
            let _ = write!(decoded, "\\x{byte:02x}");
        }
    }
    decoded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_on_its_line() {
        assert_eq!(
            escape("a\nai-sandbox: \x1b[2J\u{202e}é"),
            r"a\nai-sandbox: \u{1b}[2J\u{202e}é"
        );
        assert_eq!(escape(OsStr::from_bytes(b"a\xff")), r"a\xff");
        assert_eq!(quote("two words"), "'two words'");
        assert_eq!(quote(""), "''");
    }

    #[test]
    fn nothing_is_hidden() {
        let option = "--secret=GH_TOKEN=elsewhere.test";
        assert_eq!(quote(option), option);
    }
}
