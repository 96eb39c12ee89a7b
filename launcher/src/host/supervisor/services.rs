//! The supervisor's side of the link: what it grants to the first process, and what it orders it to do.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::future::pending;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use ai_sandbox_gateway::Embedded;
use ai_sandbox_gateway::access::Variables;
use ai_sandbox_gateway::state::add_git_setting;
use ai_sandbox_support::quote::escape;
use serde::de::DeserializeOwned;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::console::Consoles;
use super::relay::{Captured, capture};
use crate::config::values::Network;
use crate::config::{Config, Publication};
use crate::inside::CloneState;
use crate::link::messages::{Call, Command, Order, Preparation, Reply, Streams};
use crate::link::{Driver, Link, Mode, OPENED, Stream, frames, loopback};
use crate::{LaunchError, Result, warn};

/// How long the first process has for an order, or to say what a stream is for.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long an engine may take to start the first process.
const START_TIME: Duration = Duration::from_secs(300);
/// How long the work in the sandbox may take to look at or to store.
const SAVE_TIME: Duration = Duration::from_secs(300);
/// How long a clone may take to make.
const CLONE_TIME: Duration = Duration::from_secs(3600);
/// This pause keeps a first process that always replies at once from causing a busy loop.
const PAUSE: Duration = Duration::from_millis(100);
/// The streams that connections to published ports leave free for commands and orders.
const RESERVE: usize = 64;
pub(super) const NO_TERMINAL: Streams = Streams {
    terminal: None,
    is_merged: false,
};

pub(super) struct Services {
    pub runtime: Handle,
    pub link: Link,
    pub gateway: Embedded,
    pub consoles: Consoles,
    has_proxy: bool,
    network: Network,
    ports: Mutex<Ports>,
    /// The permits for connections to published ports.
    visitors: Arc<Semaphore>,
    /// It is known once the sandbox is ready.
    pub setting: OnceLock<Setting>,
}

/// What every command in a sandbox starts with.
pub(super) struct Setting {
    pub folder: PathBuf,
    /// The variables that the user's own replace.
    pub defaults: Variables,
    /// The address of the proxy inside.
    pub proxy: String,
    /// The settings of git's that have to outrank the repository's own.
    pub git_overrides: Vec<(&'static str, &'static str)>,
}

#[derive(Default)]
struct Ports {
    published: Vec<Publication>,
    /// The ports of the host's loopback that the sandbox may reach.
    granted: BTreeSet<u16>,
}

impl Services {
    pub fn new(config: &Config, gateway: Embedded, runtime: Handle) -> (Arc<Self>, Driver) {
        let (link, driver) = Link::new();
        let services = Self {
            runtime,
            link,
            gateway,
            consoles: Consoles::default(),
            has_proxy: config.has_proxy(),
            network: config.network,
            ports: Mutex::default(),
            visitors: Arc::new(Semaphore::new(OPENED - RESERVE)),
            setting: OnceLock::new(),
        };
        (services.into(), driver)
    }

    fn ports(&self) -> MutexGuard<'_, Ports> {
        self.ports.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs the link, and calls `on_close` if it ends by itself.
    pub fn drive(
        self: &Arc<Self>,
        driver: Driver,
        transport: UnixStream,
        on_close: impl FnOnce() + Send + 'static,
    ) -> JoinHandle<()> {
        let services = Arc::clone(self);
        self.runtime.spawn(async move {
            let accept = |stream| _ = tokio::spawn(Arc::clone(&services).answer(stream));
            let transport = transport
                .set_nonblocking(true)
                .and_then(|()| tokio::net::UnixStream::from_std(transport));
            if let Ok(transport) = transport {
                driver.run(transport, Mode::Client, accept).await;
            }
            on_close();
        })
    }

    /// Serves a stream that the first process has opened, if what it asks for has been granted.
    async fn answer(self: Arc<Self>, mut stream: Stream) -> io::Result<()> {
        let call = timeout(PATIENCE, frames::receive(&mut stream)).await??;
        let is_granted = |port| self.ports().granted.contains(&port);
        match call {
            Call::Shim => self.gateway.serve_shim(stream).await,
            Call::Proxy if self.has_proxy => self.gateway.serve_client(stream).await,
            Call::HostPort(port) if is_granted(port) => {
                stream.join(loopback::dial(port).await?).await?
            }
            Call::Resolve(name) if self.network == Network::Allowlist => {
                let ports = self.gateway.ports_of(&name).await;
                frames::send(&mut stream, &Reply(Ok(ports))).await?;
            }
            Call::Direct(name, port) if self.network == Network::Allowlist => {
                self.gateway.serve_direct(&name, port, stream).await;
            }
            Call::Proxy | Call::HostPort(_) | Call::Resolve(_) | Call::Direct(..) => {}
        }
        Ok(())
    }

