//! `init`: writes the sandbox that `run` would make as files for compose and for an editor.

use std::fs;
use std::path::{Path, PathBuf};

use super::image::{self, Recipe};
use super::options::Options;
use super::sandbox::{DEVCONTAINER, OWN_FOLDER, Sandbox};
use super::subnet::Subnet;
use super::{LaunchError, Result, compose};

const IGNORED: &str =
    "# `ai-sandbox init` puts the binary here, for the image's build.\n/ai-sandbox\n";

/// Returns the files that it wrote. Unless `replaces`, it writes none if any would lose its contents.
pub fn init(options: &Options, has_devcontainer: bool, replaces: bool) -> Result<Vec<PathBuf>> {
    let own = Path::new(OWN_FOLDER);
    let mut sandbox = Sandbox::new(options, None)?;
    for folder in [OWN_FOLDER]
        .into_iter()
        .chain(has_devcontainer.then_some(DEVCONTAINER))
    {
        sandbox.protect(&sandbox.workspace.join(folder))?;
    }
    let (recipe, subnet) = (
        Recipe::for_agent(&sandbox)?,
        Subnet::from_seed(&sandbox.project()),
    );

    let mut texts = sandbox.files(subnet);
    texts.extend([
        ("compose.yaml", compose::file(&sandbox, &recipe, subnet)?),
        (".gitignore", IGNORED.to_owned()),
    ]);
    let inside = texts
        .into_iter()
        .map(|(name, text)| (name, text.into_bytes()))
        .chain(recipe.files);
    let mut files: Vec<_> = inside
        .map(|(name, contents)| (own.join(name), contents))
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

    // The binary is nobody's work, and a new clone or a new version has to be able to bring it.
    let is_in_the_way =
        |path: &PathBuf| path.symlink_metadata().is_ok() && !path.ends_with("ai-sandbox");
    if let Some((path, _)) = files
        .iter()
        .find(|(path, _)| !replaces && is_in_the_way(path))
    {
        return Err(LaunchError::Exists(path.clone()));
    }
    for (path, contents) in &files {
        // A link left in the workspace must not lead this write to a file of the host's.
        if path.ancestors().any(Path::is_symlink) {
            return Err(LaunchError::Workspace {
                folder: path.clone(),
                why: "is behind a symbolic link",
            });
        }
        image::write(path, contents)?;
    }
    Ok(files.into_iter().map(|(path, _)| path).collect())
}
