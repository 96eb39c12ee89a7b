//! The mocks as hosts that want TLS and a token: GitHub with its git server, a registry and another forge.

use std::process::Command;
use std::sync::PoisonError;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use hyper::header::{AUTHORIZATION, HOST};
use hyper::{Response, StatusCode};
use serde_json::json;

use super::{Log, Reply, Request, Service, TOKEN_MARK, TlsHosts, git, github, registry};

pub(crate) const REGISTRY_HOST: &str = "registry.test";
/// Each host, and the variable that holds its token.
pub(crate) const HOSTS: [(&str, &str); 4] = [
    ("github.com", "GH_TOKEN"),
    ("api.github.com", "GH_TOKEN"),
    (REGISTRY_HOST, "NPM_TOKEN"),
    ("forge.test", "FORGE_TOKEN"),
];

/// The value of one of those variables.
pub(crate) fn token(variable: &str) -> String {
    format!("{TOKEN_MARK}_{variable}")
}

/// `git` makes a command for the fixture's git.
pub(super) fn start(
    log: Log,
    git: impl Fn() -> Command + Send + Sync + 'static,
) -> Result<TlsHosts, Box<dyn std::error::Error + Send + Sync>> {
    TlsHosts::start(&HOSTS.map(|(host, _)| host), move |incoming| {
        let header = |name| {
            incoming
                .headers()
                .get(name)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default()
        };
        let (host, login) = (header(HOST), header(AUTHORIZATION));
        let decoded = login
            .strip_prefix("Basic ")
            .and_then(|encoded| String::from_utf8(STANDARD.decode(encoded).ok()?).ok());
        if !HOSTS.iter().any(|(name, variable)| {
            *name == host
                && decoded
                    .as_deref()
                    .unwrap_or(login)
                    .ends_with(&token(variable))
        }) {
            return plain(
                StatusCode::UNAUTHORIZED,
                [("WWW-Authenticate", "Basic".to_owned())],
                Vec::new(),
            );
        }
        if let Some(response) = (host != REGISTRY_HOST)
            .then(|| git::answer(&incoming, git()))
            .flatten()
        {
            return response.unwrap_or_else(|error| {
                plain(
                    StatusCode::INTERNAL_SERVER_ERROR,
                    [],
                    error.to_string().into(),
                )
            });
        }
        let service = match host {
            REGISTRY_HOST => Service::Registry,
            "api.github.com" => Service::GitHub,
            _ => Service::Forge,
        };
        let request = Request::new(
            service,
            incoming.method().as_str(),
            &incoming.uri().to_string(),
            incoming.body(),
        );
        let reply = match service {
            Service::GitHub => github::answer(&request),
            Service::Registry => registry::answer(&request, &format!("https://{REGISTRY_HOST}")),
            // As Gitea does in a reply to git-lfs.
            Service::Forge if request.target.contains("/info/lfs/") => {
                Reply::Json(json!({ "login": decoded, "header": login }))
            }
            Service::Forge => Reply::Json(json!({})),
        };
        log.lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(request);
        let (status, headers, body) = reply.into_parts();
        plain(
            StatusCode::from_u16(status).unwrap_or_default(),
            headers,
            body,
        )
    })
}

fn plain(
    status: StatusCode,
    headers: impl IntoIterator<Item = (&'static str, String)>,
    body: Vec<u8>,
) -> Response<Bytes> {
    let head = headers
        .into_iter()
        .fold(Response::builder().status(status), |head, (name, value)| {
            head.header(name, value)
        });
    head.body(body.into()).unwrap_or_default()
}
