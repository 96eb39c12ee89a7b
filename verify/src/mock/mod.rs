//! In-process stand-ins for GitHub and an npm registry.
//!
//! They keep no state: a write is recorded and answered with success. They show what a tool sends,
//! not what the real service would accept.

mod classify;
mod git;
mod github;
mod graphql;
mod registry;
mod tls;
pub(crate) mod wire;

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use percent_encoding::percent_decode_str;
use serde_json::Value;
use tiny_http::{Header, Response, Server};

pub use self::tls::{Identity, TlsHosts};
use crate::Error;

/// The text that every fixture token contains. No such token is valid anywhere.
pub(crate) const TOKEN_MARK: &str = "madeUpToken";

/// Which mock a request reached.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Service {
    GitHub,
    Registry,
    /// A forge other than GitHub, or what github.com serves besides git.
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
    fn new(service: Service, method: &str, target: &str, body: &[u8]) -> Self {
        let body =
            serde_json::from_slice(body).unwrap_or_else(|_| String::from_utf8_lossy(body).into());
        Self {
            service,
            method: method.to_owned(),
            target: target.to_owned(),
            body,
        }
    }

    /// The decoded, non-empty parts of the path.
    fn segments(&self) -> Vec<String> {
        let path = self.target.split('?').next().unwrap_or_default();
        let path = percent_decode_str(path).decode_utf8_lossy();
        path.split('/')
            .filter(|part| !part.is_empty())
            .map(Into::into)
            .collect()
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

type Log = Arc<Mutex<Vec<Request>>>;

/// Both mocks, which stop on drop.
pub(crate) struct Mocks {
    _servers: [Serving; 2],
    registry_address: SocketAddr,
    log: Log,
}

impl Mocks {
    /// Serves GitHub on a Unix socket, and the registry on a free loopback port.
    pub(crate) fn start(socket: &Path) -> Result<Self, Error> {
        Self::listen(socket).map_err(Error::Mock)
    }

    fn listen(socket: &Path) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let registry_address = listener.local_addr()?;
        let log = Log::default();
        let registry = move |request: &Request| {
            registry::answer(request, &format!("http://{registry_address}"))
        };
        let servers = [
            Serving::start(
                Server::http_unix(socket)?,
                Service::GitHub,
                &log,
                github::answer,
            )?,
            Serving::start(
                Server::from_listener(listener, None)?,
                Service::Registry,
                &log,
                registry,
            )?,
        ];
        Ok(Self {
            _servers: servers,
            registry_address,
            log,
        })
    }

    /// Also serves them as hosts on the wire. `git` makes a command for the fixture's git.
    pub(crate) fn on_the_wire(
        &self,
        git: impl Fn() -> Command + Send + Sync + 'static,
    ) -> Result<TlsHosts, Error> {
        wire::start(Arc::clone(&self.log), git).map_err(Error::Mock)
    }

    pub(crate) fn registry_address(&self) -> SocketAddr {
        self.registry_address
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.log
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }
}

struct Serving {
    server: Arc<Server>,
    thread: Option<JoinHandle<()>>,
}

impl Serving {
    fn start(
        server: Server,
        service: Service,
        log: &Log,
        answer: impl Fn(&Request) -> Reply + Send + 'static,
    ) -> std::io::Result<Self> {
        let server = Arc::new(server);
        let (shared, log) = (Arc::clone(&server), Arc::clone(log));
        let thread = thread::Builder::new().spawn(move || {
            for mut incoming in shared.incoming_requests() {
                let request = read(&mut incoming, service);
                let reply = answer(&request);
                // Recorded before it is answered, so the log is whole by the time the client exits.
                log.lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push(request);
                // A client that has gone needs no answer.
                let _ = incoming.respond(response(reply));
            }
        })?;
        Ok(Self {
            server,
            thread: Some(thread),
        })
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.server.unblock();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn read(incoming: &mut tiny_http::Request, service: Service) -> Request {
    let mut body = Vec::new();
    // A request that was cut short still counts as sent.
    let _ = incoming.as_reader().read_to_end(&mut body);
    Request::new(service, incoming.method().as_str(), incoming.url(), &body)
}

fn response(reply: Reply) -> Response<std::io::Cursor<Vec<u8>>> {
    let (status, headers, body) = reply.into_parts();
    let headers = headers
        .into_iter()
        .filter_map(|(name, value)| Header::from_bytes(name, value).ok());
    headers.fold(
        Response::from_data(body).with_status_code(status),
        Response::with_header,
    )
}

impl Reply {
    /// The status, the headers and the body.
    fn into_parts(self) -> (u16, Vec<(&'static str, String)>, Vec<u8>) {
        const JSON: &str = "application/json";
        let link = match &self {
            Self::Page(_, next) => Some(("Link", format!(r#"<{next}>; rel="next""#))),
            _ => None,
        };
        let (status, kind, body) = match self {
            Self::Json(value) | Self::Page(value, _) => (200, JSON, value.to_string().into_bytes()),
            Self::Bytes(bytes) => (200, "application/octet-stream", bytes),
            Self::NoContent => (204, JSON, Vec::new()),
            Self::Conflict => (409, JSON, br#"{"message":"Conflict"}"#.to_vec()),
            Self::NotFound => (404, JSON, br#"{"message":"Not Found"}"#.to_vec()),
        };
        // gh checks a token's scopes on login and for `auth status`.
        let fixed = [("Content-Type", kind), ("X-OAuth-Scopes", "repo, read:org")]
            .map(|(name, value)| (name, value.to_owned()));
        (status, fixed.into_iter().chain(link).collect(), body)
    }
}
