//! Requests to the APIs of GitLab, Gitea and Forgejo.

mod facts;

use ai_sandbox_decisions::rules::{API_WRITE, PULL_REQUEST};
use ai_sandbox_denylist::forge::GITLAB;
use ai_sandbox_denylist::forge_api::Api;
use ai_sandbox_evaluate::forge::{Body, Call, Route};
use ai_sandbox_evaluate::{Facts, Operation, ServiceRequest, Unknown, path};
use hyper::header::CONTENT_TYPE;
use hyper::http::request::Parts;

use self::facts::ForgeFacts;
use super::opened::Opening;
use super::{Next, Protocol};
use crate::attempt::{Attempt, Judged, has_body};
use crate::reply::Dialect;
use crate::site::{Kind, Site};

pub(super) struct ForgeApi;

impl Protocol for ForgeApi {
    /// A forge whose token has any other name is known by its paths. GraphQL's path is not GitLab's alone.
    fn recognises(&self, site: &Site, head: &Parts) -> bool {
        let Some(route) = Route::parse(head.uri.path()).filter(|route| route.is_at_top) else {
            return false;
        };
        // A host with no token is guarded only as a registry, which is for reading.
        let has_token = !site.secrets().is_empty();
        let only_reads = head.method.is_safe() || route.is_question(head.method.as_str());
        match site.kind {
            Kind::Forge(forge, _) => {
                forge == &GITLAB && route.api == Api::GitLab && (has_token || only_reads)
            }
            Kind::Other => !route.is_graphql(),
            Kind::Registry => {
                only_reads
                    || (has_token && route.repository().is_some() && !route.is_for_packages())
            }
            _ => false,
        }
    }

    fn judge(&self, attempt: &Attempt) -> Judged<Next> {
        let call = read(attempt).map_err(|why| attempt.unreadable(why))?;
        attempt.describe(call.mutation_names());
        let request = ServiceRequest {
            method: attempt.method(),
            paths: vec![call.route.whole()],
            call: Some(&call),
        };
        let facts = ForgeFacts::new(attempt, &call);
        attempt.enforce(attempt.find(Operation::Service(&request), &facts), &facts)?;
        Ok(if !call.writes() {
            Next::Send
        } else if call.opens_pull_request() {
            Next::logged_write(
                PULL_REQUEST,
                facts.targets(),
                Opening::of_rest(&attempt.head),
            )
        } else {
            Next::logged_write(API_WRITE, facts.targets(), Opening::of_rest(&attempt.head))
        })
    }

    fn dialect(&self, head: &Parts) -> Dialect {
        match Route::parse(head.uri.path()) {
            Some(route) if route.is_graphql() => Dialect::GraphQl,
            Some(route) if route.is_for_packages() => Dialect::Registry,
            _ => Dialect::Rest,
        }
    }

    /// Some reads hand out secrets.
    fn judges_reads(&self) -> bool {
        true
    }

    fn may_wait(&self, head: &Parts) -> bool {
        !head.method.is_safe() || has_body(head) || self.dialect(head) == Dialect::GraphQl
    }
}

/// The request as the forge will read it. GitLab also takes parameters from the body of a GET.
fn read(attempt: &Attempt) -> Result<Call, Unknown> {
    let (head, method) = (&attempt.head, attempt.method());
    let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
    let (true, Some(route)) = (path::is_plain(path), Route::parse(path)) else {
        return Err(Unknown::Unknowable(
            "servers differ on where its path leads",
        ));
    };
    // For a forge in the table, this header is dropped with the client's other logins.
    if attempt.site.forge().is_none() && head.headers.contains_key("sudo") {
        return Err(Unknown::Unknowable("it asks to act as another user"));
    }
    if !has_body(head) {
        return Call::read(route, &method, query, Body::EMPTY);
    }
    let mut kinds = head.headers.get_all(CONTENT_TYPE).iter();
    let kind = kinds.next().map_or(Ok(""), |kind| kind.to_str());
    let (Ok(kind), None) = (kind, kinds.next()) else {
        return Err(Unknown::Unknowable(
            "servers differ on the type of its body",
        ));
    };
    if !Call::needs_body(&route, &method, kind) {
        return Call::read(route, &method, query, Body::Skipped);
    }
    let bytes = &attempt.whole_body()?;
    Call::read(route, &method, query, Body::Read { kind, bytes })
}
