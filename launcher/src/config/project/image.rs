//! The project's own image: `.ai-sandbox/Containerfile`, with the files beside it that it can copy.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ai_sandbox_support::message::some_of;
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
const LEFT_OUT: [&str; 3] = ["ai-sandbox", "compose.yaml", "sandbox.toml"];
/// The most bytes of all the files together.
const MAX_SIZE: u64 = 256 << 20;

pub(crate) struct ProjectImage {
    /// The project's folder.
    root: PathBuf,
    /// The text of the Containerfile.
    pub text: String,
    /// The other files, sorted by path.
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
        if folder.join(CONTAINERFILE).symlink_metadata().is_err() {
            return Ok(None);
        }
        let (mut text, mut others, mut size) = (String::new(), Vec::new(), 0);
        for entry in WalkDir::new(&folder)
            .follow_root_links(false)
            .sort_by_file_name()
        {
            let entry = entry.at("read", &folder)?;
            let (path, about) = (entry.path(), entry.metadata().at("read", entry.path())?);
            let name = path.strip_prefix(&folder).unwrap_or(path);
            if about.is_dir() || LEFT_OUT.iter().any(|own| name == Path::new(own)) {
                continue;
            }
            // A link could bring any file of the user's into the image.
            if !about.is_file() {
                let why = "is not a regular file, so it cannot be part of the project's image";
                return Err(LaunchError::bad_path(path, why));
            }
            size += about.len();
            if size > MAX_SIZE {
                return Err(LaunchError::bad_path(
                    folder,
                    "has over 256 MiB, which is too much to build from",
                ));
            }
            if name == Path::new(CONTAINERFILE) {
                text = files::read_text(path)?.unwrap_or_default();
                continue;
            }
            others.push(ContextFile {
                name: name.to_owned(),
                contents: files::read(path)?.unwrap_or_default(),
                is_program: about.permissions().mode() & 0o100 != 0,
            });
        }
        Ok(Some(Self {
            root: root.to_owned(),
            text: text.trim_start_matches('\u{feff}').to_owned(),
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
        self.text.lines().any(|line| {
            let mut words = line.split([' ', '\t', '=']).filter(|word| !word.is_empty());
            words
                .next()
                .is_some_and(|word| word.eq_ignore_ascii_case("ARG"))
                && words.next() == Some(argument)
        })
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
        if !self.files.is_empty() {
            let names = self.files.iter().map(|file| &file.name);
            lines.push(format!("(it can copy {})", some_of(names)));
        }
        format!(
            "{} is new, or it or a file beside it has changed. Its build has all of the engine's network, and runs:\n  {}",
            quote(self.root.join(CONFIG_FOLDER).join(CONTAINERFILE)),
            lines.join("\n  ")
        )
    }
}
