//! The project's own image: `.ai-sandbox/Containerfile`, with the files beside it that it can copy.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ai_sandbox_support::quote::{escape, quote};
use ai_sandbox_support::{At, files};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::CONFIG_FOLDER;
use super::trust::{self, Consent};
use crate::{LaunchError, Result};

pub(crate) const CONTAINERFILE: &str = "Containerfile";
/// The state file that holds the digest of what is trusted.
const TRUSTED: &str = "trusted-image";
/// The files beside it that no build gets, so that a change to them calls for none. A build gets its binary from us.
const LEFT_OUT: [&str; 4] = [CONTAINERFILE, "ai-sandbox", "compose.yaml", "sandbox.toml"];
/// The most bytes of all the files together.
const MAX_SIZE: u64 = 256 << 20;
/// The most bytes of a file that is shown in the question.
const MAX_SHOWN: usize = 16 << 10;
const IRREGULAR: &str = "is not a regular file, so it cannot be part of the project's image";

pub(crate) struct ProjectImage {
    /// The project's folder.
    root: PathBuf,
    /// The text of the Containerfile.
    pub text: String,
    /// The files that it may copy, sorted by path.
    pub files: Vec<ContextFile>,
}

pub(crate) struct ContextFile {
    /// Its path from the Containerfile's folder.
    pub name: PathBuf,
    pub contents: Vec<u8>,
    pub is_program: bool,
}

impl ProjectImage {
    /// Reads the image's files, if the project at `root` has a Containerfile.
    pub fn read(root: &Path) -> Result<Option<Self>> {
        let folder = root.join(CONFIG_FOLDER);
        let file = folder.join(CONTAINERFILE);
        match file.symlink_metadata() {
            Ok(about) if about.is_file() && about.len() < MAX_SIZE && !folder.is_symlink() => {}
            Ok(_) => return Err(LaunchError::bad_path(file, IRREGULAR)),
            Err(_) => return Ok(None),
        }
        let text = files::read_text(&file)?.unwrap_or_default();
        let text = text.trim_start_matches('\u{feff}').to_owned();
        let (mut others, mut size) = (Vec::new(), 0);
        let entries = WalkDir::new(&folder)
            .min_depth(1)
            .sort_by_file_name()
            .into_iter();
        for entry in entries
            .filter_entry(|it| it.depth() > 1 || may_copy(&text, &it.file_name().to_string_lossy()))
        {
            let entry = entry.at("read", &folder)?;
            let (path, about) = (entry.path(), entry.metadata().at("read", entry.path())?);
            let name = path.strip_prefix(&folder).unwrap_or(path);
            if about.is_dir() {
                continue;
            }
            // A link could bring any file of the user's into the image.
            if !about.is_file() {
                return Err(LaunchError::bad_path(path, IRREGULAR));
            }
            size += about.len();
            if size > MAX_SIZE {
                return Err(LaunchError::bad_path(
                    folder,
                    "has over 256 MiB, which is too much to build from",
                ));
            }
            others.push(ContextFile {
                name: name.to_owned(),
                contents: files::read(path)?.unwrap_or_default(),
                is_program: about.permissions().mode() & 0o100 != 0,
            });
        }
        Ok(Some(Self {
            root: root.to_owned(),
            text,
            files: others,
        }))
    }

    /// Like `read`, for a sandbox that is to have the image.
    pub fn read_trusted(root: &Path) -> Result<Self> {
        match Self::read(root)? {
            Some(image) if image.is_trusted(Consent::Withheld)? => Ok(image),
            _ => Err(LaunchError::bad_path(
                root.join(CONFIG_FOLDER).join(CONTAINERFILE),
                "has changed or is gone, and the sandbox was made from it; review it and pass --trust, or use --remove",
            )),
        }
    }

    /// Whether the Containerfile declares a build argument.
    pub fn takes(&self, argument: &str) -> bool {
        self.text
            .lines()
            .any(|line| declared_argument(line) == Some(argument))
    }

    /// Whether the user trusts the files as they are now. A build runs outside the sandbox, with the engine's network.
    pub fn is_trusted(&self, consent: Consent) -> Result<bool> {
        let mut hasher = Sha256::new_with_prefix(Sha256::digest(&self.text));
        for file in &self.files {
            hasher.update(Sha256::digest(file.name.as_os_str().as_encoded_bytes()));
            hasher.update(Sha256::digest(&file.contents));
        }
        let digest = format!("1 {}", hex::encode(hasher.finalize()));
        trust::decide(
            &self.root,
            TRUSTED,
            &digest,
            consent,
            || Ok(self.describe()),
        )
    }

    fn describe(&self) -> String {
        let mut lines = Vec::from_iter(self.text.lines().map(escape));
        for file in &self.files {
            let name = quote(&file.name);
            match str::from_utf8(&file.contents) {
                Ok(text) if text.len() <= MAX_SHOWN => {
                    lines.extend(text.lines().map(|line| format!("{name}: {}", escape(line))))
                }
                _ => lines.push(format!(
                    "{name}: ({} bytes, not shown)",
                    file.contents.len()
                )),
            }
        }
        format!(
            "{} is new, or it or a file that it copies has changed. Its build has all of the engine's network, and runs:\n  {}",
            quote(self.root.join(CONFIG_FOLDER).join(CONTAINERFILE)),
            lines.join("\n  ")
        )
    }
}

/// The name of the build argument that a line of a Containerfile declares.
pub(crate) fn declared_argument(line: &str) -> Option<&str> {
    let mut words = line.split([' ', '\t', '=']).filter(|word| !word.is_empty());
    words
        .next()
        .filter(|word| word.eq_ignore_ascii_case("ARG"))
        .and(words.next())
}

/// Whether a Containerfile names an entry of its folder, or takes files by a pattern or all at once.
fn may_copy(containerfile: &str, name: &str) -> bool {
    let takes_any = |line: &str| {
        let mut words = line
            .split([' ', '\t', '"', '[', ']', ','])
            .filter(|word| !word.is_empty());
        let is_copy = words
            .next()
            .is_some_and(|word| ["ADD", "COPY"].contains(&&*word.to_ascii_uppercase()));
        // The last word is the target.
        words.next_back();
        line.contains("type=bind")
            || (is_copy
                && words.any(|word| matches!(word, "." | "./") || word.contains(['*', '?', '$'])))
    };
    !LEFT_OUT.contains(&name)
        && (containerfile.contains(name) || containerfile.lines().any(takes_any))
}
