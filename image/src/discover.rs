//! Finds every copy of each tool in an image, on the PATH or not.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::Program;
use ai_sandbox_shims::gate::Shim;
use walkdir::{DirEntry, WalkDir};

use crate::layout::GATE;
use crate::node;
use crate::tools::{is_executable, on_path};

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
        let folder = path
            .parent()
            .and_then(|folder| fs::canonicalize(folder).ok());
        let link = folder
            .zip(path.file_name())
            .map(|(folder, name)| folder.join(name))
            .filter(|link| link.is_symlink());
        if let Some(program) = entry_script(&file) {
            found.script_links.extend(
                link.filter(|link| link.extension().is_none())
                    .map(|link| (link, file.clone())),
            );
            found
                .ungated
                .extend((!node::is_stub(&file)).then_some(Ungated { program, file }));
        } else if program == Program::Cargo && file.ends_with("rustup") {
            found
                .ungated
                .extend(link.map(|file| Ungated { program, file }));
        } else if is_native(&file, program) {
            found.ungated.insert(Ungated { program, file });
        }
    }
    // rustup and corepack manage these copies, and the way to them leads through a shim.
    found.ungated.retain(|copy| {
        !["/toolchains/", "/corepack/v1/"]
            .iter()
            .any(|part| copy.file.to_string_lossy().contains(part))
    });
    found
}

fn program_named(path: &Path) -> Option<Program> {
    let name = path.file_name()?.to_str()?.trim_end_matches(".exe");
    node::program_of(path).or(Program::ALL
        .into_iter()
        .find(|program| program.name() == name))
}

/// The program that a file starts, if it is an entry script in one of the [`PACKAGES`].
fn entry_script(file: &Path) -> Option<Program> {
    let (program, folder) = (node::program_of(file)?, file.parent()?);
    let manifest: serde_json::Value =
        serde_json::from_slice(&fs::read(folder.with_file_name("package.json")).ok()?).ok()?;
    PACKAGES
        .iter()
        .any(|(name, entries)| manifest["name"] == *name && folder.ends_with(entries))
        .then_some(program)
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
