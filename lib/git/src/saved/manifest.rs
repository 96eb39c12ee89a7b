//! What a shim's save records beside the files themselves. Paths are bytes, so records end in a NUL.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use ai_sandbox_evaluate::loss::{CommitKind, Deletions, LostCommit};

use crate::parse_id;
use crate::porcelain::fields;

pub(super) const FILE: &str = "manifest";
/// The first record in each format. The second format adds the records `within` and `tag`, and the third adds
/// `private`, `deleted` and `deleted-in-index`. A save is written in the first format that can hold it.
const FORMATS: [&[u8]; 3] = [b"format 1", b"format 2", b"format 3"];
const PRIVATE: &[u8] = b"private";

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Manifest {
    /// Where the files were.
    pub worktree: Option<PathBuf>,
    /// Whose index the staged versions were in.
    pub git_dir: Option<PathBuf>,
    /// Whether the files were those of the command's own working tree, and so move with its repository.
    pub is_own: bool,
    /// The command's own working tree, if the files were those of another inside it, such as a submodule.
    pub within: Option<PathBuf>,
    /// The permissions of the files and their folders. git keeps only a file's executable bit.
    pub permissions: BTreeMap<PathBuf, u32>,
    pub commits: Vec<LostCommit>,
    pub deletions: Deletions,
    /// Whether more of the save is in a private part.
    pub has_private_part: bool,
}

impl Manifest {
    pub fn to_bytes(&self) -> Vec<u8> {
        let has_tag = self.commits.iter().any(|it| it.kind == CommitKind::Tag);
        let format = if self.has_private_part || !self.deletions.is_empty() {
            FORMATS[2]
        } else {
            FORMATS[usize::from(has_tag || self.within.is_some())]
        };
        let mut bytes = [format, b"\0"].concat();
        if self.has_private_part {
            bytes.extend([PRIVATE, b"\0"].concat());
        }
        let mut add = |start: &str, rest: &[u8]| {
            bytes.extend([start.as_bytes(), b" ", rest, b"\0"].concat());
        };
        let worktree = if self.is_own {
            "worktree"
        } else {
            "other-worktree"
        };
        for (key, folder) in [
            ("within", &self.within),
            (worktree, &self.worktree),
            ("git-dir", &self.git_dir),
        ] {
            if let Some(folder) = folder {
                add(key, folder.as_os_str().as_bytes());
            }
        }
        for (path, mode) in &self.permissions {
            add(&format!("mode {mode:o}"), path.as_os_str().as_bytes());
        }
        for path in &self.deletions.on_disk {
            add("deleted", path.as_os_str().as_bytes());
        }
        for path in &self.deletions.staged {
            add("deleted-in-index", path.as_os_str().as_bytes());
        }
        for LostCommit { id, kind, label } in &self.commits {
            add(&format!("{} {id}", kind.name()), label);
        }
        bytes
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut records = bytes.strip_suffix(b"\0")?.split(|&byte| byte == 0);
        if !FORMATS.contains(&records.next()?) {
            return None;
        }
        let mut manifest = Self::default();
        for record in records {
            if record == PRIVATE {
                manifest.has_private_part = true;
                continue;
            }
            // A path such as `link/.` would lead through the link.
            let plain = |path: PathBuf| path.components().collect();
            match fields(record, b' ')? {
                (["deleted"], path) => _ = manifest.deletions.on_disk.insert(plain(path)),
                (["deleted-in-index"], path) => _ = manifest.deletions.staged.insert(plain(path)),
                ([key @ ("worktree" | "other-worktree")], root) => {
                    (manifest.worktree, manifest.is_own) = (Some(root), key == "worktree")
                }
                (["within"], top) => manifest.within = Some(top),
                (["git-dir"], git_dir) => manifest.git_dir = Some(git_dir),
                (["mode"], _) => {
                    let ([_, mode], file) = fields(record, b' ')?;
                    let mode = u32::from_str_radix(mode, 8).ok()?;
                    manifest.permissions.insert(file, mode);
                }
                _ => {
                    let ([kind, id], label) = fields(record, b' ')?;
                    let kind = CommitKind::ALL.into_iter().find(|it| it.name() == kind)?;
                    let commit = LostCommit::new(parse_id(id)?, kind, label.as_os_str().as_bytes());
                    manifest.commits.push(commit);
                }
            }
        }
        Some(manifest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::porcelain::path;

    #[test]
    fn format_1_reads_back_unchanged() {
        let stored = b"format 1\0worktree /a b\0git-dir /a b/.git\0mode 600 x \xff\0stash 12ab12ab12ab12ab12ab12ab12ab12ab12ab12ab On main: two words\0";
        let manifest = Manifest::parse(stored).unwrap();
        assert_eq!(manifest.permissions[&path(b"x \xff")], 0o600);
        assert_eq!(manifest.commits[0].label, "On main: two words");
        assert_eq!(manifest.to_bytes(), stored);
        assert_eq!(Manifest::parse(b"format 4\0"), None);
    }

    #[test]
    fn format_3_reads_back_unchanged() {
        let stored = b"format 3\0private\0deleted a b\0deleted-in-index c\0";
        let manifest = Manifest::parse(stored).unwrap();
        assert!(manifest.has_private_part && manifest.deletions.on_disk.contains(&path(b"a b")));
        assert_eq!(manifest.to_bytes(), stored);
    }
}
