//! Characters that come with text pasted from a web page or a word processor, and that nobody sees by looking.

use super::Flaw;

/// Whether `text` has only ASCII letters, digits and `others`. Every shim reads the policy, so the usual plain
/// text skips the checks that it cannot fail.
pub(super) fn is_plain(text: &str, others: &[u8]) -> bool {
    text.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || others.contains(&byte))
}

/// Rejects controls, zero-width and direction marks, and every space but the ASCII ones.
pub(super) fn check_visible(text: &str) -> Result<(), Flaw> {
    let is_invisible = |&(before, c): &(char, char)| match c {
        ' ' | '\t' | '\n' | '\r' => false,
        // Emoji, and words in Persian, Japanese and other scripts, have these by right.
        '\u{200c}' | '\u{200d}' | '\u{3000}' | '\u{e0000}'..='\u{e007f}' => before.is_ascii(),
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{180e}' | '\u{3164}' | '\u{feff}' => true,
        '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' => true,
        _ => c.is_control() || c.is_whitespace(),
    };
    let mut pairs = [' '].into_iter().chain(text.chars()).zip(text.chars());
    match pairs.find(is_invisible).map(|(_, c)| c) {
        Some('\u{8}') => Err(Flaw::Backspace),
        Some(c) => Err(Flaw::Invisible(c)),
        None => Ok(()),
    }
}

/// Rejects the dashes, quotes, ellipsis and full-width forms that stand in for ASCII punctuation.
pub(super) fn check_punctuation(text: &str) -> Result<(), Flaw> {
    if text.is_ascii() {
        return Ok(());
    }
    let is_typographic = |c: &char| {
        matches!(
            c,
            '\u{2010}'..='\u{2015}' | '‘'..='‟' | '…' | '«' | '»' | '⁄' | '−' | '∕' | '∗' | '！'..='～'
        )
    };
    text.chars()
        .find(is_typographic)
        .map_or(Ok(()), |c| Err(Flaw::Typographic(c)))
}
