//! Answers the rules' questions about a request to GitHub's API, and saves what it would drop.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::io;

use ai_sandbox_denylist::endpoint::path_fits;
use ai_sandbox_denylist::probe::{GhProbe, Probe};
use ai_sandbox_denylist::{Action, Class, Rule};
use ai_sandbox_evaluate::github::ApiRequest;
use ai_sandbox_evaluate::loss::{CommitKind, Loss, LostCommit};
use ai_sandbox_evaluate::{Answer, Facts, Harm, Response, Target, Unknown};
use ai_sandbox_git::saved::names::dropped_tip;

use super::Result;
use super::message::Request;
use crate::attempt::Particulars;
use crate::project::{is_own, unlisted};

const CREATE_PULL_REQUEST: &str = "createPullRequest";

pub(super) struct GitHubFacts<'a> {
    message: &'a Request<'a>,
    request: &'a ApiRequest<'a>,
    repositories: OnceCell<Result<BTreeSet<String>>>,
}

impl<'a> GitHubFacts<'a> {
    pub fn new(message: &'a Request<'a>, request: &'a ApiRequest<'a>) -> Self {
        Self {
            message,
            request,
            repositories: OnceCell::new(),
        }
    }

    pub fn opens_pull_request(&self) -> bool {
        let attempt = self.message.attempt;
        self.request
            .mutation_names()
            .iter()
            .any(|name| name == CREATE_PULL_REQUEST)
            || (attempt.method() == "POST" && attempt.head.uri.path().ends_with("/pulls"))
    }

    /// The repositories that the request writes to, as far as that takes no further question to GitHub.
    pub fn known_targets(&self) -> Vec<Target> {
        match self.repositories.get().is_some() || !self.message.route.is_graphql() {
            true => self.targets(),
            false => Vec::new(),
        }
    }

    /// Whether all that the request does is to open pull requests, or is about one whose head is in the project.
    fn is_own_pull_request(&self) -> bool {
        let (message, mutations) = (self.message, self.request.mutation_names());
        let heads = if message.route.is_graphql() {
            if mutations.iter().all(|name| name == CREATE_PULL_REQUEST) {
                return self.opens_pull_request();
            }
            let names_none = self
                .request
                .subjects()
                .is_ok_and(|all| all.iter().all(|it| it.repositories.is_empty()));
            message.api.head_repositories().filter(|_| names_none)
        } else if let Some(number) = self.request.target_in_path().number {
            let head = self
                .only_repository()
                .and_then(|it| message.api.head_by_number(&it, &number));
            head.ok().map(|(repository, _)| vec![repository])
        } else {
            let is_for_pulls = |path: &Vec<String>| path_fits("repos/*/*/pulls", path);
            return message.route.paths.iter().all(is_for_pulls);
        };
        let is_projects = |head: &String| is_own(message.attempt, &message.on_forge(head));
        heads.is_some_and(|heads| !heads.is_empty() && heads.iter().all(is_projects))
    }

    /// The `OWNER/NAME` that the request writes to, if there is just one.
    fn only_repository(&self) -> Result<String> {
        let mut repositories = self.repositories()?.into_iter();
        match (repositories.next(), repositories.next()) {
            (Some(only), None) => Ok(only),
            _ => Err(Unknown::Unknowable("it writes to several repositories")),
        }
    }

    /// The tips of the refs that the request names, by its path or by their ids.
    fn named_tips(&self) -> Result<Loss> {
        let (api, repository) = (&self.message.api, self.only_repository()?);
        let mut tips = api.tips();
        if let Some(name) = self.request.target_in_path().reference {
            let id = api.tip(&repository, &name)?;
            tips.push((name, id));
        }
        if tips.is_empty() {
            return Err(Unknown::Unknowable(
                "GitHub does not say where the branch is",
            ));
        }
        let commits = tips.into_iter().map(|(name, id)| LostCommit {
            id,
            kind: CommitKind::Branch,
            label: name.into(),
        });
        Ok(Loss::of_commits(commits.collect()))
    }

    /// Each `OWNER/NAME` that a remote stands for. Here a remote is named by that itself.
    fn repositories_of(&self, remote: Option<&str>) -> Result<BTreeSet<String>> {
        match remote {
            Some(name) => Ok([name.to_owned()].into()),
            None => self.repositories(),
        }
    }

