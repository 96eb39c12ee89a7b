//! The repositories that may be written to. Where they are the project's own, and no policy's, work on forks goes on too.

use std::io;

use ai_sandbox_decisions::log::{Opened, OpenedKind};
use ai_sandbox_denylist::forge::{GITLAB, Serves};
use ai_sandbox_denylist::forge_api::Api;
use ai_sandbox_evaluate::Harm;
use ai_sandbox_evaluate::forge::Route;
use ai_sandbox_support::message::word;
use hyper::Request;
use hyper::http::request::Builder;
use serde_json::Value;
use tokio::task::block_in_place;

use crate::attempt::Attempt;
use crate::questions::{Questions, escaped};
use crate::reply::Dialect;
use crate::site::Kind;

/// The harm of a write to these repositories, if one of them is not the project's.
///
/// The user's own fork of one counts as the project's. So does the parent of one, if `is_own_pull_request` says that
/// the write opens a pull request, or is about one that comes from the project.
pub(crate) fn unlisted(
    attempt: &Attempt,
    repositories: &[String],
    is_own_pull_request: impl Fn() -> bool,
) -> Option<Harm> {
    let (gateway, mut others) = (&attempt.gateway, repositories.to_vec());
    let Some(own) = &gateway.own_repositories else {
        return ai_sandbox_decisions::unlisted(&gateway.policy, repositories);
    };
    others.retain(|name| {
        let is_parent = || {
            own.iter().any(|fork| {
                Directory::new(attempt)
                    .parent_of(fork)
                    .is_some_and(|it| it.eq_ignore_ascii_case(name))
            })
        };
        !(is_own(attempt, name) || (is_own_pull_request() && is_parent()))
    });
    let harm = ai_sandbox_decisions::unlisted(&gateway.policy, &others)?;
    let deed = format!(
        "write to {}, which is not one of this project's repositories",
        word(others.first()?)
    );
    Some(Harm::would(deed).to(harm.targets))
}

/// Whether a repository is listed, or is the new name or the user's own fork of one that is the project's.
pub(crate) fn is_own(attempt: &Attempt, repository: &str) -> bool {
    let (policy, directory) = (&attempt.gateway.policy, Directory::new(attempt));
    if policy.lists(repository) {
        return true;
    }
    let Some(own) = &attempt.gateway.own_repositories else {
        return false;
    };
    // A remote goes on working under the old name of a repository.
    let is_renamed = |old: &String| {
        directory
            .name_of(old)
            .is_some_and(|name| name.eq_ignore_ascii_case(repository))
    };
    if own.iter().any(is_renamed) {
        return true;
    }
    let owner = repository.split('/').nth(1).unwrap_or_default();
    directory
        .parent_of(repository)
        .is_some_and(|parent| policy.lists(&parent))
        && directory
            .user()
            .is_some_and(|user| user.eq_ignore_ascii_case(owner))
}

/// What the request's own forge says about its repositories and its user. GitHub and Gitea answer alike.
pub(crate) struct Directory<'a> {
    attempt: &'a Attempt,
    is_gitlab: bool,
    /// The path of the API, and the way to it. It is `None` if the API's host is not allowed.
    api: Option<(&'static str, Questions<'a>)>,
}

impl<'a> Directory<'a> {
    pub fn new(attempt: &'a Attempt) -> Self {
        let site = &attempt.site;
        let is_gitlab = match site.forge() {
            Some(forge) => forge == &GITLAB,
            None => Route::parse(attempt.head.uri.path())
                .is_some_and(|it| it.is_at_top && it.api == Api::GitLab),
        };
        let questions = Questions::new(attempt, Dialect::Rest);
        let api = match site.kind {
            _ if is_gitlab => Some(("/api/v4", questions)),
            Kind::Forge(_, Serves::Everything) => Some(("/api/v3", questions)),
            Kind::Forge(..) => {
                let host = format!("api.{}", site.repository("").trim_end_matches('/'));
                let api_site = attempt.gateway.sites.with_tls(&host);
                api_site.map(|site| ("", questions.at(site)))
            }
            // git's kind of login is the one that the gateway can add to any forge's request.
            _ => Some(("/api/v1", Questions::new(attempt, Dialect::Git))),
        };
        Self {
            attempt,
            is_gitlab,
            api,
        }
    }

