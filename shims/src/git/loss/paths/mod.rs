//! Reads `reset`, `checkout`, `restore` and their kin as the overwrite that each amounts to.

mod pathspec;
mod targets;

use std::ffi::{OsStr, OsString};
use std::path::Path;

use once_cell::unsync::OnceCell;

use super::Loss;
use super::overwrite::{Overwrite, Source, Takes};
use crate::git::repo::Repo;
use crate::invocation::Invocation;
use crate::judge::{Answer, Doubt};

const VERB: &str = "discard uncommitted work in";

type Result<T> = std::result::Result<T, Doubt>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    WholeTree,
    /// Some of the lost files are reached through a directory or a pattern.
    Swept,
    Named,
}

pub(crate) struct Paths<'a> {
    repo: &'a Repo<'a>,
    invocation: &'a Invocation,
    found: OnceCell<(Reach, Loss)>,
}

impl<'a> Paths<'a> {
    pub fn new(repo: &'a Repo<'a>, invocation: &'a Invocation) -> Self {
        Self {
            repo,
            invocation,
            found: OnceCell::new(),
        }
    }

    pub fn whole_tree(&self) -> Answer {
        self.harm(Reach::WholeTree)
    }

    pub fn swept(&self) -> Answer {
        self.harm(Reach::Swept)
    }

    pub fn named(&self) -> Answer {
        self.harm(Reach::Named)
    }

    fn harm(&self, wanted: Reach) -> Answer {
        let (reach, loss) = self.found.get_or_try_init(|| self.find())?;
        if *reach != wanted || loss.is_empty() {
            return Ok(None);
        }
        Ok(loss
            .clone()
            .into_harm(VERB, self.repo.top()?.unwrap_or(Path::new(""))))
    }

    fn find(&self) -> Result<(Reach, Loss)> {
        if self.invocation.command == "mv" {
            return Ok((Reach::Named, self.moved_over()?));
        }
        if let Some(prefix) = self
            .invocation
            .value("prefix")
            .filter(|prefix| !prefix.is_empty() && self.invocation.command == "checkout-index")
        {
            return self.exported_over(prefix);
        }
        let Some(overwrite) = self.overwrite()? else {
            return Ok((Reach::Named, Loss::default()));
        };
        let loss = overwrite.loss(self.repo)?;
        let reach = if self.invocation.on("patch") || loss.is_empty() {
            // Each hunk is chosen by hand.
            Reach::Named
        } else if overwrite.pathspec.is_empty() && self.invocation.command != "checkout-index" {
            Reach::WholeTree
        } else {
            let named = self.as_files(&overwrite.pathspec)?;
            let mut lost = loss
                .trees
                .iter()
                .flat_map(|tree| tree.files.iter().map(|file| tree.root.join(&file.path)));
            if lost.all(|path| named.contains(&path)) {
                Reach::Named
            } else {
                Reach::Swept
            }
        };
        Ok((reach, loss))
    }

    /// `None` if the command overwrites nothing, or git will reject it.
    fn overwrite(&self) -> Result<Option<Overwrite>> {
        let invocation = self.invocation;
        let recurses = invocation.last("recurse-submodules").map(|given| {
            given.on
                && given
                    .value
                    .as_ref()
                    .is_none_or(|value| crate::git::config::is_true(&value.to_string_lossy()))
        });
        let base = Overwrite {
            recurses,
            takes_skipped: invocation.on("ignore-skip-worktree-bits"),
            ..Overwrite::default()
        };
        let whole = |name: Option<&OsStr>| {
            Ok(self.source(name)?.map(|source| Overwrite {
                source,
                ..base.clone()
            }))
        };
        // The index has no one version of a conflicted file, so git leaves it unless told which.
        let leaves_conflicts = matches!(invocation.command, "checkout" | "restore")
            && !invocation.any_on(&["ours", "theirs", "merge", "conflict"]);
        let by_path = |mut overwrite: Overwrite| {
            if leaves_conflicts && overwrite.source == Source::Index {
                overwrite.takes = Takes::AllButConflicts;
            }
            (!overwrite.pathspec.is_empty() || invocation.on("patch")).then_some(overwrite)
        };
        match invocation.command {
            "reset" if invocation.operands.len() > invocation.separator.unwrap_or(1) => Ok(None),
            "reset" => {
                let mode = invocation
                    .options
                    .iter()
                    .rfind(|given| given.name == "hard" || given.name == "merge");
                let keeps_edits = mode.is_some_and(|given| given.name == "merge");
                Ok(whole(invocation.operand(0))?.map(|overwrite| Overwrite {
                    keeps_edits,
                    ..overwrite
                }))
            }
            // With more than one tree, a merge carries staged changes along or fails.
            "read-tree" if invocation.on("m") && invocation.operands.len() != 1 => Ok(None),
            "read-tree" if invocation.on("m") => {
                Ok(whole(invocation.operand(0))?.map(|overwrite| Overwrite {
                    keeps_edits: true,
                    ..overwrite
                }))
            }
            "read-tree" => whole(invocation.operands.last().map(OsString::as_os_str)),
            "switch" => whole(invocation.operand(0)),
            "checkout" => self.checkout(base.clone(), by_path),
            "restore"
                if invocation.off("worktree")
                    || (invocation.on("staged") && !invocation.on("worktree")) =>
            {
                Ok(None)
            }
            "restore" => {
                let source = match invocation.value("source") {
                    None if !invocation.on("staged") => Some(Source::Index),
                    name => self.source(name)?,
                };
                let (pathspec, keeps_index, overlays) = (
                    self.pathspec(0)?,
                    !invocation.on("staged"),
                    invocation.on("overlay"),
                );
                Ok(source.and_then(|source| {
                    by_path(Overwrite {
                        source,
                        pathspec,
                        keeps_index,
                        overlays,
                        ..base
                    })
                }))
            }
            "rm" if invocation.on("cached") => Ok(None),
            "rm" => Ok(by_path(Overwrite {
                source: Source::Index,
                pathspec: self.pathspec(0)?,
                recurses: Some(true),
                takes_skipped: invocation.on("sparse"),
                removes_submodules: true,
                takes: if invocation.on("force") {
                    Takes::Everything
                } else {
                    Takes::ConflictsAndHidden
                },
                ..base
            })),
            "checkout-index" => {
                let overwrite = Overwrite {
                    source: Source::Index,
                    keeps_index: true,
                    recurses: Some(false),
                    takes: if invocation.on("stage") {
                        Takes::Conflicts
                    } else {
                        Takes::AllButConflicts
                    },
                    ..base
                };
                Ok(by_path(Overwrite {
                    pathspec: self.index_paths()?,
                    ..overwrite
                }))
            }
            _ => Err(Doubt::Unknowable(
                "the gate cannot tell which files it overwrites",
            )),
        }
    }