    /// Gives an order, and waits for its reply. The outer error is the link's, and the inner one the first process's.
    fn order<T: DeserializeOwned>(
        &self,
        order: &Order,
        patience: Duration,
    ) -> io::Result<Result<T, String>> {
        self.runtime
            .block_on(async { timeout(patience, ask(&self.link, order)).await? })
    }

    /// Has the first process test the sandbox and get it ready. Returns the port of the proxy.
    pub fn prepare(&self, preparation: Preparation) -> Result<u16> {
        let reply = self.order(&Order::Prepare(preparation), START_TIME);
        let reply = reply.map_err(|_| LaunchError::Lost)?;
        reply.map_err(|why| LaunchError::Supervisor(ai_sandbox_support::message::line(why)))
    }

    /// Whether the first process says that it is the only one.
    pub fn is_idle(&self) -> bool {
        matches!(self.order(&Order::IsIdle, PATIENCE), Ok(Ok(true)))
    }

    pub fn when_idle(&self, then: impl FnOnce() + Send + 'static) {
        let link = self.link.clone();
        self.runtime.spawn(async move {
            sleep(PAUSE).await;
            if ask::<()>(&link, &Order::AwaitIdle).await.is_ok() {
                then();
            }
        });
    }

    /// Asks the processes to end. The end of the link makes sure of it.
    pub fn end_all(&self) {
        let _ = self.order::<()>(&Order::EndAll, PATIENCE);
    }

    /// The order that runs `enter` with these arguments, and with the `given` variables too. `None` until the sandbox is ready.
    pub fn command(
        &self,
        arguments: Vec<OsString>,
        given: Variables,
        streams: Streams,
    ) -> Option<Command> {
        let setting = self.setting.get()?;
        let mut variables = setting.defaults.clone();
        variables.extend(given);
        if self.has_proxy {
            self.gateway.add_variables(&setting.proxy, &mut variables);
        }
        for (key, value) in &setting.git_overrides {
            add_git_setting(&mut variables, key, value);
        }
        let folder = setting.folder.clone().into();
        Some(Command {
            arguments,
            variables,
            folder,
            streams,
        })
    }

    pub fn own_command(&self, arguments: Vec<OsString>) -> Option<Command> {
        self.command(arguments, Variables::new(), NO_TERMINAL)
    }

    /// Has the work in each worktree outside these folders put on a ref.
    pub fn keep_worktrees_outside(&self, folders: impl Iterator<Item = PathBuf>) {
        let arguments =
            folders.flat_map(|folder| ["--keep-worktrees-outside".into(), folder.into()]);
        let Some(command) = self.own_command(arguments.collect()) else {
            return;
        };
        if let Err(error) = self.run_quietly(command, SAVE_TIME) {
            warn(
                "the work in a worktree that only the sandbox had may be lost",
                error,
            );
        }
    }

    /// Runs the command that makes the clone, or brings it up to date.
    pub fn prepare_clone(&self, command: Command) -> Result<()> {
        match self.run_quietly(command, CLONE_TIME) {
            Ok(Captured {
                status: Some(0), ..
            }) => Ok(()),
            Ok(Captured {
                status: Some(_), ..
            }) => Err(LaunchError::Unusable(
                "the clone is not ready, so the command was not started",
            )),
            _ => Err(LaunchError::Lost),
        }
    }

    /// What the guest says of the clone. If it says nothing, the clone may hold anything.
    pub fn clone_state(&self) -> CloneState {
        let command = self.own_command(vec!["--describe-clone".into()]);
        let captured = command.and_then(|command| self.run_quietly(command, SAVE_TIME).ok());
        serde_json::from_slice(&captured.unwrap_or_default().stdout).unwrap_or_default()
    }

