//! Which programs started this one, as `/proc` tells it.

use std::path::Path;
use std::{fs, iter};

use ai_sandbox_denylist::known::{CREDENTIAL_CONSUMERS, DISCARDERS, Discarder, GH_EXTENSIONS};

const SHELLS: &[&str] = &["sh", "dash", "bash", "ash", "zsh", "ksh", "busybox"];
const INTERPRETERS: &[&str] = &["python", "pypy", "node", "bun", "perl", "ruby"];
/// How many shells and gits may stand between a credential helper and the program that asked.
const MAX_GO_BETWEENS: usize = 12;

pub(crate) struct Process {
    pid: i32,
    argv: Vec<String>,
}

impl Process {
    /// `None` without `/proc`.
    pub fn parent() -> Option<Self> {
        Self::of(rustix::process::getppid()?.as_raw_nonzero().get())
    }

    fn of(pid: i32) -> Option<Self> {
        let argv = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
        let argv = argv
            .split(|&byte| byte == 0)
            .take(8)
            .map(|word| String::from_utf8_lossy(word).into_owned());
        Some(Self {
            pid,
            argv: argv.collect(),
        })
    }

    fn above(&self) -> Option<Self> {
        let stat = fs::read(format!("/proc/{}/stat", self.pid)).ok()?;
        // The program's name comes before the fields, and may hold anything.
        let fields =
            String::from_utf8_lossy(stat.rsplit(|&byte| byte == b')').next()?).into_owned();
        Self::of(fields.split_whitespace().nth(1)?.parse().ok()?)
    }

    /// The program or, for an interpreter, also the script or module that it runs.
    fn programs(&self) -> impl Iterator<Item = &str> {
        let first = self.argv.first().map_or("", String::as_str);
        let interprets = self.is_shell()
            || INTERPRETERS
                .iter()
                .any(|name| stem(first).starts_with(name));
        let rest = self
            .argv
            .iter()
            .skip(1)
            .map(String::as_str)
            .take_while(|word| *word != "-c");
        // Python also takes its module without a space.
        let mut scripts = rest.filter_map(|word| {
            word.strip_prefix("-m")
                .or((!word.starts_with('-')).then_some(word))
        });
        iter::once(first).chain(
            scripts
                .find(|script| !script.is_empty())
                .filter(|_| interprets),
        )
    }

    fn runs(&self, names: &[&str]) -> bool {
        let is_package = |path: &str, name: &str| path.contains(&format!("/{name}/cli.js"));
        self.programs().any(|path| {
            names
                .iter()
                .any(|name| stem(path) == *name || is_package(path, name))
        })
    }

    fn is_shell(&self) -> bool {
        self.argv
            .first()
            .is_some_and(|program| SHELLS.contains(&stem(program).trim_start_matches('-')))
    }

    pub fn is_git(&self) -> bool {
        self.argv
            .first()
            .is_some_and(|program| stem(program) == "git" || stem(program).starts_with("git-"))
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
    let Some(parent) = Process::parent() else {
        return git_command == "credential"
            || git_command == "push"
            || git_command.starts_with("remote-");
    };
    for process in iter::successors(Some(parent), Process::above).take(MAX_GO_BETWEENS) {
        if process.runs(CREDENTIAL_CONSUMERS)
            || process.programs().any(|path| path.contains(GH_EXTENSIONS))
        {
            return true;
        }
        // `git credential` and `git credential-NAME` only pass the answer up, as a shell does.
        if !process.is_shell() && !process.is_git() {
            return false;
        }
    }
    false
}

/// Whether git was started by a tool whose work needs sweeping discards. `shows` looks for a sign.
pub(crate) fn is_known_discarder(shows: impl Fn(&&str) -> bool) -> bool {
    let parent = Process::parent();
    DISCARDERS.iter().any(
        |Discarder {
             programs,
             signs,
             signs_without_proc,
         }| match &parent {
            Some(parent) => parent.runs(programs) && (signs.is_empty() || signs.iter().any(&shows)),
            None => signs_without_proc.iter().any(&shows),
        },
    )
}
