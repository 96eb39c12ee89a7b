//! Sets aside what the agent has written for git to run, and puts the user's own version back.

use std::ffi::OsStr;
use std::fs;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ai_sandbox_support::message::{some_of, word};
use ai_sandbox_support::{Draft, clock, files};
use cap_std::fs::{Dir, MetadataExt};

use super::baseline::{Baseline, Node, tidied};
use super::scan::{Role, make_usable};
use super::{config, lfs};
use crate::config::git_config::{Entry, render};
use crate::config::places::from_here;
use crate::inside::PRIVATE_GIT_CONFIG;

/// Where settings that are set aside go on working for a running sandbox. Both paths are the host's.
pub(super) struct PrivateConfig {
    /// The workspace's config, which is made to include the other.
    pub shared: PathBuf,
    /// The config that only the sandbox sees.
    pub own: PathBuf,
}

pub(super) struct Sweep<'a> {
    root: &'a Dir,
    baseline: &'a Baseline,
    /// The private config, of which there is none once the run is over.
    private: Option<&'a PrivateConfig>,
}

impl PrivateConfig {
    /// Adds entries, in the place of any that have the same keys.
    fn add(&self, entries: &[Entry]) -> io::Result<()> {
        let text = fs::read(&self.own).unwrap_or_default();
        let mut all = config::parse(&text).unwrap_or_default();
        all.retain(|(key, _)| entries.iter().all(|(new, _)| new != key));
        all.extend_from_slice(entries);
        files::replace(&self.own, render(&all), 0o644).map_err(io::Error::other)
    }
}

impl<'a> Sweep<'a> {
    pub fn new(root: &'a Dir, baseline: &'a Baseline, private: Option<&'a PrivateConfig>) -> Self {
        Self {
            root,
            baseline,
            private,
        }
    }

    /// Checks one control file, and returns a message if it has set that aside.
    pub fn check(&self, path: &Path, role: Role) -> io::Result<Option<String>> {
        let before = self.baseline.get(path);
        let Some(now) = Node::at(self.root, path).filter(|now| Some(now) != before) else {
            return Ok(None);
        };
        let is_harmless = match (role, &now) {
            (Role::Config, Node::File { bytes, .. })
                if let Some(entries) = config::parse(bytes) =>
            {
                return self.clean_config(path, bytes, entries);
            }
            (Role::Hook | Role::Pointer, Node::Folder) => true,
            (Role::Hook, Node::File { bytes, .. }) => {
                lfs::is_hook(bytes)
                    && before.is_none_or(|own| own.bytes().is_some_and(lfs::is_hook))
            }
            (Role::CommonDir, Node::File { bytes, .. }) => {
                let above = path.ancestors().nth(2).unwrap_or(path);
                bytes.trim_ascii_end() == b"../.." && above.ends_with("worktrees")
            }
            (Role::Pointer, Node::File { bytes, .. }) => {
                before.is_none() && self.is_own_pointer(path, bytes)
            }
            _ => false,
        };
        if is_harmless {
            return Ok(None);
        }
        let place = self.place_for(path)?;
        self.root.rename(path, self.root, &place)?;
        if let Some(node) = before {
            self.put(path, node)?;
        }
        Ok(Some(format!(
            "{} could make your git run the agent's code, so it is now {}",
            self.shown(path),
            self.shown(&place)
        )))
    }

    /// Whether a new `.git` file is that of a submodule, or that of a worktree which only works inside.
    fn is_own_pointer(&self, path: &Path, text: &[u8]) -> bool {
        let Some(target) = text.trim_ascii_end().strip_prefix(b"gitdir: ") else {
            return false;
        };
        let target = Path::new(OsStr::from_bytes(target));
        if target.is_absolute() {
            return tidied(target, Path::new(&self.baseline.inside)).is_some() && !target.exists();
        }
        let Ok(folder) = self.root.canonicalize(path.with_file_name(target)) else {
            return false;
        };
        is_submodule(&folder) && (self.root.symlink_metadata(folder.join("commondir"))).is_err()
    }

