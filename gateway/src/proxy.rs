//! Answers a request to the proxy itself: checks its login, and by its host refuses, tunnels or intercepts it.

use std::io;
use std::sync::Arc;

use ai_sandbox_decisions::Finding;
use ai_sandbox_decisions::rules::WRONG_LOGIN;
use ai_sandbox_denylist::{Action, Class};
use ai_sandbox_evaluate::Unknown;
use hyper::body::Incoming;
use hyper::header::{HeaderValue, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION};
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::admission::admit;
use crate::body::{self, Body};
use crate::caller::Caller;
use crate::context::Gateway;
use crate::exchange::{self, Unreachable};
use crate::net::{CHUNK, Stream, tunnel};
use crate::reply::Dialect;
use crate::site::{Destination, Kind, Site, Transport};
use crate::{attempt, fleet, http, intercept, limits, members};

/// The first byte of a TLS connection.
const TLS_HANDSHAKE: u8 = 0x16;

pub(crate) async fn answer(gateway: Arc<Gateway>, request: Request<Incoming>) -> Response<Body> {
    let routed = route(Arc::clone(&gateway), request);
    gateway.journal.with_entries_written(routed).await
}

async fn route(gateway: Arc<Gateway>, request: Request<Incoming>) -> Response<Body> {
    let Some(destination) = destination_of(&request) else {
        let message = "ai-sandbox: error: this is a proxy; use it through HTTPS_PROXY";
        return Dialect::Text.reply(StatusCode::BAD_REQUEST, message);
    };
    let caller = match gateway.logins.caller(request.headers()) {
        Ok(caller) => caller,
        Err(missing) => return ask_for_login(&gateway, &request, &destination, missing),
    };
    if let Some(refusal) = refuse_large_head(&gateway, &caller, &request, &destination) {
        return refusal;
    }
    if caller.member().is_some() && destination.name == fleet::HOST {
        return members::answer(gateway, caller, request).await;
    }
    let mut site = match admit(&gateway, &caller, &destination) {
        Ok(site) => site,
        Err(refusal) => return Dialect::Text.reply(StatusCode::FORBIDDEN, &refusal.to_string()),
    };
    if request.method() == Method::CONNECT {
        return connect(gateway, caller, site, hyper::upgrade::on(request)).await;
    }
    // Some clients, such as axios, leave TLS to the proxy.
    site.transport = Transport::of(request.uri());
    if site.kind != Kind::Unguarded {
        return intercept::answer(gateway, caller, Arc::new(site), request.map(body::incoming))
            .await;
    }
    let sent = exchange::forward(&gateway, &site, request.map(body::incoming), Dialect::Text).await;
    sent.unwrap_or_else(|error| error.reply(&gateway, &caller, Dialect::Text))
}

/// Where a request is to go, or `None` if it is not in a form for a proxy.
fn destination_of(request: &Request<Incoming>) -> Option<Destination> {
    let default_port = match request.uri().scheme_str() {
        Some("http") => 80,
        Some("https") => 443,
        _ if request.method() == Method::CONNECT => 443,
        _ => return None,
    };
    Some(Destination::of(request.uri().authority()?, default_port))
}

/// Many clients send their login only once they are asked for it, so only a wrong one is logged.
fn ask_for_login(
    gateway: &Gateway,
    request: &Request<Incoming>,
    destination: &Destination,
    missing: &str,
) -> Response<Body> {
    let reason = format!("the gateway needs {missing}");
    let message = format!("ai-sandbox: blocked: {reason}");
    if request.headers().contains_key(PROXY_AUTHORIZATION) {
        let finding = Finding::new(WRONG_LOGIN, Class::Guard, Action::Block, reason, "");
        let nobody = Caller::Only(None);
        gateway.journal.record_host(&nobody, &finding, destination);
    }
    let mut response = Dialect::Text.reply(StatusCode::PROXY_AUTHENTICATION_REQUIRED, &message);
    let challenge = HeaderValue::from_static("Basic realm=\"ai-sandbox\"");
    response.headers_mut().insert(PROXY_AUTHENTICATE, challenge);
    response
}

