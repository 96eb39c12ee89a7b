//! The user's own tools, as a native sandbox sees them: the folders on the PATH and the installations that they belong
//! to, read-only and without their logins.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use ai_sandbox_denylist::Program;
use ai_sandbox_gateway::access::Variables;
use ai_sandbox_gateway::state::TRUST_VARIABLES;
use ai_sandbox_git::repo::normalise;
use ai_sandbox_shims::gate::{BIN, POLICY};
use ai_sandbox_support::host::{self, is_executable};

use super::logins;
use super::mount::Mount;
use super::places::{self, resolve};
use crate::Result;
use crate::inside::{HOME, INSTALLS};
use crate::link::messages::Seed;

/// The folders that every native sandbox has, as far as the host has them. Some may be links to others.
pub(crate) const SYSTEM: &[&str] = &[
    "/bin",
    "/etc",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/opt",
    "/sbin",
    "/usr",
];
/// The folders that are never shown, nor one above them. Those that are not absolute are in the home.
const NEVER: &[&str] = &[
    "/dev/shm",
    "/proc/self",
    "/run/user",
    "/sys/fs",
    "/tmp",
    "/var/tmp",
    ".aws",
    ".cache",
    ".config",
    ".gnupg",
    ".local/share",
    ".ssh",
];

/// A program that keeps tools in a folder of its own.
struct Manager {
    /// The variable that names that folder.
    variable: &'static str,
    /// Where the folder is otherwise, from the home.
    usual: &'static [&'static str],
    /// A pattern for the folders in it that hold a further copy of a tool.
    bins: &'static str,
}

const fn manager(
    variable: &'static str,
    usual: &'static [&'static str],
    bins: &'static str,
) -> Manager {
    Manager {
        variable,
        usual,
        bins,
    }
}

/// Homebrew, Nix, Go, bun, conda and the agents' installers need no entry. Their folders are on the PATH or behind a
/// link that is, and are known by their [`MARKS`].
const MANAGERS: &[Manager] = &[
    manager("ASDF_DATA_DIR", &[".asdf"], "installs/*/*/bin"),
    manager("ASDF_DIR", &[], ""),
    manager(
        "FNM_DIR",
        &[".fnm", ".local/share/fnm"],
        "node-versions/*/installation/bin",
    ),
    manager("GOROOT", &[], ""),
    manager("JAVA_HOME", &[], ""),
    manager("MAMBA_ROOT_PREFIX", &[], "envs/*/bin"),
    manager("MISE_DATA_DIR", &[".local/share/mise"], "installs/*/*/bin"),
    manager("NVM_DIR", &[".config/nvm", ".nvm"], "versions/node/*/bin"),
    manager("PYENV_ROOT", &[".pyenv"], "versions/*/bin"),
    manager("RBENV_ROOT", &[".rbenv"], ""),
    manager("RUSTUP_HOME", &[".rustup"], ""),
    manager("SDKMAN_CANDIDATES_DIR", &[".sdkman/candidates"], ""),
    manager("UV_PYTHON_INSTALL_DIR", &[".local/share/uv/python"], ""),
    manager("VOLTA_HOME", &[".volta"], "tools/image/*/*/bin"),
    manager(
        "",
        &[".claude/local", ".codex/packages", ".local/share/claude"],
        "",
    ),
];

/// What shows that a folder is one installation as a whole: conda, a virtual environment, Homebrew, Go, a JDK or Node.
const MARKS: &[&str] = &[
    "conda-meta",
    "pyvenv.cfg",
    "Cellar",
    "pkg/tool",
    "lib/jvm.cfg",
    "include/node",
];
/// What is shown of any other folder that has a `bin`. It may be a project, with files that are none of the agent's business.
const PARTS: &[&str] = &["bin", "include", "lib", "lib64", "libexec", "share"];
/// The variables that come in as they are. So do those that start with `LC_`.
const PASSED: &str = "CONDA_DEFAULT_ENV CONDA_EXE CONDA_PREFIX HOMEBREW_CELLAR HOMEBREW_PREFIX HOMEBREW_REPOSITORY LANG LANGUAGE \
    LOCALE_ARCHIVE LOGNAME PYENV_VERSION RBENV_VERSION RUSTUP_TOOLCHAIN SHELL TZ USER VIRTUAL_ENV";
