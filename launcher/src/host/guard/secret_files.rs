//! Which files are searched for secrets: those with a telling name, and those that have had a cover before. An agent
//! could otherwise move one to where the next run does not look.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ai_sandbox_support::{StateFile, Versioned};
use serde::{Deserialize, Serialize};
use walkdir::{DirEntryExt, WalkDir};

use crate::Result;
use crate::config::secrets::files::Kind;
use crate::config::{Spec, places};

/// The files that have had a cover, in all of the user's projects.
#[derive(Default, Deserialize, Serialize)]
struct Remembered {
    files: Vec<Known>,
}

impl Versioned for Remembered {
    const VERSION: u32 = 1;
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
struct Known {
    path: OsString,
    kind: Kind,
    /// Its inode and its size, which a move keeps.
    identity: (u64, u64),
}

fn file() -> Result<StateFile<Remembered>> {
    Ok(StateFile::new(places::state()?.join("covered-files.json")))
}

fn identity(about: &Metadata) -> (u64, u64) {
    (about.ino(), about.len())
}

fn is_in_reach(spec: &Spec, known: &Known) -> bool {
    !spec.places_inside(known.path.as_ref()).is_empty()
}

/// The files to search, by their real paths. `candidates` are those that a scan has found by their names.
pub(super) fn all(spec: &Spec, candidates: &[PathBuf]) -> Result<BTreeMap<PathBuf, Kind>> {
    let mut known = file()?.load()?.unwrap_or_default().files;
    known.retain(|own| is_in_reach(spec, own));
    let mut files = Vec::from_iter(known.iter().map(|own| (PathBuf::from(&own.path), own.kind)));
    known.retain(|own| {
        !Path::new(&own.path)
            .metadata()
            .is_ok_and(|it| it.ino() == own.identity.0)
    });
    for folder in spec.binds().filter(|_| !known.is_empty()) {
        for entry in WalkDir::new(&folder.source).into_iter().flatten() {
            let is_it = |own: &&Known| {
                own.identity.0 == entry.ino()
                    && entry
                        .metadata()
                        .is_ok_and(|it| identity(&it) == own.identity)
            };
            files.extend(
                known
                    .iter()
                    .find(is_it)
                    .map(|own| (entry.path().to_owned(), own.kind)),
            );
        }
    }
    for path in candidates {
        let folder = path.parent().unwrap_or(path);
        // A scan gives a file of any other name only if it is a repository's config.
        let kind =
            Kind::of(folder, path.file_name().unwrap_or_default()).unwrap_or(Kind::GitConfig);
        files.push((path.clone(), kind));
    }
    files.extend(
        spec.config
            .env_files
            .iter()
            .map(|path| (path.clone(), Kind::Variables)),
    );
    let mut real = BTreeMap::new();
    for (path, kind) in files {
        if let Ok(path) = path.canonicalize()
            && spec.own_copies.iter().all(|own| own.original != path)
        {
            // The first kind counts, so that no link of the agent's can change it.
            real.entry(path).or_insert(kind);
        }
    }
    Ok(real)
}

/// Notes the files that have a cover now, in place of those that the sandbox's folders had before.
pub(super) fn remember<'a>(
    spec: &Spec,
    covered: impl Iterator<Item = (&'a PathBuf, Kind)>,
) -> Result<()> {
    let known = |(path, kind): (&PathBuf, Kind)| {
        let identity = identity(&path.metadata().ok()?);
        Some(Known {
            path: path.into(),
            kind,
            identity,
        })
    };
    let (now, file) = (Vec::from_iter(covered.filter_map(known)), file()?);
    let before = file.load()?.unwrap_or_default().files;
    if before.iter().filter(|own| is_in_reach(spec, own)).ne(&now) {
        file.update(|remembered| {
            remembered.files.retain(|own| !is_in_reach(spec, own));
            remembered.files.extend(now);
        })?;
    }
    Ok(())
}
