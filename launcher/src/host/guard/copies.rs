//! A sandbox's own copies of hooks folders and git configs: made before the agent starts, and read when it has ended.
//!
//! What runs nothing comes back to the host. Anything else that the agent has written there is kept aside, and named.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, lchown, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ai_sandbox_support::host::is_real_root;
use ai_sandbox_support::message::word;
use ai_sandbox_support::{At, StateFile, Versioned, files};
use cap_std::ambient_authority;
use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use super::alerts::Alerts;
use super::aside::Writer;
use super::config::{Vetted, may_be_added, may_be_removed, name_new_remotes, vet};
use super::node::Node;
use super::scan::walk;
use super::{lfs, stand_ins};
use crate::config::git_config::{self, Entry, render, without_secrets};
use crate::config::mount::OwnCopy;
use crate::config::places::SandboxFolder;
use crate::config::values::User;
use crate::config::{Layout, Spec};
use crate::git::users_git;
use crate::{Result, warn};

/// The most files of one hooks folder that are kept aside.
const MAX_HOOKS: usize = 100;
/// How long git's lock on the host's config is waited for.
const LOCK_TIME: Duration = Duration::from_secs(1);

#[derive(Default, Deserialize, Serialize)]
struct Copies {
    copies: Vec<Copy>,
}

impl Versioned for Copies {
    const VERSION: u32 = 1;
}

#[derive(Deserialize, Serialize)]
struct Copy {
    original: OsString,
    copy: OsString,
    /// The git folder in which what does not come back is kept.
    git_folder: OsString,
    is_folder: bool,
    /// The copy's files when it last agreed with the host, by their paths from its folder.
    base: Vec<(OsString, Node)>,
}

fn file(folder: &SandboxFolder) -> StateFile<Copies> {
    StateFile::new(folder.0.join("copies.json"))
}

/// Makes each copy afresh. No process of the agent's may be running.
pub(in crate::host) fn refresh(spec: &Spec) -> Result<()> {
    let (folder, mut copies) = (SandboxFolder::of(&spec.config.name)?, Vec::new());
    let give = |path: &Path, mode: Option<u32>| {
        let User(user, group) = spec.user;
        if is_real_root() {
            lchown(path, Some(user), Some(group))?;
        }
        mode.map_or(Ok(()), |mode| {
            fs::set_permissions(path, Permissions::from_mode(mode))
        })
    };
    if spec.layout == Layout::Native {
        empty(&folder.configs())?;
    }
    for parent in [folder.configs(), folder.hooks()] {
        fs::create_dir_all(&parent)
            .and_then(|()| give(&parent, Some(0o755)))
            .at("create", &parent)?;
    }
    for OwnCopy {
        original,
        copy,
        git_folder,
        is_folder,
        ..
    } in &spec.own_copies
    {
        if *is_folder {
            empty(copy)?;
            copy_hooks(original, copy, give).at("copy", original)?;
        } else {
            let text = files::read(original)?.unwrap_or_default();
            // A container has this very file mounted, so it is written in place.
            fs::write(copy, without_secrets(&text).unwrap_or(text))
                .and_then(|()| give(copy, Some(0o644)))
                .at("write", copy)?;
        }
        let base = contents(copy).at("read", copy)?.into_iter().collect();
        copies.push(Copy {
            original: original.into(),
            copy: copy.into(),
            git_folder: git_folder.into(),
            is_folder: *is_folder,
            base,
        });
    }
    if !copies.is_empty() {
        file(&folder).store(&Copies { copies })?;
    }
    Ok(())
}

/// Removes all that is in a folder. The folder itself may be mounted, and so stays.
fn empty(folder: &Path) -> Result<()> {
    let _ = fs::set_permissions(folder, Permissions::from_mode(0o755));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        files::remove_tree(&entry.path())?;
    }
    Ok(())
}

fn copy_hooks(
    original: &Path,
    copy: &Path,
    give: impl Fn(&Path, Option<u32>) -> io::Result<()>,
) -> io::Result<()> {
    if !original.exists() {
        // A cover needs something to be on.
        let owner = original.with_file_name("").metadata()?;
        fs::create_dir(original)?;
        let _ = chown(original, Some(owner.uid()), Some(owner.gid()));
    }
    for entry in walkdir::WalkDir::new(original).follow_root_links(false) {
        let entry = entry?;
        let (from, kind) = (entry.path(), entry.file_type());
        let to = copy.join(from.strip_prefix(original).unwrap_or(from));
        if kind.is_dir() {
            fs::create_dir_all(&to).and_then(|()| give(&to, Some(0o755)))?;
        } else if kind.is_symlink() && entry.depth() > 0 {
            symlink(fs::read_link(from)?, &to).and_then(|()| give(&to, None))?;
        } else if kind.is_file() && from.extension().is_none_or(|ending| ending != "sample") {
            fs::copy(from, &to).and_then(|_| give(&to, None))?;
        }
    }
    Ok(())
}

/// The files of a copy, by their paths from the folder that holds it.
fn contents(copy: &Path) -> io::Result<BTreeMap<OsString, Node>> {
    let root = Dir::open_ambient_dir(copy.with_file_name(""), ambient_authority())?;
    let (name, mut paths) = (Path::new(copy.file_name().unwrap_or_default()), Vec::new());
    if root.symlink_metadata(name).is_ok_and(|it| it.is_dir()) {
        walk(&root, name, |folder, listing| {
            paths.extend(listing.files.iter().map(|file| folder.join(file)))
        });
    } else {
        paths.push(name.to_owned());
    }
    paths.sort_by_key(|path| (path.iter().count(), path.clone()));
    paths.truncate(MAX_HOOKS);
    Ok(paths
        .into_iter()
        .filter_map(|path| Some((path.clone().into(), Node::at(&root, &path)?)))
        .collect())
}

