//! `init`: writes the sandbox that `run` would make as files for compose, an editor or Kubernetes.

use std::fs;
use std::path::{Path, PathBuf};

use crate::build_context::BuildContext;
use crate::checkout::identity;
use crate::files::write_in_project;
use crate::kubernetes::{self, Fleet};
use crate::network::Subnet;
use crate::project::{CONFIG_FOLDER, DEVCONTAINER, FILE_NAME, Project, render};
use crate::sandbox::Sandbox;
use crate::settings::Settings;
use crate::{LaunchError, Result, compose};

const IGNORED: &str =
    "# `ai-sandbox init` puts the binary here, for the image's build.\n/ai-sandbox\n";

/// Writes the files, and returns those that changed. Without `force`, it writes nothing if any would be
/// overwritten.
pub fn init(settings: &Settings, has_devcontainer: bool, force: bool) -> Result<Vec<PathBuf>> {
    let (folder, options) = (Path::new(CONFIG_FOLDER), &settings.checked()?);
    let mut sandbox = Sandbox::new(Project::here()?, options, None)?;
    if options.clone {
        return Err(LaunchError::Unusable(
            "compose cannot bring a clone's branches back; put `clone = true` in sandbox.toml, and use `run`",
        ));
    }
    if sandbox.is_roots && options.user.is_none() {
        return Err(LaunchError::bad_path(
            &sandbox.project.folder,
            "belongs to root, and compose cannot lend it to the agent; pass --user with a user who can write to it",
        ));
    }
    // These files are for the whole team.
    sandbox.identity = identity(None);
    for folder in [CONFIG_FOLDER]
        .into_iter()
        .chain(has_devcontainer.then_some(DEVCONTAINER))
    {
        sandbox.protect(folder.as_ref(), None)?;
    }
    let (context, subnet) = (
        BuildContext::new(&sandbox)?,
        Subnet::from_seed(&sandbox.project.name()),
    );

    let mut for_run = settings.clone();
    for_run.0.insert(
        "policy".to_owned(),
        vec![format!("{CONFIG_FOLDER}/policy.toml")],
    );
    let mut texts = sandbox.files();
    texts.extend([
        ("compose.yaml", compose::file(&sandbox, &context, subnet)?),
        (FILE_NAME, render(&for_run)),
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
            compose::devcontainer(&sandbox).into_bytes(),
        )
    }));
    let written = write_all(files, force)?;
    sandbox.project.trust()?;
    Ok(written)
}

/// Like [`init`], but writes a kustomize base.
pub fn init_kubernetes(settings: &Settings, fleet: &Fleet, force: bool) -> Result<Vec<PathBuf>> {
    let options = settings.checked()?;
    let folder = Path::new(CONFIG_FOLDER).join(kubernetes::FOLDER);
    let files = kubernetes::files(&options, fleet, &folder)?;
    write_all(
        files
            .into_iter()
            .map(|(name, text)| (folder.join(name), text.into_bytes()))
            .collect(),
        force,
    )
}

fn write_all(mut files: Vec<(PathBuf, Vec<u8>)>, force: bool) -> Result<Vec<PathBuf>> {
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
        write_in_project(path, contents)?;
    }
    Ok(files.into_iter().map(|(path, _)| path).collect())
}
