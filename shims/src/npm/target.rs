//! Which packages an npm command writes to.

use std::ffi::OsStr;
use std::path::Path;

use ai_sandbox_engine::{Invocation, Target};

use super::files::manifest;
use super::project::lists_workspace;

/// `None` if that is not certain.
pub(super) fn packages(invocation: &Invocation, is_npm: bool) -> Option<Vec<Target>> {
    let at = match invocation.command {
        "publish" => return published(invocation, is_npm),
        "unpublish" | "deprecate" | "undeprecate" | "star" | "unstar" => 0,
        "dist-tag" => 1,
        "owner" => 2,
        _ => return None,
    };
    let spec = invocation.operand(at)?.to_str()?;
    let end = spec
        .char_indices()
        .skip(1)
        .find(|(_, c)| *c == '@')
        .map_or(spec.len(), |(at, _)| at);
    let (name, version) = spec.split_at(end);
    // An alias, a path or a URL could stand for any package.
    let is_plain = !spec.contains(':')
        && !name.starts_with('.')
        && name.matches('/').count() == usize::from(name.starts_with('@'));
    is_plain.then(|| {
        vec![Target {
            package: Some(name.to_owned()),
            version: version.strip_prefix('@').map(str::to_owned),
            ..Target::default()
        }]
    })
}

fn published(invocation: &Invocation, is_npm: bool) -> Option<Vec<Target>> {
    if !is_npm || invocation.any_on(&["workspaces", "include-workspace-root", "prefix"]) {
        return None;
    }
    let workspaces: Vec<_> = invocation.values("workspace").collect();
    let folders = match (invocation.operand(0), &workspaces[..]) {
        (None, []) => vec![OsStr::new(".")],
        // `-w` also selects by a package's name, and by a folder above several.
        (None, _)
            if workspaces
                .iter()
                .all(|folder| is_one_workspace(folder.as_ref())) =>
        {
            workspaces.clone()
        }
        (Some(folder), [])
            if folder.as_encoded_bytes().starts_with(b".") || Path::new(folder).is_absolute() =>
        {
            vec![folder]
        }
        _ => return None,
    };
    let package = |folder: &OsStr| {
        // At the root of workspaces, npm's config can choose any of them.
        let manifest = manifest(Path::new(folder))
            .ok()?
            .filter(|manifest| manifest.get("workspaces").is_none())?;
        let text = |key| manifest[key].as_str().map(str::to_owned);
        Some(Target {
            package: Some(text("name")?),
            version: text("version"),
            ..Target::default()
        })
    };
    folders.into_iter().map(package).collect()
}

fn is_one_workspace(folder: &Path) -> bool {
    let is_path = folder
        .to_str()
        .is_some_and(|text| text.contains('/') && !text.starts_with('@'));
    is_path && lists_workspace(".".as_ref(), &Path::new(".").join(folder)) == Some(true)
}
