//! Passes the connections of programs in the sandbox on over the link.

use std::io;

use ai_sandbox_decisions::channel;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};

use crate::link::messages::Call;
use crate::link::{Link, loopback};

pub(super) async fn forward(listener: TcpListener, call: Call, link: Link) -> io::Result<()> {
    loop {
        pass_on(loopback::accept(&listener).await, &call, &link).await?;
    }
}

pub(super) async fn forward_shims(listener: UnixListener, link: Link) -> io::Result<()> {
    loop {
        match listener.accept().await {
            Ok((shim, _)) => pass_on(shim, &Call::Shim, &link).await?,
            Err(_) => tokio::time::sleep(channel::TIME_LIMIT / 100).await,
        }
    }
}

/// Waits for room on the link, and leaves the connection to a task of its own.
async fn pass_on(
    connection: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    call: &Call,
    link: &Link,
) -> io::Result<()> {
    tokio::spawn(link.open(call).await?.join(connection));
    Ok(())
}
