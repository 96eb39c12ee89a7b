//! The project file comes with the repository, so it is used only once the user has seen what it grants.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;

use ai_sandbox_support::At;
use ai_sandbox_support::message::{line, word};
use sha2::{Digest, Sha256};

use super::Project;
use crate::mount::Mount;
use crate::settings::Settings;
use crate::{LaunchError, Result, env_file, say};

/// The state file with the hash of what is trusted.
const TRUSTED: &str = "trusted";
/// The options that name a file whose contents grant something.
const NAMING_FILES: [&str; 3] = ["policy", "env-file", "ca-cert"];
/// In bytes. Those files are far smaller.
const MAX_FILE: u64 = 16 << 20;

impl Project {
    /// The settings of the project file, if there is one. With `trusts`, the user is not asked.
    pub fn trusted_settings(&self, trusts: bool) -> Result<Settings> {
        let Some(text) = self.text()? else {
            return Ok(Settings::default());
        };
        let settings = self.parse(&text)?;
        let digest = self.digest(&settings)?;
        if !self.has_trusted(&digest) {
            if !trusts && !self.ask(&settings) {
                return Err(LaunchError::Untrusted);
            }
            self.remember(&digest)?;
        }
        Ok(settings)
    }

    /// Trusts the project file as it is now.
    pub fn trust(&self) -> Result<()> {
        self.trusted_settings(true).map(drop)
    }

    /// Changes the file's hosts. It stays trusted if it was, and only then.
    pub fn save(&self, host: &str, is_allowed: bool) -> Result<bool> {
        let is_trusted = match self.text()? {
            Some(text) => self.has_trusted(&self.digest(&self.parse(&text)?)?),
            None => true,
        };
        let has_changed = self.save_host(host, is_allowed)?;
        if is_trusted {
            self.trust()?;
        }
        Ok(has_changed)
    }

    fn has_trusted(&self, digest: &str) -> bool {
        self.state(TRUSTED)
            .is_ok_and(|file| fs::read_to_string(file).is_ok_and(|trusted| trusted == digest))
    }

    fn remember(&self, digest: &str) -> Result<()> {
        let file = self.state(TRUSTED)?;
        Ok(fs::write(&file, digest).at("write", &file)?)
    }

    /// A hash of the settings, of the files that they name, and of where their mounts lead.
    fn digest(&self, settings: &Settings) -> Result<String> {
        let mut hasher = Sha256::new_with_prefix(format!("{settings:?}"));
        for file in named_files(settings).map(|(_, file)| file) {
            if file.exists() && !file.is_file() {
                return Err(LaunchError::bad_path(file, "is not a regular file"));
            }
            let mut contents = Vec::new();
            File::open(file)
                .and_then(|opened| opened.take(MAX_FILE).read_to_end(&mut contents))
                .at("read", file)?;
            hasher.update(Sha256::digest(contents));
        }
        hasher.update(format!("{:?}", mounted(settings)));
        Ok(format!("1 {:x}", hasher.finalize()))
    }

    fn ask(&self, settings: &Settings) -> bool {
        let mut grants: Vec<_> = settings.arguments().iter().map(word).collect();
        grants.extend(
            mounted(settings)
                .iter()
                .map(|path| format!("(it mounts {})", word(path))),
        );
        for (key, file) in named_files(settings) {
            match key {
                "policy" => grants.extend(
                    fs::read_to_string(file)
                        .unwrap_or_default()
                        .lines()
                        .map(|text| format!("{}: {}", word(file), line(text))),
                ),
                "env-file" => grants.extend(
                    env_file::read(file)
                        .unwrap_or_default()
                        .iter()
                        .map(|(name, _)| format!("{}: sets {name}", word(file))),
                ),
                _ => {}
            }
        }
        say(format_args!(
            "{} is new, or it or a file that it names has changed. It grants:\n  {}",
            word(self.file()),
            grants.join("\n  ")
        ));
        let mut answer = String::new();
        io::stdin().is_terminal()
            && write!(io::stderr(), "Trust it? [y/N] ").is_ok()
            && io::stdin().read_line(&mut answer).is_ok()
            && matches!(answer.trim(), "y" | "Y" | "yes")
    }
}

fn named_files(settings: &Settings) -> impl Iterator<Item = (&'static str, &Path)> {
    NAMING_FILES.into_iter().flat_map(|key| {
        settings
            .0
            .get(key)
            .into_iter()
            .flatten()
            .map(move |file| (key, Path::new(file)))
    })
}

/// The real paths of the mounts' sources. One in the workspace could be swapped for a link to anywhere.
fn mounted(settings: &Settings) -> Vec<String> {
    let mounts = settings
        .0
        .get("volume")
        .into_iter()
        .flatten()
        .filter_map(|text| Mount::parse(text).ok());
    mounts
        .filter(|mount| !mount.is_volume)
        .map(|mount| mount.source)
        .collect()
}
