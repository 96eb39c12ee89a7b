//! Where a `.git` file or link leads git. It is read exactly as git reads it, or not at all.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::node::Node;

#[derive(PartialEq, Eq)]
pub(super) enum Lead {
    /// The real path of a folder.
    To(PathBuf),
    /// Nothing is there yet, and what is made there later would be in this real folder.
    Nowhere(PathBuf),
    /// git may make something of it that we do not.
    Unknown,
}

/// Follows the pointer at an absolute path.
pub(super) fn lead(path: &Path, pointer: &Node) -> Lead {
    let target = match pointer {
        Node::Link(_) => path.to_owned(),
        // git makes the file first, and then writes it.
        Node::File { bytes, .. } if bytes.is_empty() => {
            return Lead::Nowhere(path.with_file_name(""));
        }
        Node::File { bytes, .. } => match bytes
            .strip_suffix(b"\n")
            .unwrap_or(bytes)
            .strip_prefix(b"gitdir: ")
        {
            Some(text) if !text.iter().any(u8::is_ascii_control) => {
                path.with_file_name(OsStr::from_bytes(text))
            }
            _ => return Lead::Unknown,
        },
        Node::Folder | Node::Other(..) => return Lead::Unknown,
    };
    match target.canonicalize() {
        Ok(real) => Lead::To(real),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let existing = target
                .ancestors()
                .find(|part| part.symlink_metadata().is_ok());
            existing
                .and_then(|part| part.canonicalize().ok())
                .map_or(Lead::Unknown, Lead::Nowhere)
        }
        Err(_) => Lead::Unknown,
    }
}