    /// Each `OWNER/NAME` that the request writes to. It is an error if some part of it names none.
    fn repositories(&self) -> Result<BTreeSet<String>> {
        let find = || {
            if self.message.route.is_graphql() {
                self.named_by_mutations()
            } else {
                self.named_by_path()
            }
        };
        self.repositories.get_or_init(find).clone()
    }

    fn named_by_path(&self) -> Result<BTreeSet<String>> {
        let named = |path: &Vec<String>| match &path[..] {
            [_, owner, name, ..] if path_fits("repos/**", path) => {
                self.message.repository(owner, name)
            }
            _ => Err(Unknown::NO_REPOSITORY_NAMED),
        };
        self.message.route.paths.iter().map(named).collect()
    }

    fn named_by_mutations(&self) -> Result<BTreeSet<String>> {
        let (mut repositories, mut ids) = (BTreeSet::new(), BTreeSet::new());
        for subjects in self.request.subjects()? {
            if subjects.ids.is_empty() && subjects.repositories.is_empty() {
                return Err(Unknown::NO_REPOSITORY_NAMED);
            }
            repositories.extend(subjects.repositories);
            ids.extend(subjects.ids);
        }
        repositories.extend(self.message.api.repositories_of(&ids)?);
        Ok(repositories)
    }
}

impl Particulars for GitHubFacts<'_> {
    fn is_bound_to_body(&self) -> bool {
        true
    }

    /// A head in a fork does not count, since it is not the repository's own branch of that name.
    fn head_of(&self, number: &str) -> Option<String> {
        let repository = &self.only_repository().ok()?;
        let (source, branch) = self.message.api.head_by_number(repository, number).ok()?;
        source.eq_ignore_ascii_case(repository).then_some(branch)
    }

    fn save(&self, loss: &Loss) -> io::Result<Vec<String>> {
        let save = |tip: &LostCommit| {
            let (name, repository) = (dropped_tip(tip.id), self.only_repository()?);
            self.message.api.create_ref(&repository, &name, tip.id)?;
            Ok(name)
        };
        let names: Result<_> = loss.commits.iter().map(save).collect();
        names.map_err(|why| io::Error::other(why.to_string()))
    }
}

impl Facts for GitHubFacts<'_> {
    fn probe(&self, probe: Probe) -> Answer {
        match probe {
            Probe::Gh(GhProbe::WritesUnlisted) => {
                let on_forge = |name: &String| self.message.on_forge(name);
                let repositories = Vec::from_iter(self.repositories()?.iter().map(on_forge));
                Ok(unlisted(self.message.attempt, &repositories, || {
                    self.is_own_pull_request()
                }))
            }
            Probe::Gh(GhProbe::RewritesBranch) => Ok(Some(Harm {
                loss: Some(self.named_tips()?),
                ..Harm::default()
            })),
            _ => Err(Unknown::FOREIGN_PROBE),
        }
    }

    fn refine(&self, rule: &Rule, mut harm: Harm) -> Harm {
        let policy = &self.message.attempt.gateway.policy;
        if harm.loss.is_some() && !policy.sets(rule) {
            // A shim has to refuse this, but here it can be saved.
            harm.response = Response::Save;
        } else if rule.class == Class::RemoteRewrite && policy.action(rule) == Action::Warn {
            // A rewrite that gets only a warning is saved, as one by a push would be.
            harm.loss = self.named_tips().ok();
        }
        harm
    }

    fn targets(&self) -> Vec<Target> {
        let repositories = self.repositories().unwrap_or_default();
        let target = |name: &String, number| Target {
            repository: Some(self.message.on_forge(name)),
            number,
            ..Target::default()
        };
        match (repositories.first(), self.message.api.numbers()) {
            (Some(only), Some(numbers)) if repositories.len() == 1 => numbers
                .into_iter()
                .map(|number| target(only, Some(number)))
                .collect(),
            _ => repositories.iter().map(|name| target(name, None)).collect(),
        }
    }

    fn default_branches(&self, remote: Option<&str>) -> Result<Vec<String>> {
        let repositories = self.repositories_of(remote)?;
        let default = |name: &String| self.message.api.default_branch(name);
        repositories.iter().map(default).collect()
    }

    fn has_branch(&self, remote: Option<&str>, name: &str) -> Result<bool> {
        for repository in self.repositories_of(remote)? {
            if self.message.api.has_branch(&repository, name)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
