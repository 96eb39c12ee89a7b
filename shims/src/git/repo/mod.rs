//! The repository that a command would act on. Each fact is asked of git on first need.

mod location;
mod refs;

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::gate::Shim;
use bstr::BString;
use once_cell::unsync::OnceCell;

use self::location::Location;
use super::config::Config;
use super::line::Global;
use super::query::{Query, QueryError};

pub(crate) use self::location::{normalise, real_path};
pub(crate) use self::refs::{HEADS, Ref, TAGS};
pub(crate) use super::query::Result;
/// Settings that keep a query from starting the user's programs.
const INERT: &[&str] = &["core.fsmonitor=false", "core.hooksPath=/dev/null"];
/// The variables that choose a repository.
const LOCATION: &[&str] = &[
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
];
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

/// A global option of git, such as `-C DIR`.
type GlobalOption = (OsString, Option<OsString>);

/// A repository as git finds it, given a command's global options and environment.
pub(crate) struct Repo<'a> {
    shim: Option<&'a Shim>,
    globals: Vec<GlobalOption>,
    /// Variables that queries do not inherit.
    hidden: &'static [&'static str],
    git: OnceCell<PathBuf>,
    config: OnceCell<Config>,
    refs: OnceCell<Vec<Ref>>,
    remote_heads: OnceCell<Vec<(BString, BString)>>,
    location: OnceCell<Location>,
}

impl<'a> Repo<'a> {
    pub fn new(shim: Option<&'a Shim>, globals: &[Global]) -> Self {
        let kept = globals.iter().filter(|global| {
            !["-p", "--paginate", "--exec-path", "--super-prefix"]
                .iter()
                .any(|name| global.name == *name)
        });
        let globals =
            kept.map(|global| (global.name.to_owned(), global.value.map(OsStr::to_owned)));
        Self::with(shim, globals.collect(), &[])
    }

    fn with(
        shim: Option<&'a Shim>,
        globals: Vec<GlobalOption>,
        hidden: &'static [&'static str],
    ) -> Self {
        let (git, config, refs, remote_heads, location) = Default::default();
        Self {
            shim,
            globals,
            hidden,
            git,
            config,
            refs,
            remote_heads,
            location,
        }
    }

    /// The repository in another directory, such as a submodule or a linked worktree.
    pub fn at(&self, directory: &Path) -> Self {
        self.located(&[("-C", directory)])
    }

    /// The repository with this git folder and working tree, which need not know of each other.
    pub fn with_git_dir(&self, git_dir: &Path, top: &Path) -> Self {
        self.located(&[("-C", top), ("--git-dir", git_dir), ("--work-tree", top)])
    }

    fn located(&self, options: &[(&str, &Path)]) -> Self {
        let config = self
            .globals
            .iter()
            .filter(|(name, _)| sets_config(name))
            .cloned();
        let location = options
            .iter()
            .map(|(name, path)| (name.into(), Some(path.into())));
        Self::with(self.shim, config.chain(location).collect(), LOCATION)
    }

    /// This repository without the config that the command line or the environment adds, if there is any.
    pub fn without_overrides(&self) -> Option<Self> {
        let mut plain: Vec<_> = self
            .globals
            .iter()
            .filter(|(name, _)| !sets_config(name))
            .cloned()
            .collect();
        let has_overrides = plain.len() < self.globals.len()
            || OVERRIDES.iter().any(|name| env::var_os(name).is_some());
        // An override may be what lets git open the repository. It is only asked for paths and config.
        plain.push(("-c".into(), Some("safe.directory=*".into())));
        has_overrides.then(|| Self::with(self.shim, plain, OVERRIDES))
    }

    /// `git WORDS`, where the words are parted by spaces. Pathspecs have their usual meaning.
    pub fn git(&self, words: &str) -> Result<Query> {
        let globals = self
            .globals
            .iter()
            .filter(|(name, _)| !name.as_encoded_bytes().ends_with(b"-pathspecs"));
        Ok(without(self.query(globals, INERT, words)?, PATHSPEC_MODES))
    }

    /// The same, with pathspecs read as the command would read them.
    pub fn git_as_given(&self, words: &str) -> Result<Query> {
        self.git_with(INERT, words)
    }

    /// `git WORDS -- PATHSPEC`, for the command's own pathspec. An empty one is the whole tree.
    pub fn git_on(&self, words: &str, pathspec: &[OsString]) -> Result<Query> {
        Ok(match pathspec {
            [] => self.git(words)?.args(["--", ":/"]),
            _ => self.git_as_given(words)?.arg("--").args(pathspec),
        })
    }

    /// `git WORDS` with all of the command's own config and options, and then `settings`.
    pub fn git_with(&self, settings: &[&str], words: &str) -> Result<Query> {
        self.query(self.globals.iter(), settings, words)
    }

    fn query<'g>(
        &self,
        globals: impl Iterator<Item = &'g GlobalOption>,
        settings: &[&str],
        words: &str,
    ) -> Result<Query> {
        let shim = self.shim.ok_or(QueryError::NoGit)?;
        let git = self.git.get_or_try_init(|| shim.core_git())?;
        let given = globals
            .flat_map(|(name, value)| [Some(name), value.as_ref()])
            .flatten()
            .cloned();
        let settings = settings
            .iter()
            .flat_map(|setting| ["-c".into(), setting.into()]);
        let mut words = words.split(' ');
        let query = Query::new(
            git,
            shim.slot(),
            &given.chain(settings).collect::<Vec<_>>(),
            words.next().unwrap_or_default(),
        );
        Ok(without(query.args(words), self.hidden))
    }

    pub fn config(&self) -> Result<&Config> {
        self.config.get_or_try_init(|| {
            Ok(Config::parse(
                &self.git_with(&[], "config -z --list")?.output()?,
            ))
        })
    }

    pub fn ignores_case_in_pathspecs(&self) -> bool {
        self.variable("GIT_ICASE_PATHSPECS").is_some() || self.global("--icase-pathspecs").is_some()
    }

    /// The last use of a global option.
    fn global(&self, option: &str) -> Option<&GlobalOption> {
        self.globals.iter().rfind(|(name, _)| name == option)
    }

    /// A variable as the queries see it.
    fn variable(&self, name: &str) -> Option<OsString> {
        env::var_os(name).filter(|_| !self.hidden.contains(&name))
    }
}

fn without(query: Query, variables: &[&str]) -> Query {
    variables.iter().fold(query, |query, variable| {
        query.with(|command| command.env_remove(variable))
    })
}

fn sets_config(global: &OsStr) -> bool {
    global == "-c" || global == "--config-env"
}