/// The refusal of a request whose headers are over the limit.
fn refuse_large_head(
    gateway: &Gateway,
    caller: &Caller,
    request: &Request<Incoming>,
    destination: &Destination,
) -> Option<Response<Body>> {
    let headers = request.headers().iter();
    let size: usize = headers
        .map(|(name, value)| name.as_str().len() + value.len())
        .sum();
    if size <= limits::HEAD {
        return None;
    }
    let finding = attempt::unreadable(Unknown::Unknowable("its headers are over 64 KiB"));
    gateway.journal.record_host(caller, &finding, destination);
    let status = StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE;
    Some(Dialect::Text.reply(status, &finding.to_string()))
}

/// Answers a CONNECT.
async fn connect(
    gateway: Arc<Gateway>,
    caller: Caller,
    site: Site,
    client: OnUpgrade,
) -> Response<Body> {
    let host = match open_if_unguarded(&gateway, &site).await {
        Ok(host) => host,
        Err(unreachable) => return unreachable.reply(&gateway, &caller, Dialect::Text),
    };
    tokio::spawn(async move {
        if let Ok(client) = client.await {
            join(&gateway, caller, site, TokioIo::new(client), host).await;
        }
    });
    Response::new(body::full(""))
}

/// Serves a client that has connected to the address of a name, and so knows of no proxy. A refusal only closes it.
pub(crate) async fn serve_direct(
    gateway: &Arc<Gateway>,
    caller: Caller,
    destination: &Destination,
    client: impl Stream + 'static,
) {
    let Ok(site) = admit(gateway, &caller, destination) else {
        return;
    };
    match open_if_unguarded(gateway, &site).await {
        Ok(host) => join(gateway, caller, site, client, host).await,
        Err(unreachable) => _ = unreachable.reply(gateway, &caller, Dialect::Text),
    }
}

async fn open_if_unguarded(
    gateway: &Gateway,
    site: &Site,
) -> Result<Option<Box<dyn Stream>>, Unreachable> {
    if site.kind != Kind::Unguarded {
        return Ok(None);
    }
    let opened = gateway
        .dialer
        .open(&site.destination, Transport::Plain)
        .await;
    opened
        .map(Some)
        .map_err(|error| Unreachable::new(&site.destination, &error))
}

/// Joins a client to its `host`, or serves it in the host's place, until the connection ends or the host is denied.
async fn join(
    gateway: &Arc<Gateway>,
    caller: Caller,
    site: Site,
    client: impl Stream + 'static,
    host: Option<Box<dyn Stream>>,
) {
    let destination = site.destination.clone();
    let connection = async {
        match host {
            Some(host) => tunnel(client, host).await,
            None => Box::pin(pose_as(gateway, caller, site, client)).await,
        }
    };
    gateway
        .host_decisions
        .until_denied(&destination, connection)
        .await;
}

/// Serves a tunnel in the host's place. Its requests are judged with or without TLS.
async fn pose_as(
    gateway: &Arc<Gateway>,
    caller: Caller,
    mut site: Site,
    client: impl Stream + 'static,
) -> io::Result<()> {
    let open = async {
        let mut client = BufReader::with_capacity(1, client);
        if client.fill_buf().await? != [TLS_HANDSHAKE] {
            site.transport = Transport::Plain;
            return Ok(Box::new(client) as Box<dyn Stream>);
        }
        site.transport = Transport::Tls;
        let name = &site.destination.name;
        let config = gateway.authority.server(name).map_err(io::Error::other)?;
        let mut client = TlsAcceptor::from(config).accept(client).await?;
        // Room for one chunk, and for the line before it.
        client.get_mut().1.set_buffer_limit(Some(CHUNK + 1024));
        match client.get_ref().1.server_name() {
            Some(asked) if asked.trim_end_matches('.') != name => {
                Err(io::Error::other("TLS names another host"))
            }
            _ => Ok(Box::new(client)),
        }
    };
    let stream = timeout(limits::HEAD_TIME, open).await??;
    let site = Arc::new(site);
    let answer = |request| {
        let (caller, site) = (caller.clone(), Arc::clone(&site));
        gateway.journal.with_entries_written(async move {
            match refuse_large_head(gateway, &caller, &request, &site.destination) {
                Some(refusal) => refusal,
                None => {
                    intercept::answer(
                        Arc::clone(gateway),
                        caller,
                        site,
                        request.map(body::incoming),
                    )
                    .await
                }
            }
        })
    };
    http::serve(stream, answer).await;
    Ok(())
}
