//! Keeps a write in a shared folder from reaching a file outside through a hard link.
//!
//! uv and pnpm link the packages of every project to one cache. A rebuildable folder with such links is copy-on-write
//! natively, and a container has its own. Any other such file may be work, whose changes have to stay, so it gets contents of its own.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};

use ai_sandbox_git::rebuildable::Rebuildable;
use ai_sandbox_support::{At, Draft};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, MetadataExt};

use super::builds::rebuildable;
use super::own_builds;
use super::scan::walk;
use crate::config::mount::{Kind, Mount};
use crate::config::places::{SandboxFolder, from_here};
use crate::config::{Layout, Spec};
use crate::{Result, say_paths};

/// Where in a shared folder a file with several names may be, as paths from that folder.
pub(in crate::host) struct Suspects {
    pub folder: PathBuf,
    /// Files, and folders that have to be searched.
    pub paths: Vec<PathBuf>,
}

/// Deals with each file among the suspects that has a name outside the shared folders.
pub(in crate::host) fn separate(spec: &mut Spec, suspects: &[Suspects]) -> Result<()> {
    let (mut verdicts, mut copied) = (HashMap::new(), Vec::new());
    let mut builds = BTreeSet::new();
    for (folder, file) in linked_outside(suspects)? {
        let path = folder.join(&file);
        if spec.covers.iter().any(|own| {
            (own.is_read_only || own.kind == Kind::Bind) && path.starts_with(&own.target)
        }) {
            continue;
        }
        let mut around = Vec::from_iter(path.ancestors().skip(1).take_while(|it| *it != folder));
        around.reverse();
        let mut is_build = |above: &&Path| {
            *verdicts
                .entry(above.to_path_buf())
                .or_insert_with(|| is_all_rebuildable(above, spec))
        };
        if let Some(build) = around.into_iter().find(&mut is_build) {
            builds.insert(build.to_owned());
        } else if give_own_contents(&folder, &file).is_err() {
            spec.protect(&path, None)?;
            say_paths(
                "this has a name outside the project too, so it is read-only inside",
                &[path],
            );
        } else if !path.iter().any(|name| name == ".git") {
            copied.push(from_here(&path).to_owned());
        }
    }
    say_paths(
        "these shared their contents with files outside the project, and now have their own",
        &copied,
    );
    let folder = SandboxFolder::of(&spec.config.name)?;
    for build in builds {
        if spec.layout != Layout::Native {
            own_builds::cover(spec, &build)?;
            continue;
        }
        // The folder may have been pinned for a cover in it.
        spec.covers
            .retain(|cover| cover.target != build || cover.kind != Kind::InPlace);
        spec.cover(
            &build,
            Mount::bind(folder.changes_to(&build), "").of_kind(Kind::CopyOnWrite),
        );
    }
    Ok(())
}

/// Like [`separate`], for those of these folders that are rebuildable. It changes no file, since the agent is running.
pub(in crate::host) fn separate_builds(spec: &mut Spec, folders: &[PathBuf]) -> Result<()> {
    let sandbox = SandboxFolder::of(&spec.config.name)?;
    for folder in folders.iter().filter(|it| {
        it.canonicalize()
            .is_ok_and(|real| real == **it && real.is_dir())
    }) {
        let suspects = Suspects {
            folder: folder.clone(),
            paths: vec![PathBuf::new()],
        };
        let is_covered = spec.covers.iter().any(|cover| cover.target == *folder);
        if !is_covered
            && !linked_outside(&[suspects])?.is_empty()
            && is_all_rebuildable(folder, spec)
        {
            spec.cover(
                folder,
                Mount::bind(sandbox.changes_to(folder), "").of_kind(Kind::CopyOnWrite),
            );
        }
    }
    Ok(())
}

fn is_all_rebuildable(folder: &Path, spec: &Spec) -> bool {
    match rebuildable(folder, &spec.config.policy) {
        Rebuildable::Everything(but) | Rebuildable::IgnoredFiles(but) => but == Default::default(),
        Rebuildable::Nothing | Rebuildable::Perhaps => false,
    }
}

/// Each file that has more names than were found, with its shared folder.
fn linked_outside(suspects: &[Suspects]) -> Result<Vec<(PathBuf, PathBuf)>> {
    let mut names: HashMap<_, BTreeSet<_>> = HashMap::new();
    for Suspects { folder, paths } in suspects.iter().filter(|it| !it.paths.is_empty()) {
        let root = Dir::open_ambient_dir(folder, ambient_authority()).at("open", folder)?;
        let mut note = |about: io::Result<cap_std::fs::Metadata>, path: &dyn Fn() -> PathBuf| {
            if let Ok(about) = about
                && about.is_file()
                && about.nlink() > 1
            {
                names
                    .entry((about.dev(), about.ino(), about.nlink()))
                    .or_default()
                    .insert((folder.clone(), path()));
            }
        };
        for path in paths {
            let about = root.symlink_metadata(Path::new(".").join(path));
            if !about.as_ref().is_ok_and(|it| it.is_dir()) {
                note(about, &|| path.clone());
                continue;
            }
            walk(&root, path, |inner, listing| {
                let Ok(open) = root.open_dir(Path::new(".").join(inner)) else {
                    return;
                };
                for name in &listing.files {
                    note(open.symlink_metadata(name), &|| inner.join(name));
                }
            });
        }
    }
    names.retain(|(_, _, count), found| (found.len() as u64) < *count);
    Ok(BTreeSet::from_iter(names.into_values().flatten())
        .into_iter()
        .collect())
}

/// Replaces a file by a copy that has the same owner, permissions and time.
fn give_own_contents(folder: &Path, file: &Path) -> io::Result<()> {
    let root = Dir::open_ambient_dir(folder, ambient_authority())?;
    let (parent, name) = (
        root.open_dir(file.with_file_name("."))?,
        file.file_name().unwrap_or_default(),
    );
    let mut original: File = parent.open(name)?.into_std();
    let (before, (draft, mut copy)) = (original.metadata()?, Draft::file(&parent)?);
    io::copy(&mut original, &mut copy)?;
    draft.set_owner(before.uid(), before.gid())?;
    copy.set_permissions(before.permissions())?;
    copy.set_modified(before.modified()?)?;
    copy.sync_data()?;
    if original.metadata()?.modified()? != before.modified()? {
        return Err(io::Error::other("it is being written"));
    }
    draft.replace(name)
}
