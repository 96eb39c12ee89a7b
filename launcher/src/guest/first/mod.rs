//! A sandbox's first process. It listens for the proxy, for names, for the shims and the host's ports, starts commands, and ends the
//! sandbox when the link closes. Its standard streams are the link.

mod children;
mod command;
#[cfg(target_os = "linux")]
mod confine;
#[cfg(target_os = "linux")]
mod filter;
mod forward;
mod home;
mod names;
mod settings;

use std::fmt::Display;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use ai_sandbox_decisions::channel;
use ai_sandbox_support::At;
use ai_sandbox_support::host::hide_memory;
use serde::Serialize;
use tokio::net::unix::pipe;
use tokio::net::{TcpListener, UnixListener};

use self::children::Children;
use self::forward::{forward, forward_shims};
pub(crate) use self::names::answer_query;
use super::{boundary, client, sign_in};
use crate::config::values::{User, Value};
use crate::inside::SOCKET_FOLDER;
use crate::link::messages::{Call, Order, Preparation, Reply};
use crate::link::{Link, Mode, Stream, frames, loopback};
use crate::{LaunchError, Result};

#[derive(Debug, clap::Args)]
pub struct FirstProcess {
    /// The folder to make the root. With it, this process confines itself, which an engine does otherwise
    #[arg(long)]
    root: Option<PathBuf>,
    /// The user to become, if this starts as root
    #[arg(long, value_parser = User::parse, requires = "root")]
    user: Option<User>,
    /// Filter the system calls as a native sandbox does, since the engine may not
    #[arg(long, conflicts_with = "root")]
    filter: bool,
}

/// Serves until the link closes. The kernel then ends every other process of the sandbox.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn first_process(args: &FirstProcess) -> Result<()> {
    #[cfg(target_os = "linux")]
    if let Some(root) = &args.root {
        confine::within(root, args.user)?;
    } else if args.filter {
        filter::install(false).at("filter the system calls of", "the sandbox")?;
    }
    // The agent is the same user, and could otherwise take over the link.
    hide_memory();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let served = runtime
        .enable_all()
        .build()
        .and_then(|it| it.block_on(serve()));
    Ok(served.at("serve", "the link")?)
}

async fn serve() -> io::Result<()> {
    let input = pipe::Receiver::from_owned_fd_unchecked(nonblocking(io::stdin())?)?;
    let output = pipe::Sender::from_owned_fd_unchecked(nonblocking(io::stdout())?)?;
    let ((link, driver), children) = (Link::new(), Children::start()?);
    let accept = |stream| _ = tokio::spawn(obey(stream, link.clone(), children.clone()));
    let transport = tokio::io::join(input, output);
    driver.run(transport, Mode::Server, accept).await;
    Ok(())
}

/// A copy of a descriptor, in the mode that tokio needs.
fn nonblocking(file: impl AsFd) -> io::Result<OwnedFd> {
    rustix::io::ioctl_fionbio(&file, true)?;
    file.as_fd().try_clone_to_owned()
}

async fn obey(mut stream: Stream, link: Link, children: Children) -> io::Result<()> {
    match frames::receive(&mut stream).await? {
        Order::Prepare(preparation) => reply(stream, prepare(&preparation, link).await).await,
        Order::Run(command) => command::run(&command, &children, stream).await,
        Order::Dial(port) => stream.join(loopback::dial(port).await?).await,
        Order::Listen(port) => {
            let listen = |listeners: Vec<TcpListener>| {
                for listener in listeners {
                    tokio::spawn(forward(listener, Call::HostPort(port), link.clone()));
                }
            };
            reply(stream, loopback::listen(port).await.map(listen)).await
        }
        Order::AwaitOpen(port) => {
            loopback::await_state(port, true).await;
            reply(stream, io::Result::Ok(())).await
        }
        Order::AwaitClosed(port) => {
            loopback::await_state(port, false).await;
            reply(stream, io::Result::Ok(())).await
        }
        Order::IsIdle => reply(stream, io::Result::Ok(children.are_gone())).await,
        Order::AwaitIdle => {
            children.await_end().await;
            reply(stream, io::Result::Ok(())).await
        }
        Order::EndAll => {
            children.end().await;
            sign_in::pass_on_changes();
            reply(stream, io::Result::Ok(())).await
        }
    }
}

async fn reply<T: Serialize>(
    mut stream: Stream,
    outcome: Result<T, impl Display>,
) -> io::Result<()> {
    let reply = Reply(outcome.map_err(|error| error.to_string()));
    frames::send(&mut stream, &reply).await
}

/// Tests the sandbox and gets it ready for commands. Returns the port of the proxy.
async fn prepare(preparation: &Preparation, link: Link) -> Result<u16> {
    let mut faults = boundary::privileges();
    if !preparation.has_hosts_network {
        faults.extend(boundary::addresses());
    }
    if let Some(fault) = faults.into_iter().next() {
        return Err(LaunchError::SelfTest(fault));
    }
    client::write_bundle_with(preparation.certificates.as_deref())?;
    home::plant(Path::new(&preparation.home), &preparation.seeds);
    sign_in::share(Path::new(&preparation.home));
    let shims = channel::at_socket(SOCKET_FOLDER.as_ref(), |path| UnixListener::bind(path));
    let shims = shims.at("make a socket in", SOCKET_FOLDER)?;
    tokio::spawn(forward_shims(shims, link.clone()));
    if !preparation.has_proxy {
        return Ok(0);
    }
    if let Err(error) = boundary::try_loopback() {
        let why = format!(
            "its loopback, on which it has the proxy, does not work: {error}; with gVisor, leave out --network=host"
        );
        return Err(LaunchError::SelfTest(why));
    }
    if !preparation.has_hosts_network {
        // A runtime that keeps low ports for root leaves only the proxy.
        let _ = names::start(link.clone()).await;
    }
    // The kernel picks the port, so that it is none that a server of the agent's expects to be free.
    let proxy = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
    let proxy = proxy.at("listen on", "loopback")?;
    let port = proxy.local_addr().at("listen on", "loopback")?.port();
    tokio::spawn(forward(proxy, Call::Proxy, link));
    Ok(port)
}
