//! Which programs started this one, as `/proc` tells it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, iter};

use ai_sandbox_denylist::known::{CREDENTIAL_CONSUMERS, GH_EXTENSIONS};

const SHELLS: &[&str] = &["sh", "dash", "bash", "ash", "zsh", "ksh", "busybox"];
const INTERPRETERS: &[&str] = &["python", "pypy", "node", "bun", "perl", "ruby"];
/// How far up a search goes.
const MAX_ANCESTORS: usize = 12;

/// How far up the search for the first process goes.
const MAX_DEPTH: usize = 1000;

/// A running process.
pub(crate) struct Process {
    pub pid: i32,
    pub argv: Vec<OsString>,
}

impl Process {
    /// `None` without `/proc`.
    pub fn parent() -> Option<Self> {
        Self::of(rustix::process::getppid()?.as_raw_nonzero().get())
    }

    /// The parent, its parent, and so on.
    pub fn ancestors() -> impl Iterator<Item = Self> {
        iter::successors(Self::parent(), Self::above).take(MAX_ANCESTORS)
    }

    /// The environment of the oldest ancestor that this user may look into, as `/proc` has it.
    pub fn first_environment() -> Vec<u8> {
        let ancestors = iter::successors(Self::parent(), Self::above).take(MAX_DEPTH);
        let environment = |process: Self| fs::read(format!("/proc/{}/environ", process.pid)).ok();
        match ancestors.filter_map(environment).last() {
            Some(environment) => environment,
            // This process is the first.
            None => fs::read("/proc/self/environ").unwrap_or_default(),
        }
    }

    fn of(pid: i32) -> Option<Self> {
        let argv = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
        let argv = argv
            .strip_suffix(b"\0")
            .unwrap_or(&argv)
            .split(|&byte| byte == 0);
        Some(Self {
            pid,
            argv: argv.map(|word| OsStr::from_bytes(word).into()).collect(),
        })
    }

    fn above(&self) -> Option<Self> {
        let stat = fs::read(format!("/proc/{}/stat", self.pid)).ok()?;
        // The program's name comes before the fields, and may hold anything.
        let fields =
            String::from_utf8_lossy(stat.rsplit(|&byte| byte == b')').next()?).into_owned();
        Self::of(fields.split_whitespace().nth(1)?.parse().ok()?)
    }

    fn first_word(&self) -> &str {
        self.argv
            .first()
            .and_then(|word| word.to_str())
            .unwrap_or_default()
    }

    /// The program or, for an interpreter, also the script or module that it runs.
    pub fn programs(&self) -> impl Iterator<Item = &str> {
        let first = self.first_word();
        let interprets = self.is_shell()
            || INTERPRETERS
                .iter()
                .any(|name| stem(first).starts_with(name));
        let rest = self
            .argv
            .iter()
            .skip(1)
            .map_while(|word| word.to_str())
            .take_while(|word| *word != "-c");
        // Python also takes its module without a space.
        let mut scripts = rest.filter_map(|word| match word.strip_prefix('-') {
            Some(option) => option.strip_prefix('m'),
            None => Some(word),
        });
        let mut script = None;
        if interprets {
            script = scripts.find(|script| !script.is_empty());
        }
        iter::once(first).chain(script)
    }

    /// Whether it runs a program, or the main script of an npm package, with one of these names.
    pub fn runs(&self, names: &[&str]) -> bool {
        let is_package = |path: &str, name: &str| {
            ["", "/dist"]
                .iter()
                .any(|folder| path.ends_with(&format!("/{name}{folder}/cli.js")))
        };
        self.programs().any(|path| {
            names
                .iter()
                .any(|name| stem(path) == *name || is_package(path, name))
        })
    }

    /// The `NAME` of a program called `git-NAME`.
    pub fn git_extension(&self) -> Option<&str> {
        self.programs()
            .find_map(|path| stem(path).strip_prefix("git-"))
    }

    pub fn is_shell(&self) -> bool {
        SHELLS.contains(&stem(self.first_word()).trim_start_matches('-'))
    }

    /// Whether its executable is `program`, or one of the copies that a git package has of it.
    /// Unlike its arguments, that is not for whoever starts it to choose.
    pub fn is_a_copy_of(&self, program: &Path) -> bool {
        let size = |path: &Path| fs::metadata(path).map(|file| file.len()).ok();
        let own = size(format!("/proc/{}/exe", self.pid).as_ref());
        own.or_else(|| size(&self.first_mapped_file()?))
            .is_some_and(|own| Some(own) == size(program))
    }

    /// Its executable, for gVisor, which shows no process the `exe` of another.
    fn first_mapped_file(&self) -> Option<PathBuf> {
        let maps = fs::read_to_string(format!("/proc/{}/maps", self.pid)).ok()?;
        maps.lines()
            .find_map(|line| Some(line[line.find('/')?..].into()))
    }
}

fn stem(path: &str) -> &str {
    Path::new(path)
        .file_stem()
        .and_then(|stem| stem.to_str())
        .unwrap_or_default()
        .trim_start_matches('.')
}

/// Whether a credential printed now would go to a program that uses it. `git_command` is the
/// nearest git command above, which is all there is to go by without `/proc`.
pub(crate) fn feeds_a_consumer(git_command: &str) -> bool {
    let mut ancestors = Process::ancestors().peekable();
    if ancestors.peek().is_none() {
        return git_command == "credential" || git_command.starts_with("remote-");
    }
    for process in ancestors {
        if process.runs(CREDENTIAL_CONSUMERS)
            || process.programs().any(|path| path.contains(GH_EXTENSIONS))
        {
            return true;
        }
        // `git credential` and `git credential-NAME` only pass the answer up, as a shell does.
        let name = stem(process.first_word());
        if !process.is_shell() && name != "git" && !name.starts_with("git-") {
            return false;
        }
    }
    false
}