/// The variables that lead global installs to [`INSTALLS`], each with its place in that folder.
const INSTALL_VARIABLES: &[(&str, &str)] = &[
    ("BUN_INSTALL", ""),
    ("CARGO_INSTALL_ROOT", ""),
    ("GOBIN", "bin"),
    ("NPM_CONFIG_PREFIX", ""),
    ("PIPX_BIN_DIR", "bin"),
    ("PIPX_HOME", "pipx"),
    ("PNPM_HOME", "bin"),
    ("PYTHONUSERBASE", ""),
    ("UV_TOOL_BIN_DIR", "bin"),
    ("UV_TOOL_DIR", "uv"),
];

/// The variables with which a container's installs go to its home, since its image is read-only.
pub(super) fn for_container() -> Variables {
    let (home, mut variables) = (Path::new(HOME), Variables::new());
    let installs = INSTALL_VARIABLES
        .iter()
        .map(|(name, place)| (*name, home.join(INSTALLS).join(place)));
    // The usual images of Rust and Go have these elsewhere.
    let caches = [
        ("CARGO_HOME", home.join(".cargo")),
        ("GOPATH", home.join("go")),
    ];
    for (name, folder) in installs.chain(caches) {
        variables.insert(name.to_owned(), normalise(&folder).display().to_string());
    }
    // Debian's pip would refuse, to protect files that it cannot write to here.
    variables.insert("PIP_BREAK_SYSTEM_PACKAGES".to_owned(), "1".to_owned());
    variables
}

#[derive(Default)]
pub(crate) struct Toolchains {
    /// What is shown, the system's folders included.
    pub mounts: Vec<Mount>,
    /// The files with logins among that, each with what it holds inside.
    pub stand_ins: BTreeMap<PathBuf, Vec<u8>>,
    /// The copies of git, gh and the package managers among that.
    pub tools: Vec<PathBuf>,
    pub variables: Variables,
    pub seeds: Vec<Seed>,
}

/// The search for what to show.
struct Search<'a> {
    home: PathBuf,
    /// The folders that the agent can write to.
    writable: &'a [PathBuf],
    /// The real paths that nothing which is shown may hold.
    never: Vec<PathBuf>,
    found: Toolchains,
    /// The real folders that may hold a tool which gets a shim.
    bins: BTreeSet<PathBuf>,
    /// The real folders in which a tool may keep a login.
    installations: BTreeSet<PathBuf>,
}

impl Toolchains {
    /// Finds the tools on the PATH, and `others`, which are further programs and folders that the sandbox needs.
    pub(super) fn find(writable: &[PathBuf], others: &[PathBuf]) -> Result<Self> {
        let home = places::home()?;
        let mut never = Vec::from_iter(NEVER.iter().map(|path| home.join(path)));
        never.push(places::state()?);
        let real = |path: &PathBuf| ai_sandbox_git::repo::real_path(path);
        never.extend(Vec::from_iter(never.iter().map(real)));
        let mut search = Search {
            home,
            writable,
            never,
            found: Self::default(),
            bins: BTreeSet::new(),
            installations: BTreeSet::new(),
        };
        for folder in SYSTEM
            .iter()
            .map(Path::new)
            .filter(|it| it.is_dir() && !it.is_symlink())
        {
            search.found.mounts.push(Mount::sealed(folder, folder));
        }
        search.add_managers();
        let path = search.add_path();
        others.iter().for_each(|other| search.add_program(other));
        search.add_pythons_own_packages();
        search.add_variables(path);
        for bin in &search.bins {
            for tool in Program::ALL.map(|program| bin.join(program.name())) {
                if tool.exists()
                    && search
                        .real(&tool)
                        .is_some_and(|real| search.is_shown(&real))
                {
                    search.found.tools.push(tool);
                }
            }
        }
        search.found.stand_ins = logins::stand_ins(&search.installations, &search.found.mounts);
        Ok(search.found)
    }
}

