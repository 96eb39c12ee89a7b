//! The gateway's own answers, each in the form that the client will print.

use hyper::ext::ReasonPhrase;
use hyper::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::{Response, StatusCode};
use serde_json::json;

use crate::body::{Body, full};

/// Marks an answer as ours, and repeats its first line.
const MARK: HeaderName = HeaderName::from_static("x-ai-sandbox");

/// The kind of client that has sent a request, and that will read the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// Plain text, with the first line as the reason phrase too. That is all that twine shows, and all that
    /// most clients show of a refused tunnel.
    Text,
    /// git, which shows plain text too.
    Git,
    Lfs,
    /// gh's REST calls.
    Rest,
    GraphQl,
    /// npm and its kin, and cargo.
    Registry,
    /// The model providers' clients.
    Service,
}

impl Dialect {
    /// Whether the client is git or git-lfs. They hold no placeholder, and log in with a user and a password.
    pub fn is_git(self) -> bool {
        matches!(self, Self::Git | Self::Lfs)
    }

    pub fn reply(self, status: StatusCode, message: &str) -> Response<Body> {
        let json = match self {
            Self::Text | Self::Git => None,
            Self::Rest | Self::Lfs => Some(json!({ "message": message })),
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
        *response.status_mut() = match (self, status) {
            // gh prints the errors of GraphQL only under this status.
            (Self::GraphQl, StatusCode::FORBIDDEN) => StatusCode::OK,
            _ => status,
        };
        let summary = summary(message);
        if let Ok(mark) = HeaderValue::from_str(summary.trim_start_matches("ai-sandbox: ")) {
            response.headers_mut().insert(MARK, mark);
        }
        if let (Self::Text | Self::Git, Ok(phrase)) = (self, ReasonPhrase::try_from(summary)) {
            response.extensions_mut().insert(phrase);
        }
        response
    }
}

/// A message as one line of ASCII. Many clients show only this, so it also has the way to approve the request.
fn summary(message: &str) -> String {
    let mut summary = message.lines().next().unwrap_or_default().to_owned();
    let last = message.lines().last().unwrap_or_default();
    if let Some(start) = last.find(" ai-sandbox approve ") {
        summary += "; the user can run:";
        summary += &last[start..];
    }
    let printable = |c: char| if c.is_ascii_graphic() { c } else { ' ' };
    summary.chars().take(1000).map(printable).collect()
}

pub(crate) fn with_type(kind: &'static str, body: Vec<u8>) -> Response<Body> {
    let mut response = Response::new(full(body));
    let kind = HeaderValue::from_static(kind);
    response.headers_mut().insert(CONTENT_TYPE, kind);
    response
}
