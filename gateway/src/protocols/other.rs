//! Requests to any other host with a secret, such as a model's or a forge's that is not in the table.

use ai_sandbox_decisions::rules::{API_WRITE, PULL_REQUEST};
use ai_sandbox_denylist::endpoint::path_fits;
use ai_sandbox_denylist::forge::Serves;
use ai_sandbox_denylist::probe::{GhProbe, Probe};
use ai_sandbox_evaluate::{Answer, Facts, Operation, ServiceRequest, Target, Unknown, path};
use hyper::Method;
use hyper::http::request::Parts;

use super::{Next, Protocol, git};
use crate::attempt::{Attempt, Judged};
use crate::project::unlisted;
use crate::reply::Dialect;
use crate::site::{Kind, Site};

pub(super) struct Other;

impl Protocol for Other {
    /// git's older protocol pushes by writing files into the repository, so a path in one is left out.
    fn recognises(&self, site: &Site, head: &Parts) -> bool {
        matches!(site.kind, Kind::Model | Kind::Other) && !git::is_in_repository(head.uri.path())
    }

    /// The request has passed [`screen`] already, so all that is left is to log a write to Gitea's API.
    fn judge(&self, attempt: &Attempt) -> Judged<Next> {
        let path = attempt.head.uri.path();
        let targets = || ServiceFacts(attempt, &request_of(attempt)).targets();
        Ok(if !path.starts_with("/api/v1/repos/") {
            Next::Send
        } else if attempt.head.method == Method::POST && path.ends_with("/pulls") {
            Next::logged_write(PULL_REQUEST, targets())
        } else {
            Next::logged_write(API_WRITE, targets())
        })
    }

    fn dialect(&self, _: &Parts) -> Dialect {
        Dialect::Service
    }

    fn may_wait(&self, _: &Parts) -> bool {
        false
    }
}

/// Enforces the rules about other services, on a request of any protocol and on a read too.
///
/// A path can look like git's and still lead to an API, and some reads hand out a token.
pub(crate) fn screen(attempt: &Attempt) -> Judged {
    let path = attempt.head.uri.path();
    let has_no_other_api = matches!(
        attempt.site.kind,
        Kind::Registry | Kind::ChatGpt | Kind::Forge(_, Serves::Web | Serves::Files)
    );
    if has_no_other_api || attempt.site.api_at(path).is_some() {
        return Ok(());
    }
    let request = request_of(attempt);
    let facts = ServiceFacts(attempt, &request);
    let matches = attempt.find(Operation::Service(&request), &facts);
    attempt.enforce(matches, &()).map(drop)
}

fn request_of(attempt: &Attempt) -> ServiceRequest {
    ServiceRequest {
        method: attempt.method(),
        paths: path::readings(attempt.head.uri.path()),
    }
}

struct ServiceFacts<'a>(&'a Attempt, &'a ServiceRequest);

impl ServiceFacts<'_> {
    fn repositories(&self) -> Result<Vec<String>, Unknown> {
        let Self(attempt, request) = self;
        let repository = |path: &Vec<String>| match &path[..] {
            [_, _, _, owner, name, ..] if path_fits("api/v1/repos/**", path) => {
                Ok(attempt.site.repository(&format!("{owner}/{name}")))
            }
            _ => Err(Unknown::NO_REPOSITORY_NAMED),
        };
        request.paths.iter().map(repository).collect()
    }
}

impl Facts for ServiceFacts<'_> {
    fn probe(&self, probe: Probe) -> Answer {
        match probe {
            Probe::Gh(GhProbe::WritesUnlisted) => {
                let is_for_pulls = |path: &Vec<String>| path_fits("api/v1/repos/*/*/pulls", path);
                Ok(unlisted(self.0, &self.repositories()?, || {
                    self.1.paths.iter().all(is_for_pulls)
                }))
            }
            _ => Err(Unknown::FOREIGN_PROBE),
        }
    }

    fn targets(&self) -> Vec<Target> {
        let target = |name| Target {
            repository: Some(name),
            ..Target::default()
        };
        let repositories = self.repositories().unwrap_or_default();
        repositories.into_iter().map(target).collect()
    }
}
