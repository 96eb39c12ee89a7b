//! Finds the project whose `.npmrc` npm reads.

use std::path::{Path, PathBuf};

use super::files::manifest;

/// In bytes. A longer workspace pattern is not matched.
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

/// `None` if it cannot be told.
fn lists_workspace(root: &Path, package: &Path) -> Option<bool> {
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

/// `None` for a pattern that the glob crate would read otherwise than npm does.
fn fits(pattern: &str, folder: &Path) -> Option<bool> {
    if pattern.len() > MAX_PATTERN || pattern.matches('*').count() > MAX_WILDCARDS {
        return None;
    }
    let options = glob::MatchOptions {
        require_literal_separator: true,
        ..Default::default()
    };
    let pattern = pattern.trim_start_matches("./").trim_matches('/');
    alternatives(pattern)
        .iter()
        .try_fold(false, |fits, pattern| {
            let is_plain = !pattern.contains(['{', '}', '(', '\\', '^'])
                && !["..", "./", "//"].iter().any(|odd| pattern.contains(odd));
            let glob = glob::Pattern::new(pattern).ok().filter(|_| is_plain)?;
            Some(fits || glob.matches_path_with(folder, options))
        })
}

/// Spells out the first `{a,b}`, which the glob crate does not know.
fn alternatives(pattern: &str) -> Vec<String> {
    match pattern
        .split_once('{')
        .and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        Some((before, (choices, after))) => choices
            .split(',')
            .map(|choice| format!("{before}{choice}{after}"))
            .collect(),
        None => vec![pattern.to_owned()],
    }
}
