//! Requests to any other host with a secret, such as a model's.

use ai_sandbox_denylist::forge::{GITLAB, Serves};
use ai_sandbox_denylist::probe::{GhProbe, Probe};
use ai_sandbox_evaluate::forge::{Body, Call, Route};
use ai_sandbox_evaluate::{Answer, Facts, Operation, ServiceRequest, Unknown, path};
use hyper::http::request::Parts;

use super::forge::ForgeApi;
use super::{Next, Protocol, git};
use crate::attempt::has_body;
use crate::attempt::{Attempt, Judged};
use crate::reply::Dialect;
use crate::site::{Kind, Site};

pub(super) struct Other;

impl Protocol for Other {
    /// git's older protocol pushes by writing files into the repository, so a path in one is left out.
    fn recognises(&self, site: &Site, head: &Parts) -> bool {
        matches!(site.kind, Kind::Model | Kind::Other) && !git::is_in_repository(head.uri.path())
    }

    /// The request has passed [`screen`] already.
    fn judge(&self, _: &Attempt) -> Judged<Next> {
        Ok(Next::Send)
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
    let Attempt { site, head, .. } = attempt;
    let has_no_other_api = matches!(
        site.kind,
        Kind::Registry | Kind::ChatGpt | Kind::Forge(_, Serves::Web | Serves::Files)
    );
    if has_no_other_api || site.api_at(head.uri.path()).is_some() || ForgeApi.recognises(site, head)
    {
        return Ok(());
    }
    if site.forge() == Some(&GITLAB) && !path::is_plain(head.uri.path()) {
        return Err(attempt.unreadable(Unknown::Unknowable(
            "servers differ on where its path leads",
        )));
    }
    let call = read_of_possible_forge(attempt).map_err(|why| attempt.unreadable(why))?;
    let request = ServiceRequest {
        method: attempt.method(),
        paths: path::readings(head.uri.path()),
        call: call.as_ref(),
    };
    let matches = attempt.find(Operation::Service(&request), &Other);
    attempt.enforce(matches, &()).map(drop)
}

/// A read of a forge's API that is below a path, or of GraphQL on a host that may be GitLab. A write there is refused as unknown, since any
/// service could have such a path.
fn read_of_possible_forge(attempt: &Attempt) -> Result<Option<Call>, Unknown> {
    let head = &attempt.head;
    match Route::parse(head.uri.path()) {
        Some(route) if head.method.is_safe() && (!route.is_at_top || route.is_graphql()) => {
            if route.is_graphql() && has_body(head) {
                return Err(Unknown::Unknowable("it is a read with a body"));
            }
            let query = head.uri.query().unwrap_or_default();
            Call::read(route, &attempt.method(), query, Body::EMPTY).map(Some)
        }
        _ => Ok(None),
    }
}

impl Facts for Other {
    fn probe(&self, probe: Probe) -> Answer {
        match probe {
            Probe::Gh(GhProbe::WritesUnlisted) => Err(Unknown::NO_REPOSITORY_NAMED),
            _ => Err(Unknown::FOREIGN_PROBE),
        }
    }
}
