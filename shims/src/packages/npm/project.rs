//! Finds the project whose `.npmrc` npm reads.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSetBuilder};

use crate::packages::files::manifest;

/// The longest workspace pattern that is matched, in bytes.
const MAX_PATTERN: usize = 256;
/// More wildcards than this could take the matcher very long.
const MAX_WILDCARDS: usize = 6;

/// The nearest package or, if that is a workspace, the root that lists it. There are several
/// candidates if it cannot be told whether a folder above lists it.
pub(super) fn candidates(cwd: &Path, heeds_workspaces: bool) -> Vec<PathBuf> {
    let is_package = |folder: &&Path| {
        folder.join("package.json").is_file() || folder.join("node_modules").is_dir()
    };
    let Some(package) = cwd.ancestors().find(is_package) else {
        return vec![cwd.to_owned()];
    };
    let mut candidates = Vec::new();
    if heeds_workspaces && package.join("package.json").is_file() {
        for root in package.ancestors().skip(1) {
            let is_listed = lists_workspace(root, package);
            if is_listed != Some(false) {
                candidates.push(root.to_owned());
            }
            if is_listed == Some(true) {
                return candidates;
            }
        }
    }
    candidates.push(package.to_owned());
    candidates
}

/// Whether `root` lists `package` among its workspaces. `None` if it cannot be told.
pub(super) fn lists_workspace(root: &Path, package: &Path) -> Option<bool> {
    let manifest = manifest(root).ok()?.unwrap_or_default();
    let relative = package.strip_prefix(root).ok()?;
    let workspaces = &manifest["workspaces"];
    let listed = workspaces.as_array().or(workspaces["packages"].as_array());
    for pattern in listed.into_iter().flatten().rev() {
        let pattern = pattern.as_str()?;
        if fits(pattern.trim_start_matches('!'), relative)? {
            return Some(!pattern.starts_with('!'));
        }
    }
    Some(false)
}

/// `None` for a pattern that globset would read otherwise than npm does.
fn fits(pattern: &str, folder: &Path) -> Option<bool> {
    let pattern = pattern.trim_start_matches("./").trim_matches('/');
    let is_plain = pattern.len() <= MAX_PATTERN
        && pattern.matches('*').count() <= MAX_WILDCARDS
        && !pattern.contains(['(', '\\', '^'])
        && !["..", "./", "//"].iter().any(|odd| pattern.contains(odd));
    if !is_plain {
        return None;
    }
    let mut glob = GlobBuilder::new(pattern);
    glob.literal_separator(true).empty_alternates(true);
    // Unlike a single matcher, a set reports a pattern that is too large to compile.
    let set = GlobSetBuilder::new().add(glob.build().ok()?).build().ok()?;
    Some(set.is_match(folder))
}
