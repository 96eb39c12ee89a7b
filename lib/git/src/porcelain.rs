//! Reads git's machine-readable output, and writes its quoted paths.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ai_sandbox_evaluate::loss::Blob;

use crate::parse_id;

/// The modes of a submodule, of a link, and of a path that has nothing.
pub const GITLINK: u32 = 0o160000;
pub const SYMLINK: u32 = 0o120000;
pub const ABSENT: u32 = 0;

/// One record of `status --porcelain=v2 -z --no-renames`.
#[derive(Debug, PartialEq, Eq)]
pub enum Change {
    Tracked {
        path: PathBuf,
        head: Blob,
        index: Blob,
        disk_mode: u32,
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
    pub fn path(&self) -> &Path {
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
            Some(Change::Tracked {
                path,
                head: blob(head_mode, head)?,
                index: blob(index_mode, index)?,
                disk_mode: mode(disk_mode)?,
                is_edited: !states.ends_with('.'),
            })
        }
        b'u' => {
            let (fields, path) = fields::<10>(record, b' ')?;
            Some(Change::Unmerged {
                path,
                is_submodule: fields[2].starts_with('S'),
                ours: blob(fields[4], fields[8])?,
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
pub fn index_entry(record: &[u8]) -> Option<(PathBuf, Blob)> {
    let ([mode, id, _], path) = fields(record, b'\t')?;
    Some((path, blob(mode, id)?))
}

/// One record of `ls-tree -z`.
pub fn tree_entry(record: &[u8]) -> Option<(PathBuf, Blob)> {
    let ([mode, _, id], path) = fields(record, b'\t')?;
    Some((path, blob(mode, id)?))
}

/// One record of `ls-files -v -s -z`, as its status letter, its mode and its path.
pub fn flagged_entry(record: &[u8]) -> Option<(&str, u32, PathBuf)> {
    let ([letter, digits, _, _], path) = fields(record, b'\t')?;
    Some((letter, mode(digits)?, path))
}

pub fn blob(digits: &str, id: &str) -> Option<Blob> {
    let (mode, id) = (mode(digits)?, parse_id(id)?);
    Some(Blob { mode, id })
}

pub fn mode(digits: &str) -> Option<u32> {
    u32::from_str_radix(digits, 8).ok()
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

pub fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Each of `paths` from `root`, ended by a NUL, for a command's `-z --stdin`.
pub fn listing(root: &Path, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    let paths = paths.into_iter().map(|path| root.join(path));
    bstr::concat(paths.map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()))
}

/// A path in git's C-like quotes, in which any byte is safe on one line.
pub fn quote(path: &Path) -> String {
    let escape = |&byte: &u8| match byte {
        b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    let escaped: String = path.as_os_str().as_bytes().iter().map(escape).collect();
    format!("\"{escaped}\"")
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
                letter => match b"abtnvfr".iter().position(|&known| known == letter) {
                    Some(at) => 7 + at as u8,
                    None => letter,
                },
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
