//! Takes secrets out of replies as they stream by.
//!
//! A secret is overwritten with as many `x`, so every length in the reply stays right.

use std::io;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use bytes::{Buf, Bytes, BytesMut};
use memchr::memmem::Finder;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const MASK: u8 = b'x';
/// The starts of the fields in which a forge hands out a token as part of an everyday reply. Their values are masked.
/// GitHub's token clones a repository, and GitLab's registers a runner, which then gets CI's secrets.
const TOKEN_FIELDS: [&str; 2] = [r#""temp_clone_token":"#, r#""runners_token":"#];
/// The most bytes that such a field takes, with its name.
const MAX_TOKEN_FIELD: usize = 160;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// A secret as the gateway writes it into a URL. A host may send that back, so it is one of the spellings.
pub(crate) fn in_url(secret: &str) -> String {
    utf8_percent_encode(secret, RESERVED).to_string()
}

/// The spellings to look for.
pub(crate) struct Patterns {
    spellings: Vec<Finder<'static>>,
    token_fields: [Finder<'static>; TOKEN_FIELDS.len()],
    /// The bytes that a spelling can have.
    alphabet: [bool; 256],
    /// The most bytes that a match can span.
    span: usize,
}

impl Patterns {
    /// Covers each secret as it is, escaped for a URL or for JSON, and at any place in base64 text.
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let mut spellings = Vec::new();
        for secret in secrets {
            let json = secret.replace('\\', r"\\").replace('"', "\\\"");
            spellings.extend([
                secret.to_owned(),
                in_url(secret),
                json.replace('/', r"\/"),
                json,
            ]);
            for engine in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
                for shift in 0..3 {
                    let text = engine.encode([&[0; 2][..shift], secret.as_bytes()].concat());
                    // Only the digits that depend on the secret alone.
                    let digits = (shift * 4).div_ceil(3)..(shift + secret.len()) * 4 / 3;
                    spellings.push(text[digits].to_owned());
                }
            }
        }
        spellings.sort();
        spellings.dedup();
        let mut alphabet = [false; 256];
        let usual =
            (0..=u8::MAX).filter(|byte| byte.is_ascii_alphanumeric() || b"%+-./=_~".contains(byte));
        for byte in usual.chain(spellings.iter().flat_map(|spelling| spelling.bytes())) {
            alphabet[usize::from(byte)] = true;
        }
        let lengths = spellings.iter().map(String::len);
        let finder = |spelling: &String| Finder::new(spelling).into_owned();
        Self {
            span: lengths.fold(MAX_TOKEN_FIELD, usize::max),
            spellings: spellings.iter().map(finder).collect(),
            token_fields: TOKEN_FIELDS.map(Finder::new),
            alphabet,
        }
    }

    pub fn mask(&self, bytes: &mut [u8]) {
        for spelling in &self.spellings {
            let mut from = 0;
            while let Some(at) = spelling.find(&bytes[from..]) {
                from += at + spelling.needle().len();
                bytes[from - spelling.needle().len()..from].fill(MASK);
            }
        }
    }

    fn mask_token_fields(&self, bytes: &mut [u8]) {
        for field in &self.token_fields {
            let (mut from, name_length) = (0, field.needle().len());
            while let Some(at) = field.find(&bytes[from..]) {
                from += at + name_length;
                let rest = bytes[from..].iter_mut().take(MAX_TOKEN_FIELD - name_length);
                let mut value = rest.skip_while(|byte| **byte == b' ');
                if value.next().is_some_and(|quote| *quote == b'"') {
                    for byte in value.take_while(|byte| **byte != b'"') {
                        *byte = MASK;
                    }
                }
            }
        }
    }
}

/// What a scrubber looks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Search {
    Secrets,
    /// Also the values of [`TOKEN_FIELDS`].
    SecretsAndTokenFields,
}

/// Masks one stream of chunks.
pub(crate) struct Scrubber {
    patterns: Arc<Patterns>,
    /// The end of what has passed, and then what is held back.
    tail: Vec<u8>,
    held: usize,
    search: Search,
}

impl Scrubber {
    pub fn new(patterns: Arc<Patterns>, search: Search) -> Self {
        Self {
            patterns,
            tail: Vec::new(),
            held: 0,
            search,
        }
    }

