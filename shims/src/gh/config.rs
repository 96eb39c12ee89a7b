//! Reads gh's own YAML files.

use std::io::ErrorKind;
use std::path::PathBuf;

use ai_sandbox_evaluate::Unknown;
use ai_sandbox_support::host;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::input::{self, InputError};

/// In bytes. The parser holds a whole document, at many times its size.
const MAX_FILE: usize = 256 << 10;
/// The parser's time for each token grows with the brackets that are open around it.
const MAX_BRACKETS: usize = 2000;

/// The first document of a file in gh's config folder, which is all that gh reads. `None` if there is no such file.
pub(super) fn read<T: DeserializeOwned + Default>(
    name: &'static str,
) -> Result<Option<T>, Unknown> {
    let malformed = |why: String| Unknown::Malformed {
        what: "gh's config",
        why: format!("{name}: {why}"),
    };
    let bytes = match input::named(&folder().join(name)) {
        Err(InputError::Unreadable(ai_sandbox_support::PathError { source, .. }))
            if matches!(
                source.kind(),
                ErrorKind::NotFound | ErrorKind::NotADirectory
            ) =>
        {
            return Ok(None);
        }
        bytes => bytes?,
    };
    let brackets = bytes.iter().filter(|byte| b"[{".contains(byte));
    if bytes.len() > MAX_FILE || brackets.count() > MAX_BRACKETS {
        return Err(malformed(format!(
            "it is over {} KiB, or has over {MAX_BRACKETS} brackets",
            MAX_FILE >> 10
        )));
    }
    let text = String::from_utf8_lossy(&bytes);
    let first = serde_yaml_ng::Deserializer::from_str(text.trim_start_matches('\u{feff}')).next();
    let document = first.map(Option::<T>::deserialize).transpose();
    let document = document.map_err(|error| malformed(error.to_string()))?;
    Ok(Some(document.flatten().unwrap_or_default()))
}

fn folder() -> PathBuf {
    host::path("GH_CONFIG_DIR")
        .or_else(|| Some(host::path("XDG_CONFIG_HOME")?.join("gh")))
        .unwrap_or_else(|| host::path("HOME").unwrap_or_default().join(".config/gh"))
}
