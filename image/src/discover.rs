//! Finds every copy of each tool in an image, on the PATH or not.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::Program;
use ai_sandbox_shims::gate::Shim;
use ai_sandbox_support::host::is_executable;
use walkdir::{DirEntry, WalkDir};

use crate::layout::GATE;
use crate::node;
use crate::tools::{on_path, starts_with};

const NOT_FILES: &[&str] = &["/proc", "/sys", "/dev", GATE];
/// The roots of the search, even if they are separate mounts. Other mounts hold data, and are skipped.
const SYSTEM: &[&str] = &["/", "/usr", "/usr/local", "/opt", "/home", "/root"];

/// A real program that no shim stands in front of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ungated {
    pub program: Program,
    /// The canonical path, or else the link by whose name rustup knows that it is cargo.
    pub file: PathBuf,
}

#[derive(Debug, Default)]
pub(crate) struct Found {
    pub ungated: BTreeSet<Ungated>,
    /// Each link to a Node script, with the script that it leads to.
    pub script_links: BTreeSet<(PathBuf, PathBuf)>,
}

/// The Node packages of the tools, each with the folder of its entry scripts.
const PACKAGES: &[(&str, &str)] = &[
    ("npm", "bin"),
    ("pnpm", "bin"),
    ("yarn", "bin"),
    ("@yarnpkg/cli-dist", "bin"),
    ("corepack", "dist"),
];

/// Searches the image. Wrapper scripts are left out, because the real programs that they call are found too.
pub(crate) fn search() -> Found {
    let on_the_path = Program::ALL.iter().flat_map(|own| on_path(own.name()));
    among(system_files().chain(on_the_path))
}

/// Finds the copies that these paths are, or lead to.
pub(crate) fn among(paths: impl Iterator<Item = PathBuf>) -> Found {
    let mut found = Found::default();
    for path in paths {
        if let Some(program) = program_named(&path)
            && Shim::at(&path).is_none()
            && let Ok(file) = fs::canonicalize(&path)
        {
            found.add(program, file, as_link(&path));
        }
    }
    // rustup and corepack manage these copies, and the way to them leads through a shim.
    found.ungated.retain(|copy| {
        let path = copy.file.to_string_lossy();
        !path.contains("/toolchains/") && !path.contains("/corepack/v1/")
    });
    found
}

impl Found {
    /// Notes a file that goes by a program's name, and the link by which it was found.
    fn add(&mut self, program: Program, file: PathBuf, link: Option<PathBuf>) {
        if let Some(program) = entry_script(&file) {
            if let Some(link) = link.filter(|link| link.extension().is_none()) {
                self.script_links.insert((link, file.clone()));
            }
            if !node::is_stub(&file) {
                self.ungated.insert(Ungated { program, file });
            }
        } else if program == Program::Cargo && file.ends_with("rustup") {
            self.ungated
                .extend(link.map(|file| Ungated { program, file }));
        } else if is_native(&file, program) {
            self.ungated.insert(Ungated { program, file });
        }
    }
}

/// Every file and link of the [`SYSTEM`].
fn system_files() -> impl Iterator<Item = PathBuf> {
    let device = |path: &Path| fs::metadata(path).map(|found| found.dev()).ok();
    let is_own_mount = move |root: &&Path| {
        root.parent()
            .is_none_or(|above| device(above) != device(root))
    };
    let walk = move |root: &Path| {
        // Not walkdir's `same_file_system`: with that, filtering out a mount ends the walk of its parent.
        let own = device(root);
        WalkDir::new(root).into_iter().filter_entry(move |entry| {
            let is_system = || {
                !NOT_FILES.iter().any(|path| entry.path() == Path::new(path))
                    && device(entry.path()) == own
            };
            !entry.file_type().is_dir() || is_system()
        })
    };
    let roots = SYSTEM.iter().map(Path::new).filter(is_own_mount);
    let entries = roots.flat_map(walk).flatten();
    entries
        .filter(|entry| !entry.file_type().is_dir())
        .map(DirEntry::into_path)
}

/// The path with its folder made canonical, if it is a symbolic link.
fn as_link(path: &Path) -> Option<PathBuf> {
    let folder = fs::canonicalize(path.parent()?).ok()?;
    Some(folder.join(path.file_name()?)).filter(|link| link.is_symlink())
}

fn program_named(path: &Path) -> Option<Program> {
    let name = path.file_name()?.to_str()?.trim_end_matches(".exe");
    let mut programs = Program::ALL.into_iter();
    node::program_of(path).or(programs.find(|program| program.name() == name))
}

/// The program that a file starts, if it is an entry script in one of the [`PACKAGES`].
fn entry_script(file: &Path) -> Option<Program> {
    let (program, folder) = (node::program_of(file)?, file.parent()?);
    let manifest: serde_json::Value =
        serde_json::from_slice(&fs::read(folder.with_file_name("package.json")).ok()?).ok()?;
    for (name, entries) in PACKAGES {
        if manifest["name"] == *name && folder.ends_with(entries) {
            return Some(program);
        }
    }
    None
}

/// Whether the file is the program's own ELF binary. The name rules out a version manager's multicall binary.
fn is_native(file: &Path, program: Program) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(program.name()) && is_executable(file) && starts_with(file, *b"\x7fELF")
}
