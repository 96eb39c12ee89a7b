//! npm's settings as it would find them: argv, then the environment, then four kinds of `npmrc`.

use std::path::{Path, PathBuf};
use std::{env, fs};

use once_cell::unsync::OnceCell;

use super::launch::{manifest, package_name, read_small};
use super::parse::is_number;
use super::{Runner, npmrc};
use crate::gate::Shim;
use crate::invocation::Invocation;

/// The npm package behind a shim.
pub(super) struct Installation<'a> {
    shim: Option<&'a Shim>,
    folder: OnceCell<Option<PathBuf>>,
}

impl<'a> Installation<'a> {
    pub fn behind(shim: Option<&'a Shim>) -> Self {
        Self {
            shim,
            folder: OnceCell::new(),
        }
    }

    fn folder(&self) -> Option<&Path> {
        let find = || {
            let script = fs::canonicalize(self.shim?.real_programs().ok()?.first()?).ok()?;
            let folder = script.ancestors().nth(2)?;
            (manifest(folder)?.get("name")? == "npm").then(|| folder.to_owned())
        };
        self.folder.get_or_init(find).as_deref()
    }

    fn version(&self) -> Option<(u32, u32)> {
        let manifest = manifest(self.folder()?)?;
        let mut numbers = manifest
            .get("version")?
            .as_str()?
            .split('.')
            .map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    }
}

pub(super) struct Config<'a> {
    invocation: &'a Invocation,
    runner: Runner<'a>,
    /// The files' texts, strongest first.
    files: OnceCell<Vec<String>>,
}

impl<'a> Config<'a> {
    pub fn new(invocation: &'a Invocation, runner: Runner<'a>) -> Self {
        Self {
            invocation,
            runner,
            files: OnceCell::new(),
        }
    }

    /// Whether the command only pretends, given the first version of npm in which it can.
    pub fn is_dry_run(&self, since: (u32, u32)) -> bool {
        let version = || {
            self.installation()
                .and_then(Installation::version)
                .unwrap_or((0, 0))
        };
        self.is_on("dry-run") && (since == (0, 0) || version() >= since)
    }

    /// `--help` never gets this far, but the environment can ask for it too.
    pub fn asks_for_usage(&self) -> bool {
        self.find("usage", &[]).is_some_and(|value| is_true(&value))
    }

    pub fn is_global(&self) -> bool {
        self.is_on("global")
            || self
                .text("location")
                .is_some_and(|location| location == "global")
    }

    /// Whether `--prefix` leads away from the npm in use, and from every directory on the PATH.
    pub fn has_another_prefix(&self) -> bool {
        let Some(prefix) = self
            .invocation
            .value("prefix")
            .map(|prefix| expand(&prefix.to_string_lossy()))
        else {
            return false;
        };
        let Ok(prefix) = fs::canonicalize(&prefix) else {
            return true;
        };
        let holds_this_npm = self
            .installation()
            .and_then(Installation::folder)
            .is_none_or(|npm| npm.starts_with(&prefix));
        let is_its_bin = |directory: PathBuf| {
            fs::canonicalize(directory).is_ok_and(|bin| bin == prefix.join("bin"))
        };
        !holds_this_npm
            && !env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(is_its_bin)
    }

    /// Whether `npm` in a script would be a package's, and not the shim.
    pub fn brings_its_own_npm(&self) -> bool {
        let packages = self
            .invocation
            .values("package")
            .map(|spec| spec.to_string_lossy().into_owned());
        let in_project = |cwd: PathBuf| {
            cwd.ancestors()
                .any(|folder| folder.join("node_modules/.bin/npm").exists())
        };
        packages
            .chain(self.text("package"))
            .any(|spec| package_name(&spec) == "npm")
            || env::current_dir().is_ok_and(in_project)
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.find(key, &[])
            .or_else(|| self.find(key, self.files.get_or_init(|| self.load_files())))
    }

    fn is_on(&self, key: &str) -> bool {
        self.text(key).is_some_and(|value| is_true(&value))
    }

