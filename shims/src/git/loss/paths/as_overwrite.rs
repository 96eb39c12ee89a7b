//! Reads `reset`, `checkout`, `restore` and their kin as the overwrite that each amounts to.

use std::ffi::{OsStr, OsString};
use std::fs;

use ai_sandbox_evaluate::Unknown;

use super::{Paths, Result};
use crate::git::config::is_true;
use crate::git::loss::disk;
use crate::git::loss::overwrite::{Affected, Overwrite, Source};
use crate::git::loss::revision::{self, Revision};

impl Paths<'_> {
    /// `None` if the arguments show that the command overwrites nothing.
    pub(super) fn overwrite(&self) -> Result<Option<Overwrite>> {
        let invocation = self.invocation;
        let recurses = invocation.last("recurse-submodules").map(|given| {
            given.on
                && given
                    .value
                    .as_ref()
                    .is_none_or(|value| is_true(&value.to_string_lossy()))
        });
        let base = Overwrite {
            recurses,
            takes_skipped: invocation.on("ignore-skip-worktree-bits"),
            ..Overwrite::default()
        };
        let whole = |name: Option<&OsStr>, keeps_edits| {
            Some(Overwrite {
                source: self.source(name),
                keeps_edits,
                ..base.clone()
            })
        };
        Ok(match invocation.command {
            "reset" if invocation.operands.len() > invocation.separator.unwrap_or(1) => None,
            "reset" => {
                let mode = invocation
                    .options
                    .iter()
                    .rfind(|given| given.name == "hard" || given.name == "merge");
                whole(
                    invocation.operand(0),
                    mode.is_some_and(|given| given.name == "merge"),
                )
            }
            // With more than one tree, a merge carries staged changes along or fails.
            "read-tree" if invocation.on("m") && invocation.operands.len() != 1 => None,
            "read-tree" => whole(
                invocation.operands.last().map(OsString::as_os_str),
                invocation.on("m"),
            ),
            "switch" => whole(invocation.operand(0), false),
            "merge" | "rebase" | "am" | "cherry-pick" | "revert" => self.abort(),
            "checkout" => self.checkout(base)?,
            "restore"
                if invocation.off("worktree")
                    || (invocation.on("staged") && !invocation.on("worktree")) =>
            {
                None
            }
            "restore" => self.by_path(Overwrite {
                source: match invocation.value("source") {
                    None if !invocation.on("staged") => Source::Index,
                    name => self.source(name),
                },
                pathspec: self.pathspec(0)?,
                keeps_index: !invocation.on("staged"),
                overlays: invocation.on("overlay"),
                ..base
            }),
            "rm" if invocation.on("cached") => None,
            "rm" => self.by_path(Overwrite {
                source: Source::Index,
                pathspec: self.pathspec(0)?,
                recurses: Some(true),
                takes_skipped: invocation.on("sparse"),
                removes: true,
                affected: if invocation.on("force") {
                    Affected::Everything
                } else {
                    Affected::ConflictsAndHidden
                },
                ..base
            }),
            "checkout-index" => self.by_path(Overwrite {
                source: Source::Index,
                pathspec: self.index_paths()?,
                keeps_index: true,
                recurses: Some(false),
                affected: if invocation.on("stage") {
                    Affected::Conflicts
                } else {
                    Affected::AllButConflicts
                },
                ..base
            }),
            _ => {
                return Err(Unknown::Unknowable(
                    "the gate cannot tell which files it overwrites",
                ));
            }
        })
    }

    /// Completes the overwrite of a command that needs paths.
    fn by_path(&self, mut overwrite: Overwrite) -> Option<Overwrite> {
        let invocation = self.invocation;
        if matches!(invocation.command, "checkout" | "restore") {
            overwrite.redoes_conflicts = invocation.any_on(&["merge", "conflict"]);
            // The index has no one version of a conflicted file, so git leaves it unless told which.
            if overwrite.source == Source::Index
                && !overwrite.redoes_conflicts
                && !invocation.any_on(&["ours", "theirs"])
            {
                overwrite.affected = Affected::AllButConflicts;
            }
        }
        (!overwrite.pathspec.is_empty() || invocation.on("patch")).then_some(overwrite)
    }

    /// `git checkout` takes a branch, a tree and paths, or paths alone.
    fn checkout(&self, base: Overwrite) -> Result<Option<Overwrite>> {
        let invocation = self.invocation;
        let (is_forced, may_have_paths) = (
            invocation.on("force"),
            invocation.any_on(&["patch", "pathspec-from-file"]),
        );
        let is_switch = invocation.any_on(&["b", "B", "orphan", "detach"]);
        if !is_forced && (is_switch || (invocation.operands.is_empty() && !may_have_paths)) {
            return Ok(None);
        }
        // The source, and how many operands are surely not paths.
        let (source, skipped) = match (invocation.operand(0), invocation.separator) {
            (None, _) | (_, Some(0)) => (None, 0),
            (first, Some(1)) => (Some(self.source(first)), 1),
            (_, Some(_)) => return Ok(None),
            (Some(first), None) if first == "HEAD" || is_switch => {
                (Some(self.source(Some(first))), 1)
            }
            (Some(first), None) => match self.revision(first) {
                Revision::Found(id) => (Some(Source::Tree(id)), 1),
                Revision::Missing => (None, 0),
                // It may be either, so the reading that reaches further counts.
                Revision::Unknown => (
                    Some(Source::Unknown),
                    usize::from(is_forced && invocation.operands.len() == 1),
                ),
            },
        };
        let pathspec = self.pathspec(skipped)?;
        // An empty list of paths is no list at all, and `--force` then takes the whole tree.
        if pathspec.is_empty() && !invocation.on("patch") {
            return Ok(is_forced.then(|| Overwrite {
                source: source.unwrap_or_default(),
                ..base
            }));
        }
        Ok(self.by_path(Overwrite {
            keeps_index: source.is_none(),
            source: source.unwrap_or(Source::Index),
            pathspec,
            overlays: !invocation.off("overlay") && !invocation.on("patch"),
            ..base
        }))
    }

    /// `--abort` goes back to where the operation began, and `--skip` to HEAD.
    fn abort(&self) -> Option<Overwrite> {
        let invocation = self.invocation;
        let source = match () {
            () if self.has("abort") => self.start_of_operation(),
            () if self.has("skip") => Source::Head,
            () => return None,
        };
        Some(Overwrite {
            source,
            keeps_edits: !matches!(invocation.command, "rebase" | "am"),
            ..Overwrite::default()
        })
    }

    /// Whether an option is given. cherry-pick and revert have no table of options, so theirs are among the operands.
    pub(super) fn has(&self, option: &str) -> bool {
        self.invocation.on(option)
            || self
                .invocation
                .operands
                .contains(&format!("--{option}").into())
    }

    fn start_of_operation(&self) -> Source {
        let records: &[&str] = match self.invocation.command {
            "rebase" => &["rebase-merge/orig-head", "rebase-apply/orig-head"],
            "am" => return self.source(Some("ORIG_HEAD".as_ref())),
            "merge" => &[],
            _ => &["sequencer/head"],
        };
        let Ok(git_dir) = self.repo.git_dir() else {
            return Source::Unknown;
        };
        match records
            .iter()
            .map(|name| git_dir.join(name))
            .find(|file| disk::may_exist(file))
            .map(fs::read_to_string)
        {
            Some(Ok(id)) => self.source(Some(id.trim().as_ref())),
            Some(Err(_)) => Source::Unknown,
            None => Source::Head,
        }
    }

    fn source(&self, name: Option<&OsStr>) -> Source {
        name.filter(|name| *name != "HEAD")
            .map_or(Source::Head, |name| self.revision(name).into())
    }

    pub(super) fn revision(&self, name: &OsStr) -> Revision {
        let invocation = self.invocation;
        if invocation.operand(0) != Some(name) {
            return revision::find(self.repo, name, false);
        }
        // A branch that only a remote has is created on the spot, unless a file has its name.
        let guesses_remote = match invocation.command {
            "checkout" => {
                invocation.separator == Some(1)
                    || (invocation.operands.len() == 1
                        && !self.repo.directory().join(name).exists())
            }
            command => command == "switch",
        };
        self.first_operand
            .get_or_init(|| revision::find(self.repo, name, guesses_remote))
            .clone()
    }
}
