//! Takes the files that look like secrets out of the work that a pod pushes. The forge would have them for good.
//!
//! That concerns only snapshots: the commits that hold a working tree, a stash or a save. What the agent has committed
//! stays as it is, and so does each file that those commits have.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use ai_sandbox_git::porcelain;
use ai_sandbox_git::saved::names::{POD_DISCARDS, STAGED_MESSAGE, UNCOMMITTED_MESSAGE};
use ai_sandbox_git::{Git, GitError, ObjectId, parse_id};
use ai_sandbox_support::mask::names_a_secret;

use crate::config::secrets::files::{Kind, Ruling, may_hold_secrets};
use crate::guest::work::Version;

type Result<T> = std::result::Result<T, GitError>;

/// How the message of a stash begins, and that of each of its parts.
const STASHES: [&str; 2] = ["WIP on ", "On "];
const STASH_PARTS: [&str; 2] = ["index on ", "untracked files on "];
/// Where git-lfs keeps its files in a clone.
pub(super) const LARGE_FILES: &str = ".git/lfs/objects";
/// How deep snapshots lie within each other, as a dropped stash's untracked files do within a save.
const MAX_DEPTH: usize = 4;

pub(super) struct Filter {
    git: Git,
    /// The path of each file that has been taken out.
    pub left_out: BTreeSet<PathBuf>,
    /// The files of git-lfs that hold their contents.
    pub large_files: BTreeSet<PathBuf>,
}

impl Filter {
    /// It has an index of its own in `scratch`, since the clone's may be damaged.
    pub fn new(git: &Git, scratch: &Path) -> Self {
        let git = git
            .clone()
            .variables([("GIT_INDEX_FILE", scratch.join("index"))]);
        Self {
            git: git.settings(["core.sparseCheckout=false"]),
            left_out: BTreeSet::new(),
            large_files: BTreeSet::new(),
        }
    }

    /// Makes a version one without such files. It keeps its id if it holds none.
    pub fn clean(&mut self, version: &mut Version) -> Result<()> {
        let name = version.name.as_encoded_bytes();
        let is_save = name.starts_with(POD_DISCARDS.as_bytes());
        if is_save
            || name.starts_with(b"stash/")
            || name.starts_with(b"worktree") && !name.contains(&b'/')
        {
            version.id = self.commit(version.id, is_save, 0)?;
        }
        Ok(())
    }

    fn commit(&mut self, id: ObjectId, is_save: bool, depth: usize) -> Result<ObjectId> {
        let raw = self
            .git
            .command(&format!("cat-file commit {id}"))
            .output()?;
        let text = String::from_utf8_lossy(&raw);
        let (headers, message) = text.split_once("\n\n").unwrap_or((&text, ""));
        let ids = |name| {
            headers
                .lines()
                .filter_map(move |line| parse_id(line.strip_prefix(name)?))
        };
        let (Some(tree), parents) = (ids("tree ").next(), Vec::from_iter(ids("parent "))) else {
            return Err(GitError::garbled("cat-file"));
        };
        let starts = |all: [&str; 2]| all.iter().any(|start| message.starts_with(start));
        let is_snapshot = [STAGED_MESSAGE, UNCOMMITTED_MESSAGE].contains(&message.trim_end())
            || (starts(STASHES) && parents.len() > 1)
            || (starts(STASH_PARTS) && depth > 0);
        if !(is_save || is_snapshot) || depth > MAX_DEPTH {
            return Ok(id);
        }
        let mut lines = vec![format!(
            "tree {}",
            self.tree(tree, parents.first(), is_save)?
        )];
        for parent in parents {
            lines.push(format!("parent {}", self.commit(parent, false, depth + 1)?));
        }
        // The new lines are as long as the old ones.
        let start = lines.join("\n");
        let rewritten = [start.as_bytes(), raw.get(start.len()..).unwrap_or_default()].concat();
        self.git
            .command("hash-object -w -t commit --stdin")
            .input(rewritten)
            .id()
    }

    /// A tree without the secrets among the files that its first parent lacks.
    fn tree(
        &mut self,
        tree: ObjectId,
        parent: Option<&ObjectId>,
        is_save: bool,
    ) -> Result<ObjectId> {
        // Before the first commit, a working tree's only parent has its staged files.
        let is_commit = |id: &&ObjectId| {
            let subject = self
                .git
                .command(&format!("log -1 --no-show-signature --format=%s {id} --"));
            subject.text().is_ok_and(|it| it != STAGED_MESSAGE)
        };
        let base = parent.filter(|_| !is_save).filter(is_commit).copied();
        let base = base.unwrap_or(tree.kind().empty_tree());
        let added =
            format!("diff-tree -r -z --no-renames --name-only --diff-filter=A {base} {tree}");
        let mut removals = Vec::new();
        for name in self.git.command(&added).output()?.split(|byte| *byte == 0) {
            let entry = porcelain::path(name);
            // A save has its files in a folder for the working tree, and in one for the index.
            let path = PathBuf::from_iter(entry.iter().skip(usize::from(is_save)));
            let folder = path.parent().unwrap_or(&path);
            let kind = Kind::of(folder, path.file_name().unwrap_or_default());
            let Some(kind) = kind.filter(|_| may_hold_secrets(folder)) else {
                continue;
            };
            if is_save && self.contents("HEAD", &path).is_some() {
                continue;
            }
            let stored = self.contents(&tree.to_string(), &entry).unwrap_or_default();
            let large_file = self.large_file(&stored);
            let contents = large_file
                .as_ref()
                .and_then(|file| fs::read(file).ok())
                .unwrap_or(stored);
            if kind
                .clean(&path, &contents, |name, value| rule(kind, name, value))
                .is_some()
            {
                removals.extend([name, b"\0"].concat());
                self.left_out.insert(path);
                self.large_files.extend(large_file);
            }
        }
        if removals.is_empty() {
            return Ok(tree);
        }
        let git = &self.git;
        git.command(&format!("read-tree {tree}")).run()?;
        git.command("update-index --force-remove -z --stdin")
            .input(removals)
            .run()?;
        git.command("write-tree").id()
    }

    fn contents(&self, tree: &str, path: &Path) -> Option<Vec<u8>> {
        let mut object = OsString::from(format!("{tree}:"));
        object.push(path);
        self.git.command("cat-file blob").arg(object).output().ok()
    }

    /// The file of git-lfs that a blob points to, if it is a pointer.
    fn large_file(&self, blob: &[u8]) -> Option<PathBuf> {
        let id = str::from_utf8(blob)
            .ok()?
            .lines()
            .nth(1)?
            .strip_prefix("oid sha256:")?;
        let place = format!(
            "{LARGE_FILES}/{}/{}/{}",
            id.get(..2)?,
            id.get(2..4)?,
            parse_id(id)?
        );
        Some(self.git.folder().join(place))
    }
}

/// Nobody can take a file back from the forge, so a weak value under a secret's name counts too, unless it is an example.
fn rule(kind: Kind, name: &str, value: &str) -> Ruling {
    match kind != Kind::Example && names_a_secret(name) && !value.is_empty() {
        true => Ruling::Replace(String::new()),
        false => Ruling::Judge,
    }
}
