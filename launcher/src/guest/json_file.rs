//! A JSON file that belongs to an agent, and of which we change only a part.

use std::fs;
use std::path::{Path, PathBuf};

use ai_sandbox_support::{At, PathError, files};
use serde_json::{Map, Value};

pub(super) struct JsonFile {
    path: PathBuf,
    /// The lines of comment, with which Copilot starts its file.
    comments: String,
    pub fields: Map<String, Value>,
}

impl JsonFile {
    /// A missing file has no fields. `None` if it is in a form that a change might spoil.
    pub fn read(path: &Path) -> Option<Self> {
        // Reading anything but a regular file might never end.
        if path.exists() && !path.is_file() {
            return None;
        }
        let text = files::read_text(path).ok()?.unwrap_or_default();
        let lines = text.split_inclusive('\n');
        let (comments, lines): (Vec<_>, Vec<_>) = lines.partition(|line| line.starts_with("//"));
        let fields = match lines.concat().trim() {
            "" => Map::new(),
            json => serde_json::from_str(json).ok()?,
        };
        Some(Self {
            path: path.to_owned(),
            comments: comments.concat(),
            fields,
        })
    }

    pub fn write(self) -> Result<(), PathError> {
        let Self {
            path,
            comments,
            fields,
        } = self;
        fs::create_dir_all(path.with_file_name("")).at("write", &path)?;
        files::replace(
            &path,
            format!("{comments}{:#}\n", Value::Object(fields)),
            0o600,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_stay_and_a_broken_file_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.json");
        fs::write(&path, "// Own\n{\"a\": 1}").unwrap();
        JsonFile::read(&path).unwrap().write().unwrap();
        assert_eq!(
            fs::read_to_string(&path).unwrap(),
            "// Own\n{\n  \"a\": 1\n}\n"
        );
        fs::write(&path, "{ broken").unwrap();
        assert!(JsonFile::read(&path).is_none());
    }
}
