//! Accepts clients, checks their login, and decides by host: refuse, tunnel or intercept.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use std::{env, io, thread};

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_support::message::word;
use hyper::body::Incoming;
use hyper::header::{HeaderValue, PROXY_AUTHENTICATE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional_with_sizes};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::access::Variables;
use crate::admission::admit;
use crate::body::{self, Body};
use crate::caller::Caller;
use crate::context::Gateway;
use crate::exchange::{self, Unreachable};
use crate::net::{Idle, Stream};
use crate::options::Options;
use crate::reply::Dialect;
use crate::site::{Destination, Kind, Site};
use crate::state::{self, State};
use crate::{Error, fleet, intercept, limits, members, shims};

const TUNNEL_BUFFER: usize = 128 << 10;
const TLS_HANDSHAKE: u8 = 0x16;
const TOO_MANY: &[u8] =
    b"HTTP/1.1 503 ai-sandbox: error: the gateway has too many open connections\r\n\
    Connection: close\r\nRetry-After: 1\r\nContent-Length: 0\r\n\r\n";
/// `accept` fails when files or memory run out, which takes a moment to change.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Serves until SIGTERM or SIGINT.
pub fn serve(options: &Options, policy: Policy) -> Result<(), Error> {
    // Other processes of this user can then read neither its memory nor its environment, and it leaves no core dump.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    let state = State::open(&options.state)?;
    let as_text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        (
            name.to_string_lossy().into(),
            value.to_string_lossy().into(),
        )
    };
    let variables: Variables = match &options.secrets_file {
        Some(file) => state::take_variables(file)?,
        None => env::vars_os().map(as_text).collect(),
    };
    let gateway = Arc::new(Gateway::new(options, policy, state, &variables)?);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(thread::available_parallelism().map_or(1, |cores| cores.get().min(4)))
        // The others are for looking up names.
        .max_blocking_threads(limits::JUDGES + 64)
        .enable_all()
        .build()
        .map_err(Error::Start)?;
    let outcome = runtime.block_on(listen(options, gateway));
    runtime.shutdown_background();
    outcome
}

async fn listen(options: &Options, gateway: Arc<Gateway>) -> Result<(), Error> {
    // With a handler for SIGPIPE, a write to a closed connection is only an error.
    let [terminate, interrupt, _pipe] = [
        SignalKind::terminate(),
        SignalKind::interrupt(),
        SignalKind::pipe(),
    ]
    .map(signal);
    let (mut terminate, mut interrupt) = (
        terminate.map_err(Error::Start)?,
        interrupt.map_err(Error::Start)?,
    );
    let listener = bind(&options.listen).await?;
    let address = match listener.local_addr().map_err(Error::Start)? {
        any if any.ip().is_unspecified() => SocketAddr::new(Ipv4Addr::LOCALHOST.into(), any.port()),
        address => address,
    };
    match &options.fleet {
        Some(address) => _ = tokio::spawn(answer_probes(bind(address).await?)),
        None => shims::listen(Arc::clone(&gateway), Caller::Only(options.name.clone()))?,
    }
    gateway.state.publish(
        &options.advertise.clone().unwrap_or(address.to_string()),
        gateway.logins.password(),
        &gateway
            .authority
            .bundle(&gateway.sites.allowlist.certificates),
        &gateway.sites,
    )?;
    let places = Arc::new(Semaphore::new(connection_limit()));
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = terminate.recv() => return Ok(()),
            _ = interrupt.recv() => return Ok(()),
        };
        match (accepted, Arc::clone(&places).try_acquire_owned()) {
            (Ok((stream, _)), Ok(place)) => {
                // The host's side times out first, so that the client can be told.
                let stream = Idle::new(stream, gateway.idle + Duration::from_secs(2), Some(place));
                let gateway = Arc::clone(&gateway);
                tokio::spawn(http(stream, move |request| {
                    proxy(Arc::clone(&gateway), request)
                }));
            }
            (Ok((stream, _)), Err(_)) => _ = tokio::spawn(turn_away(stream)),
            (Err(_), _) => sleep(ACCEPT_PAUSE).await,
        }
    }
}

async fn bind(address: &str) -> Result<TcpListener, Error> {
    TcpListener::bind(address)
        .await
        .map_err(|source| Error::Listen {
            address: word(address),
            source,
        })
}

/// The cluster probes this port. So does each pod, which must fail to reach it.
async fn answer_probes(listener: TcpListener) {
    let running = |_| async { Dialect::Text.reply(StatusCode::OK, "running") };
    loop {
        match listener.accept().await {
            Ok((stream, _)) => _ = tokio::spawn(http(stream, running)),
            Err(_) => sleep(ACCEPT_PAUSE).await,
        }
    }
}

/// Raises the limit on open files as far as it goes. A client can need two.
fn connection_limit() -> usize {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    );
    let files = getrlimit(Resource::Nofile)
        .current
        .and_then(|files| usize::try_from(files).ok());
    files.map_or(limits::CONNECTIONS, |files| {
        (files.saturating_sub(128) / 2).clamp(1, limits::CONNECTIONS)
    })
}