    fn installation(&self) -> Option<&Installation<'a>> {
        match self.runner {
            Runner::Installed(installation) => Some(installation),
            Runner::Fetched | Runner::Other => None,
        }
    }

    fn find(&self, key: &str, files: &[String]) -> Option<String> {
        if let Some(given) = self.invocation.last(key) {
            return Some(given.value.as_ref().map_or(given.on.to_string(), |value| {
                npmrc::fill(value.to_string_lossy().trim())
            }));
        }
        if matches!(self.runner, Runner::Other) {
            return None;
        }
        let variables = env::vars_os().filter(|(name, value)| {
            let name = name.to_string_lossy().to_ascii_lowercase();
            !value.is_empty()
                && name
                    .strip_prefix("npm_config_")
                    .is_some_and(|name| name.replace('_', "-") == key)
        });
        let variable = variables
            .last()
            .map(|(_, value)| npmrc::interpret(&value.to_string_lossy()));
        variable.or_else(|| files.iter().find_map(|text| npmrc::setting(text, key)))
    }

    /// Each file can say where the weaker ones are.
    fn load_files(&self) -> Vec<String> {
        let builtin = self
            .installation()
            .and_then(Installation::folder)
            .and_then(|npm| read_small(&npm.join("npmrc")));
        let mut files = Vec::from_iter(builtin);
        let add = |path: Option<PathBuf>, files: &mut Vec<String>, builtins: usize| {
            if let Some(text) = path.and_then(|path| read_small(&path)) {
                files.insert(files.len() - builtins, text);
            }
        };
        let builtins = files.len();
        let path = |key, files: &[String]| self.find(key, files).map(|path| expand(&path));
        let is_global = self
            .find("global", &[])
            .is_some_and(|value| is_true(&value))
            || self
                .find("location", &[])
                .is_some_and(|location| location == "global");
        add(
            self.project()
                .filter(|_| !is_global)
                .map(|project| project.join(".npmrc")),
            &mut files,
            builtins,
        );
        add(
            path("userconfig", &files).or_else(|| Some(expand("~/.npmrc"))),
            &mut files,
            builtins,
        );
        let in_prefix = || {
            Some(
                path("prefix", &files)
                    .or_else(default_prefix)?
                    .join("etc/npmrc"),
            )
        };
        add(
            path("globalconfig", &files).or_else(in_prefix),
            &mut files,
            builtins,
        );
        files
    }

    /// The nearest package or, if that is a workspace, the root that lists it.
    fn project(&self) -> Option<PathBuf> {
        if let Some(prefix) = self.invocation.value("prefix") {
            return Some(expand(&prefix.to_string_lossy()));
        }
        let cwd = env::current_dir().ok()?;
        let is_package = |folder: &&Path| {
            folder.join("package.json").is_file() || folder.join("node_modules").is_dir()
        };
        let Some(package) = cwd.ancestors().find(is_package) else {
            return Some(cwd);
        };
        let mut above = package
            .ancestors()
            .skip(1)
            .filter(|_| !self.invocation.off("workspaces"));
        Some(
            above
                .find(|root| lists_workspace(root, package))
                .unwrap_or(package)
                .to_owned(),
        )
    }
}

fn is_true(value: &str) -> bool {
    let is_zero = is_number(value)
        && value
            .parse::<f64>()
            .map_or(!value.contains(|c| ('1'..='9').contains(&c)), |n| n == 0.0);
    !is_zero && !matches!(value, "false" | "null" | "undefined")
}

fn expand(path: &str) -> PathBuf {
    match path.strip_prefix("~/").zip(env::var_os("HOME")) {
        Some((below, home)) => Path::new(&home).join(below),
        None => path.into(),
    }
}

/// The folder above the one that holds node.
fn default_prefix() -> Option<PathBuf> {
    env::var_os("PREFIX").map(PathBuf::from).or_else(|| {
        let node = env::split_paths(&env::var_os("PATH")?)
            .find_map(|bin| fs::canonicalize(bin.join("node")).ok())?;
        node.ancestors().nth(2).map(Path::to_owned)
    })
}

fn lists_workspace(root: &Path, package: &Path) -> bool {
    let (Some(manifest), Ok(relative)) = (manifest(root), package.strip_prefix(root)) else {
        return false;
    };
    let listed = manifest["workspaces"]
        .as_array()
        .or(manifest["workspaces"]["packages"].as_array());
    let options = glob::MatchOptions {
        require_literal_separator: true,
        ..Default::default()
    };
    let fits = |pattern: &&str| {
        let pattern = pattern
            .trim_start_matches('!')
            .trim_start_matches("./")
            .trim_end_matches('/');
        let fits = |pattern: String| {
            glob::Pattern::new(&pattern).is_ok_and(|glob| glob.matches_path_with(relative, options))
        };
        alternatives(pattern).into_iter().any(fits)
    };
    let last = listed
        .into_iter()
        .flatten()
        .filter_map(|pattern| pattern.as_str())
        .rfind(fits);
    package.join("package.json").is_file() && last.is_some_and(|pattern| !pattern.starts_with('!'))
}

/// Spells out the first `{a,b}`, which the glob crate does not know.
fn alternatives(pattern: &str) -> Vec<String> {
    match pattern
        .split_once('{')
        .and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        Some((before, (choices, after))) => choices
            .split(',')
            .map(|choice| format!("{before}{choice}{after}"))
            .collect(),
        None => vec![pattern.to_owned()],
    }
}
