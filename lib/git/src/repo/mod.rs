//! The repository that a command would act on. Each fact is asked of git on first need.
//!
//! A query uses no network, runs no hook, and leaves no trace.

mod location;
mod refs;

use std::env;
use std::ffi::OsString;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use ai_sandbox_evaluate::loss::Blob;
use bstr::BString;
use once_cell::unsync::OnceCell;

use self::location::Location;
pub use self::location::{normalise, real_path};
pub use self::refs::{HEADS, REMOTES, Ref, TAGS};
use crate::config::Config;
use crate::{Git, GitCommand, GitError, Result, porcelain};

/// The settings that keep a query from starting the user's programs.
const INERT: &[&str] = &["core.fsmonitor=false", "core.hooksPath=/dev/null"];
/// The variables that make a query quiet, local and in English.
const QUIET: [(&str, &str); 8] = [
    ("LC_ALL", "C"),
    ("GIT_FLUSH", "0"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_ALLOW_PROTOCOL", "none"),
    ("GIT_TRACE2", "0"),
    ("GIT_TRACE2_EVENT", "0"),
    ("GIT_TRACE2_PERF", "0"),
];
/// The global options that queries do not get.
const LEFT_OUT: [&str; 4] = ["-p", "--paginate", "--exec-path", "--super-prefix"];
/// The variables that choose a repository.
const LOCATION: &[&str] = &[
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
];
/// The variable that lists further folders of objects.
const ALTERNATES: &str = "GIT_ALTERNATE_OBJECT_DIRECTORIES";
/// The variables that add to the config files, or choose others.
const OVERRIDES: &[&str] = &[
    "GIT_CONFIG_PARAMETERS",
    "GIT_CONFIG_COUNT",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
];
/// The variables that change what a pathspec means.
const PATHSPEC_MODES: &[&str] = &[
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
];

/// Finds the real git. It is not asked until a query needs it, since most commands need none.
pub trait FindGit {
    fn find_git(&self) -> Result<Git>;
}

/// A global option of git, such as `-C DIR`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Global {
    pub name: OsString,
    pub value: Option<OsString>,
}

/// A repository as git finds it, given a command's global options and environment.
#[derive(Default)]
pub struct Repo<'a> {
    finder: Option<&'a dyn FindGit>,
    globals: Vec<Global>,
    /// The variables that queries do not inherit.
    hidden: Vec<&'static str>,
    /// A further folder of objects that queries can read.
    extra_objects: Option<PathBuf>,
    git: OnceCell<Git>,
    config: OnceCell<Config>,
    refs: OnceCell<Vec<Ref>>,
    remote_heads: OnceCell<Vec<(BString, BString)>>,
    location: OnceCell<Location>,
}

impl Global {
    fn new(name: &str, value: impl Into<OsString>) -> Self {
        let (name, value) = (name.into(), Some(value.into()));
        Self { name, value }
    }

    fn sets_config(&self) -> bool {
        self.name == "-c" || self.name == "--config-env"
    }
}

impl<'a> Repo<'a> {
    /// With no `finder`, every query fails.
    pub fn new(finder: Option<&'a dyn FindGit>, globals: &[Global]) -> Self {
        let mut globals = globals.to_vec();
        globals.retain(|global| !LEFT_OUT.iter().any(|name| global.name == *name));
        Self {
            finder,
            globals,
            ..Self::default()
        }
    }

    /// The repository in another directory, such as a submodule or a linked worktree.
    pub fn at(&self, directory: &Path) -> Self {
        let mut other = Self::new(self.finder, &self.globals);
        other.globals.retain(Global::sets_config);
        other.globals.push(Global::new("-C", directory));
        other.hidden = LOCATION.to_vec();
        other
    }

    /// The repository with this git folder and working tree, which need not know of each other.
    pub fn with_git_dir(&self, git_dir: &Path, top: &Path) -> Self {
        let mut other = self.at(top);
        other.globals.push(Global::new("--git-dir", git_dir));
        other.globals.push(Global::new("--work-tree", top));
        other
    }

    /// This repository, for queries that also read the objects in `folder`, if there is one.
    pub fn with_objects(&self, folder: Option<&Path>) -> Self {
        Self {
            hidden: self.hidden.clone(),
            extra_objects: folder.map(Path::to_owned),
            ..Self::new(self.finder, &self.globals)
        }
    }

    /// This repository without the config that the command line or the environment adds, if there is any.
    pub fn without_overrides(&self) -> Option<Self> {
        let is_set = |name| env::var_os(name).is_some();
        if !self.globals.iter().any(Global::sets_config) && !OVERRIDES.iter().any(is_set) {
            return None;
        }
        let mut plain = Self::new(self.finder, &self.globals);
        plain.globals.retain(|global| !global.sets_config());
        // An override may be what lets git open the repository. It is only asked for paths and config.
        plain.globals.push(Global::new("-c", "safe.directory=*"));
        plain.hidden = [&self.hidden, OVERRIDES].concat();
        Some(plain)
    }

