//! Which packages an npm command writes to.

use std::ffi::OsStr;
use std::path::Path;

use ai_sandbox_evaluate::{Invocation, Target};

use super::project::lists_workspace;
use crate::packages::files::manifest;
use crate::packages::spec::{target_of_manifest, target_of_spec};

/// The packages that a command writes to. `None` if that is not certain.
pub(super) fn packages(invocation: &Invocation) -> Option<Vec<Target>> {
    let at = match invocation.command {
        "publish" => return published(invocation),
        "unpublish" | "deprecate" | "undeprecate" | "star" | "unstar" => 0,
        "dist-tag" => 1,
        "owner" => 2,
        _ => return None,
    };
    Some(vec![target_of_spec(invocation.operand(at)?.to_str()?)?])
}

fn published(invocation: &Invocation) -> Option<Vec<Target>> {
    if invocation.any_on(&["workspaces", "include-workspace-root", "prefix"]) {
        return None;
    }
    let workspaces: Vec<_> = invocation.values("workspace").collect();
    let is_path = |folder: &OsStr| {
        folder.as_encoded_bytes().starts_with(b".") || Path::new(folder).is_absolute()
    };
    let folders = match (invocation.operand(0), &workspaces[..]) {
        (None, []) => vec![OsStr::new(".")],
        // `-w` also selects by a package's name, and by a folder above several.
        (None, named) if named.iter().copied().all(is_one_workspace) => workspaces.clone(),
        (Some(folder), []) if is_path(folder) => vec![folder],
        _ => return None,
    };
    let package = |folder: &OsStr| {
        // At the root of workspaces, npm's config can choose any of them.
        let manifest = manifest(Path::new(folder))
            .ok()?
            .filter(|manifest| manifest.get("workspaces").is_none())?;
        target_of_manifest(&manifest)
    };
    folders.into_iter().map(package).collect()
}

fn is_one_workspace(folder: &OsStr) -> bool {
    let is_path = folder
        .to_str()
        .is_some_and(|text| text.contains('/') && !text.starts_with('@'));
    is_path && lists_workspace(".".as_ref(), &Path::new(".").join(folder)) == Some(true)
}
