//! Sends an allowed request on with the site's secret, and takes every secret out of the reply.

use std::error::Error;
use std::io;
use std::sync::Arc;

use ai_sandbox_decisions::Finding;
use ai_sandbox_denylist::{Action, Class};
use ai_sandbox_support::message::line;
use async_compression::tokio::bufread::GzipDecoder;
use futures_util::{StreamExt, stream};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use hyper::header::{self, HeaderValue};
use hyper::upgrade::OnUpgrade;
use hyper::{HeaderMap, Method, Request, Response, StatusCode, Version};
use tokio_util::io::{ReaderStream, StreamReader};

use crate::body::{self, Body};
use crate::caller::Caller;
use crate::context::Gateway;
use crate::net::DialError;
use crate::reply::Dialect;
use crate::scrub::{Patterns, Scrubber};
use crate::site::{Destination, Kind, Site};
use crate::{credentials, websocket};

/// The headers that are about one connection, and so are not passed on.
const HOP_BY_HOP: &[&str] = &[
    "connection",
    "expect",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
/// The headers by which a server could be made to see another request than the one that was judged.
const OVERRIDES: &[&str] = &[
    "forwarded",
    "x-forwarded-host",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

/// Why a host gave no reply.
#[derive(Debug, thiserror::Error)]
#[error("{destination} cannot be reached: {cause}")]
pub(crate) struct Unreachable {
    destination: Destination,
    cause: String,
    /// Whether the gateway refused its address.
    is_private: bool,
}

impl Unreachable {
    pub fn new(destination: &Destination, error: &(dyn Error + 'static)) -> Self {
        let innermost = std::iter::successors(Some(error), |&error| {
            error.source().filter(|_| !error.is::<DialError>())
        })
        .last()
        .unwrap_or(error);
        Self {
            destination: destination.clone(),
            cause: line(innermost.to_string()),
            is_private: matches!(innermost.downcast_ref(), Some(DialError::NotPublic(_))),
        }
    }

    pub fn reply(&self, gateway: &Gateway, caller: &Caller, dialect: Dialect) -> Response<Body> {
        if !self.is_private {
            return dialect.reply(
                StatusCode::BAD_GATEWAY,
                &format!("ai-sandbox: error: {self}"),
            );
        }
        let instead = "ask the user to give its address with --add-host";
        let finding = Finding::new(
            "network.private",
            Class::Policy,
            Action::Block,
            self.to_string(),
            instead,
        );
        gateway.journal.record(
            caller,
            &finding,
            vec![self.destination.to_string()],
            Vec::new(),
        );
        dialect.reply(StatusCode::FORBIDDEN, &finding.to_string())
    }
}

/// `is_git` says that the request is one of git's or git-lfs's.
pub(crate) async fn send(
    gateway: &Gateway,
    site: &Site,
    mut request: Request<Body>,
    is_git: bool,
) -> Result<Response<Body>, Unreachable> {
    let failed = |error: &(dyn Error + 'static)| Unreachable::new(&site.destination, error);
    let upgrade = take_websocket(site, &mut request);
    let path = request
        .uri()
        .path_and_query()
        .map_or("/", |path| path.as_str());
    *request.uri_mut() = site.url(path).parse().map_err(|error| failed(&error))?;
    *request.version_mut() = Version::HTTP_11;
    prepare(gateway, site, request.headers_mut(), upgrade.is_some());
    let has_proxy_login = request.headers().contains_key(header::PROXY_AUTHORIZATION);
    credentials::add(site, request.headers_mut(), is_git);

    let mut response = gateway
        .client
        .request(request)
        .await
        .map_err(|error| failed(&error))?
        .map(body::incoming);
    remove_hop_by_hop(response.headers_mut());
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let client =
            upgrade.ok_or_else(|| failed(&io::Error::other("it switched protocols unasked")))?;
        let scrubber = Scrubber::new(Arc::clone(&gateway.patterns), false);
        tokio::spawn(websocket::relay(
            client,
            hyper::upgrade::on(&mut response),
            scrubber,
        ));
        ask_for_websocket(response.headers_mut());
    }
    if site.secrets().is_empty() && !has_proxy_login {
        return Ok(response);
    }
    // In a file, the same text would only be data.
    let is_json = response
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
    let masks_clone_tokens =
        is_json && !is_git && matches!(site.kind, Kind::GitHubApi | Kind::GitHubServer);
    if !site.secrets().is_empty() {
        // A session that the secret opened would be as good as the secret.
        response.headers_mut().remove(header::SET_COOKIE);
    }
    scrub(response, &gateway.patterns, masks_clone_tokens).map_err(|error| failed(&error))
}

/// The client's side of a WebSocket, if it asks for one from a host whose requests need no reading.
fn take_websocket(site: &Site, request: &mut Request<Body>) -> Option<OnUpgrade> {
    let asks = request
        .headers()
        .get(header::UPGRADE)
        .is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"));
    let may = matches!(site.kind, Kind::Model | Kind::Other | Kind::Unguarded)
        && request.method() == Method::GET;
    request.extensions_mut().remove().filter(|_| asks && may)
}

fn prepare(gateway: &Gateway, site: &Site, headers: &mut HeaderMap, is_websocket: bool) {
    remove_hop_by_hop(headers);
    headers.remove(header::HOST);
    headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
    if is_websocket {
        ask_for_websocket(headers);
    }
    if site.kind != Kind::Unguarded {
        OVERRIDES.iter().for_each(|name| _ = headers.remove(*name));
    }
    let is_proxied = !site.is_tls && gateway.dialer.proxy_for(&site.destination).is_some();
    let proxy_login = gateway.dialer.login.clone().filter(|_| is_proxied);
    headers.extend(
        proxy_login
            .clone()
            .map(|login| (header::PROXY_AUTHORIZATION, login)),
    );
    // A reply has to be read to be masked. gzip is worth undoing only for JSON that is large and arrives at once.
    if !site.secrets().is_empty() || proxy_login.is_some() {
        let takes_gzip = headers
            .get(header::ACCEPT_ENCODING)
            .and_then(|list| list.to_str().ok())
            .is_some_and(|list| list.contains("gzip"));
        let is_worth_it = matches!(site.kind, Kind::Registry | Kind::GitHubApi)
            && !headers.contains_key(header::RANGE);
        headers.insert(
            header::ACCEPT_ENCODING,
            HeaderValue::from_static(if takes_gzip && is_worth_it {
                "gzip"
            } else {
                "identity"
            }),
        );
    }
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    HOP_BY_HOP.iter().for_each(|name| _ = headers.remove(*name));
}

fn ask_for_websocket(headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
}

fn scrub(
    response: Response<Body>,
    patterns: &Arc<Patterns>,
    masks_clone_tokens: bool,
) -> io::Result<Response<Body>> {
    let (mut head, mut body) = response.into_parts();
    // This drops the server's own reason phrase.
    head.extensions.clear();
    for value in head.headers.values_mut() {
        let mut bytes = value.as_bytes().to_vec();
        patterns.mask(&mut bytes);
        if bytes != value.as_bytes() {
            *value = HeaderValue::from_bytes(&bytes).map_err(io::Error::other)?;
        }
    }
    if body.is_end_stream() {
        return Ok(Response::from_parts(head, body));
    }
    let encodings: Vec<_> = head
        .headers
        .get_all(header::CONTENT_ENCODING)
        .iter()
        .map(|name| name.as_bytes().to_ascii_lowercase())
        .collect();
    match &encodings[..] {
        [] => {}
        [name] if name == b"identity" => {}
        [name] if name == b"gzip" => {
            head.headers.remove(header::CONTENT_ENCODING);
            head.headers.remove(header::CONTENT_LENGTH);
            let mut decoder = GzipDecoder::new(StreamReader::new(body.into_data_stream()));
            decoder.multiple_members(true);
            body = body::streamed(ReaderStream::with_capacity(decoder, 32 << 10));
        }
        _ => {
            return Err(io::Error::other(
                "its reply has an encoding that the gateway cannot search for secrets",
            ));
        }
    }
    let mut scrubber = Scrubber::new(Arc::clone(patterns), masks_clone_tokens);
    let chunks = body
        .into_data_stream()
        .map(Some)
        .chain(stream::iter([None]));
    let masked = chunks.map(move |chunk| match chunk {
        Some(chunk) => Ok(scrubber.push(&chunk?)),
        None => Ok(scrubber.finish()),
    });
    Ok(Response::from_parts(head, body::streamed(masked)))
}
