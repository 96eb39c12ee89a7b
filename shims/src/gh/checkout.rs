//! What the git repository around a gh command tells: the current branch, and the remotes.

use std::path::Path;

use ai_sandbox_denylist::policy::Policy;
use once_cell::unsync::OnceCell;

use crate::gate::{BIN, Program, Shim};
use crate::git::push::default_branches;
use crate::git::repo::Repo;
use crate::judge::Doubt;

pub(super) struct Checkout<'a> {
    gate: Option<&'a Path>,
    git: OnceCell<Option<Shim>>,
    pub policy: &'a Policy,
    defaults: OnceCell<Vec<String>>,
}

impl<'a> Checkout<'a> {
    pub fn new(gate: Option<&'a Path>, policy: &'a Policy) -> Self {
        Self {
            gate,
            git: OnceCell::new(),
            policy,
            defaults: OnceCell::new(),
        }
    }

    /// `None` without git, or outside a repository.
    pub fn repo(&self) -> Result<Option<Repo<'_>>, Doubt> {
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

    pub fn branch(&self) -> Result<String, Doubt> {
        let lines = self
            .repo()?
            .map(|repo| repo.git("branch --show-current")?.lines())
            .transpose()?;
        Ok(lines.unwrap_or_default().concat())
    }

    /// GitHub takes a branch by its short or its full name.
    pub fn protects(&self, name: &str) -> Result<bool, Doubt> {
        let names = [
            Some(name),
            name.strip_prefix("refs/heads/"),
            name.strip_prefix("heads/"),
        ];
        if names
            .iter()
            .flatten()
            .any(|name| self.policy.protects(name))
        {
            return Ok(true);
        }
        let load = || {
            Ok::<_, Doubt>(
                self.repo()?
                    .map(|repo| default_branches(&repo, None))
                    .transpose()?
                    .unwrap_or_default(),
            )
        };
        Ok(self
            .defaults
            .get_or_try_init(load)?
            .iter()
            .any(|default| names.contains(&Some(default))))
    }
}
