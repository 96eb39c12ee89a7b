//! What stands in for a file with secrets in a sandbox.

use std::io::Read;
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use super::files::{Cleaned, Kind, Ruling};
use crate::config::Config;
use crate::git::users_git;

/// The most bytes of a file that is searched for secrets. A larger one is hidden whole, unless it could only be a key.
const MAX_SIZE: u64 = 1 << 20;

pub(crate) struct StandIn {
    pub contents: Vec<u8>,
    pub fate: Fate,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Placeholders,
    /// The file is empty, for this reason.
    Hidden(&'static str),
    /// git tracks the file, and the agent sees git's version, so that it commits no change to it.
    AsStaged,
}

/// The stand-in for the regular file at a real path in `folder`, or `None` if the agent may see it as it is.
pub(crate) fn of(folder: &Path, path: &Path, kind: Kind, config: &Config) -> Option<StandIn> {
    if config
        .shown
        .iter()
        .any(|shown| real(shown).is_some_and(|shown| path.starts_with(shown)))
    {
        return None;
    }
    let rule = |name: &str, value: &str| match config.gateway.placeholder_for(name, value) {
        Some(placeholder) => Ruling::Replace(placeholder),
        None if config.shown.iter().any(|shown| shown.ends_with(name)) => Ruling::Show,
        None => Ruling::Judge,
    };
    let bytes = read(folder, path)?;
    let cleaned = match bytes.len() as u64 > MAX_SIZE && kind != Kind::MaybeKey {
        true => Cleaned::Hidden("it is too large to search"),
        false => kind.clean(path, &bytes, rule)?,
    };
    let Some(staged) = staged(path) else {
        return Some(match cleaned {
            Cleaned::Replaced(text, _) => StandIn {
                contents: text.into(),
                fate: Fate::Placeholders,
            },
            Cleaned::Hidden(why) => StandIn::empty(why),
        });
    };
    // What git has, the agent can read anyway. That it tracks the file proves nothing, since an agent can add one.
    let text = String::from_utf8_lossy(&staged);
    let is_in_git = match &cleaned {
        Cleaned::Replaced(_, secrets) => secrets.iter().all(|secret| text.contains(secret)),
        Cleaned::Hidden(_) => false,
    };
    (!is_in_git && !staged.starts_with(&bytes)).then_some(StandIn {
        contents: staged,
        fate: Fate::AsStaged,
    })
}

/// The stand-in for a file that `--hide` names.
pub(crate) fn for_hidden(path: &Path) -> StandIn {
    match staged(path) {
        Some(contents) => StandIn {
            contents,
            fate: Fate::AsStaged,
        },
        None => StandIn::empty("--hide names it"),
    }
}

impl StandIn {
    fn empty(why: &'static str) -> Self {
        Self {
            contents: Vec::new(),
            fate: Fate::Hidden(why),
        }
    }
}

fn real(path: &Path) -> Option<PathBuf> {
    // An agent could point a link at another file, which would then be shown.
    path.canonicalize().ok().filter(|real| real == path)
}

/// The start of a regular file. No link leads out of `folder`, even if another sandbox's agent makes one just now.
pub(crate) fn read(folder: &Path, path: &Path) -> Option<Vec<u8>> {
    let root = Dir::open_ambient_dir(folder, ambient_authority()).ok()?;
    let mut options = OpenOptions::new();
    options
        .read(true)
        .custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32);
    let file = root
        .open_with(path.strip_prefix(folder).ok()?, &options)
        .ok()?;
    if !file.metadata().ok()?.is_file() {
        return None;
    }
    let mut bytes = Vec::new();
    file.take(MAX_SIZE + 1).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// The version of a file that is in git's index.
fn staged(path: &Path) -> Option<Vec<u8>> {
    let mut name = std::ffi::OsString::from(":./");
    name.push(path.file_name()?);
    let git = users_git(path.parent()?);
    git.command("cat-file blob").arg(name).output().ok()
}