    /// Takes the entries that could run something out of a config that has changed.
    fn clean_config(
        &self,
        path: &Path,
        text: &[u8],
        mut entries: Vec<Entry>,
    ) -> io::Result<Option<String>> {
        let before = self.baseline.get(path).and_then(Node::bytes);
        let trusted = before.and_then(config::parse).unwrap_or_default();
        let include: Entry = (b"include.path".to_vec(), Some(PRIVATE_GIT_CONFIG.into()));
        let has_stale_include = entries.contains(&include) && self.private.is_none();
        entries.retain(|entry| *entry != include);
        let is_own_worktree = |folder: &str| {
            is_submodule(path) && self.root.metadata(path.with_file_name(folder)).is_ok()
        };
        let (mut kept, unsafe_ones): (Vec<_>, Vec<_>) = entries
            .into_iter()
            .partition(|entry| trusted.contains(entry) || config::is_inert(entry, is_own_worktree));
        if unsafe_ones.is_empty() && !has_stale_include {
            return Ok(None);
        }
        // The user's own value comes back where the agent has replaced it.
        let mut replaced = trusted.clone();
        replaced.retain(|own| !kept.contains(own) && unsafe_ones.iter().any(|new| new.0 == own.0));
        kept.extend(replaced);
        let is_as_before =
            kept.len() == trusted.len() && trusted.iter().all(|own| kept.contains(own));
        let mut clean = match before {
            Some(text) if is_as_before => text.to_vec(),
            _ => render(&kept),
        };
        if let Some(private) = self.private
            && private.shared == Path::new(&self.baseline.folder).join(path)
        {
            private.add(&unsafe_ones)?;
            clean.push(b'\n');
            clean.extend(render(&[include]));
        }
        let place = self.place_for(path)?;
        if unsafe_ones.is_empty() {
            self.put_file(path, &clean, 0o644)?;
            return Ok(None);
        }
        self.put_file(&place, text, 0o644)?;
        self.put_file(path, &clean, 0o644)?;
        Ok(Some(format!(
            "{} in {} could make your git run the agent's code, so that version is now {}",
            some_of(unsafe_ones.iter().map(|(key, _)| OsStr::from_bytes(key))),
            self.shown(path),
            self.shown(&place)
        )))
    }

    /// A new name at which git looks for nothing, in the repository's own folder if there is one. That folder and the
    /// one of `path` are made writable.
    fn place_for(&self, path: &Path) -> io::Result<PathBuf> {
        let folder = match self.root.symlink_metadata(".git") {
            Ok(about) if about.is_dir() => Path::new(".git"),
            _ => Path::new(""),
        };
        make_usable(self.root, folder)?;
        make_usable(self.root, path.parent().unwrap_or(folder))?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = String::from_iter(name.chars().take(40));
        let now = clock::now().as_nanos();
        Ok(folder.join(format!("set-aside-{now}-{name}")))
    }

    /// Puts back what the baseline has at a path that has just been freed.
    fn put(&self, path: &Path, node: &Node) -> io::Result<()> {
        match node {
            Node::File {
                bytes,
                is_executable,
            } => self.put_file(path, bytes, if *is_executable { 0o755 } else { 0o644 }),
            Node::Link(target) => {
                let (folder, name) = self.folder_and_name(path)?;
                Draft::symlink(&folder, target.as_ref())?.replace(name)
            }
            Node::Folder => self.root.create_dir(path),
            Node::Other(..) => Ok(()),
        }
    }

    /// Replaces what is at `path` in one step. The file belongs to the owner of the shared folder, if it can.
    fn put_file(&self, path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
        let ((folder, name), owner) = (self.folder_and_name(path)?, self.root.dir_metadata()?);
        let (draft, mut file) = Draft::file(&folder)?;
        let _ = draft.set_owner(owner.uid(), owner.gid());
        file.write_all(bytes)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        draft.replace(name)
    }

    /// Opens the folder of a path, through no link that leads out of the shared folder.
    fn folder_and_name<'p>(&self, path: &'p Path) -> io::Result<(Dir, &'p OsStr)> {
        let folder = self.root.open_dir(path.with_file_name("."))?;
        Ok((folder, path.file_name().unwrap_or_default()))
    }

    /// A path in the shared folder, for a message.
    fn shown(&self, path: &Path) -> String {
        word(from_here(&Path::new(&self.baseline.folder).join(path)))
    }
}

/// Whether a path is in a submodule's own git folder.
fn is_submodule(path: &Path) -> bool {
    path.parent()
        .is_some_and(|above| above.iter().any(|part| part == "modules"))
}
