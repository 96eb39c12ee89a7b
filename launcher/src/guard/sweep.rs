//! Sets aside what the agent has written for git to run, and puts the user's own version back.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, slice};

use ai_sandbox_support::files::replace;
use ai_sandbox_support::message::{some_of, word};
use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};

use super::baseline::{Baseline, Node, tidied};
use super::config::{self, Entry};
use super::lfs;
use super::scan::{Role, make_usable};

/// A config file that exists only inside the sandbox. While that runs, the repository's config includes it, so the
/// settings that were set aside still work there.
pub(crate) const INSIDE_CONFIG: &str = "/var/lib/ai-sandbox/git/config";

pub(super) struct Sweep<'a> {
    pub root: &'a Dir,
    pub baseline: &'a Baseline,
    /// The workspace's config from this root, and the host's path of [`INSIDE_CONFIG`]. `None` once the run is over.
    pub inside: Option<(&'a Path, &'a Path)>,
}

impl Sweep<'_> {
    /// Returns what it has done, if anything.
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
                bytes.trim_ascii_end() == b"../.."
                    && path
                        .ancestors()
                        .nth(2)
                        .is_some_and(|folder| folder.ends_with("worktrees"))
            }
            (Role::Pointer, Node::File { bytes, .. }) => {
                before.is_none() && self.is_own_pointer(path, bytes)
            }
            _ => false,
        };
        if is_harmless {
            return Ok(None);
        }
        let place = self.set_aside(path)?;
        before.map_or(Ok(()), |node| self.put(path, node))?;
        Ok(Some(format!(
            "{} could make your git run the agent's code, so it is now {}",
            self.shown(path),
            self.shown(&place)
        )))
    }

    /// Whether a new `.git` file is that of a submodule, or that of a worktree which only works inside.
    fn is_own_pointer(&self, path: &Path, text: &[u8]) -> bool {
        let Some(target) = text
            .trim_ascii_end()
            .strip_prefix(b"gitdir: ")
            .map(|target| Path::new(OsStr::from_bytes(target)))
        else {
            return false;
        };
        if target.is_absolute() {
            return tidied(target, Path::new(&self.baseline.inside)).is_some() && !target.exists();
        }
        let folder = self.root.canonicalize(path.with_file_name(target));
        folder.is_ok_and(|folder| {
            is_submodule(&folder)
                && self
                    .root
                    .symlink_metadata(folder.join("commondir"))
                    .is_err()
        })
    }

    fn clean_config(
        &self,
        path: &Path,
        text: &[u8],
        entries: Vec<Entry>,
    ) -> io::Result<Option<String>> {
        let before = self.baseline.get(path).and_then(Node::bytes);
        let trusted = before.and_then(config::parse).unwrap_or_default();
        let include: Entry = (b"include.path".to_vec(), Some(INSIDE_CONFIG.into()));
        let is_own_worktree = |folder: &str| {
            is_submodule(path) && self.root.metadata(path.with_file_name(folder)).is_ok()
        };
        let (was_included, entries) = (
            entries.contains(&include),
            entries.into_iter().filter(|entry| *entry != include),
        );
        let (mut kept, unsafe_ones): (Vec<_>, Vec<_>) = entries
            .partition(|entry| trusted.contains(entry) || config::is_inert(entry, is_own_worktree));
        if unsafe_ones.is_empty() && (!was_included || self.inside.is_some()) {
            return Ok(None);
        }
        let is_replaced = |entry: &&Entry| {
            !kept.contains(entry) && unsafe_ones.iter().any(|(key, _)| *key == entry.0)
        };
        kept.extend(Vec::from_iter(trusted.iter().filter(is_replaced).cloned()));
        let is_as_before =
            kept.len() == trusted.len() && trusted.iter().all(|entry| kept.contains(entry));
        let mut clean = before
            .filter(|_| is_as_before)
            .map_or_else(|| config::render(&kept), <[u8]>::to_vec);
        if let Some((_, file)) = self.inside.filter(|(main, _)| *main == path) {
            let mut inside = fs::read(file)
                .ok()
                .and_then(|text| config::parse(&text))
                .unwrap_or_default();
            inside.retain(|(key, _)| unsafe_ones.iter().all(|(new, _)| new != key));
            replace(
                file,
                config::render(&[inside, unsafe_ones.clone()].concat()),
                0o644,
            )
            .map_err(|error| error.source)?;
            clean.extend([&b"\n"[..], &config::render(slice::from_ref(&include))].concat());
        }
        let place = self.place_for(path)?;
        if !unsafe_ones.is_empty() {
            self.put(
                &place,
                &Node::File {
                    bytes: text.to_vec(),
                    is_executable: false,
                },
            )?;
        }
        self.put(
            path,
            &Node::File {
                bytes: clean,
                is_executable: false,
            },
        )?;
        let keys = some_of(unsafe_ones.iter().map(|(key, _)| OsStr::from_bytes(key)));
        Ok((!unsafe_ones.is_empty()).then(|| {
            format!(
                "{keys} in {} could make your git run the agent's code, so that version is now {}",
                self.shown(path),
                self.shown(&place)
            )
        }))
    }

    fn set_aside(&self, path: &Path) -> io::Result<PathBuf> {
        let place = self.place_for(path)?;
        self.root.rename(path, self.root, &place).map(|()| place)
    }

    /// A new name at which git looks for nothing, in the repository's own folder if there is one.
    fn place_for(&self, path: &Path) -> io::Result<PathBuf> {
        let has_git_folder = self
            .root
            .symlink_metadata(".git")
            .is_ok_and(|about| about.is_dir());
        let folder = Path::new(if has_git_folder { ".git" } else { "" });
        make_usable(self.root, folder)?;
        make_usable(self.root, path.parent().unwrap_or(folder))?;
        let now = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_nanos();
        let name: String = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .chars()
            .take(40)
            .collect();
        Ok(folder.join(format!("set-aside-{now}-{name}")))
    }

    /// Replaces what is at `path` in one step. The file belongs to the owner of its folder.
    fn put(&self, path: &Path, node: &Node) -> io::Result<()> {
        let draft = self.place_for(Path::new("draft"))?;
        match node {
            Node::File {
                bytes,
                is_executable,
            } => {
                let mut options = OpenOptions::new();
                options
                    .write(true)
                    .create_new(true)
                    .mode(if *is_executable { 0o755 } else { 0o644 });
                let mut file = self.root.open_with(&draft, &options)?;
                let owner = self.root.dir_metadata()?;
                let _ = std::os::unix::fs::fchown(&file, Some(owner.uid()), Some(owner.gid()));
                file.write_all(bytes)?;
            }
            Node::Link(target) => self.root.symlink_contents(target, &draft)?,
            Node::Folder => self.root.create_dir(&draft)?,
            Node::Other(..) => return Ok(()),
        }
        self.root.rename(&draft, self.root, path)
    }

    fn shown(&self, path: &Path) -> String {
        let full = Path::new(&self.baseline.folder).join(path);
        word(
            std::env::current_dir()
                .ok()
                .and_then(|here| full.strip_prefix(here).ok())
                .unwrap_or(&full),
        )
    }
}

/// Whether a path is in a submodule's own git folder.
fn is_submodule(path: &Path) -> bool {
    path.parent()
        .is_some_and(|above| above.iter().any(|part| part == "modules"))
}
