//! npm's settings as it would find them: argv, then the environment, then four kinds of `npmrc`.

use std::path::{Path, PathBuf};
use std::{env, fs};

use ai_sandbox_evaluate::{Invocation, Unknown};
use ai_sandbox_support::host;
use once_cell::unsync::OnceCell;

use super::parse::is_number;
use super::{npmrc, project};
use crate::gate::Shim;
use crate::packages::files::{self, is_absent, manifest};
use crate::packages::spec::package_name;

type Result<T> = std::result::Result<T, Unknown>;

/// How many folders may each be the project.
const MAX_PROJECTS: usize = 4;

/// The npm package behind a shim.
pub(in crate::packages) struct Installation<'a> {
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
            (manifest(folder).ok()??.get("name")? == "npm").then(|| folder.to_owned())
        };
        self.folder.get_or_init(find).as_deref()
    }

    fn version(&self) -> Option<(u32, u32)> {
        let manifest = manifest(self.folder()?).ok()??;
        let mut numbers = manifest["version"].as_str()?.split('.').map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    }
}

pub(in crate::packages) struct Config<'a> {
    invocation: &'a Invocation,
    /// `None` for an npm of any version, which a launcher fetches.
    installation: Option<&'a Installation<'a>>,
    /// For each folder that may be the project, the files' texts, strongest first.
    files: OnceCell<Vec<Vec<String>>>,
}

impl<'a> Config<'a> {
    pub fn new(invocation: &'a Invocation, installation: Option<&'a Installation<'a>>) -> Self {
        Self {
            invocation,
            installation,
            files: OnceCell::new(),
        }
    }

    /// Whether the command only pretends, given the first version of npm in which it can.
    pub fn is_dry_run(&self, since: (u32, u32)) -> Result<bool> {
        let version = || self.installation?.version();
        Ok(self.is_on("dry-run")? && (since == (0, 0) || version() >= Some(since)))
    }

    /// `--help` never gets this far, but the environment can ask for it too.
    pub fn asks_for_usage(&self) -> Result<bool> {
        Ok(is_true(self.find("usage", &[])?))
    }

    pub fn is_global(&self) -> Result<bool> {
        Ok(self.is_on("global")? || self.text("location")?.as_deref() == Some("global"))
    }

    /// Whether the global prefix is known to hold no npm package.
    pub fn prefix_lacks_npm(&self) -> Result<bool> {
        let prefix = self.text("prefix")?.map(|prefix| expand(&prefix));
        let prefix = prefix.or_else(|| self.default_prefix());
        Ok(prefix.is_some_and(|prefix| is_absent(&prefix.join("lib/node_modules/npm"))))
    }

    /// Whether `--prefix` is known to lead away from the npm in use, and from every directory on the PATH.
    pub fn has_another_prefix(&self) -> Result<bool> {
        if self.invocation.value("prefix").is_none() {
            return Ok(false);
        }
        let given = expand(&self.text("prefix")?.unwrap_or_default());
        let path = env::var_os("PATH").unwrap_or_default();
        let Ok(prefix) = fs::canonicalize(&given) else {
            // npm takes `..` out of a path before it looks, and makes a prefix that is missing.
            let is_plain = !given.as_os_str().is_empty() && given.iter().all(|part| part != "..");
            let bin = std::path::absolute(given.join("bin"));
            let is_off_path =
                bin.is_ok_and(|bin| env::split_paths(&path).all(|listed| listed != bin));
            return Ok(is_plain && is_absent(&given) && is_off_path);
        };
        let holds_this_npm = self.npm_folder().is_none_or(|npm| npm.starts_with(&prefix));
        let is_its_bin = |directory: PathBuf| {
            fs::canonicalize(&directory).unwrap_or(directory) == prefix.join("bin")
        };
        Ok(!holds_this_npm && !env::split_paths(&path).any(is_its_bin))
    }

    /// Whether `npm` in a script could be a package's, and not the shim.
    pub fn may_bring_its_own_npm(&self) -> Result<bool> {
        let packages = self.invocation.values("package");
        let packages = packages.map(|spec| spec.to_string_lossy().into_owned());
        for spec in packages.chain(self.text("package")?) {
            if package_name(&spec)? == "npm" {
                return Ok(true);
            }
        }
        let has_none = |cwd: PathBuf| {
            cwd.ancestors()
                .all(|folder| is_absent(&folder.join("node_modules/.bin/npm")))
        };
        Ok(!env::current_dir().is_ok_and(has_none))
    }

    pub fn text(&self, key: &str) -> Result<Option<String>> {
        if let Some(value) = self.find(key, &[])? {
            return Ok(Some(value));
        }
        let candidates = self.files.get_or_try_init(|| self.load_candidates())?;
        let mut values = Vec::new();
        for files in candidates {
            values.push(self.find(key, files)?);
        }
        values.dedup();
        if values.len() > 1 {
            return Err(UNKNOWN_PROJECT);
        }
        Ok(values.pop().flatten())
    }