    /// `git WORDS`, where the words are parted by spaces. Pathspecs have their usual meaning.
    pub fn git(&self, words: &str) -> GitCommand {
        let is_kept = |global: &&Global| !global.name.as_encoded_bytes().ends_with(b"-pathspecs");
        match self.git_for(self.globals.iter().filter(is_kept)) {
            Ok(git) => git.settings(INERT).without(PATHSPEC_MODES).command(words),
            Err(error) => GitCommand::failing(error),
        }
    }

    /// `git WORDS`, with pathspecs read as the command would read them.
    pub fn git_as_given(&self, words: &str) -> GitCommand {
        self.git_with(INERT, words)
    }

    /// `git WORDS -- PATHSPEC`, for the command's own pathspec. An empty one is the whole tree.
    pub fn git_on(&self, words: &str, pathspec: &[OsString]) -> GitCommand {
        match pathspec {
            [] => self.git(words).args(["--", ":/"]),
            _ => self.git_as_given(words).arg("--").args(pathspec),
        }
    }

    /// `git WORDS` with all of the command's own config and options, and then `settings`.
    pub fn git_with(&self, settings: &[&str], words: &str) -> GitCommand {
        match self.git_for(self.globals.iter()) {
            Ok(git) => git.settings(settings).command(words),
            Err(error) => GitCommand::failing(error),
        }
    }

    fn git_for<'g>(&self, globals: impl Iterator<Item = &'g Global>) -> Result<Git> {
        let git = self.git.get_or_try_init(|| {
            let git = self.finder.ok_or(GitError::NotInstalled)?.find_git()?;
            let is_trace = |name: &OsString| name.as_encoded_bytes().starts_with(b"GIT_TRACE");
            let git = git.without(env::vars_os().map(|(name, _)| name).filter(is_trace));
            // Only `git config` obeys GIT_CONFIG, so it would be told something that no other command sees.
            let mut git = git
                .without(["GIT_CONFIG", "LANGUAGE"])
                .without(&self.hidden);
            if let Some(folder) = &self.extra_objects {
                let mut folders = OsString::from(porcelain::quote(folder) + ":");
                folders.extend(env::var_os(ALTERNATES));
                git = git.variables([(ALTERNATES, folders)]);
            }
            Ok::<_, GitError>(git.variables(QUIET).options(["--no-pager"]))
        })?;
        let words = globals.flat_map(|global| [&global.name].into_iter().chain(&global.value));
        Ok(git.clone().options(words))
    }

    pub fn config(&self) -> Result<&Config> {
        let list = || self.git_with(&[], "config -z --list").output();
        self.config.get_or_try_init(|| Ok(Config::parse(&list()?)))
    }

    /// Hands over each entry of the index that `pathspec` takes in, with its path from the root.
    pub fn index(&self, pathspec: &[OsString], mut each: impl FnMut(PathBuf, Blob)) -> Result<()> {
        let listing = self.git_on("ls-files -s -z --full-name", pathspec);
        listing.records(|record| {
            if let Some((path, blob)) = porcelain::index_entry(record) {
                each(path, blob);
            }
        })
    }

    /// Those of `paths` that the ignore rules match. A path that ends in a slash is taken for a folder.
    pub fn only_ignored(&self, root: &Path, paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        if paths.is_empty() {
            return Ok(paths);
        }
        let query = self.git("check-ignore --no-index --verbose --non-matching -z --stdin");
        let query = query.input(porcelain::listing(root, &paths));
        // Each path gets four fields, of which the third is the pattern that decides. git fails if it
        // ignores none of them, so this stops at the last answer and does not wait for the status.
        let (mut unanswered, mut ignored, mut field) = (paths.into_iter(), Vec::new(), 0);
        query.start()?.scan(0, |pattern| {
            if field % 4 == 2
                && let Some(path) = unanswered.next()
                && !matches!(pattern, [] | [b'!', ..])
            {
                ignored.push(path);
            }
            field += 1;
            match unanswered.len() {
                0 => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            }
        })?;
        match unanswered.len() {
            0 => Ok(ignored),
            _ => Err(GitError::garbled("check-ignore")),
        }
    }

    pub fn ignores_case_in_pathspecs(&self) -> bool {
        self.variable("GIT_ICASE_PATHSPECS").is_some() || self.global("--icase-pathspecs").is_some()
    }

    /// The last use of a global option.
    fn global(&self, option: &str) -> Option<&Global> {
        self.globals.iter().rfind(|global| global.name == option)
    }

    /// A variable as the queries see it.
    fn variable(&self, name: &str) -> Option<OsString> {
        if self.hidden.contains(&name) {
            return None;
        }
        env::var_os(name)
    }
}
