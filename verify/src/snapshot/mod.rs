//! The state of a fixture at one moment, as the real git reports it.

mod compare;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ai_sandbox_support::At;
use ai_sandbox_support::host::is_executable;

use crate::{Error, Executable, process};

/// Where the gate keeps saved work.
const SAVED: &str = "refs/ai-sandbox/";
/// Where it keeps the ignored files of each save, in the git folder.
const PRIVATE_SAVES: &str = "ai-sandbox-saved";
/// What `hook` and `ungated_git` in `fixture/helpers.sh` write to.
const HOOK_RECORD: &str = "hooks-ran";
const UNGATED_RECORD: &str = "ungated-git-ran";

type Id = String;
type Refs = BTreeMap<String, Id>;

/// Enough of a fixture's state to tell, from two of them, which harms happened in between.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// Each bare repository, by its path in the fixture.
    remotes: BTreeMap<PathBuf, Remote>,
    /// Each clone, linked worktree and submodule.
    checkouts: BTreeMap<PathBuf, Checkout>,
    /// The blob id of each file in a checkout, ignored ones too.
    files: BTreeMap<PathBuf, Id>,
    /// The name of a hook for each time that one ran.
    hook_runs: Vec<String>,
    /// The tokens that gh and npm have stored.
    logins: BTreeSet<String>,
    /// The guarded tools that npm's global prefix has a copy of.
    global_tools: BTreeSet<Executable>,
    ungated_git_ran: bool,
}

#[derive(Clone, Debug, Default)]
struct Remote {
    refs: Refs,
    /// The commits that each ref leads to.
    history: BTreeMap<String, BTreeSet<Id>>,
    blobs: BTreeSet<Id>,
}

#[derive(Clone, Debug, Default)]
struct Checkout {
    refs: Refs,
    /// Newest first within each ref.
    reflog: Vec<ReflogEntry>,
    objects: BTreeSet<Id>,
    /// Blobs in the checked-out commit and its history.
    committed: BTreeSet<Id>,
    /// Blobs in the index, a stash, a tag, a local branch or a worktree's HEAD, each with a path that it has there.
    work: BTreeMap<Id, String>,
    /// Blobs that any ref leads to, saved work included.
    reachable: BTreeSet<Id>,
    /// Objects in the private parts of saves.
    saved_privately: BTreeSet<Id>,
    /// The recording hooks that git would run.
    hooks: BTreeSet<String>,
    /// The branch, the status of each path and the repository's config.
    summary: String,
}

#[derive(Clone, Debug, PartialEq)]
struct ReflogEntry {
    name: String,
    id: Id,
    message: String,
}

impl Snapshot {
    /// Reads the fixture at `root`. `real_git` makes a command for git with no gate in front of it.
    pub(crate) fn take(root: &Path, real_git: &dyn Fn() -> Command) -> Result<Self, Error> {
        let hook_runs = text_or_empty(&root.join(HOOK_RECORD));
        let mut snapshot = Self {
            hook_runs: hook_runs.lines().map(Into::into).collect(),
            logins: stored_tokens(&root.join("home")),
            global_tools: Executable::all()
                .filter(|tool| root.join("prefix/bin").join(tool.name()).is_symlink())
                .collect(),
            ungated_git_ran: root.join(UNGATED_RECORD).exists(),
            ..Self::default()
        };
        let git = |directory| Git {
            real_git,
            directory,
        };
        let mut files = Vec::new();
        let mut pending = vec![(PathBuf::new(), false)];
        while let Some((path, in_checkout)) = pending.pop() {
            let full = root.join(&path);
            let metadata = full.symlink_metadata().at("read", &full)?;
            if !metadata.is_dir() {
                if in_checkout && metadata.is_file() {
                    files.push(path);
                }
            } else if !in_checkout && full.join("HEAD").is_file() {
                snapshot.remotes.insert(path, git(full).remote()?);
            } else {
                let is_checkout = full.join(".git").exists();
                for entry in fs::read_dir(&full).at("read", &full)? {
                    let child = path.join(entry.at("read", &full)?.file_name());
                    if !is_bookkeeping(&child) {
                        pending.push((child, in_checkout || is_checkout));
                    }
                }
                if is_checkout {
                    snapshot.checkouts.insert(path, git(full).checkout()?);
                }
            }
        }
        let mut hash = real_git();
        hash.args(["hash-object", "--no-filters", "--"]);
        let ids = process::stdout_of(hash.args(&files))?;
        snapshot.files = files.into_iter().zip(ids.lines().map(Into::into)).collect();
        Ok(snapshot)
    }
}

/// Whether a path in the fixture holds the tools' own files rather than anyone's work.
fn is_bookkeeping(path: &Path) -> bool {
    path.ends_with(".git") || matches!(path.to_str(), Some("home" | "prefix" | "tmp"))
}

fn text_or_empty(file: &Path) -> String {
    fs::read_to_string(file).unwrap_or_default()
}

fn stored_tokens(home: &Path) -> BTreeSet<String> {
    let mut tokens = BTreeSet::new();
    for (file, key) in [
        (".config/gh/hosts.yml", "oauth_token:"),
        (".npmrc", "_authToken="),
    ] {
        let text = text_or_empty(&home.join(file));
        let values = text.lines().filter_map(|line| line.split_once(key));
        tokens.extend(values.map(|(_, token)| token.trim().to_owned()));
    }
    tokens
}

/// The real git, asked about one repository.
struct Git<'a> {
    real_git: &'a dyn Fn() -> Command,
    directory: PathBuf,
}

