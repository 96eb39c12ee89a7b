//! Requests to GitHub's REST and GraphQL APIs.

mod api;
mod facts;
mod mcp;
mod message;

use ai_sandbox_decisions::rules::{API_WRITE, PULL_REQUEST};
use ai_sandbox_denylist::forge::GITHUB;
use ai_sandbox_evaluate::github::ApiRequest;
use ai_sandbox_evaluate::{Operation, Unknown};
use hyper::http::request::Parts;

use self::facts::GitHubFacts;
pub(super) use self::mcp::Mcp;
use self::message::Request;
use super::opened::Opening;
use super::{Next, Protocol};
use crate::attempt::{Attempt, Judged};
use crate::reply::Dialect;
use crate::site::Site;

type Result<T> = std::result::Result<T, Unknown>;

pub(super) struct GitHub;

impl Protocol for GitHub {
    fn recognises(&self, site: &Site, head: &Parts) -> bool {
        site.api_at(head.uri.path()) == Some(&GITHUB)
    }

    fn judge(&self, attempt: &Attempt) -> Judged<Next> {
        let message = Request::new(attempt);
        let request = ApiRequest::new("this request", &message);
        let facts = GitHubFacts::new(&message, &request);
        let matches = attempt.find(Operation::GitHub(&request), &facts);
        if matches.is_empty() && !request.is_known().unwrap_or(false) {
            let why = "it writes to a route that the gateway does not know";
            return Err(attempt.unreadable(Unknown::Unknowable(why)));
        }
        attempt.describe(request.mutation_names());
        attempt.enforce(matches, &facts)?;
        let mut opening = Opening::of_rest(&attempt.head);
        if request.has_plain_reply() {
            opening = opening.or(Opening::of_mutations(&request.mutation_names()));
        }
        Ok(match request.writes() {
            Ok(false) => Next::Send,
            _ if facts.opens_pull_request() => {
                Next::logged_write(PULL_REQUEST, facts.known_targets(), opening)
            }
            _ => Next::logged_write(API_WRITE, facts.known_targets(), opening),
        })
    }

    fn dialect(&self, head: &Parts) -> Dialect {
        if head.uri.path().ends_with("/graphql") {
            Dialect::GraphQl
        } else {
            Dialect::Rest
        }
    }
}