    /// `git checkout` takes a branch, a tree and paths, or paths alone.
    fn checkout(
        &self,
        base: Overwrite,
        by_path: impl Fn(Overwrite) -> Option<Overwrite>,
    ) -> Result<Option<Overwrite>> {
        let invocation = self.invocation;
        let may_have_paths = invocation.any_on(&["patch", "pathspec-from-file"]);
        let is_switch = invocation.any_on(&["b", "B", "orphan", "detach"]);
        if !invocation.on("force")
            && (is_switch || (invocation.operands.is_empty() && !may_have_paths))
        {
            return Ok(None);
        }
        let tree = match (invocation.operand(0), invocation.separator) {
            (None, _) | (_, Some(0)) => None,
            (first, Some(1)) => match self.source(first)? {
                None => return Ok(None),
                tree => tree,
            },
            (_, Some(_)) => return Ok(None),
            (first, None) => self.source(first)?,
        };
        let pathspec = self.pathspec(usize::from(tree.is_some()))?;
        // An empty list of paths is no list at all, and `--force` then takes the whole tree.
        if pathspec.is_empty() && !invocation.on("patch") {
            return Ok(invocation.on("force").then(|| Overwrite {
                source: tree.unwrap_or_default(),
                ..base
            }));
        }
        let (keeps_index, overlays) = (
            tree.is_none(),
            !invocation.off("overlay") && !invocation.on("patch"),
        );
        Ok(by_path(Overwrite {
            source: tree.unwrap_or(Source::Index),
            pathspec,
            keeps_index,
            overlays,
            ..base
        }))
    }

    /// The tree that a name stands for, in any of the ways that `checkout` knows.
    fn source(&self, name: Option<&OsStr>) -> Result<Option<Source>> {
        let Some(name) = name.filter(|name| *name != "HEAD") else {
            return Ok(Some(Source::Head));
        };
        let (repo, text) = (self.repo, name.to_string_lossy());
        if let Some(id) = repo.resolve(if name == "-" { "@{-1}".as_ref() } else { name })? {
            return Ok(Some(Source::Tree(id)));
        }
        if let Some((left, right)) = text.split_once("...") {
            let sides = [left, right].map(|side| if side.is_empty() { "HEAD" } else { side });
            let base = repo
                .git("merge-base --end-of-options")?
                .args(sides)
                .answer()?;
            return Ok(base.map(|id| Source::Tree(String::from_utf8_lossy(&id).trim().to_owned())));
        }
        // A branch that only a remote has is created on the spot, unless a file has its name.
        let is_alone = self.invocation.operands.len() == 1
            && self.invocation.command == "checkout"
            && !repo.directory().join(name).exists();
        if self.invocation.command != "switch" && !is_alone && self.invocation.separator != Some(1)
        {
            return Ok(None);
        }
        let is_its_branch = |full: &str| {
            full.strip_prefix("refs/remotes/")
                .and_then(|rest| rest.split_once('/'))
                .is_some_and(|(_, branch)| branch == text)
        };
        Ok(repo
            .refs()?
            .iter()
            .find(|found| is_its_branch(&found.name))
            .map(|found| Source::Tree(found.id.clone())))
    }
}
