//! `init`: writes the sandbox that `run` would make as files for compose and for an editor.

use std::fs;
use std::path::{Path, PathBuf};

use crate::build_context::{self, BuildContext};
use crate::network::Subnet;
use crate::options::Options;
use crate::sandbox::{CONFIG_FOLDER, DEVCONTAINER, Sandbox};
use crate::{LaunchError, Result, compose};

const IGNORED: &str =
    "# `ai-sandbox init` puts the binary here, for the image's build.\n/ai-sandbox\n";

/// Writes the files, and returns those that changed. Without `force`, it writes nothing if any would be
/// overwritten.
pub fn init(options: &Options, has_devcontainer: bool, force: bool) -> Result<Vec<PathBuf>> {
    let folder = Path::new(CONFIG_FOLDER);
    let mut sandbox = Sandbox::new(options, None)?;
    for folder in [CONFIG_FOLDER]
        .into_iter()
        .chain(has_devcontainer.then_some(DEVCONTAINER))
    {
        sandbox.protect(&sandbox.workspace.join(folder))?;
    }
    let (context, subnet) = (
        BuildContext::new(&sandbox)?,
        Subnet::from_seed(&sandbox.project()),
    );

    let mut texts = sandbox.files();
    texts.extend([
        ("compose.yaml", compose::file(&sandbox, &context, subnet)?),
        (".gitignore", IGNORED.to_owned()),
    ]);
    let inside = texts
        .into_iter()
        .map(|(name, text)| (name, text.into_bytes()))
        .chain(context.files);
    let mut files: Vec<_> = inside
        .map(|(name, contents)| (folder.join(name), contents))
        .collect();
    files.extend(has_devcontainer.then(|| {
        (
            Path::new(DEVCONTAINER).join("devcontainer.json"),
            compose::devcontainer().into_bytes(),
        )
    }));
    files.sort();
    files.dedup();
    files.retain(|(path, contents)| !fs::read(path).is_ok_and(|present| present == *contents));

    // The binary is always replaced: it holds no edits, and a new version must be able to update it.
    let would_overwrite =
        |path: &PathBuf| path.symlink_metadata().is_ok() && !path.ends_with("ai-sandbox");
    if let Some((path, _)) = files
        .iter()
        .find(|(path, _)| !force && would_overwrite(path))
    {
        return Err(LaunchError::Exists(path.clone()));
    }
    for (path, contents) in &files {
        // A symbolic link in the workspace must not redirect this write to another file on the host.
        if path.ancestors().any(Path::is_symlink) {
            return Err(LaunchError::bad_path(path, "is behind a symbolic link"));
        }
        build_context::write(path, contents)?;
    }
    Ok(files.into_iter().map(|(path, _)| path).collect())
}