    /// Runs one of our own commands, and passes on what it writes to stderr.
    fn run_quietly(&self, command: Command, patience: Duration) -> io::Result<Captured> {
        let running = async { timeout(patience, capture(&self.link, command)).await? };
        let captured = self.runtime.block_on(running)?;
        for text in String::from_utf8_lossy(&captured.stderr).lines() {
            let _ = writeln!(io::stderr(), "{}", escape(text));
        }
        Ok(captured)
    }

    pub fn publish(&self, publication: Publication) -> Result<()> {
        let Publication { outside, inside } = publication;
        let failed = |why: String| LaunchError::Port {
            option: "-p",
            port: outside,
            why,
        };
        self.check_ports().map_err(failed)?;
        if self.ports().published.contains(&publication) {
            return Ok(());
        }
        if self.ports().granted.contains(&outside) {
            return Err(failed(BOTH_WAYS.to_owned()));
        }
        let listeners = self.runtime.block_on(loopback::listen(outside));
        for listener in listeners
            .map_err(|error| failed(format!("cannot listen on this machine's loopback: {error}")))?
        {
            self.runtime.spawn(lead_inside(
                listener,
                inside,
                self.link.clone(),
                Arc::clone(&self.visitors),
            ));
        }
        self.ports().published.push(publication);
        Ok(())
    }

    /// Publishes a port whenever something inside listens on it and it is free here, as a sign-in does for a moment.
    pub fn publish_while_open(&self, port: u16) {
        if self.check_ports().is_err() || self.ports().granted.contains(&port) {
            return;
        }
        let (link, visitors) = (self.link.clone(), Arc::clone(&self.visitors));
        self.runtime.spawn(async move {
            while ask::<()>(&link, &Order::AwaitOpen(port)).await.is_ok() {
                let mut serving = JoinSet::new();
                let serve = async {
                    for listener in listen_once_free(port).await {
                        serving.spawn(lead_inside(
                            listener,
                            port,
                            link.clone(),
                            Arc::clone(&visitors),
                        ));
                    }
                    pending().await
                };
                let closed = Order::AwaitClosed(port);
                tokio::select! {
                    () = serve => {}
                    _ = ask::<()>(&link, &closed) => {}
                }
                serving.shutdown().await;
                sleep(PAUSE).await;
            }
        });
    }

    pub fn forward_host_port(&self, port: u16) -> Result<()> {
        let failed = |why: String| LaunchError::Port {
            option: "--host-port",
            port,
            why,
        };
        self.check_ports().map_err(failed)?;
        if self.ports().published.iter().any(|own| own.outside == port) {
            return Err(failed(BOTH_WAYS.to_owned()));
        }
        if !self.ports().granted.insert(port) {
            return Ok(());
        }
        let reply = self
            .order(&Order::Listen(port), PATIENCE)
            .unwrap_or_else(|error| Err(error.to_string()));
        reply.map_err(|why| {
            self.ports().granted.remove(&port);
            failed(format!("cannot listen on the sandbox's loopback: {why}"))
        })
    }

    fn check_ports(&self) -> Result<(), String> {
        match self.network {
            Network::Host => {
                Err("with --network host, the sandbox has this machine's ports already".to_owned())
            }
            _ => Ok(()),
        }
    }
}

const BOTH_WAYS: &str = "one port of this machine cannot be both published and a host port";

async fn ask<T: DeserializeOwned>(link: &Link, order: &Order) -> io::Result<Result<T, String>> {
    let mut stream = link.open(order).await?;
    Ok(frames::receive::<Reply<T>>(&mut stream).await?.0)
}

/// Listens on a port of this machine's loopback, as soon as whatever has it lets go.
async fn listen_once_free(port: u16) -> Vec<TcpListener> {
    loop {
        match loopback::listen(port).await {
            Ok(listeners) => return listeners,
            Err(_) => sleep(PAUSE).await,
        }
    }
}

/// Joins each connection to a published port to the port inside.
async fn lead_inside(
    listener: TcpListener,
    port: u16,
    link: Link,
    visitors: Arc<Semaphore>,
) -> io::Result<()> {
    while let Ok(permit) = Arc::clone(&visitors).acquire_owned().await {
        let connection = loopback::accept(&listener).await;
        let stream = link.open(&Order::Dial(port)).await?;
        tokio::spawn(async move {
            let _ = stream.join(connection).await;
            drop(permit);
        });
    }
    Ok(())
}
