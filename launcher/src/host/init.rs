//! `init`: writes the sandbox that `run` would make as files for compose, an editor or Kubernetes.

use std::fs;
use std::path::{Path, PathBuf};

use super::grants;
use crate::backends::{Backend, Compose, Document, Fleet};
use crate::config::places::{Workspace, from_here};
use crate::config::project::image::ProjectImage;
use crate::config::project::{self, CONFIG_FOLDER, Consent, DEVCONTAINER, PROJECT_FILE, Project};
use crate::config::{Config, Layout, Options, Spec};
use crate::{LaunchError, Result};

/// What the files are for.
pub enum Target {
    Compose,
    /// Compose, and an editor that starts it.
    DevContainer,
    Kubernetes(Fleet),
}

/// What happens if a file is already there, with other contents.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Existing {
    /// Nothing is written at all.
    Keep,
    Replace,
}

/// Writes the files into the project's folder, and returns those that have changed.
pub fn init(flags: Options, target: &Target, existing: Existing) -> Result<Vec<PathBuf>> {
    let here = Workspace::here()?.folder;
    let project = Project::around(&here);
    let workspace = Workspace::at(&project.root);
    workspace.check_can_be_shared()?;
    let mut options = flags.clone().starting_at(&here)?;
    if let Target::Kubernetes(fleet) = target {
        options.policy = options.policy.or_else(|| project.policy_file());
        let files = fleet.render(&fleet.spec(options, workspace)?)?;
        return write_all(&project, files, existing);
    }
    let compose = Compose {
        engine: options.engine,
        has_checkpoints: !options.no_checkpoints,
        has_devcontainer: matches!(target, Target::DevContainer),
    };
    let mut files = compose.render(&compose_spec(&options, &compose, workspace)?)?;
    let subfolder = here.strip_prefix(&project.root).unwrap_or(&here);
    let mut for_run = flags.starting_at(subfolder)?;
    for_run.policy = Some(Path::new(CONFIG_FOLDER).join("policy.toml"));
    files.push(Document::new(PROJECT_FILE, project::render(for_run)));
    let written = write_all(&project, files, existing)?;
    project.options(Consent::Given)?;
    // A file that was there before may be anyone's, but the Containerfile that is there now copies only ours.
    if let Some(image) = ProjectImage::read(&project.root)? {
        image.is_trusted(Consent::Given)?;
    }
    Ok(written)
}

fn compose_spec(options: &Options, compose: &Compose, workspace: Workspace) -> Result<Spec> {
    if options.clone {
        return Err(LaunchError::Unusable(
            "compose cannot bring a clone's branches back; put `clone = true` in sandbox.toml, and use `run`",
        ));
    }
    let root = workspace.folder.clone();
    let mut spec = Spec::new(
        Config::for_sidecar(options, &[], grants::repositories(&Project::around(&root))?)?,
        workspace,
        &root,
        Layout::Portable,
    )?;
    if spec.is_roots && options.user.is_none() {
        let why = "belongs to root, and compose cannot lend it to the agent; pass --user with a user who can write to it";
        return Err(LaunchError::bad_path(root, why));
    }
    spec.protect(&root.join(CONFIG_FOLDER), None)?;
    if compose.has_devcontainer {
        spec.protect(&root.join(DEVCONTAINER), None)?;
    }
    Ok(spec)
}

fn write_all(
    project: &Project,
    mut files: Vec<Document>,
    existing: Existing,
) -> Result<Vec<PathBuf>> {
    let path = |file: &Document| from_here(&project.root.join(&file.name)).to_owned();
    files.sort();
    files.dedup();
    files.retain(|file| !fs::read(path(file)).is_ok_and(|present| present == file.contents));
    for file in &files {
        // The binary is always replaced: it holds no edits, and a new version must be able to update it.
        if existing == Existing::Keep && !file.is_program && path(file).symlink_metadata().is_ok() {
            return Err(LaunchError::Exists(path(file)));
        }
    }
    for file in &files {
        project.write(&file.name, &file.contents, file.mode())?;
    }
    Ok(files.iter().map(path).collect())
}
