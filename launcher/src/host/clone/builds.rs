//! Natively, the user's rebuildable folders appear in a clone copy-on-write, so that nothing has to be installed again.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ai_sandbox_git::rebuildable::{Rebuildable, has_listed_name};
use ai_sandbox_support::At;

use crate::config::mount::{Kind, Mount};
use crate::config::secrets::{files, stand_in};
use crate::config::{Layout, Spec};
use crate::git::wary_git;
use crate::host::guard::builds::rebuildable;
use crate::host::guard::{secret_candidates, stand_ins};
use crate::{Result, short_hash};

/// The most folders that are mounted. The shallowest come first.
const MAX_BUILDS: usize = 100;
/// The folders that are too many and too quickly made again to be worth a mount each.
const TRIVIAL: &str = "__pycache__";
/// The folder that holds only packages. Searching it would take longer than making the clone.
const PACKAGES: &str = "node_modules";

/// Adds the mounts to a spec with a clone, and returns their paths from the top of that.
pub(in crate::host) fn add_builds(spec: &mut Spec) -> Result<Vec<PathBuf>> {
    let (Some(clone), Some(checkout), Layout::Native) =
        (spec.clone.clone(), &spec.checkout, spec.layout)
    else {
        return Ok(Vec::new());
    };
    let top = checkout.top.clone();
    let listing =
        wary_git(&top).command("ls-files -z --others --ignored --exclude-standard --directory");
    // A clone without them still works, once they have been installed.
    let mut ignored = listing.paths().unwrap_or_default();
    ignored.sort_by_key(|path| path.iter().count());
    let mut builds = Vec::<PathBuf>::new();
    for path in ignored {
        let path = PathBuf::from_iter(&path);
        let is_inside_one = builds.iter().any(|outer| path.starts_with(outer));
        if builds.len() < MAX_BUILDS
            && !is_inside_one
            && is_free(&clone.path, &path)
            && may_be_shown(&top.join(&path), spec)?
        {
            builds.push(path);
        }
    }
    for path in &builds {
        let (folder, changes) = (
            top.join(path),
            short_hash(path.as_os_str().as_encoded_bytes()),
        );
        spec.mounts.push(Mount::bind(&folder, &folder).read_only());
        spec.mounts
            .push(Mount::bind(clone.builds().join(changes), &folder).of_kind(Kind::CopyOnWrite));
        // The rule that has git ignore the folder may not be committed.
        spec.git.ignored.extend(stand_ins::ignore_pattern(&folder));
    }
    Ok(builds)
}

/// Whether the clone has nothing of its own at a path, and only folders on the way there.
fn is_free(clone: &Path, path: &Path) -> bool {
    let is_passable = |part: &Path| {
        clone
            .join(part)
            .symlink_metadata()
            .ok()
            .is_none_or(|it| it.is_dir())
    };
    let has_files =
        fs::read_dir(clone.join(path)).is_ok_and(|mut entries| entries.next().is_some());
    path.ancestors().all(is_passable) && !has_files
}

/// Whether a folder that git ignores is rebuildable, and holds neither a secret nor what `--hide` names.
fn may_be_shown(folder: &Path, spec: &Spec) -> Result<bool> {
    let config = &spec.config;
    let is_hidden = |path: &PathBuf| path.starts_with(folder) || folder.starts_with(path);
    if !folder.is_dir()
        || folder.is_symlink()
        || folder.ends_with(TRIVIAL)
        || config.hidden.iter().any(is_hidden)
    {
        return Ok(false);
    }
    if folder.ends_with(PACKAGES) {
        return Ok(has_listed_name(folder, &config.policy));
    }
    match rebuildable(folder, &config.policy) {
        Rebuildable::Everything(but) | Rebuildable::IgnoredFiles(but)
            if but == Default::default() => {}
        _ => return Ok(false),
    }
    let holds_secret = |file: &PathBuf| {
        let kind = files::Kind::of(
            file.parent().unwrap_or(file),
            file.file_name().unwrap_or_default(),
        );
        kind.is_none_or(|kind| stand_in::of(folder, file, kind, config).is_some())
    };
    let candidates = secret_candidates([&Mount::bind(folder, folder)].into_iter())?;
    Ok(!candidates.iter().any(holds_secret))
}

/// Makes the folders on the way to a path in the clone, as the agent's. No process of the agent's may be running.
pub(super) fn make_mount_point(spec: &Spec, path: &Path) -> Result<()> {
    let Some(mut folder) = spec.clone.as_ref().map(|clone| clone.path.clone()) else {
        return Ok(());
    };
    for name in path {
        folder.push(name);
        if !folder.exists() {
            spec.user.make_folder(&folder)?;
            fs::set_permissions(&folder, Permissions::from_mode(0o755)).at("create", &folder)?;
        }
    }
    Ok(())
}