    /// What can be passed on now. A word at the end is held back, since the next chunk may complete a secret.
    /// That is so for any word: if it depended on the secret, a client could guess the secret letter by letter.
    pub fn push(&mut self, chunk: &[u8]) -> Bytes {
        let Patterns { alphabet, span, .. } = &*self.patterns;
        let passed = self.tail.len() - self.held;
        let mut bytes = BytesMut::with_capacity(self.tail.len() + chunk.len());
        bytes.extend_from_slice(&self.tail);
        bytes.extend_from_slice(chunk);
        self.patterns.mask(&mut bytes);
        if self.search == Search::SecretsAndTokenFields {
            self.patterns.mask_token_fields(&mut bytes);
        }
        self.tail = bytes[bytes.len().saturating_sub(*span)..].to_vec();
        bytes.advance(passed);
        let end = bytes.iter().rev().take(*span);
        self.held = end.take_while(|byte| alphabet[usize::from(**byte)]).count();
        bytes.truncate(bytes.len() - self.held);
        bytes.freeze()
    }

    /// What is held back, at the end of a message.
    pub fn finish(&mut self) -> Bytes {
        let rest = Bytes::copy_from_slice(&self.tail[self.tail.len() - self.held..]);
        self.held = 0;
        rest
    }
}

/// Searches all that is written to it for secrets.
pub(crate) struct Detector {
    patterns: Arc<Patterns>,
    /// The last bytes, in which a secret may have begun.
    tail: Vec<u8>,
    count: u64,
    has_found: bool,
}

impl Detector {
    pub fn new(patterns: Arc<Patterns>) -> Self {
        Self {
            patterns,
            tail: Vec::new(),
            count: 0,
            has_found: false,
        }
    }

    pub fn has_found(&self) -> bool {
        self.has_found
    }

    /// The number of bytes that it has seen.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Whether it has seen enough to have found any secret that begins in the first `count` bytes.
    pub fn has_cleared(&self, count: u64) -> bool {
        self.count >= count + self.patterns.span as u64
    }
}

impl io::Write for Detector {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = [&self.tail, bytes].concat();
        let mut spellings = self.patterns.spellings.iter();
        self.has_found |= spellings.any(|spelling| spelling.find(&text).is_some());
        self.tail = text[text.len().saturating_sub(self.patterns.span)..].to_vec();
        self.count += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    const SECRET: &str = "made+up/Secret123";

    fn scrubber() -> Scrubber {
        Scrubber::new(
            Arc::new(Patterns::new([SECRET])),
            Search::SecretsAndTokenFields,
        )
    }

    fn scrubbed(text: &str, chunk_size: usize) -> String {
        let mut scrubber = scrubber();
        let mut out: Vec<u8> = text
            .as_bytes()
            .chunks(chunk_size)
            .flat_map(|chunk| scrubber.push(chunk))
            .collect();
        out.extend(scrubber.finish());
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn a_secret_is_masked_wherever_the_chunks_end() {
        let filler = "a".repeat(400);
        let text = format!(
            r#"{filler}{SECRET} made%2Bup%2FSecret123 {{"temp_clone_token": "AB12","runners_token":"GR-1","b":"made"}} {SECRET}"#
        );
        let [short, long] = [17, 21].map(|length| "x".repeat(length));
        let expected = format!(
            r#"{filler}{short} {long} {{"temp_clone_token": "xxxx","runners_token":"xxxx","b":"made"}} {short}"#
        );
        for chunk_size in 1..=text.len() {
            assert_eq!(scrubbed(&text, chunk_size), expected, "{chunk_size}");
        }
    }

    #[test]
    fn a_secret_is_masked_at_any_place_in_base64() {
        for user in ["", "a", "ab", "x-access-token"] {
            let masked = scrubbed(&STANDARD.encode(format!("{user}:{SECRET}!")), 5);
            assert!(masked.matches('x').count() >= 21, "{masked}");
        }
    }

    #[test]
    fn what_is_held_back_tells_nothing_and_is_never_an_event() {
        assert_eq!(
            scrubber().push(b"a made+up/Sec"),
            scrubber().push(b"a other+words")
        );
        assert_eq!(scrubber().push(b"data: made\n\n"), "data: made\n\n");
    }
}
