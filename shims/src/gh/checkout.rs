//! What the git repository around a gh command tells: the current branch, and the remotes.

use std::path::Path;

use crate::gate::{BIN, Shim};
use ai_sandbox_denylist::Program;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::Unknown;
use ai_sandbox_git::Repo;
use once_cell::unsync::OnceCell;

use crate::git::push::default_branches;

pub(super) struct Checkout<'a> {
    gate: Option<&'a Path>,
    git: OnceCell<Option<Shim>>,
    pub policy: &'a Policy,
}

impl<'a> Checkout<'a> {
    pub fn new(gate: Option<&'a Path>, policy: &'a Policy) -> Self {
        Self {
            gate,
            git: OnceCell::new(),
            policy,
        }
    }

    /// `None` without git, or outside a repository.
    pub fn repo(&self) -> Result<Option<Repo<'_>>, Unknown> {
        let beside = || Shim::at(&self.gate?.join(BIN).join(Program::Git.name()));
        let Some(git) = self
            .git
            .get_or_init(|| beside().or_else(|| Shim::on_path(Program::Git)))
        else {
            return Ok(None);
        };
        let repo = Repo::new(Some(git), &[]);
        Ok(Some(repo).filter(|repo| !repo.is_absent()))
    }

    pub fn branch(&self) -> Result<String, Unknown> {
        let lines = self
            .repo()?
            .map(|repo| repo.git("branch --show-current").lines())
            .transpose()?;
        Ok(lines.unwrap_or_default().concat())
    }

    /// The default branch of each remote; none outside a repository.
    pub fn default_branches(&self) -> Result<Vec<String>, Unknown> {
        Ok(self
            .repo()?
            .map(|repo| default_branches(&repo, None))
            .transpose()?
            .unwrap_or_default())
    }
}
