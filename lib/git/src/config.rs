//! git's effective config, as git itself lists it.

/// One setting of git's config.
pub struct Entry {
    /// The key, in lower case apart from a subsection.
    pub key: String,
    /// The value, or `None` for a bare key, which is true.
    pub value: Option<String>,
}

/// The settings, in rising order of precedence. Values may hold tokens, so this is never printed.
pub struct Config(Vec<Entry>);

impl Config {
    /// Reads the output of `config -z --list`.
    pub fn parse(listing: &[u8]) -> Self {
        let mut entries = Vec::new();
        for record in String::from_utf8_lossy(listing).split_terminator('\0') {
            let mut parts = record.splitn(2, '\n').map(str::to_owned);
            let (key, value) = (parts.next().unwrap_or_default(), parts.next());
            entries.push(Entry { key, value });
        }
        Self(entries)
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
            let rest = entry.key.strip_prefix(section)?.strip_prefix('.')?;
            let (subsection, last) = rest.rsplit_once('.')?;
            (last == name).then(|| (subsection, entry.value.as_deref().unwrap_or_default()))
        })
    }

    /// The name of each remote that has a URL. A name can come more than once.
    pub fn remotes(&self) -> impl Iterator<Item = &str> {
        let urls = self.each("remote", "url");
        let urls = urls.chain(self.each("remote", "pushurl"));
        urls.map(|(name, _)| name)
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.0.iter()
    }
}

/// Whether git reads a value as true.
pub fn is_true(value: &str) -> bool {
    let number = value.trim().trim_start_matches(['+', '-']);
    let digits = number.trim_start_matches("0x");
    let digits = digits.trim_end_matches(['k', 'm', 'g', 'K', 'M', 'G']);
    let is_no = ["false", "no", "off"].contains(&value.to_ascii_lowercase().as_str());
    !is_no && digits.bytes().any(|digit| digit != b'0')
}
