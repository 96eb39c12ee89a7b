//! Covers each file with secrets by a copy without them. If the agent edits a copy, its version is kept beside the user's.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use ai_sandbox_git::saved::names::PRIVATE_FOLDER;
use ai_sandbox_support::host::is_real_root;
use ai_sandbox_support::message::word;
use ai_sandbox_support::{At, clock, files};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptionsExt};

use super::secret_files;
use crate::config::Spec;
use crate::config::mount::Mount;
use crate::config::places::{self, SandboxFolder, from_here};
use crate::config::secrets::files::Kind;
use crate::config::secrets::stand_in::{self, Fate, StandIn};
use crate::config::values::User;
use crate::git::ask;
use crate::{LaunchError, Result, say, say_paths, short_hash, warn};

/// In the folder of one stand-in: the file that is mounted, its contents before the agent had it, and a link to the user's.
const COPY: &str = "copy";
const BASE: &str = "base";
const ORIGINAL: &str = "original";

/// The pattern, for git's ignore list, of the files in which an agent's edits are kept.
const KEPT_EDITS: &[u8] = b"\n*.sandbox-[0-9]*";

/// The stand-in for each file that needs one, by its real path. `candidates` are the files with a name that suggests it.
pub(in crate::host) fn plan(
    spec: &Spec,
    candidates: &[PathBuf],
) -> Result<BTreeMap<PathBuf, StandIn>> {
    Ok(plan_for(spec, &secret_files::all(spec, candidates)?))
}

fn plan_for(spec: &Spec, files: &BTreeMap<PathBuf, Kind>) -> BTreeMap<PathBuf, StandIn> {
    let (config, mut planned) = (&spec.config, BTreeMap::new());
    for (path, kind) in files {
        let stand_in =
            folder_around(spec, path).and_then(|folder| stand_in::of(folder, path, *kind, config));
        planned.extend(stand_in.map(|it| (path.clone(), it)));
    }
    for real in config
        .hidden
        .iter()
        .flat_map(|path| path.canonicalize())
        .filter(|path| path.is_file())
    {
        planned.insert(real.clone(), stand_in::for_hidden(&real));
    }
    planned.retain(|path, _| !spec.places_inside(path).is_empty());
    planned
}

fn folder_around<'a>(spec: &'a Spec, path: &Path) -> Option<&'a PathBuf> {
    let mut folders = spec.binds().map(|mount| &mount.source);
    folders.find(|folder| path.starts_with(folder) && path != *folder)
}

/// Writes the stand-ins, and adds their covers to the spec. No process of the agent's may be running. Returns the
/// files and folders that have not had a cover before.
pub(in crate::host) fn put_in_place(
    spec: &mut Spec,
    candidates: &[PathBuf],
) -> Result<Vec<PathBuf>> {
    let (sandbox, mut new) = (SandboxFolder::of(&spec.config.name)?, Vec::new());
    let files = secret_files::all(spec, candidates)?;
    let mut planned = plan_for(spec, &files);
    say_what_differs(&planned);
    let covered = files.iter().filter(|(path, _)| planned.contains_key(*path));
    secret_files::remember(spec, covered.map(|(path, kind)| (path, *kind)))?;
    // A file that has lost its secrets keeps its cover for as long as the sandbox runs.
    for (_, original) in stand_ins_of(&sandbox) {
        if files.contains_key(&original)
            && spec
                .places_inside(&original)
                .iter()
                .any(|place| spec.has_mount_at(place))
            && let Some(contents) =
                folder_around(spec, &original).and_then(|it| stand_in::read(it, &original))
        {
            planned.entry(original).or_insert(StandIn {
                contents,
                fate: Fate::AsStaged,
            });
        }
    }
    let mut ignored = [&spec.git.ignored, KEPT_EDITS].concat();
    for (original, StandIn { contents, fate }) in planned {
        let folder = sandbox
            .stand_ins()
            .join(short_hash(original.as_os_str().as_bytes()));
        write(&folder, &original, &contents, spec.user).at("write", &folder)?;
        if fate != Fate::AsStaged {
            ignored.extend(ignore_pattern(&original));
        }
        if spec.hide(&original, Mount::bind(folder.join(COPY), ""))? {
            new.push(original);
        }
    }
    for folder in hidden_folders(spec)? {
        let empty = sandbox.stand_ins().join("empty");
        fs::create_dir_all(&empty).at("create", &empty)?;
        if spec.hide(&folder, Mount::bind(empty, "").read_only())? {
            new.push(folder);
        }
    }
    // The sandbox has this very file mounted, so it is written in place.
    let list = sandbox.0.join("gitignore");
    fs::write(&list, ignored).at("write", &list)?;
    Ok(new)
}

/// The private parts of the repository's saves, which hold ignored files whole.
pub(in crate::host) fn private_saves(spec: &Spec) -> BTreeSet<PathBuf> {
    let folder = spec
        .checkout
        .as_ref()
        .map(|it| it.common.join(PRIVATE_FOLDER));
    let entries = folder
        .filter(|it| !it.is_symlink())
        .into_iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.map(|entry| entry.path()).collect()
}

