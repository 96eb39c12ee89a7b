//! Sends an allowed request on with the site's secret, and takes every secret out of the reply.

use std::error::Error;
use std::io;
use std::sync::Arc;

use ai_sandbox_decisions::Finding;
use ai_sandbox_decisions::rules::PRIVATE_HOST;
use ai_sandbox_denylist::forge::Serves;
use ai_sandbox_denylist::{Action, Class};
use ai_sandbox_support::message::line;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::upgrade::OnUpgrade;
use hyper::{HeaderMap, Method, Request, Response, StatusCode, Version};
use hyper_util::client::legacy;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::body::{self, Body};
use crate::caller::Caller;
use crate::context::Gateway;
use crate::net::DialError;
use crate::reply::Dialect;
use crate::scrub::{Scrubber, Search};
use crate::site::{Destination, Kind, Site, Transport};
use crate::{credentials, masking, websocket};

/// How often a read is sent on connections that turn out to be closed.
const MAX_TRIES: usize = 4;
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
    gateway: &Arc<Gateway>,
    site: &Site,
    mut request: Request<Body>,
    dialect: Dialect,
) -> Result<Response<Body>, Unreachable> {
    let failed = |error: &(dyn Error + 'static)| Unreachable::new(&site.destination, error);
    let patterns = site.own_patterns.as_ref().unwrap_or(&gateway.patterns);
    let upgrade = take_websocket(site, &mut request);
    let target = request.uri().path_and_query();
    let path = credentials::fill_query(site, target.map_or("/", |path| path.as_str()));
    let is_for_api = site.api_at(request.uri().path()).is_some();
    *request.uri_mut() = site.url(&path).parse().map_err(|error| failed(&error))?;
    *request.version_mut() = Version::HTTP_11;
    prepare(gateway, site, request.headers_mut());
    if upgrade.is_some() {
        ask_for_websocket(request.headers_mut());
    }
    let has_proxy_login = request.headers().contains_key(header::PROXY_AUTHORIZATION);
    let token = credentials::add(site, request.headers_mut(), dialect, is_for_api);

    let sent = transmit(gateway, request).await;
    let mut response = sent.map_err(|error| failed(&error))?.map(body::incoming);
    remove_hop_by_hop(response.headers_mut());
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let client =
            upgrade.ok_or_else(|| failed(&io::Error::other("it switched protocols unasked")))?;
        let scrubber = Scrubber::new(Arc::clone(patterns), Search::Secrets);
        let server = hyper::upgrade::on(&mut response);
        let (gateway, destination) = (Arc::clone(gateway), site.destination.clone());
        tokio::spawn(async move {
            let relay = websocket::relay(client, server, scrubber);
            gateway
                .host_decisions
                .until_denied(&destination, relay)
                .await;
        });
        ask_for_websocket(response.headers_mut());
    }
    let may_know_a_secret = !site.secrets().is_empty() || site.own_patterns.is_some();
    if !may_know_a_secret && !has_proxy_login {
        return Ok(response);
    }
    if may_know_a_secret {
        // A session that the secret opened would be as good as the secret.
        response.headers_mut().remove(header::SET_COOKIE);
    }
    let search = search_for(site, dialect, response.headers());
    let masked = masking::mask(response, patterns, search).await;
    let mut response = masked.map_err(|error| failed(&error))?;
    if let Some(token) = token {
        response.extensions_mut().insert(token);
    }
    Ok(response)
}

/// Like [`send`], for a response that goes to the client.
pub(crate) async fn forward(
    gateway: &Arc<Gateway>,
    site: &Site,
    request: Request<Body>,
    dialect: Dialect,
) -> Result<Response<Body>, Unreachable> {
    Ok(send(gateway, site, request, dialect).await?.map(paced))
}

/// Sends a request, and sends it again if it only reads and the host has closed the connection instead of answering.
/// A host may close a connection that was kept just as it is used again.
async fn transmit(
    gateway: &Gateway,
    request: Request<Body>,
) -> Result<Response<Incoming>, legacy::Error> {
    if !request.method().is_safe() || !request.body().is_end_stream() {
        return gateway.client.request(request).await;
    }
    let (head, mut tries) = (request.into_parts().0, 1);
    loop {
        let copy = Request::from_parts(head.clone(), body::full(""));
        match gateway.client.request(copy).await {
            Err(error) if tries < MAX_TRIES && is_closed_early(&error) => tries += 1,
            outcome => return outcome,
        }
    }
}

fn is_closed_early(error: &legacy::Error) -> bool {
    let Some(cause) = error
        .source()
        .and_then(|it| it.downcast_ref::<hyper::Error>())
    else {
        return false;
    };
    let kind = cause
        .source()
        .and_then(|it| it.downcast_ref())
        .map(io::Error::kind);
    cause.is_incomplete_message()
        || cause.is_canceled()
        || matches!(
            kind,
            Some(io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset)
        )
}

/// What to mask in a reply. A field with a token counts only in an API's JSON, since in a file it would be data.
fn search_for(site: &Site, dialect: Dialect, reply: &HeaderMap) -> Search {
    let is_json = reply
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
    // A forge whose token has a name of the user's choice is known only by its dialect.
    let has_api = matches!(site.kind, Kind::Forge(_, Serves::Api | Serves::Everything))
        || dialect == Dialect::Rest;
    if is_json && has_api && !dialect.is_git() {
        Search::SecretsAndTokenFields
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

/// The same body, with one chunk at a time on its way. A client that stops reading then holds no more than that.
fn paced(body: Body) -> Body {
    /// A chunk that gives its turn back once it has been written.
    struct Turn {
        chunk: Bytes,
        _permit: OwnedSemaphorePermit,
    }
    impl AsRef<[u8]> for Turn {
        fn as_ref(&self) -> &[u8] {
            &self.chunk
        }
    }
    if body.is_end_stream() {
        return body;
    }
    let start = (body.into_data_stream(), Arc::new(Semaphore::new(1)));
    body::streamed(stream::unfold(start, |(mut chunks, turn)| async {
        let _permit = Arc::clone(&turn).acquire_owned().await.ok()?;
        let next = chunks.next().await?;
        Some((
            next.map(|chunk| Bytes::from_owner(Turn { chunk, _permit })),
            (chunks, turn),
        ))
    }))
}
