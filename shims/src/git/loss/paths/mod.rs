//! The commands that discard files, and how far each one reaches.

mod as_overwrite;
mod pathspec;
mod side_effects;
mod sparse;
mod targets;

use std::path::Path;

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::loss::Loss;
use ai_sandbox_evaluate::{Answer, Harm, Invocation, Response, Unknown};
use ai_sandbox_git::Repo;
use once_cell::unsync::OnceCell;

use super::overwrite::IN_SUBMODULE;
use super::revision::Revision;
use super::{MOVE_REPOSITORY, clean, harm_of_files, nested};

type Result<T, E = Unknown> = std::result::Result<T, E>;

/// How a command comes to the files that it would lose.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    WholeTree,
    /// Some of them are reached through a directory or a pattern.
    Swept,
    Named,
}

/// One command that may discard files. Its loss is worked out once, for all the rules that ask.
pub(crate) struct Paths<'a> {
    repo: &'a Repo<'a>,
    policy: &'a Policy,
    invocation: &'a Invocation,
    first_operand: OnceCell<Revision>,
    found: OnceCell<(Reach, Loss)>,
}

impl<'a> Paths<'a> {
    pub fn new(repo: &'a Repo<'a>, policy: &'a Policy, invocation: &'a Invocation) -> Self {
        Self {
            repo,
            policy,
            invocation,
            first_operand: OnceCell::new(),
            found: OnceCell::new(),
        }
    }

    pub fn whole_tree(&self) -> Answer {
        match self.harm(Some(Reach::WholeTree))? {
            Some(harm) if matches!(self.repo.resolve("HEAD"), Ok(None)) => {
                Ok(Some(harm.advising("commit the work first")))
            }
            harm => Ok(harm),
        }
    }

    pub fn swept(&self) -> Answer {
        // Naming each file is the rule's own advice, but no name reaches into another repository.
        let is_needed =
            |advice: &String| [IN_SUBMODULE, MOVE_REPOSITORY].contains(&advice.as_str());
        Ok(self.harm(Some(Reach::Swept))?.map(|harm| Harm {
            instead: harm.instead.filter(is_needed),
            ..harm
        }))
    }

    pub fn named(&self) -> Answer {
        Ok(self.harm(Some(Reach::Named))?.map(as_ruled))
    }

    /// The loss, however it is reached.
    pub fn any(&self) -> Answer {
        Ok(self.harm(None)?.map(as_ruled))
    }

    fn harm(&self, wanted: Option<Reach>) -> Answer {
        let (reach, loss) = self.found.get_or_try_init(|| self.find())?;
        if wanted.is_some_and(|wanted| wanted != *reach) || loss.is_empty() {
            return Ok(None);
        }
        let verb = if self.invocation.command.ends_with("clean") {
            "delete"
        } else {
            "discard uncommitted work in"
        };
        let top = self.repo.top()?.unwrap_or(Path::new(""));
        Ok(harm_of_files(loss.clone(), verb, top))
    }

    fn find(&self) -> Result<(Reach, Loss)> {
        let invocation = self.invocation;
        let prefix = invocation
            .value("prefix")
            .filter(|prefix| !prefix.is_empty());
        let (loss, pathspec) = match (invocation.command, prefix) {
            ("mv", _) => return Ok((Reach::Named, self.moved_over()?)),
            ("merge-file", _) => return Ok((Reach::Named, self.merged_into()?)),
            ("apply", _) => return Ok((Reach::Named, self.patched()?)),
            ("checkout-index", Some(prefix)) => (self.exported_over(prefix)?, self.index_paths()?),
            ("clean" | "sparse-checkout clean", _) => (
                clean::loss(self.repo, self.policy, invocation)?,
                invocation.operands.clone(),
            ),
            _ => match self.overwrite()? {
                Some(overwrite) if overwrite.pathspec.is_empty() && !invocation.on("patch") => {
                    return Ok((Reach::WholeTree, overwrite.loss(self.repo, self.policy)?));
                }
                Some(overwrite) => (overwrite.loss(self.repo, self.policy)?, overwrite.pathspec),
                None => Default::default(),
            },
        };
        let loss = nested::without_replaceable(self.repo, self.policy, loss);
        // With `--patch`, each hunk is chosen by hand.
        if loss.is_empty() || invocation.on("patch") {
            return Ok((Reach::Named, loss));
        }
        let named = self.as_files(&pathspec)?;
        let is_named = loss.chief_paths().iter().all(|path| named.contains(path));
        Ok((if is_named { Reach::Named } else { Reach::Swept }, loss))
    }
}

/// For a rule that saves by default: its own action and advice hold, whatever is lost.
fn as_ruled(harm: Harm) -> Harm {
    Harm {
        instead: None,
        ..harm.answered_by(Response::AsRuled)
    }
}
