//! git's effective config, as git itself lists it.

use super::porcelain::{self, Entry};

/// In rising order of precedence. Values may hold tokens, so this is never printed.
#[derive(Default)]
pub(crate) struct Config(Vec<Entry>);

impl Config {
    pub fn parse(listing: &[u8]) -> Self {
        Self(porcelain::config(listing))
    }

    pub fn last(&self, key: &str) -> Option<&Entry> {
        self.0.iter().rfind(|entry| entry.key == key)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.last(key)?.value.as_deref()
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        Some(self.last(key)?.value.as_deref().is_none_or(is_true))
    }

    /// Each `SECTION.SUBSECTION.NAME`, as its subsection and value.
    pub fn each<'a>(
        &'a self,
        section: &'a str,
        name: &'a str,
    ) -> impl DoubleEndedIterator<Item = (&'a str, &'a str)> {
        self.0.iter().filter_map(move |entry| {
            let (subsection, last) = entry
                .key
                .strip_prefix(section)?
                .strip_prefix('.')?
                .rsplit_once('.')?;
            (last == name).then(|| (subsection, entry.value.as_deref().unwrap_or_default()))
        })
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.0.iter()
    }
}

pub(crate) fn is_true(value: &str) -> bool {
    let digits = value
        .trim()
        .trim_start_matches(['+', '-'])
        .trim_start_matches("0x")
        .trim_end_matches(['k', 'm', 'g', 'K', 'M', 'G']);
    !["false", "no", "off"]
        .iter()
        .any(|word| value.eq_ignore_ascii_case(word))
        && !digits.bytes().all(|digit| digit == b'0')
}
