//! Starts the gateway, and accepts its clients.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use ai_sandbox_decisions::log::{Origin, new_run};
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_support::host::hide_memory;
use ai_sandbox_support::message::word;
use ai_sandbox_support::sys::use_built_in_resolver;
use hyper::StatusCode;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use crate::access::{Scope, Variables};
use crate::caller::{Caller, Logins, random_password};
use crate::context::{Gateway, Settings};
use crate::journal::Echo;
use crate::net::{Idle, Stream};
use crate::options::Options;
use crate::reply::Dialect;
use crate::state::State;
use crate::tls::Authority;
use crate::{Error, http, limits, proxy, shims};

const TOO_MANY: &[u8] =
    b"HTTP/1.1 503 ai-sandbox: error: the gateway has too many open connections\r\n\
    Connection: close\r\nRetry-After: 1\r\nContent-Length: 0\r\n\r\n";
/// `accept` fails when files or memory run out, which takes a moment to change.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Serves until SIGTERM or SIGINT.
pub fn serve(options: &Options, policy: Policy) -> Result<(), Error> {
    hide_memory();
    let state = State::open(&options.state)?;
    let text = |raw: OsString| raw.to_string_lossy().into_owned();
    let variables = env::vars_os().map(|(name, value)| (text(name), text(value)));
    let variables = Variables::from_iter(variables);
    let mut allowlist = options.access.check(&variables)?;
    allowlist.repositories = options.repositories.clone();
    let mut password = None;
    if options.fleet.is_none() && !allowlist.secrets.is_empty() {
        password = Some(state.remembered("password", random_password)?);
    }
    let name = options.name.clone();
    let settings = Settings {
        echo: Echo::Stdout,
        allowlist,
        scope: Scope::Allowlist,
        policy,
        variables: &variables,
        upstream: options.access.upstream_proxy.as_deref(),
        idle: Duration::from_secs(options.idle_timeout.into()),
        logins: match options.fleet {
            Some(_) => Logins::Fleet,
            None => Logins::Single { name, password },
        },
        key: state.remembered("ca.key", Authority::new_key)?,
    };
    let gateway = Arc::new(Gateway::new(settings, state)?);
    let project = options
        .repositories
        .iter()
        .flatten()
        .chain(&options.name)
        .next();
    let project = project
        .cloned()
        .unwrap_or_else(|| options.state.display().to_string());
    gateway
        .journal
        .set_origin(Origin::here(&project, &new_run()));
    let runtime = runtime()?;
    let outcome = runtime.block_on(listen(options, gateway));
    runtime.shutdown_background();
    outcome
}

/// A runtime that a gateway can work on.
pub fn runtime() -> Result<Runtime, Error> {
    use_built_in_resolver();
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(thread::available_parallelism().map_or(1, |cores| cores.get().min(4)))
        // The others are for looking up names.
        .max_blocking_threads(limits::JUDGES + 64)
        .enable_all()
        .build()
        .map_err(Error::Start)
}

/// Answers the requests of one client of the proxy. `permit` is its place among the open connections.
pub(crate) async fn serve_client(
    gateway: Arc<Gateway>,
    stream: impl Stream + 'static,
    permit: Option<OwnedSemaphorePermit>,
) {
    // The host's side times out first, so that the client can be told.
    let stream = Idle::new(stream, gateway.idle + Duration::from_secs(2), permit);
    let answer = move |request| proxy::answer(Arc::clone(&gateway), request);
    http::serve(stream, answer).await;
}

async fn listen(options: &Options, gateway: Arc<Gateway>) -> Result<(), Error> {
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::Start)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::Start)?;
    // With a handler for SIGPIPE, a write to a closed connection is only an error.
    let _pipe = signal(SignalKind::pipe());
    let listener = bind(&options.listen).await?;
    let address = match listener.local_addr().map_err(Error::Start)? {
        any if any.ip().is_unspecified() => SocketAddr::new(Ipv4Addr::LOCALHOST.into(), any.port()),
        address => address,
    };
    match &options.fleet {
        Some(address) => _ = tokio::spawn(answer_probes(bind(address).await?)),
        None => shims::listen(Arc::clone(&gateway), Caller::Only(options.name.clone()))?,
    }
    let address = options.advertise.clone().unwrap_or(address.to_string());
    let (state, sites) = (&gateway.state, &gateway.sites);
    let certificates = gateway.authority.bundle(&sites.allowlist.certificates);
    state.publish(&address, gateway.logins.password(), &certificates, sites)?;
    tokio::select! {
        () = accept(listener, Arc::clone(&gateway)) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    gateway.journal.flush().await;
    Ok(())
}

async fn accept(listener: TcpListener, gateway: Arc<Gateway>) {
    let connections = Arc::new(Semaphore::new(connection_limit()));
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let Ok(permit) = Arc::clone(&connections).try_acquire_owned() else {
            tokio::spawn(turn_away(stream));
            continue;
        };
        let _ = stream.set_nodelay(true);
        tokio::spawn(serve_client(Arc::clone(&gateway), stream, Some(permit)));
    }
}

async fn bind(address: &str) -> Result<TcpListener, Error> {
    let (bound, address) = (TcpListener::bind(address).await, word(address));
    bound.map_err(|source| Error::Listen { address, source })
}

/// The cluster probes this port. So does each pod, which must fail to reach it.
async fn answer_probes(listener: TcpListener) {
    let running = |_| async { Dialect::Text.reply(StatusCode::OK, "running") };
    loop {
        match listener.accept().await {
            Ok((stream, _)) => _ = tokio::spawn(http::serve(stream, running)),
            Err(_) => sleep(ACCEPT_PAUSE).await,
        }
    }
}

/// Raises the limit on open files as far as it goes. A client can need two.
pub(crate) fn connection_limit() -> usize {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let files = usize::try_from(files).unwrap_or(usize::MAX);
    (files.saturating_sub(128) / 2).clamp(1, limits::CONNECTIONS)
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
