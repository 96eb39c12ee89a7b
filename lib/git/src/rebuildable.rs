//! Which folders a build or an install can make again. Neither a save nor a checkpoint holds those.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use ai_sandbox_denylist::policy::Policy;

/// The file by which a program marks a folder as its cache.
pub const CACHE_TAG: &str = "CACHEDIR.TAG";
/// How that file has to begin.
const SIGNATURE: &[u8; 43] = b"Signature: 8a477f597d28d172789f06886806bc55";

/// What the decision needs to know of a folder. The shims ask git, and the checkpoints read git's files.
pub trait Facts {
    fn path(&self) -> &Path;
    /// The folder's [`CACHE_TAG`], if that is a regular file.
    fn cache_tag(&self) -> Option<File>;
    /// Whether git is known to ignore the folder.
    fn is_ignored(&self) -> bool;
    /// False only if the folder is known to be no working tree, and to have no tracked file at any depth.
    fn may_hold_tracked_files(&self) -> bool;
}

/// Which of the files in a folder can be made again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rebuildable {
    Nothing,
    /// The untracked files that git ignores.
    IgnoredFiles,
    Everything,
}

impl Rebuildable {
    pub fn in_folder(folder: &impl Facts, policy: &Policy) -> Self {
        if folder.cache_tag().is_some_and(is_signed) && !folder.may_hold_tracked_files() {
            Self::Everything
        } else if has_listed_name(folder.path(), policy) && folder.is_ignored() {
            Self::IgnoredFiles
        } else {
            Self::Nothing
        }
    }
}

/// Whether the policy lists the folder's name. It matters only for such a folder whether git ignores it.
pub fn has_listed_name(folder: &Path, policy: &Policy) -> bool {
    let name = folder.file_name().and_then(|name| name.to_str());
    name.is_some_and(|name| policy.is_rebuildable(name))
}

fn is_signed(mut tag: File) -> bool {
    let mut start = [0; SIGNATURE.len()];
    tag.read_exact(&mut start).is_ok() && start == *SIGNATURE
}
