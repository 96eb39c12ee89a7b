//! Gives a container a `.venv`, a `node_modules` and a `target` of its own.
//!
//! Its tools are not the host's, so each side would replace what the other has built, and no checkpoint holds that. The
//! container's folders are in the project's state, and serve its later runs too.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ai_sandbox_support::At;

use super::builds::has_tracked_files;
use crate::config::Spec;
use crate::config::mount::Mount;
use crate::{Result, short_hash};

/// In a workspace's state folder, the one with these folders.
pub(in crate::host) const OWN_BUILDS: &str = "builds";
/// The file that shows that a project will get such a folder, with the folder's name.
const EXPECTED: [(&str, &str); 3] = [
    ("Cargo.toml", "target"),
    ("package.json", "node_modules"),
    ("pyproject.toml", ".venv"),
];

/// Covers the folders that were `found`, and those that the workspace is going to get. Returns the empty ones that it has
/// made to mount on.
pub(in crate::host) fn cover_all(spec: &mut Spec, found: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let (mut builds, mut made) = (found.to_vec(), Vec::new());
    for (manifest, name) in EXPECTED {
        let (top, folder) = (&spec.workspace.folder, spec.workspace.folder.join(name));
        if spec.shared.is_empty() || !top.join(manifest).is_file() || folder.is_symlink() {
            continue;
        }
        if !folder.exists() && make_folder(spec, &folder).is_ok() {
            made.push(folder.clone());
        }
        if fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_none()) {
            builds.push(folder);
        }
    }
    for folder in builds.iter().filter(|folder| !has_tracked_files(folder)) {
        cover(spec, folder)?;
    }
    Ok(made)
}

/// Puts the container's own folder in the place of one in a shared folder.
pub(super) fn cover(spec: &mut Spec, folder: &Path) -> Result<()> {
    if !spec
        .writable_folders()
        .any(|it| folder.starts_with(&it.source) && folder != it.source)
    {
        return Ok(());
    }
    // What `-v` mounts there is wanted, and keeps its covers.
    if spec
        .config
        .volumes
        .iter()
        .any(|it| it.target.starts_with(folder))
    {
        return Ok(());
    }
    let name = short_hash(format!("{} {}", spec.user.0, folder.display()));
    let parent = spec.workspace.state(OWN_BUILDS)?;
    fs::create_dir_all(&parent).at("create", &parent)?;
    make_folder(spec, &parent.join(&name))?;
    spec.covers
        .retain(|cover| !cover.target.starts_with(folder));
    spec.cover(folder, Mount::bind(parent.join(name), ""));
    Ok(())
}

fn make_folder(spec: &Spec, folder: &Path) -> Result<()> {
    if !folder.exists() {
        spec.user.make_folder(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(0o755)).at("create", folder)?;
    }
    Ok(())
}