/// The folders that `--hide` names, and the private saves that this sandbox has not made.
fn hidden_folders(spec: &Spec) -> Result<Vec<PathBuf>> {
    let mut folders = Vec::from_iter(private_saves(spec).difference(&spec.own_saves).cloned());
    for path in &spec.config.hidden {
        match path
            .canonicalize()
            .ok()
            .filter(|real| !spec.places_inside(real).is_empty())
        {
            Some(real) if real.is_dir() && ask(&real, "ls-files").is_some() => {
                let why =
                    "has tracked files, which git would take for deleted, so --hide cannot hide it";
                return Err(LaunchError::bad_path(from_here(path), why));
            }
            Some(real) if real.is_dir() => folders.push(real),
            Some(_) => {}
            None => say(format_args!(
                "--hide: the shared folders have no {}",
                word(from_here(path))
            )),
        }
    }
    Ok(folders)
}

fn write(
    folder: &Path,
    original: &Path,
    contents: &[u8],
    User(user, group): User,
) -> io::Result<()> {
    let copy = folder.join(COPY);
    if !folder.exists() {
        fs::create_dir_all(folder)?;
        symlink(original, folder.join(ORIGINAL))?;
    }
    let _ = fs::set_permissions(&copy, Permissions::from_mode(0o600));
    OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .open(&copy)?
        .write_all(contents)?;
    fs::write(folder.join(BASE), contents)?;
    if is_real_root() {
        chown(&copy, Some(user), Some(group))?;
    }
    // git notices whether a file is executable.
    fs::set_permissions(
        &copy,
        Permissions::from_mode(0o644 | (original.metadata()?.permissions().mode() & 0o111)),
    )
}

/// A line for git's ignore list that matches a file. For a `.env` file, it does so wherever its folder is moved.
pub(in crate::host) fn ignore_pattern(file: &Path) -> Vec<u8> {
    let is_env_file = file
        .file_name()
        .is_some_and(|name| name.as_bytes().starts_with(b".env"));
    let top = file
        .ancestors()
        .skip(1)
        .find(|folder| is_env_file || folder.join(".git").exists());
    let mut line = b"\n".to_vec();
    if let Some(below) = top.and_then(|top| file.strip_prefix(top).ok()) {
        line.extend(if is_env_file { &b"**/"[..] } else { b"/" });
        for byte in below.as_os_str().as_bytes() {
            match byte {
                b'\n' | b'\r' => line.push(b'?'),
                b'\\' | b'*' | b'?' | b'[' | b' ' => line.extend([b'\\', *byte]),
                _ => line.push(*byte),
            }
        }
    }
    line
}

fn say_what_differs(planned: &BTreeMap<PathBuf, StandIn>) {
    let mut groups = BTreeMap::<String, Vec<PathBuf>>::new();
    for (path, stand_in) in planned {
        groups
            .entry(statement(stand_in.fate))
            .or_default()
            .push(from_here(path).to_owned());
    }
    for (statement, paths) in groups {
        say_paths(&statement, &paths);
    }
}

/// What is said of the files with this fate.
pub(in crate::host) fn statement(fate: Fate) -> String {
    match fate {
        Fate::Placeholders => {
            "secrets are placeholders inside, unless --show names them".to_owned()
        }
        Fate::Hidden(why) => format!("empty inside, since {why}"),
        Fate::AsStaged => "the agent sees only the version that git has".to_owned(),
    }
}

/// The folder of each stand-in that a sandbox has had, with the path of the user's file.
fn stand_ins_of(sandbox: &SandboxFolder) -> Vec<(PathBuf, PathBuf)> {
    let folders = fs::read_dir(sandbox.stand_ins())
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    folders
        .filter_map(|folder| Some((folder.clone(), fs::read_link(folder.join(ORIGINAL)).ok()?)))
        .collect()
}

/// Keeps each copy that the agent has changed since the last call, and tells the user where.
pub(super) fn keep_edits(sandbox: &SandboxFolder) {
    for (folder, original) in stand_ins_of(sandbox) {
        let keep = || -> Result<()> {
            // The agent may have closed its copy to the user.
            if fs::File::open(folder.join(COPY)).is_err() {
                let _ = fs::set_permissions(folder.join(COPY), Permissions::from_mode(0o644));
            }
            let (Some(edited), Some(base)) = (
                files::read(&folder.join(COPY))?,
                files::read(&folder.join(BASE))?,
            ) else {
                return Ok(());
            };
            if edited == base {
                return Ok(());
            }
            let mut place =
                original.with_added_extension(format!("sandbox-{}", clock::now().as_millis()));
            if write_new(&place, &edited).is_err() {
                place = places::state()?.join(place.file_name().unwrap_or_default());
                files::replace(&place, &edited, 0o600)?;
            }
            let [own, kept] = [&original, &place].map(|path| word(from_here(path)));
            say(format_args!(
                "the agent has edited {own}; yours is as it was, and its version is {kept}"
            ));
            Ok(fs::write(folder.join(BASE), edited).at("write in", &folder)?)
        };
        if let Err(error) = keep() {
            warn(
                &format!("the agent's version of {} is lost", word(&original)),
                error,
            );
        }
    }
}

/// Makes a file at a real path, in a folder that an agent may have replaced by a link.
fn write_new(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.with_file_name("");
    let root = Dir::open_ambient_dir(&folder, ambient_authority())?;
    if folder.canonicalize()? != folder {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    let mut options = cap_std::fs::OpenOptions::new();
    let mut file = root.open_with(
        path.file_name().unwrap_or_default(),
        options.write(true).create_new(true).mode(0o600),
    )?;
    file.write_all(contents)
}
