//! The project file comes with the repository, so it is used only once the user has seen what it grants.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use ai_sandbox_support::question::{Usual, confirm};
use ai_sandbox_support::quote::quote;
use ai_sandbox_support::{At, files};
use sha2::{Digest, Sha256};

use super::file::ProjectFile;
use super::{PROJECT_FILE, grants};
use crate::config::places::Workspace;
use crate::{LaunchError, Result, say};

/// The state file that holds the digest of what is trusted.
const TRUSTED: &str = "trusted";
/// The most bytes that are read of a file that the project file names. Those files are far smaller.
const MAX_FILE: u64 = 16 << 20;

/// What happens to a project file that is new or has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Consent {
    /// The file is trusted from now on.
    Given,
    /// The user is shown what the file grants, and decides.
    Ask,
    /// The file is not used.
    Withheld,
}

/// Fails unless the user trusts the file as it is now.
pub(super) fn require(file: &ProjectFile, consent: Consent) -> Result<()> {
    let describe = || {
        Ok(format!(
            "{} is new, or it or a file that it names has changed. It grants:\n  {}",
            quote(file.root.join(PROJECT_FILE)),
            grants::list(file)?.join("\n  ")
        ))
    };
    match decide(&file.root, TRUSTED, &digest(file)?, consent, describe)? {
        true => Ok(()),
        false => Err(LaunchError::Untrusted),
    }
}

/// Whether the user trusts what has this digest. The project's state file `name` keeps a yes. With no terminal, nobody agrees.
pub(super) fn decide(
    root: &Path,
    name: &str,
    digest: &str,
    consent: Consent,
    describe: impl FnOnce() -> Result<String>,
) -> Result<bool> {
    let store = Workspace::at(root).state(name)?;
    if files::read(&store)?.is_some_and(|stored| stored == digest.as_bytes()) {
        return Ok(true);
    }
    let is_agreed = match consent {
        Consent::Given => true,
        Consent::Withheld => false,
        Consent::Ask => {
            say(describe()?);
            io::stdin().is_terminal() && confirm("Trust it?", Usual::No)
        }
    };
    if is_agreed {
        files::replace(&store, digest, 0o600)?;
    }
    Ok(is_agreed)
}

pub(super) fn is_trusted(file: &ProjectFile) -> Result<bool> {
    match require(file, Consent::Withheld) {
        Err(LaunchError::Untrusted) => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

/// The format's version, and a SHA-256 hash of these three parts. Digests are stored, so the parts are fixed.
///
/// 1. The keys in order, with their values as written: `Settings({"memory": ["1g"], "secret": ["A", "B"]})`.
/// 2. The SHA-256 hash of the policy, of each env file, and of each certificate file.
/// 3. The real paths of the mounts' sources: `["/srv/data"]`.
fn digest(file: &ProjectFile) -> Result<String> {
    let entry = |(key, values): (&String, &Vec<String>)| format!("\"{key}\": {}", list(values));
    let entries = Vec::from_iter(file.written.iter().map(entry));
    let mut hasher = Sha256::new_with_prefix(format!("Settings({{{}}})", entries.join(", ")));
    let options = &file.options;
    let named = options.policy.iter().chain(&options.env_file);
    for path in named.chain(&options.access.ca_cert) {
        hasher.update(Sha256::digest(read_regular(path)?));
    }
    let mounted = grants::mounted(options).map(|path| path.display().to_string());
    hasher.update(list(&Vec::from_iter(mounted)));
    Ok(format!("1 {}", hex::encode(hasher.finalize())))
}

/// Texts as string literals of Rust, in square brackets.
fn list(texts: &[String]) -> String {
    let literals = Vec::from_iter(texts.iter().map(|text| format!("{text:?}")));
    format!("[{}]", literals.join(", "))
}

/// Reads a file that is no pipe or device, since that could have other contents the next time.
fn read_regular(path: &Path) -> Result<Vec<u8>> {
    if !path.metadata().at("read", path)?.is_file() {
        return Err(LaunchError::bad_path(path, "is not a regular file"));
    }
    let mut contents = Vec::new();
    let mut file = File::open(path).at("read", path)?.take(MAX_FILE);
    file.read_to_end(&mut contents).at("read", path)?;
    Ok(contents)
}
