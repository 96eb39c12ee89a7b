//! Bind mounts and named volumes.

use std::fs;
use std::path::Path;

use crate::{LaunchError, Result};

#[derive(Clone, Debug)]
pub(crate) struct Mount {
    /// A path, or a volume's name.
    pub source: String,
    pub is_volume: bool,
    pub target: String,
    pub is_read_only: bool,
}

impl Mount {
    pub fn bind(source: &Path, target: &str, is_read_only: bool) -> Result<Self> {
        let text = source
            .to_str()
            .filter(|text| !text.contains(char::is_control));
        let why = "has a path that is not plain UTF-8 text, which an engine cannot mount";
        let source = text
            .ok_or_else(|| LaunchError::bad_path(source, why))?
            .to_owned();
        Ok(Self {
            source,
            is_volume: false,
            target: target.to_owned(),
            is_read_only,
        })
    }

    pub fn volume(name: String, target: &str) -> Self {
        Self {
            source: name,
            is_volume: true,
            target: target.to_owned(),
            is_read_only: false,
        }
    }

    /// Parses the value of `-v`. It splits from the right, so that the source may have colons.
    pub fn parse(text: &str) -> Result<Self> {
        let bad = |why| LaunchError::bad_option("-v", text, why);
        let paths = text
            .strip_suffix(":ro")
            .or(text.strip_suffix(":rw"))
            .unwrap_or(text);
        let parts = paths
            .rsplit_once(':')
            .filter(|(source, target)| !source.is_empty() && target.starts_with('/'));
        let (source, target) =
            parts.ok_or_else(|| bad("expected SOURCE:/TARGET, and perhaps :ro"))?;
        let is_read_only = text.ends_with(":ro");
        match fs::canonicalize(source) {
            Ok(path) if source.contains(['/', '.']) => Self::bind(&path, target, is_read_only),
            _ if source
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) =>
            {
                Ok(Self {
                    is_read_only,
                    ..Self::volume(source.to_owned(), target)
                })
            }
            _ => Err(bad("its source does not exist")),
        }
    }
}
