//! The gateway's own answers, each in the form that the client will print.

use hyper::ext::ReasonPhrase;
use hyper::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::{Response, StatusCode};
use serde_json::json;

use crate::body::{Body, full};

/// Marks an answer as ours, and repeats its first line.
const MARK: HeaderName = HeaderName::from_static("x-ai-sandbox");

/// Who is expected to read an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// Plain text, with the first line as the reason phrase too. That is all that twine shows, and all that
    /// most clients show of a refused tunnel.
    Text,
    /// gh's REST calls, and git-lfs.
    Rest,
    GraphQl,
    /// npm and its kin, and cargo.
    Registry,
    /// The model providers' clients.
    Service,
}

impl Dialect {
    pub fn reply(self, status: StatusCode, message: &str) -> Response<Body> {
        let json = match self {
            Self::Text => None,
            Self::Rest => Some(json!({ "message": message })),
            Self::GraphQl => Some(json!({ "errors": [{ "message": message }] })),
            Self::Registry => Some(json!({ "error": message, "errors": [{ "detail": message }] })),
            Self::Service => Some(
                json!({ "message": message, "error": { "type": "permission_error", "message": message } }),
            ),
        };
        let mut response = match json {
            Some(json) => with_type("application/json", format!("{json}\n").into()),
            None => with_type("text/plain; charset=utf-8", format!("{message}\n").into()),
        };
        // gh prints the errors of GraphQL only under this status.
        let is_graphql_error = self == Self::GraphQl && status == StatusCode::FORBIDDEN;
        *response.status_mut() = if is_graphql_error {
            StatusCode::OK
        } else {
            status
        };
        // Many clients show only this line, so it also has the way to approve the request.
        let approval = message
            .lines()
            .last()
            .and_then(|last| last.get(last.find(" ai-sandbox approve ")?..));
        let first_line = [
            message.lines().next(),
            approval.map(|_| "; the user can run:"),
            approval,
        ]
        .into_iter()
        .flatten()
        .collect::<String>();
        let first_line = first_line.chars().take(1000);
        let first_line: String = first_line
            .map(|c| if c.is_ascii_graphic() { c } else { ' ' })
            .collect();
        let mark = HeaderValue::from_str(first_line.trim_start_matches("ai-sandbox: "));
        response.headers_mut().extend(mark.map(|mark| (MARK, mark)));
        if let (Self::Text, Ok(phrase)) = (self, ReasonPhrase::try_from(first_line)) {
            response.extensions_mut().insert(phrase);
        }
        response
    }
}

pub(crate) fn with_type(kind: &'static str, body: Vec<u8>) -> Response<Body> {
    let mut response = Response::new(full(body));
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}
