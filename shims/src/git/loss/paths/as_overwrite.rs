//! Reads `reset`, `checkout`, `restore` and their kin as the overwrite that each amounts to.

use std::ffi::{OsStr, OsString};
use std::fs;

use ai_sandbox_evaluate::Unknown;
use ai_sandbox_git::config::is_true;
use ai_sandbox_git::disk;

use super::{Paths, Result};
use crate::git::loss::overwrite::{Affected, Overwrite, Source};
use crate::git::loss::revision::{self, RemoteBranch, Revision};

const UNKNOWN_COMMAND: &str = "the gate cannot tell which files it overwrites";

impl Paths<'_> {
    /// The command as an overwrite; `None` if its arguments show that it overwrites nothing.
    pub(super) fn overwrite(&self) -> Result<Option<Overwrite>> {
        let invocation = self.invocation;
        let recurses = invocation.last("recurse-submodules").map(|given| {
            let value = given.value.as_ref();
            given.on && value.is_none_or(|value| is_true(&value.to_string_lossy()))
        });
        let base = Overwrite {
            recurses,
            takes_skipped: invocation.on("ignore-skip-worktree-bits"),
            ..Overwrite::default()
        };
        let operands = &invocation.operands;
        let (source, keeps_edits) = match invocation.command {
            "reset" if operands.len() > invocation.separator.unwrap_or(1) => return Ok(None),
            "reset" => {
                let mut given = invocation.options.iter().map(|given| given.name);
                let mode = given.rfind(|name| matches!(*name, "hard" | "merge"));
                (invocation.operand(0), mode == Some("merge"))
            }
            // With more than one tree, a merge carries staged changes along or fails.
            "read-tree" if invocation.on("m") && operands.len() != 1 => return Ok(None),
            "read-tree" => (operands.last().map(OsString::as_os_str), invocation.on("m")),
            "switch" => (invocation.operand(0), false),
            "merge" | "rebase" | "am" | "cherry-pick" | "revert" => return Ok(self.abort()),
            "checkout" => return self.checkout(base),
            _ => return self.of_paths(base),
        };
        Ok(Some(Overwrite {
            source: self.source(source),
            keeps_edits,
            ..base
        }))
    }

    /// The overwrite of a command that always takes paths.
    fn of_paths(&self, base: Overwrite) -> Result<Option<Overwrite>> {
        let invocation = self.invocation;
        let is_staged = invocation.on("staged");
        Ok(self.by_path(match invocation.command {
            "restore" if invocation.off("worktree") => return Ok(None),
            "restore" if is_staged && !invocation.on("worktree") => return Ok(None),
            "restore" => Overwrite {
                source: match invocation.value("source") {
                    None if !is_staged => Source::Index,
                    name => self.source(name),
                },
                pathspec: self.pathspec(0)?,
                keeps_index: !is_staged,
                overlays: invocation.on("overlay"),
                ..base
            },
            "rm" if invocation.on("cached") => return Ok(None),
            "rm" => Overwrite {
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
            },
            "checkout-index" => Overwrite {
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
            },
            _ => return Err(Unknown::Unknowable(UNKNOWN_COMMAND)),
        }))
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
        let is_forced = invocation.on("force");
        let may_have_paths = invocation.any_on(&["patch", "pathspec-from-file"]);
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
                Revision::Unknown if is_forced && invocation.operands.len() == 1 => {
                    (Some(Source::Unknown), 1)
                }
                Revision::Unknown => (Some(Source::Unknown), 0),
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
        let source = if self.has("abort") {
            self.start_of_operation()
        } else if self.has("skip") {
            Source::Head
        } else {
            return None;
        };
        Some(Overwrite {
            source,
            keeps_edits: !matches!(invocation.command, "rebase" | "am"),
            ..Overwrite::default()
        })
    }

    /// Whether an option is given. cherry-pick and revert have no table of options, so theirs are among the operands.
    pub(super) fn has(&self, option: &str) -> bool {
        let word = format!("--{option}").into();
        self.invocation.on(option) || self.invocation.operands.contains(&word)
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
        let mut files = records.iter().map(|name| git_dir.join(name));
        match files.find(|it| disk::may_exist(it)).map(fs::read_to_string) {
            Some(Ok(id)) => self.source(Some(id.trim().as_ref())),
            Some(Err(_)) => Source::Unknown,
            None => Source::Head,
        }
    }

    fn source(&self, name: Option<&OsStr>) -> Source {
        match name {
            Some(name) if name != "HEAD" => self.revision(name).into(),
            _ => Source::Head,
        }
    }

    pub(super) fn revision(&self, name: &OsStr) -> Revision {
        let invocation = self.invocation;
        if invocation.operand(0) != Some(name) {
            return revision::find(self.repo, name, RemoteBranch::Ignored);
        }
        // A branch that only a remote has is created on the spot, unless a file has its name.
        let is_no_file =
            || invocation.operands.len() == 1 && !self.repo.directory().join(name).exists();
        let remote = match invocation.command {
            "checkout" if invocation.separator == Some(1) || is_no_file() => RemoteBranch::Guessed,
            "switch" => RemoteBranch::Guessed,
            _ => RemoteBranch::Ignored,
        };
        let find = || revision::find(self.repo, name, remote);
        *self.first_operand.get_or_init(find)
    }
}
