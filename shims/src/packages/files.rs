//! Reads manifests and configs, and tells a file that the tool passes over from one that only the gate cannot read.

use std::io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
use std::path::Path;

use ai_sandbox_evaluate::Unknown;
use ai_sandbox_support::message;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::input::{self, InputError};

/// The largest file that is read, in bytes. Parsed JSON can take over a hundred times its size.
pub(super) const MAX_FILE: usize = 2 << 20;

/// A file's text. `None` if the tool, which runs as the same user, finds nothing to read there either.
pub(super) fn read(path: &Path) -> Result<Option<String>, Unknown> {
    match input::named(path) {
        Ok(bytes) if bytes.len() > MAX_FILE => Err(malformed(path, "it is over 2 MiB")),
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
        Err(InputError::Unreadable(error)) if error.source.kind() == PermissionDenied => Ok(None),
        Err(error) if error.is_absent() || path.is_dir() => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// The `package.json` in a folder. `None` if there is none, or it is not JSON.
pub(super) fn manifest(folder: &Path) -> Result<Option<Value>, Unknown> {
    let path = folder.join("package.json");
    let Some(text) = read(&path)? else {
        return Ok(None);
    };
    let text = text.trim_start_matches('\u{feff}');
    match serde_json::from_str(text) {
        Ok(manifest) => Ok(Some(manifest)),
        // node takes any depth, any number and half a surrogate pair.
        Err(error) if serde_json::from_str::<IgnoredAny>(text).is_ok() => {
            Err(malformed(&path, &error.to_string()))
        }
        Err(_) => Ok(None),
    }
}

/// Whether a path is known not to exist.
pub(super) fn is_absent(path: &Path) -> bool {
    path.symlink_metadata()
        .is_err_and(|error| matches!(error.kind(), NotFound | NotADirectory))
}

pub(super) fn malformed(path: &Path, why: &str) -> Unknown {
    Unknown::Malformed {
        what: "a package manager's file",
        why: format!("{}: {why}", message::word(path)),
    }
}