/// Answers a client for which there is no room, whatever it sends.
async fn turn_away(mut stream: TcpStream) {
    let exchange = async {
        // Go's client drops an answer that comes before its request.
        stream.peek(&mut [0]).await?;
        stream.write_all(TOO_MANY).await?;
        stream.shutdown().await?;
        // Closing with unread input would reset the connection, and lose the answer.
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = timeout(Duration::from_secs(1), exchange).await;
}

/// Serves HTTP/1.1 on one connection. hyper itself answers a head that is malformed, or far too large.
async fn http<F>(stream: impl Stream + 'static, answer: impl Fn(Request<Incoming>) -> F)
where
    F: Future<Output = Response<Body>>,
{
    let service = service_fn(|request: Request<Incoming>| {
        let headers = request
            .headers()
            .iter()
            .map(|(name, value)| name.as_str().len() + value.len());
        let response = (headers.sum::<usize>() <= limits::HEAD).then(|| answer(request));
        async {
            Ok::<_, Infallible>(match response {
                Some(response) => response.await,
                None => Dialect::Text.reply(
                    StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
                    "ai-sandbox: blocked: its headers are over 64 KiB",
                ),
            })
        }
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(limits::HEAD_TIME)
        .max_buf_size(limits::HEAD);
    builder.preserve_header_case(true).title_case_headers(true);
    let _ = builder
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades()
        .await;
}

/// Answers a request that is made to the proxy itself.
async fn proxy(gateway: Arc<Gateway>, mut request: Request<Incoming>) -> Response<Body> {
    let is_connect = request.method() == Method::CONNECT;
    let scheme = request.uri().scheme_str();
    let Some(authority) = request
        .uri()
        .authority()
        .filter(|_| is_connect || scheme == Some("http") || scheme == Some("https"))
    else {
        return Dialect::Text.reply(
            StatusCode::BAD_REQUEST,
            "ai-sandbox: error: this is a proxy; use it through HTTPS_PROXY",
        );
    };
    let caller = match gateway.logins.caller(request.headers()) {
        Ok(caller) => caller,
        Err(missing) => {
            let message = format!("ai-sandbox: blocked: the gateway needs {missing}");
            let mut response =
                Dialect::Text.reply(StatusCode::PROXY_AUTHENTICATION_REQUIRED, &message);
            response.headers_mut().insert(
                PROXY_AUTHENTICATE,
                HeaderValue::from_static("Basic realm=\"ai-sandbox\""),
            );
            return response;
        }
    };
    let destination = Destination::of(authority, if scheme == Some("http") { 80 } else { 443 });
    if caller.member().is_some() && destination.name == fleet::HOST {
        return members::answer(gateway, caller, request).await;
    }
    let mut site = match admit(&gateway, &caller, &destination) {
        Ok(site) => site,
        Err(refusal) => return Dialect::Text.reply(StatusCode::FORBIDDEN, &refusal.to_string()),
    };
    // Some clients, such as axios, leave TLS to the proxy.
    site.is_tls = scheme == Some("https");
    match (is_connect, site.kind) {
        (false, Kind::Unguarded) => {
            let sent = exchange::send(&gateway, &site, request.map(body::incoming), false).await;
            return sent.unwrap_or_else(|error| error.reply(&gateway, &caller, Dialect::Text));
        }
        (false, _) => return intercept::answer(gateway, caller, Arc::new(site), request).await,
        (true, Kind::Unguarded) => match gateway.dialer.open(&destination, false).await {
            Ok(host) => keep_open(
                gateway,
                destination,
                tunnel(hyper::upgrade::on(&mut request), host),
            ),
            Err(error) => {
                return Unreachable::new(&destination, &error).reply(
                    &gateway,
                    &caller,
                    Dialect::Text,
                );
            }
        },
        (true, _) => keep_open(
            Arc::clone(&gateway),
            destination,
            pose_as(gateway, caller, site, hyper::upgrade::on(&mut request)),
        ),
    }
    Response::new(body::full(""))
}

fn keep_open(
    gateway: Arc<Gateway>,
    destination: Destination,
    connection: impl Future + Send + 'static,
) {
    tokio::spawn(async move {
        gateway
            .decisions
            .until_denied(&destination, connection)
            .await
    });
}

async fn tunnel(client: OnUpgrade, mut host: Box<dyn Stream>) -> io::Result<(u64, u64)> {
    let mut client = TokioIo::new(client.await.map_err(io::Error::other)?);
    copy_bidirectional_with_sizes(&mut client, &mut host, TUNNEL_BUFFER, TUNNEL_BUFFER).await
}

/// Serves a tunnel in the host's place. Its requests are judged with or without TLS.
async fn pose_as(
    gateway: Arc<Gateway>,
    caller: Caller,
    mut site: Site,
    client: OnUpgrade,
) -> io::Result<()> {
    let open = async {
        let mut client =
            BufReader::with_capacity(1, TokioIo::new(client.await.map_err(io::Error::other)?));
        site.is_tls = client.fill_buf().await? == [TLS_HANDSHAKE];
        if !site.is_tls {
            return Ok(Box::new(client) as Box<dyn Stream>);
        }
        let name = &site.destination.name;
        let config = gateway.authority.server(name).map_err(io::Error::other)?;
        let client = TlsAcceptor::from(config).accept(client).await?;
        match client.get_ref().1.server_name() {
            Some(asked) if asked.trim_end_matches('.') != name => {
                Err(io::Error::other("TLS names another host"))
            }
            _ => Ok(Box::new(client)),
        }
    };
    let stream = timeout(limits::HEAD_TIME, open).await??;
    let site = Arc::new(site);
    http(stream, |request| {
        intercept::answer(
            Arc::clone(&gateway),
            caller.clone(),
            Arc::clone(&site),
            request,
        )
    })
    .await;
    Ok(())
}