/// Deals with what has changed in each copy since the last call, and tells the user.
pub(in crate::host) fn bring_back(folder: &SandboxFolder, alerts: &Alerts) {
    stand_ins::keep_edits(folder);
    let mut copies = match file(folder).load() {
        Ok(copies) => copies.unwrap_or_default(),
        Err(error) => return warn("the sandbox's git settings have not come back", error),
    };
    let mut has_changed = false;
    for copy in &mut copies.copies {
        match copy.bring_back(folder, alerts) {
            Ok(changed) => has_changed |= changed,
            Err(error) => warn(
                &format!("the changes to {} have not come back", word(&copy.original)),
                error,
            ),
        }
    }
    if has_changed && let Err(error) = file(folder).store(&copies) {
        warn("the sandbox's git settings may come back twice", error);
    }
}

impl Copy {
    /// Returns whether the copy had changed.
    fn bring_back(&mut self, folder: &SandboxFolder, alerts: &Alerts) -> io::Result<bool> {
        let (base, now) = (
            BTreeMap::from_iter(self.base.clone()),
            contents(self.copy.as_ref())?,
        );
        if now == base {
            return Ok(false);
        }
        let (original, git_folder) = (Path::new(&self.original), PathBuf::from(&self.git_folder));
        // A hooks folder in the working tree has an absolute path here, which only messages can use.
        let name = original.strip_prefix(&git_folder).unwrap_or(original);
        if git_folder.canonicalize()? != git_folder {
            return Err(io::Error::other("a link has taken the place of its folder"));
        }
        let root = Dir::open_ambient_dir(&git_folder, ambient_authority())?;
        let writer = Writer {
            root: &root,
            path: &git_folder,
        };
        for (path, node) in now
            .iter()
            .filter(|(path, node)| base.get(*path) != Some(node))
        {
            let own = PathBuf::from_iter(name.iter().chain(Path::new(path).iter().skip(1)));
            match node.bytes() {
                Some(text) if !self.is_folder => {
                    let base = base.get(path).and_then(Node::bytes).unwrap_or_default();
                    let scratch = folder.0.join("merged-config");
                    merge_config(writer, name, base, text, &scratch, alerts)?;
                }
                Some(hook)
                    if name.is_relative()
                        && lfs::may_replace(Node::at(&root, &own).as_ref(), hook) =>
                {
                    writer.put(&own, node)?
                }
                _ => {
                    let place = writer
                        .place_for("hooks".as_ref())?
                        .with_added_extension(own.file_name().unwrap_or_default());
                    writer.put(&place, node)?;
                    alerts.raise(writer.moved(&own, &place, "your git"));
                }
            }
        }
        self.base = now.into_iter().collect();
        Ok(true)
    }
}

/// Makes the changes from `base` to `text` in the host's config too, as far as it may have them.
fn merge_config(
    writer: Writer,
    name: &Path,
    base: &[u8],
    text: &[u8],
    scratch: &Path,
    alerts: &Alerts,
) -> io::Result<()> {
    let base = git_config::parse(base).unwrap_or_default();
    let Some(changed) = git_config::parse(text) else {
        return writer
            .keep_config(name, text, &["an error".into()])
            .map(|notice| alerts.raise(notice));
    };
    let Vetted { kept, refused } = vet(&base, changed, |_, _| false);
    if !refused.is_empty() {
        alerts.raise(writer.keep_config(name, text, &refused)?);
    }
    let keys = kept
        .iter()
        .filter(|it| !base.contains(it))
        .chain(base.iter().filter(|it| !kept.contains(it)));
    let keys = BTreeSet::from_iter(keys.map(|(key, _)| key));
    if keys.is_empty() {
        return Ok(());
    }
    let _lock = writer.lock_config(name, LOCK_TIME)?;
    let Some(Node::File { bytes: present, .. }) = Node::at(writer.root, name) else {
        return Err(io::Error::other("it is no longer a plain file"));
    };
    let (host, mut added) = (
        git_config::parse(&present).ok_or(io::ErrorKind::InvalidData)?,
        Vec::new(),
    );
    fs::write(scratch, present)?;
    for key in keys {
        let of = |all: &[Entry]| Vec::from_iter(all.iter().filter(|it| it.0 == *key).cloned());
        let (old, new) = (of(&base), of(&kept));
        let may_change = match new.is_empty() {
            true => old.iter().all(may_be_removed),
            false => new
                .iter()
                .all(|it| old.contains(it) || may_be_added(it, &host)),
        };
        // Where the user has changed the same key meanwhile, theirs stays.
        if !may_change || of(&host) != old {
            continue;
        }
        if !old.is_empty() {
            let unset = users_git(Path::new("/")).command("config --unset-all --file");
            unset
                .arg(scratch)
                .arg("--")
                .arg(OsStr::from_bytes(key))
                .run()
                .map_err(io::Error::other)?;
        }
        added.extend(new);
    }
    let mut merged = fs::read(scratch)?;
    if !added.is_empty() && !merged.ends_with(b"\n") {
        merged.push(b'\n');
    }
    merged.extend(render(&added));
    name_new_remotes(writer.path, &host, &added);
    writer.overwrite(name, &merged)
}
