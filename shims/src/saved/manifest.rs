//! What a save records beside the files themselves. Paths are bytes, so records end in a NUL.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use ai_sandbox_evaluate::loss::{CommitKind, LostCommit};

use crate::git::porcelain::fields;

pub(super) const FILE: &str = "manifest";
/// The second adds the records `within` and `tag`. A save that has neither is written in the first.
const FORMATS: [&[u8]; 2] = [b"format 1", b"format 2"];

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Manifest {
    /// Where the files were.
    pub worktree: Option<PathBuf>,
    /// Whose index the staged versions were in.
    pub git_dir: Option<PathBuf>,
    /// The files were those of the command's own working tree, and move with its repository.
    pub is_own: bool,
    /// The command's own working tree, if the files were those of another inside it, such as a submodule.
    pub within: Option<PathBuf>,
    /// Of the files and their folders. git keeps only a file's executable bit.
    pub permissions: BTreeMap<PathBuf, u32>,
    pub commits: Vec<LostCommit>,
}

impl Manifest {
    pub fn to_bytes(&self) -> Vec<u8> {
        let record = |start: &str, path: &PathBuf| {
            [start.as_bytes(), b" ", path.as_os_str().as_bytes()].concat()
        };
        let is_second = self.within.is_some()
            || self
                .commits
                .iter()
                .any(|commit| commit.kind == CommitKind::Tag);
        let mut records = vec![FORMATS[usize::from(is_second)].to_vec()];
        records.extend(self.within.iter().map(|top| record("within", top)));
        records.extend(self.worktree.iter().map(|root| {
            record(
                if self.is_own {
                    "worktree"
                } else {
                    "other-worktree"
                },
                root,
            )
        }));
        records.extend(
            self.git_dir
                .iter()
                .map(|git_dir| record("git-dir", git_dir)),
        );
        records.extend(
            self.permissions
                .iter()
                .map(|(path, mode)| record(&format!("mode {mode:o}"), path)),
        );
        records.extend(self.commits.iter().map(|commit| {
            bstr::join(
                " ",
                [
                    commit.kind.name().as_bytes(),
                    commit.id.as_bytes(),
                    &commit.label,
                ],
            )
        }));
        records
            .into_iter()
            .flat_map(|record| record.into_iter().chain([0]))
            .collect()
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut records = bytes.strip_suffix(b"\0")?.split(|&byte| byte == 0);
        records.next().filter(|first| FORMATS.contains(first))?;
        let mut manifest = Self::default();
        for record in records {
            match fields(record, b' ')? {
                ([key @ ("worktree" | "other-worktree")], root) => {
                    (manifest.worktree, manifest.is_own) = (Some(root), key == "worktree")
                }
                (["within"], top) => manifest.within = Some(top),
                (["git-dir"], git_dir) => manifest.git_dir = Some(git_dir),
                (["mode"], _) => {
                    let ([_, mode], file) = fields(record, b' ')?;
                    manifest
                        .permissions
                        .insert(file, u32::from_str_radix(mode, 8).ok()?);
                }
                _ => {
                    let ([kind, id], label) = fields(record, b' ')?;
                    let kind = CommitKind::ALL
                        .into_iter()
                        .find(|known| known.name() == kind)?;
                    let id = id
                        .bytes()
                        .all(|digit| digit.is_ascii_hexdigit())
                        .then(|| id.to_owned())?;
                    manifest.commits.push(LostCommit {
                        id,
                        kind,
                        label: label.as_os_str().as_bytes().into(),
                    });
                }
            }
        }
        Some(manifest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::porcelain::path;

    #[test]
    fn format_1_reads_back_unchanged() {
        let stored = b"format 1\0worktree /a b\0git-dir /a b/.git\0mode 600 x \xff\0stash 12ab On main: two words\0";
        let manifest = Manifest::parse(stored).unwrap();
        assert_eq!(manifest.permissions[&path(b"x \xff")], 0o600);
        assert_eq!(manifest.commits[0].label, "On main: two words");
        assert_eq!(manifest.to_bytes(), stored);
        assert_eq!(Manifest::parse(b"format 3\0"), None);
    }
}