    /// The record of the repository with this path on the forge or, on GitLab, this number.
    pub fn about(&self, repository: &str) -> io::Result<Value> {
        self.below(repository, "")
    }

    /// Reads a route below a repository's own.
    pub fn below(&self, repository: &str, route: &str) -> io::Result<Value> {
        self.get(&self.route_below(repository, route))
    }

    fn route_below(&self, repository: &str, route: &str) -> String {
        let name = escaped(repository);
        if self.is_gitlab {
            format!("projects/{}{route}", name.replace('/', "%2F"))
        } else {
            format!("repos/{name}{route}")
        }
    }

    /// The path of a pull request or an issue, from the root of the API's host.
    pub fn path_of(&self, item: &Opened) -> io::Result<String> {
        let Some(repository) = item
            .repository
            .strip_prefix(&self.attempt.site.repository(""))
        else {
            return Err(io::Error::other("it is on another forge"));
        };
        let collection = match (item.kind, self.is_gitlab) {
            (OpenedKind::Issue, _) => "issues",
            (OpenedKind::PullRequest, true) => "merge_requests",
            (OpenedKind::PullRequest, false) => "pulls",
        };
        let route = self.route_below(repository, &format!("/{collection}/{}", item.number));
        Ok(format!("{}/{route}", self.api()?.0))
    }

    pub fn is_gitlab(&self) -> bool {
        self.is_gitlab
    }

    /// Sends a request for a path from the root of the API's host.
    pub fn ask(&self, mut request: Builder, body: String) -> io::Result<Value> {
        let (_, questions) = self.api()?;
        // GitLab's API takes no password, so a token of any other name has to be put in by its placeholder.
        let site = &self.attempt.site;
        if let (true, Kind::Other, Some(secret)) =
            (self.is_gitlab, site.kind, site.secrets().first())
        {
            request = request.header("private-token", secret.name.placeholder());
        }
        block_in_place(|| {
            Ok(serde_json::from_slice(
                questions.ask(request, body.into())?.whole()?,
            )?)
        })
    }

    fn get(&self, route: &str) -> io::Result<Value> {
        let (root, _) = self.api()?;
        self.ask(Request::get(format!("{root}/{route}")), String::new())
    }

    fn api(&self) -> io::Result<&(&'static str, Questions<'a>)> {
        self.api
            .as_ref()
            .ok_or_else(|| io::Error::other("the host of the forge's API is not allowed"))
    }

    fn user(&self) -> Option<String> {
        let key = if self.is_gitlab { "username" } else { "login" };
        Some(self.get("user").ok()?[key].as_str()?.to_owned())
    }

    /// The name that a repository has now. This and the next take and give names as the policy's `repositories` has them.
    fn name_of(&self, repository: &str) -> Option<String> {
        self.name_in(&self.about_listed(repository)?)
    }

    /// The repository that one was forked from.
    fn parent_of(&self, repository: &str) -> Option<String> {
        let key = if self.is_gitlab {
            "forked_from_project"
        } else {
            "parent"
        };
        self.name_in(&self.about_listed(repository)?[key])
    }

    fn about_listed(&self, repository: &str) -> Option<Value> {
        self.about(repository.strip_prefix(&self.attempt.site.repository(""))?)
            .ok()
    }

    fn name_in(&self, record: &Value) -> Option<String> {
        let key = if self.is_gitlab {
            "path_with_namespace"
        } else {
            "full_name"
        };
        Some(self.attempt.site.repository(record[key].as_str()?))
    }
}
