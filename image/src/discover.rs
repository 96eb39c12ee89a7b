//! Finds every copy of git, gh, npm and npx in an image, on the PATH or not.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::Program;
use ai_sandbox_gate::Shim;
use walkdir::{DirEntry, WalkDir};

use crate::layout::GATE;
use crate::stub;
use crate::tools::{is_executable, on_path};

const NOT_FILES: &[&str] = &["/proc", "/sys", "/dev", GATE];
/// The roots of the search, even if they are separate mounts. Other mounts hold data, and are skipped.
const SYSTEM: &[&str] = &["/", "/usr", "/usr/local", "/opt", "/home", "/root"];

/// A real program that no shim stands in front of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ungated {
    pub program: Program,
    /// The canonical path. For npm and npx it is the script in npm's package.
    pub file: PathBuf,
}

#[derive(Debug, Default)]
pub(crate) struct Found {
    pub ungated: BTreeSet<Ungated>,
    /// Each link called npm or npx, with the script that it leads to.
    pub npm_links: BTreeSet<(PathBuf, PathBuf)>,
}

/// The kind of file that a real program is. The search takes any other file of that name for a wrapper.
#[derive(Clone, Copy, PartialEq)]
enum Packaging {
    /// An ELF binary. A program that is a script needs a variant of its own, or it is never found.
    Native,
    /// An entry script in npm's own package.
    NpmScript,
}

impl Packaging {
    fn of(program: Program) -> Self {
        match program {
            Program::Git | Program::Gh => Self::Native,
            Program::Npm | Program::Npx => Self::NpmScript,
        }
    }
}

/// Searches the image. Wrapper scripts are left out, because the real programs that they call are found too.
pub(crate) fn search() -> Found {
    let device = |path: &Path| fs::metadata(path).map(|found| found.dev()).ok();
    let is_own_mount = |root: &&Path| {
        root.parent()
            .is_none_or(|above| device(above) != device(root))
    };
    let roots = SYSTEM.iter().map(Path::new).filter(is_own_mount);
    let entries = roots.flat_map(|root| {
        // Not walkdir's `same_file_system`: with that, filtering out a mount ends the walk of its parent.
        let own = device(root);
        WalkDir::new(root).into_iter().filter_entry(move |entry| {
            let is_left_out = || {
                NOT_FILES.iter().any(|path| entry.path() == Path::new(path))
                    || device(entry.path()) != own
            };
            !(entry.file_type().is_dir() && is_left_out())
        })
    });
    let on_disk = entries
        .flatten()
        .filter(|entry| !entry.file_type().is_dir() && program_named(entry.path()).is_some());
    let on_the_path = Program::ALL
        .into_iter()
        .flat_map(|program| on_path(program.name()));

    let mut found = Found::default();
    for path in on_disk
        .map(DirEntry::into_path)
        .chain(on_the_path)
        .filter(|path| Shim::at(path).is_none())
    {
        let (Some(program), Ok(file)) = (program_named(&path), fs::canonicalize(&path)) else {
            continue;
        };
        let packaging = Packaging::of(program);
        let is_real = match packaging {
            Packaging::Native => is_native(&file, program),
            Packaging::NpmScript => is_npm_script(&file),
        };
        if !is_real {
            continue;
        }
        let is_npm = packaging == Packaging::NpmScript;
        let place = path
            .parent()
            .and_then(|folder| fs::canonicalize(folder).ok())
            .zip(path.file_name());
        if let Some(link) = place
            .map(|(folder, name)| folder.join(name))
            .filter(|link| is_npm && link.is_symlink() && link.extension().is_none())
        {
            found.npm_links.insert((link, file.clone()));
        }
        if !stub::is_at(&file) {
            found.ungated.insert(Ungated {
                program: if is_npm {
                    program_named(&file).unwrap_or(program)
                } else {
                    program
                },
                file,
            });
        }
    }
    found
}

fn program_named(path: &Path) -> Option<Program> {
    let name = path.file_name()?.to_str()?;
    let name = name
        .strip_suffix("-cli.js")
        .filter(|name| name.starts_with("np"))
        .unwrap_or(name);
    Program::ALL
        .into_iter()
        .find(|program| program.name() == name)
}

fn is_npm_script(file: &Path) -> bool {
    let name = || {
        let manifest = fs::read(file.ancestors().nth(2)?.join("package.json")).ok()?;
        serde_json::from_slice::<serde_json::Value>(&manifest)
            .ok()?
            .get("name")
            .cloned()
    };
    file.extension() == Some("js".as_ref())
        && program_named(file).is_some()
        && name().is_some_and(|name| name == "npm")
}

/// Whether the file is the program's own ELF binary. The name rules out a version manager's multicall binary.
fn is_native(file: &Path, program: Program) -> bool {
    let mut magic = [0; 4];
    let is_elf = is_executable(file)
        && File::open(file)
            .and_then(|mut opened| opened.read_exact(&mut magic))
            .is_ok()
        && &magic == b"\x7fELF";
    is_elf
        && file
            .file_name()
            .and_then(|name| name.to_str())
            .is_some_and(|name| name.starts_with(program.name()))
}