impl Search<'_> {
    fn add_managers(&mut self) {
        for manager in MANAGERS {
            let usual = manager.usual.iter().map(|path| self.home.join(path));
            let folders = match host::folder(manager.variable) {
                Some(named) => vec![normalise(&named)],
                None => usual.collect(),
            };
            for folder in folders {
                if !self.show(&folder) {
                    continue;
                }
                if !manager.bins.is_empty() {
                    self.add_bins(&folder, manager.bins);
                }
                if env::var_os(manager.variable).is_some() {
                    self.set(manager.variable, &folder);
                }
            }
        }
        self.add_bins("/opt".as_ref(), "*/bin");
        self.add_bins("/usr".as_ref(), "bin");
        self.add_bins("/usr".as_ref(), "local/bin");
    }

    /// Shows each folder on the PATH, and returns the PATH for the sandbox.
    fn add_path(&mut self) -> Vec<PathBuf> {
        let path = env::var_os("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin".into());
        let mut folders = Vec::from_iter(env::split_paths(&path));
        // The sandbox has a gate of its own, in the place of one that `exec` has put first.
        folders.retain(|folder| {
            !(folder.ends_with(BIN)
                && folder.with_file_name(POLICY).exists()
                && folder.join("ai-sandbox").is_symlink())
        });
        for folder in folders.iter().filter(|folder| folder.is_absolute()) {
            let folder = normalise(folder);
            let Some(real) = self.real(&folder) else {
                continue;
            };
            let is_own = !self.is_shown(&real) || real == Path::new("/usr/local/bin");
            self.add_installation(&folder);
            if is_own && self.is_shown(&real) {
                let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
                for link in entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_symlink()))
                {
                    self.add_program(&link.path());
                }
            }
        }
        // The messages name commands of ours, such as `ai-sandbox saved restore`.
        for folder in [
            "/usr/local/bin".into(),
            self.home.join(INSTALLS).join("bin"),
        ] {
            if !folders.contains(&folder) {
                folders.push(folder);
            }
        }
        folders
    }

    /// Shows a program or a folder, and each link on the way to it, with what they belong to.
    fn add_program(&mut self, program: &Path) {
        let mut next = Some(normalise(program));
        if self.real(program).is_none() {
            return;
        }
        while let Some(path) = next {
            let folder = path.with_file_name("");
            let target = fs::read_link(&path).ok();
            let modules = path
                .ancestors()
                .filter(|it| it.ends_with("node_modules"))
                .last();
            if let Some(modules) = modules {
                self.show(modules);
            } else if folder.ends_with("bin") && is_executable(&path) {
                self.add_installation(&folder);
            }
            if !self.is_shown(&path) && (is_executable(&path) || path == program) {
                self.show(&path);
            }
            next = target
                .and_then(|target| Some(normalise(&folder.canonicalize().ok()?.join(target))));
        }
    }

    /// Shows a folder of programs, with the installation that it is a part of.
    fn add_installation(&mut self, bin: &Path) {
        let Some(real) = self.real(bin) else {
            return;
        };
        for bin in [real.as_path(), bin] {
            let is_in_prefix = ["bin", "condabin", "sbin"]
                .iter()
                .any(|name| bin.ends_with(name));
            let prefix = bin.parent().unwrap_or(bin);
            if is_in_prefix && self.may_show(prefix) && !self.is_shown(prefix) {
                // A conda environment may run on the packages and the tools of its base.
                let is_marked =
                    |folder: &&Path| MARKS.iter().any(|mark| folder.join(mark).exists());
                let outermost = prefix.ancestors().take(3).filter(is_marked).last();
                if outermost.is_some_and(|whole| self.show(whole)) {
                    self.add_bins(outermost.unwrap_or(prefix), "envs/*/bin");
                    self.add_python_of(prefix);
                } else {
                    PARTS
                        .iter()
                        .for_each(|part| _ = self.show(&prefix.join(part)));
                }
            }
            self.show(bin);
        }
        if self.is_shown(&real) {
            self.installations.insert(real.with_file_name(""));
            self.bins.insert(real);
        }
    }

    /// Shows the interpreter of a virtual environment, which is a link to another installation.
    fn add_python_of(&mut self, prefix: &Path) {
        if prefix.join("pyvenv.cfg").exists() {
            self.add_program(&prefix.join("bin/python"));
        }
    }

    /// Shows what `pip install --user` has installed, and leads the sandbox's own user folder on to it.
    fn add_pythons_own_packages(&mut self) {
        if !self.is_shown(&self.home.join(".local/bin")) {
            return;
        }
        self.show(&self.home.join(".local/lib/node_modules"));
        for packages in matches(&self.home, ".local/lib/python*/site-packages") {
            if self.show(&packages)
                && let Ok(below) = packages.strip_prefix(self.home.join(".local"))
            {
                self.found.seeds.push(Seed::Config {
                    path: Path::new(INSTALLS).join(below).join("host.pth").into(),
                    text: format!("{}\n", packages.display()),
                });
            }
        }
    }

    fn add_variables(&mut self, path: Vec<PathBuf>) {
        for (name, value) in env::vars_os() {
            let name = name.to_string_lossy();
            let is_certificates =
                TRUST_VARIABLES.contains(&&*name) && self.is_shown(value.as_ref());
            if PASSED.split(' ').any(|own| own == name)
                || name.starts_with("LC_")
                || is_certificates
            {
                self.set(&name, value.as_ref());
            }
        }
        for (name, place) in INSTALL_VARIABLES {
            self.set(name, &normalise(&self.home.join(INSTALLS).join(place)));
        }
        // npm cannot update itself here, and its look for a new version would count as a refusal.
        self.set("NPM_CONFIG_UPDATE_NOTIFIER", "false".as_ref());
        self.set("PATH", env::join_paths(path).unwrap_or_default().as_ref());
    }

    fn add_bins(&mut self, folder: &Path, pattern: &str) {
        for bin in matches(folder, pattern) {
            if let Some(real) = self.real(&bin).filter(|real| self.is_shown(real)) {
                self.installations.insert(real.with_file_name(""));
                self.bins.insert(real);
            }
        }
    }

    /// Shows a folder or a file at its path, and at its real one. Returns whether it can now be seen.
    fn show(&mut self, path: &Path) -> bool {
        let Some(real) = self
            .real(path)
            .filter(|real| self.may_show(real) && self.may_show(path))
        else {
            return false;
        };
        for target in [real.as_path(), path] {
            if !self.is_shown(target) {
                self.found
                    .mounts
                    .retain(|mount| !mount.target.starts_with(target));
                self.found.mounts.push(Mount::sealed(&real, target));
            }
        }
        self.installations.insert(real);
        true
    }

    /// The real path, unless the agent can write there. The sandbox has that anyway, and its links prove nothing.
    fn real(&self, path: &Path) -> Option<PathBuf> {
        let is_agents =
            |real: &PathBuf| self.writable.iter().any(|folder| real.starts_with(folder));
        resolve(path, self.writable).filter(|real| !is_agents(real))
    }

    fn may_show(&self, path: &Path) -> bool {
        !self.never.iter().any(|private| private.starts_with(path))
    }

    fn is_shown(&self, path: &Path) -> bool {
        let is_in_home = path.starts_with(&self.home);
        let shows = |folder: &Path| {
            path.starts_with(folder) && !(is_in_home && self.home.starts_with(folder))
        };
        SYSTEM.iter().any(|folder| shows(folder.as_ref()))
            || self.found.mounts.iter().any(|mount| shows(&mount.target))
    }

    fn set(&mut self, name: &str, value: &Path) {
        let value = value.to_string_lossy().into_owned();
        self.found.variables.insert(name.to_owned(), value);
    }
}

/// The paths below a folder that match a pattern.
fn matches(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let pattern = format!(
        "{}/{pattern}",
        glob::Pattern::escape(&folder.to_string_lossy())
    );
    glob::glob(&pattern)
        .into_iter()
        .flatten()
        .flatten()
        .collect()
}
