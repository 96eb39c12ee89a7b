//! The mock server, and on it stand-ins for GitHub, GitLab and an npm registry.
//!
//! The stand-ins keep no state: a write is recorded and answered with success. They show what a tool sends,
//! not what the real service would accept.

mod classify;
mod git;
mod github;
mod gitlab;
mod graphql;
mod registry;
mod server;
pub(crate) mod wire;

use std::fmt;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ai_sandbox_support::At;
use percent_encoding::percent_decode_str;
use serde_json::Value;

pub use self::git::answer_git;
use self::server::Running;
pub use self::server::{HttpRequest, HttpResponse, Identity, Server, Transport, header, response};
use crate::Error;

/// The text that every fixture token contains. No such token is valid anywhere.
pub(crate) const TOKEN_MARK: &str = "madeUpToken";

/// Which mock a request reached.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Service {
    GitHub,
    GitLab,
    Registry,
    /// Gitea, or what github.com serves besides git.
    Forge,
}

/// A request as it arrived.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Request {
    pub service: Service,
    pub method: String,
    /// The path and query, still percent-encoded.
    pub target: String,
    /// The body as JSON, or as a string if it is something else.
    pub body: Value,
}

impl Request {
    fn new(service: Service, incoming: &HttpRequest) -> Self {
        let body = incoming.body();
        Self {
            service,
            method: incoming.method().to_string(),
            target: incoming.uri().to_string(),
            body: serde_json::from_slice(body)
                .unwrap_or_else(|_| String::from_utf8_lossy(body).into()),
        }
    }

    /// The decoded, non-empty parts of the path.
    fn segments(&self) -> Vec<String> {
        let path = self.target.split('?').next().unwrap_or_default();
        let path = percent_decode_str(path).decode_utf8_lossy();
        let parts = path.split('/').filter(|part| !part.is_empty());
        parts.map(Into::into).collect()
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.target)
    }
}

enum Reply {
    Json(Value),
    /// Part of a list, and the address of the next part.
    Page(Value, String),
    Bytes(Vec<u8>),
    NoContent,
    NotFound,
    Conflict,
}

impl Reply {
    fn into_response(self) -> HttpResponse {
        // gh checks a token's scopes on login and for `auth status`.
        const SCOPES: (&str, &str) = ("X-OAuth-Scopes", "repo, read:org");
        const JSON: (&str, &str) = ("Content-Type", "application/json");
        const BYTES: (&str, &str) = ("Content-Type", "application/octet-stream");
        match self {
            Self::Json(value) => response(200, &[JSON, SCOPES], value.to_string()),
            Self::Page(value, next) => {
                let link = format!(r#"<{next}>; rel="next""#);
                response(200, &[JSON, SCOPES, ("Link", &link)], value.to_string())
            }
            Self::Bytes(bytes) => response(200, &[BYTES, SCOPES], bytes),
            Self::NoContent => response(204, &[JSON, SCOPES], ""),
            Self::NotFound => response(404, &[JSON, SCOPES], r#"{"message":"Not Found"}"#),
            Self::Conflict => response(409, &[JSON, SCOPES], r#"{"message":"Conflict"}"#),
        }
    }
}

/// The requests that have reached the mocks of one sandbox, oldest first.
#[derive(Clone, Default)]
pub(crate) struct Log(Arc<Mutex<Vec<Request>>>);

impl Log {
    pub(crate) fn requests(&self) -> MutexGuard<'_, Vec<Request>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records a request before it is answered, so that the log is whole by the time the client exits.
    fn answer(
        &self,
        service: Service,
        incoming: &HttpRequest,
        mock: impl FnOnce(&Request) -> Reply,
    ) -> HttpResponse {
        let request = Request::new(service, incoming);
        let reply = mock(&request);
        self.requests().push(request);
        reply.into_response()
    }
}

/// GitHub on a Unix socket, and the registry on a free loopback port. Both stop on drop.
pub(crate) struct Mocks {
    _github: Running,
    pub registry: Server,
}

impl Mocks {
    pub(crate) fn start(socket: &Path, log: &Log) -> Result<Self, Error> {
        let listener = UnixListener::bind(socket).at("listen on", socket)?;
        let (github_log, registry_log) = (log.clone(), log.clone());
        let github = Running::on_socket(listener, move |incoming| {
            github_log.answer(Service::GitHub, &incoming, github::answer)
        });
        let registry = Server::start(Transport::Plain, move |incoming| {
            let url = format!("http://{}", header(&incoming, "Host"));
            registry_log.answer(Service::Registry, &incoming, |request| {
                registry::answer(request, &url)
            })
        });
        Ok(Self {
            _github: github.map_err(Error::mock)?,
            registry: registry.map_err(Error::mock)?,
        })
    }
}
