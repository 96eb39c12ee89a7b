//! Sends an allowed request on with the site's secret, and takes every secret out of the reply.

use std::error::Error;
use std::io;
use std::sync::Arc;

use ai_sandbox_decisions::Finding;
use ai_sandbox_decisions::rules::PRIVATE_HOST;
use ai_sandbox_denylist::forge::Serves;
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
use crate::scrub::{Patterns, Scrubber, Search};
use crate::site::{Destination, Kind, Site, Transport};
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
        let mut innermost = error;
        while let Some(source) = innermost.source()
            && !innermost.is::<DialError>()
        {
            innermost = source;
        }
        Self {
            destination: destination.clone(),
            cause: line(innermost.to_string()),
            is_private: matches!(innermost.downcast_ref(), Some(DialError::NotPublic(_))),
        }
    }

    pub fn reply(&self, gateway: &Gateway, caller: &Caller, dialect: Dialect) -> Response<Body> {
        let (destination, reason) = (&self.destination, self.to_string());
        if !self.is_private {
            let message = format!("ai-sandbox: error: {reason}");
            return dialect.reply(StatusCode::BAD_GATEWAY, &message);
        }
        let instead = "ask the user to give its address with --add-host";
        let finding = Finding::new(PRIVATE_HOST, Class::Policy, Action::Block, reason, instead);
        gateway.journal.record_host(caller, &finding, destination);
        dialect.reply(StatusCode::FORBIDDEN, &finding.to_string())
    }
}

/// Sends a request to its site, and returns the response as soon as its head has come.
pub(crate) async fn send(
    gateway: &Gateway,
    site: &Site,
    mut request: Request<Body>,
    dialect: Dialect,
) -> Result<Response<Body>, Unreachable> {
    let failed = |error: &(dyn Error + 'static)| Unreachable::new(&site.destination, error);
    let patterns = site.own_patterns.as_ref().unwrap_or(&gateway.patterns);
    let upgrade = take_websocket(site, &mut request);
    let target = request.uri().path_and_query();
    let path = target.map_or("/", |path| path.as_str());
    *request.uri_mut() = site.url(path).parse().map_err(|error| failed(&error))?;
    *request.version_mut() = Version::HTTP_11;
    prepare(gateway, site, request.headers_mut());
    if upgrade.is_some() {
        ask_for_websocket(request.headers_mut());
    }
    let has_proxy_login = request.headers().contains_key(header::PROXY_AUTHORIZATION);
    credentials::add(site, request.headers_mut(), dialect);

    let sent = gateway.client.request(request).await;
    let mut response = sent.map_err(|error| failed(&error))?.map(body::incoming);
    remove_hop_by_hop(response.headers_mut());
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let client =
            upgrade.ok_or_else(|| failed(&io::Error::other("it switched protocols unasked")))?;
        let scrubber = Scrubber::new(Arc::clone(patterns), Search::Secrets);
        let server = hyper::upgrade::on(&mut response);
        tokio::spawn(websocket::relay(client, server, scrubber));
        ask_for_websocket(response.headers_mut());
    }
    if site.secrets().is_empty() && !has_proxy_login {
        return Ok(response);
    }
    if !site.secrets().is_empty() {
        // A session that the secret opened would be as good as the secret.
        response.headers_mut().remove(header::SET_COOKIE);
    }
    let search = search_for(site, dialect, response.headers());
    scrub(response, patterns, search).map_err(|error| failed(&error))
}

/// What to mask in a reply. A token for cloning counts only in an API's JSON, since in a file it would be data.
fn search_for(site: &Site, dialect: Dialect, reply: &HeaderMap) -> Search {
    let is_json = reply
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
    let has_api = matches!(site.kind, Kind::Forge(_, Serves::Api | Serves::Everything));
    if is_json && has_api && !dialect.is_git() {
        Search::SecretsAndCloneTokens
    } else {
        Search::Secrets
    }
}

/// The client's side of a WebSocket, if it asks for one from a host whose requests need no reading.
fn take_websocket(site: &Site, request: &mut Request<Body>) -> Option<OnUpgrade> {
    let protocol = request.headers().get(header::UPGRADE);
    let asks = protocol.is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"websocket"));
    let may = matches!(
        site.kind,
        Kind::Model | Kind::ChatGpt | Kind::Other | Kind::Unguarded
    ) && request.method() == Method::GET;
    let upgrade = request.extensions_mut().remove();
    if asks && may { upgrade } else { None }
}

/// Turns a client's headers into those for the site, apart from its login.
fn prepare(gateway: &Gateway, site: &Site, headers: &mut HeaderMap) {
    remove_hop_by_hop(headers);
    headers.remove(header::HOST);
    headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
    if site.kind != Kind::Unguarded {
        for name in OVERRIDES {
            headers.remove(*name);
        }
    }
    let is_proxied =
        site.transport == Transport::Plain && gateway.dialer.proxy_for(&site.destination).is_some();
    if is_proxied && let Some(login) = &gateway.dialer.login {
        headers.insert(header::PROXY_AUTHORIZATION, login.clone());
    }
    if site.secrets().is_empty() && !headers.contains_key(header::PROXY_AUTHORIZATION) {
        return;
    }
    // A reply has to be read to be masked. gzip is worth undoing only for JSON that is large and arrives at once.
    let takes_gzip = headers
        .get(header::ACCEPT_ENCODING)
        .and_then(|list| list.to_str().ok())
        .is_some_and(|list| list.contains("gzip"));
    let is_worth_it = matches!(site.kind, Kind::Registry | Kind::Forge(_, Serves::Api))
        && !headers.contains_key(header::RANGE);
    let encoding = if takes_gzip && is_worth_it {
        "gzip"
    } else {
        "identity"
    };
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static(encoding));
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    for name in HOP_BY_HOP {
        headers.remove(*name);
    }
}

fn ask_for_websocket(headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
}

fn scrub(
    response: Response<Body>,
    patterns: &Arc<Patterns>,
    search: Search,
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
    let encodings = head.headers.get_all(header::CONTENT_ENCODING).iter();
    let encodings = Vec::from_iter(encodings.map(|name| name.as_bytes().to_ascii_lowercase()));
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
            let why = "its reply has an encoding that the gateway cannot search for secrets";
            return Err(io::Error::other(why));
        }
    }
    let mut scrubber = Scrubber::new(Arc::clone(patterns), search);
    let chunks = body.into_data_stream().map(Some);
    let masked = chunks
        .chain(stream::iter([None]))
        .map(move |chunk| match chunk {
            Some(chunk) => Ok(scrubber.push(&chunk?)),
            None => Ok(scrubber.finish()),
        });
    Ok(Response::from_parts(head, body::streamed(masked)))
}