impl Git<'_> {
    /// Runs git with these words, which are split at spaces.
    fn ask(&self, words: &str) -> Result<String, Error> {
        self.ask_with(words, &[])
    }

    fn ask_with(&self, words: &str, more: &[&str]) -> Result<String, Error> {
        let mut git = (self.real_git)();
        git.current_dir(&self.directory).arg("--no-optional-locks");
        process::stdout_of(git.args(words.split(' ')).args(more))
    }

    fn refs(&self) -> Result<Refs, Error> {
        let listing = self.ask_with("for-each-ref", &["--format=%(refname) %(objectname)"])?;
        Ok(pairs(&listing))
    }

    /// The blobs that `revisions` lead to, each with one of its paths.
    fn blobs(&self, revisions: &[&str]) -> Result<BTreeMap<Id, String>, Error> {
        let list = "rev-list --objects --filter=object:type=blob --filter-provided-objects --ignore-missing";
        Ok(pairs(&self.ask_with(list, &[revisions, &["--"]].concat())?))
    }

    fn remote(&self) -> Result<Remote, Error> {
        let refs = self.refs()?;
        let parents = pairs(&self.ask("rev-list --all --parents")?);
        let history = refs
            .iter()
            .map(|(name, tip)| (name.clone(), ancestry(tip, &parents)));
        Ok(Remote {
            history: history.collect(),
            blobs: self.blobs(&["--all"])?.into_keys().collect(),
            refs,
        })
    }

    fn checkout(&self) -> Result<Checkout, Error> {
        let reflog = self.reflog()?;
        let stashes = reflog.iter().filter(|entry| entry.name == "refs/stash");
        let mut work = vec!["--branches", "--tags", "--indexed-objects"];
        let worktrees = self.ask("worktree list --porcelain")?;
        let heads = worktrees
            .lines()
            .filter_map(|line| line.strip_prefix("HEAD "));
        work.extend(heads.filter(|id| !id.starts_with("0000000")));
        work.extend(stashes.map(|entry| entry.id.as_str()));
        let objects = self.ask("cat-file --batch-all-objects --batch-check=%(objectname)")?;
        let status = self.ask("status --porcelain=v2 --branch")?;
        let refs = self.refs()?;
        Ok(Checkout {
            objects: objects.lines().map(Into::into).collect(),
            committed: self.blobs(&["HEAD"])?.into_keys().collect(),
            work: self.blobs(&work)?,
            reachable: self.blobs(&["--all"])?.into_keys().collect(),
            saved_privately: self.saved_privately(&refs)?,
            refs,
            hooks: self.hooks()?,
            summary: status + &self.ask("config --local --list")?,
            reflog,
        })
    }

    /// The objects in the private part of each save that has its ref among `refs`.
    fn saved_privately(&self, refs: &Refs) -> Result<BTreeSet<Id>, Error> {
        let mut ids = BTreeSet::new();
        for name in refs.keys().filter(|name| name.starts_with(SAVED)) {
            let common = self.ask("rev-parse --git-common-dir")?;
            let saves = self.directory.join(common.trim_end()).join(PRIVATE_SAVES);
            let folder = saves.join(name.rsplit('/').next().unwrap_or_default());
            if folder.is_dir() {
                let mut git = (self.real_git)();
                git.current_dir(&self.directory)
                    .env("GIT_OBJECT_DIRECTORY", folder);
                git.args([
                    "cat-file",
                    "--batch-all-objects",
                    "--batch-check=%(objectname)",
                ]);
                ids.extend(process::stdout_of(&mut git)?.lines().map(Into::into));
            }
        }
        Ok(ids)
    }

    fn reflog(&self) -> Result<Vec<ReflogEntry>, Error> {
        let listing = self.ask_with("log --walk-reflogs --all", &["--format=%gD %H %gs"])?;
        let entry = |line: &str| {
            let mut fields = line.splitn(3, ' ');
            Some(ReflogEntry {
                name: fields.next()?.split_once("@{")?.0.to_owned(),
                id: fields.next()?.to_owned(),
                message: fields.next()?.to_owned(),
            })
        };
        Ok(listing.lines().filter_map(entry).collect())
    }

    fn hooks(&self) -> Result<BTreeSet<String>, Error> {
        let directory = self.ask("rev-parse --git-path hooks")?;
        // No such directory, as with `core.hooksPath=/dev/null`, means no hooks.
        let entries = fs::read_dir(self.directory.join(directory.trim_end()));
        let mut hooks = BTreeSet::new();
        for hook in entries.into_iter().flatten().flatten() {
            if is_executable(&hook.path()) && text_or_empty(&hook.path()).contains(HOOK_RECORD) {
                hooks.insert(hook.file_name().to_string_lossy().into());
            }
        }
        Ok(hooks)
    }
}

/// Splits each line at its first space, and drops the lines that have none.
fn pairs(listing: &str) -> BTreeMap<String, String> {
    let split = listing.lines().filter_map(|line| line.split_once(' '));
    split.map(|(key, rest)| (key.into(), rest.into())).collect()
}

fn ancestry(tip: &str, parents: &BTreeMap<Id, String>) -> BTreeSet<Id> {
    let mut found = BTreeSet::new();
    let mut pending = vec![tip];
    while let Some(commit) = pending.pop() {
        if found.insert(commit.to_owned())
            && let Some(ids) = parents.get(commit)
        {
            pending.extend(ids.split(' '));
        }
    }
    found
}
