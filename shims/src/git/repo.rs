//! The state of the repository that a command would act on. Each fact is asked of git on first need.

use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use once_cell::unsync::OnceCell;

use super::config::Config;
use super::line::Global;
use super::porcelain;
use super::query::{Query, QueryError, Running};
use crate::gate::Shim;

pub(crate) type Result<T> = std::result::Result<T, QueryError>;

/// Keeps a query from starting the user's programs.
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

pub(crate) struct Repo<'a> {
    shim: Option<&'a Shim>,
    globals: Vec<(OsString, Option<OsString>)>,
    /// Variables that queries do not inherit.
    hidden: &'static [&'static str],
    git: OnceCell<PathBuf>,
    config: OnceCell<Config>,
    refs: OnceCell<Vec<Ref>>,
    top: OnceCell<Option<PathBuf>>,
    git_dir: OnceCell<Option<PathBuf>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Ref {
    pub name: String,
    pub id: String,
    pub is_checked_out: bool,
    /// Empty unless the ref is symbolic.
    pub target: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Object {
    pub id: String,
    pub is_blob: bool,
}

impl<'a> Repo<'a> {
    pub fn new(shim: Option<&'a Shim>, globals: &[Global]) -> Self {
        let kept = globals.iter().filter(|global| {
            !["-p", "--paginate", "--exec-path"]
                .iter()
                .any(|name| global.name == *name)
        });
        let globals =
            kept.map(|global| (global.name.to_owned(), global.value.map(OsStr::to_owned)));
        Self::with(shim, globals.collect(), &[])
    }

    fn with(
        shim: Option<&'a Shim>,
        globals: Vec<(OsString, Option<OsString>)>,
        hidden: &'static [&'static str],
    ) -> Self {
        let (git, config, refs, top, git_dir) = Default::default();
        Self {
            shim,
            globals,
            hidden,
            git,
            config,
            refs,
            top,
            git_dir,
        }
    }

    /// The repository in another directory, such as a submodule or a linked worktree.
    pub fn at(&self, directory: &Path) -> Self {
        let config = self
            .globals
            .iter()
            .filter(|(name, _)| sets_config(name))
            .cloned();
        Self::with(
            self.shim,
            config
                .chain([("-C".into(), Some(directory.into()))])
                .collect(),
            LOCATION,
        )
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

    /// A query that sees the config exactly as the command would.
    pub fn faithful(&self, name: &str, settings: &[&str]) -> Result<Query> {
        let shim = self.shim.ok_or(QueryError::NoGit)?;
        let git = self.git.get_or_try_init(|| shim.core_git())?;
        let given = self
            .globals
            .iter()
            .flat_map(|(name, value)| [Some(name), value.as_ref()])
            .flatten()
            .cloned();
        let globals: Vec<_> = given
            .chain(
                settings
                    .iter()
                    .flat_map(|setting| ["-c".into(), setting.into()]),
            )
            .collect();
        let query = Query::new(git, shim.slot(), &globals, name);
        Ok(self.hidden.iter().fold(query, |query, variable| {
            query.with(|command| command.env_remove(variable))
        }))
    }

    /// `git WORDS`, where the words are parted by spaces.
    pub fn git(&self, words: &str) -> Result<Query> {
        let mut words = words.split(' ');
        Ok(self
            .faithful(words.next().unwrap_or_default(), INERT)?
            .args(words))
    }

    pub fn config(&self) -> Result<&Config> {
        self.config.get_or_try_init(|| {
            // With a config that it cannot read, git runs no command either.
            let listing = self
                .faithful("config", &[])?
                .args(["-z", "--list", "--show-scope"])
                .answer()?;
            Ok(Config::parse(&listing.unwrap_or_default()))
        })
    }

    pub fn refs(&self) -> Result<&[Ref]> {
        let load = || Ref::read_all(self.list_refs()?);
        self.refs.get_or_try_init(load).map(Vec::as_slice)
    }

    /// The config, for a caller that will want the refs too: git is asked for both at once.
    pub fn config_before_refs(&self) -> Result<&Config> {
        let listing = self.refs.get().is_none().then(|| self.list_refs());
        let config = self.config();
        // A failure comes up again when the refs are needed.
        if let Some(Ok(refs)) = listing.map(|listing| Ref::read_all(listing?)) {
            self.refs.get_or_init(|| refs);
        }
        config
    }

    fn list_refs(&self) -> Result<Running> {
        self.git("for-each-ref --format=%(objectname):%(HEAD):%(refname):%(symref)")?
            .start()
    }

    pub fn find_ref(&self, name: &str) -> Result<Option<&Ref>> {
        let refs = self.refs()?;
        let found = refs
            .binary_search_by(|found| found.name.as_str().cmp(name))
            .ok()
            .and_then(|at| refs.get(at));
        // Names that are not UTF-8 may be out of order.
        Ok(found.or_else(|| {
            refs.iter()
                .find(|found| name.contains('\u{fffd}') && found.name == name)
        }))
    }

    /// What each name, such as `main` or `HEAD:src/lib.rs`, stands for.
    pub fn objects(&self, names: &[Vec<u8>]) -> Result<Vec<Option<Object>>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let fits_a_line = |name: &Vec<u8>| !name.contains(&b'\n') && !name.ends_with(b"\r");
        let lines = names
            .iter()
            .flat_map(|name| [if fits_a_line(name) { &name[..] } else { b"" }, b"\n"]);
        let query = self
            .git("cat-file --buffer")?
            .arg("--batch-check=%(objectname) %(objecttype)");
        let output = query.input(&lines.collect::<Vec<_>>().concat())?.output()?;
        let parse = |line: &[u8]| {
            let (id, kind) = str::from_utf8(line).ok()?.split_once(' ')?;
            ["blob", "tree", "commit", "tag"]
                .contains(&kind)
                .then(|| Object {
                    id: id.to_owned(),
                    is_blob: kind == "blob",
                })
        };
        let objects: Vec<_> = output
            .split(|&byte| byte == b'\n')
            .take(names.len())
            .map(parse)
            .collect();
        if objects.len() == names.len() {
            Ok(objects)
        } else {
            Err(QueryError::Garbled("cat-file"))
        }
    }

    /// The id of the commit, tag or tree that `name` stands for.
    pub fn resolve(&self, name: impl AsRef<OsStr>) -> Result<Option<String>> {
        match self.objects(&[name.as_ref().as_encoded_bytes().to_vec()]) {
            // Some names, such as `@{upstream}`, are fatal where others are missing.
            Err(QueryError::Failed { code: Some(_), .. }) => Ok(None),
            objects => Ok(objects?
                .pop()
                .flatten()
                .filter(|object| !object.is_blob)
                .map(|object| object.id)),
        }
    }

    /// The root of the working tree, if there is one.
    pub fn top(&self) -> Result<Option<&Path>> {
        let load = || {
            // Most who ask want the git folder next, and one question is quicker than two.
            let Some(both) = self.path(&["--show-toplevel", "--absolute-git-dir"])? else {
                return Ok(None);
            };
            let lines = both
                .as_os_str()
                .as_encoded_bytes()
                .split(|&byte| byte == b'\n');
            match lines.map(porcelain::path).collect::<Vec<_>>()[..] {
                [ref top, ref git_dir] => {
                    self.git_dir.get_or_init(|| Some(git_dir.clone()));
                    Ok(Some(top.clone()))
                }
                // A folder's name has a line break.
                _ => self.path(&["--show-toplevel"]),
            }
        };
        Ok(self.top.get_or_try_init(load)?.as_deref())
    }

    /// `None` outside a repository.
    pub fn git_dir(&self) -> Result<Option<&Path>> {
        Ok(self
            .git_dir
            .get_or_try_init(|| self.path(&["--absolute-git-dir"]))?
            .as_deref())
    }

    /// A path that `rev-parse` knows.
    pub fn path(&self, args: &[&str]) -> Result<Option<PathBuf>> {
        let printed = self
            .faithful("rev-parse", &[])?
            .arg("--path-format=absolute")
            .args(args)
            .answer()?;
        Ok(printed.map(|printed| porcelain::path(printed.strip_suffix(b"\n").unwrap_or(&printed))))
    }

    /// The directory that the command starts in, after each `-C`.
    pub fn directory(&self) -> PathBuf {
        let steps = self
            .globals
            .iter()
            .filter(|(name, _)| name == "-C")
            .filter_map(|(_, value)| value.as_ref());
        let directory = steps.fold(PathBuf::from("."), |directory, step| directory.join(step));
        fs::canonicalize(&directory).unwrap_or(directory)
    }

    /// What a relative pathspec starts from. For a command outside its working tree, that is the root.
    pub fn pathspec_base(&self, top: &Path) -> PathBuf {
        Some(self.directory())
            .filter(|here| here.starts_with(top))
            .unwrap_or_else(|| top.to_owned())
    }

    pub fn ignores_case_in_pathspecs(&self) -> bool {
        env::var_os("GIT_ICASE_PATHSPECS").is_some() || self.has_global("--icase-pathspecs")
    }

    /// Whether the command would find its repository from another directory than the caller's.
    pub fn is_elsewhere(&self) -> bool {
        self.is_named() || self.has_global("-C")
    }

    fn has_global(&self, option: &str) -> bool {
        self.globals.iter().any(|(name, _)| name == option)
    }

    /// Whether the command is told where its repository is, and does not look upwards for it.
    pub fn is_named(&self) -> bool {
        env::var_os("GIT_DIR").is_some() || self.has_global("--git-dir")
    }

    /// Whether it is plain, with no need to ask, that git would find no repository.
    pub fn is_plainly_absent(&self) -> bool {
        let may_be_one = |folder: &Path| {
            [".git", "HEAD"]
                .iter()
                .any(|name| folder.join(name).symlink_metadata().is_ok())
        };
        let directory = self.directory();
        !self.is_named() && directory.is_absolute() && !directory.ancestors().any(may_be_one)
    }
}

impl Ref {
    fn read_all(listing: Running) -> Result<Vec<Self>> {
        let parse = |line: &String| match line.split(':').collect::<Vec<_>>()[..] {
            [id, head, name, target] => Some(Self {
                name: name.into(),
                id: id.into(),
                is_checked_out: head == "*",
                target: target.into(),
            }),
            _ => None,
        };
        let refs: Option<_> = listing.lines()?.iter().map(parse).collect();
        refs.ok_or(QueryError::Garbled("for-each-ref"))
    }
}

fn sets_config(global: &OsStr) -> bool {
    global == "-c" || global == "--config-env"
}

/// Resolves `.` and `..` by the text alone, as git does in a pathspec.
pub(crate) fn normalise(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    plain
}