    fn npm_folder(&self) -> Option<&Path> {
        self.installation?.folder()
    }

    fn is_on(&self, key: &str) -> Result<bool> {
        Ok(is_true(self.text(key)?))
    }

    fn find(&self, key: &str, files: &[String]) -> Result<Option<String>> {
        if let Some(given) = self.invocation.last(key) {
            return Ok(Some(match &given.value {
                Some(value) => npmrc::fill(within_limit(&value.to_string_lossy())?.trim()),
                None => given.on.to_string(),
            }));
        }
        let variables = env::vars_os().filter(|(name, value)| {
            let name = name.to_string_lossy().to_ascii_lowercase();
            let setting = name.strip_prefix("npm_config_");
            !value.is_empty() && setting.is_some_and(|name| name.replace('_', "-") == key)
        });
        Ok(match variables.last() {
            Some((_, value)) => Some(npmrc::interpret(within_limit(&value.to_string_lossy())?)),
            None => files.iter().find_map(|text| npmrc::setting(text, key)),
        })
    }

    fn load_candidates(&self) -> Result<Vec<Vec<String>>> {
        if is_true(self.find("global", &[])?)
            || self.find("location", &[])?.as_deref() == Some("global")
        {
            return Ok(vec![self.load_files(None)?]);
        }
        let projects = match self.invocation.value("prefix") {
            Some(_) => vec![expand(&self.find("prefix", &[])?.unwrap_or_default())],
            None => {
                let cwd = env::current_dir().map_err(|_| UNKNOWN_PROJECT)?;
                project::candidates(&cwd, !self.invocation.off("workspaces"))
            }
        };
        if projects.len() > MAX_PROJECTS {
            return Err(UNKNOWN_PROJECT);
        }
        let load = |project: &PathBuf| self.load_files(Some(project));
        projects.iter().map(load).collect()
    }

    /// Each file can say where the weaker ones are.
    fn load_files(&self, project: Option<&Path>) -> Result<Vec<String>> {
        let read = |path: Option<PathBuf>| -> Result<String> {
            let text = match path {
                Some(path) => files::read(&path)?.unwrap_or_default(),
                None => String::new(),
            };
            within_limit(&text)?;
            Ok(text)
        };
        let path = |key, files: &[String]| {
            Ok::<_, Unknown>(self.find(key, files)?.map(|path| expand(&path)))
        };
        let mut files = vec![
            read(project.map(|project| project.join(".npmrc")))?,
            read(self.npm_folder().map(|npm| npm.join("npmrc")))?,
        ];
        let user = path("userconfig", &files)?.or_else(|| Some(expand("~/.npmrc")));
        files.insert(1, read(user)?);
        let prefix = path("prefix", &files)?.or_else(|| self.default_prefix());
        let global = path("globalconfig", &files)?.or_else(|| Some(prefix?.join("etc/npmrc")));
        files.insert(2, read(global)?);
        Ok(files)
    }

    /// The folder above the one that holds node. A version manager's stand-in for node does not
    /// show it, and then it is taken to be the one that holds npm.
    fn default_prefix(&self) -> Option<PathBuf> {
        let of_node = || {
            let node = env::split_paths(&env::var_os("PATH")?)
                .find_map(|bin| fs::canonicalize(bin.join("node")).ok())?;
            if !node.ends_with("bin/node") {
                return None;
            }
            node.ancestors().nth(2).map(Path::to_owned)
        };
        let of_npm = || Some(self.npm_folder()?.ancestors().nth(3)?.to_owned());
        host::path("PREFIX").or_else(of_node).or_else(of_npm)
    }
}

const UNKNOWN_PROJECT: Unknown = Unknown::Unknowable(
    "it is not clear which project's .npmrc npm would read; give the setting as an option",
);

/// The text, unless its variables would fill it beyond the limit for a file.
fn within_limit(text: &str) -> Result<&str> {
    if npmrc::size_of_variables(text) > files::MAX_FILE {
        return Err(Unknown::Unknowable(
            "the variables in its config come to over 2 MiB",
        ));
    }
    Ok(text)
}

/// Whether JavaScript takes a setting for true. One that is not set is false.
fn is_true(value: Option<String>) -> bool {
    let Some(value) = value else { return false };
    let is_zero = match value.parse::<f64>() {
        Ok(number) => number == 0.0,
        Err(_) => !value.contains(|c| ('1'..='9').contains(&c)),
    };
    !((is_number(&value) && is_zero) || matches!(&*value, "false" | "null" | "undefined"))
}

fn expand(path: &str) -> PathBuf {
    match path.strip_prefix("~/").zip(env::var_os("HOME")) {
        Some((below, home)) => Path::new(&home).join(below),
        None => path.into(),
    }
}
