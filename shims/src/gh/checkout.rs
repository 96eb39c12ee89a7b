//! What the git repository around a gh command tells: the current branch, and the remotes.

use std::path::Path;

use ai_sandbox_denylist::Program;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::Unknown;
use ai_sandbox_git::Repo;
use once_cell::unsync::OnceCell;

use crate::address;
use crate::gate::{BIN, Shim};
use crate::git::push::advertised::{default_branch, noted_default_branches};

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

    /// The name and the URL of each remote.
    pub fn remotes(&self) -> Result<Vec<(String, String)>, Unknown> {
        let Some(repo) = self.repo()? else {
            return Ok(Vec::new());
        };
        let remote = |line: &String| {
            let (name, url) = line.split_once('\t')?;
            Some((name.to_owned(), url.split_once(" (fetch)")?.0.to_owned()))
        };
        Ok(repo
            .git("remote -v")
            .lines()?
            .iter()
            .filter_map(remote)
            .collect())
    }

    /// The default branch that is noted for each remote, and the one that each remote among `repositories` names.
    pub fn default_branches(&self, repositories: &[String]) -> Result<Vec<String>, Unknown> {
        let Some(repo) = self.repo()? else {
            return Ok(Vec::new());
        };
        let mut branches = noted_default_branches(&repo, None)?;
        for (_, url) in self.remotes()? {
            let address = address::repository(&url).unwrap_or_default();
            let is_it = |name: &String| name.eq_ignore_ascii_case(&address);
            if repositories.is_empty() || repositories.iter().any(is_it) {
                branches.extend(default_branch(&repo, &url)?);
            }
        }
        Ok(branches)
    }

    /// Whether some remote is known to have this branch. Outside a repository, any may.
    pub fn has_branch(&self, name: &str) -> Result<bool, Unknown> {
        let Some(repo) = self.repo()? else {
            return Ok(true);
        };
        for remote in repo.config()?.remotes() {
            if repo
                .find_ref(format!("refs/remotes/{remote}/{name}"))?
                .is_some()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
