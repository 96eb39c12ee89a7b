//! Reads git's machine-readable output, and writes its quoted paths.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ai_sandbox_evaluate::loss::Blob;

pub(crate) const GITLINK: &str = "160000";
pub(crate) const SYMLINK: &str = "120000";
pub(crate) const ABSENT: &str = "000000";

/// One record of `status --porcelain=v2 -z --no-renames`.
#[derive(Debug, PartialEq, Eq)]
pub enum Change {
    Tracked {
        path: PathBuf,
        head: Blob,
        index: Blob,
        disk_mode: String,
        is_edited: bool,
    },
    Unmerged {
        path: PathBuf,
        is_submodule: bool,
        /// Our side. After `git stash pop`, it may be work that was only staged.
        ours: Blob,
    },
    Untracked {
        path: PathBuf,
        is_ignored: bool,
    },
}

impl Change {
    pub(crate) fn path(&self) -> &Path {
        let (Self::Tracked { path, .. }
        | Self::Unmerged { path, .. }
        | Self::Untracked { path, .. }) = self;
        path
    }
}

pub fn change(record: &[u8]) -> Option<Change> {
    match record.first()? {
        b'1' => {
            let ([_, states, _, head_mode, index_mode, disk_mode, head, index], path) =
                fields(record, b' ')?;
            let (head, index) = (Blob::new(head_mode, head), Blob::new(index_mode, index));
            Some(Change::Tracked {
                path,
                head,
                index,
                disk_mode: disk_mode.to_owned(),
                is_edited: !states.ends_with('.'),
            })
        }
        b'u' => {
            let (fields, path) = fields::<10>(record, b' ')?;
            Some(Change::Unmerged {
                path,
                is_submodule: fields[2].starts_with('S'),
                ours: Blob::new(fields[4], fields[8]),
            })
        }
        kind @ (b'?' | b'!') => Some(Change::Untracked {
            is_ignored: *kind == b'!',
            path: fields::<1>(record, b' ')?.1,
        }),
        _ => None,
    }
}

/// One record of `ls-files -s -z`. A conflict has one for each side.
pub(crate) fn index_entry(record: &[u8]) -> Option<(PathBuf, Blob)> {
    fields(record, b'\t').map(|([mode, id, _], path)| (path, Blob::new(mode, id)))
}

/// One record of `ls-tree -z`.
pub(crate) fn tree_entry(record: &[u8]) -> Option<(PathBuf, Blob)> {
    fields(record, b'\t').map(|([mode, _, id], path)| (path, Blob::new(mode, id)))
}

/// `N` fields parted by spaces, then `last_separator`, then a path.
pub fn fields<const N: usize>(
    mut record: &[u8],
    last_separator: u8,
) -> Option<([&str; N], PathBuf)> {
    let mut found = [""; N];
    for (at, field) in found.iter_mut().enumerate() {
        let separator = if at + 1 == N { last_separator } else { b' ' };
        let end = record.iter().position(|&byte| byte == separator)?;
        *field = str::from_utf8(&record[..end]).ok()?;
        record = &record[end + 1..];
    }
    Some((found, path(record)))
}

pub(crate) fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// One setting of git's config.
pub struct Entry {
    /// Lower case, apart from a subsection.
    pub key: String,
    /// `None` for a bare key, which is true.
    pub value: Option<String>,
}

/// The output of `config -z --list`.
pub fn config(listing: &[u8]) -> Vec<Entry> {
    let records = listing
        .split(|&byte| byte == 0)
        .filter(|record| !record.is_empty())
        .map(String::from_utf8_lossy);
    let entries = records.map(|entry| {
        let (key, value) = entry
            .split_once('\n')
            .map_or((&*entry, None), |(key, value)| (key, Some(value)));
        Entry {
            key: key.to_owned(),
            value: value.map(str::to_owned),
        }
    });
    entries.collect()
}

/// A path in git's C-like quotes, in which any byte is safe on one line.
pub fn quote(path: &Path) -> String {
    let escape = |&byte: &u8| match byte {
        b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!(
        "\"{}\"",
        path.as_os_str()
            .as_bytes()
            .iter()
            .map(escape)
            .collect::<String>()
    )
}

/// Undoes git's quoting, which it applies only where it is needed.
pub fn unquote(text: &[u8]) -> Option<PathBuf> {
    let Some(mut rest) = text.strip_prefix(b"\"") else {
        return Some(path(text));
    };
    let mut bytes = Vec::new();
    loop {
        bytes.push(match *rest.split_off_first()? {
            b'"' => return Some(path(&bytes)),
            b'\\' => match *rest.split_off_first()? {
                first @ b'0'..=b'3' => {
                    let digits = [first, *rest.split_off_first()?, *rest.split_off_first()?];
                    u8::from_str_radix(str::from_utf8(&digits).ok()?, 8).ok()?
                }
                letter => b"abtnvfr"
                    .iter()
                    .position(|&known| known == letter)
                    .map_or(letter, |at| 7 + at as u8),
            },
            byte => byte,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoting_keeps_every_byte() {
        let odd = path(&(1..=u8::MAX).collect::<Vec<_>>());
        assert_eq!(unquote(quote(&odd).as_bytes()), Some(odd));
        assert_eq!(unquote(br#""a\tb\n\"\303\251""#), Some("a\tb\n\"é".into()));
        assert_eq!(unquote(br#""open"#), None);
    }
}
