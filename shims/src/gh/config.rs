//! Reads gh's own YAML files.

use std::path::PathBuf;

use ai_sandbox_evaluate::Unknown;
use ai_sandbox_support::host;
use serde::de::DeserializeOwned;
use serde_saphyr::{DuplicateKeyPolicy, MergeKeyPolicy};

use crate::input;

/// The most bytes in a file. The parser may hold all of a document, at many times its size.
const MAX_FILE: usize = 256 << 10;
/// The most opening brackets in a file. The parser has to look ahead from each one.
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
        Err(error) if error.is_absent() => return Ok(None),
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
    let options = serde_saphyr::options! {
        // gh accepts a key twice, takes `<<` for an ordinary key, and takes every scalar for text.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        null_as_string: true,
        ignore_binary_tag_for_string: true,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
        budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
        // An excerpt in an error could show a token.
        with_snippet: false,
    };
    let first = serde_saphyr::read_with_options(&mut text.as_bytes(), options).next();
    let first = first
        .transpose()
        .map_err(|error| malformed(error.to_string()))?;
    Ok(Some(first.unwrap_or_default()))
}

fn folder() -> PathBuf {
    host::path("GH_CONFIG_DIR")
        .or_else(|| Some(host::path("XDG_CONFIG_HOME")?.join("gh")))
        .unwrap_or_else(|| host::path("HOME").unwrap_or_default().join(".config/gh"))
}
