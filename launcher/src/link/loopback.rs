//! Ports on loopback, which has an address for each version of IP. A program that says `localhost` may mean either.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

/// `accept` fails when files or memory run out, which takes a moment to change.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const PROBE_PAUSE: Duration = Duration::from_millis(250);

/// Listens on a port at both addresses, or at one on a machine with no IPv6.
pub(crate) async fn listen(port: u16) -> io::Result<Vec<TcpListener>> {
    let mut listeners = vec![TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?];
    match TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await {
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(error),
        second => listeners.extend(second.ok()),
    }
    Ok(listeners)
}

/// The next connection.
pub(crate) async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((connection, _)) => return without_delay(connection),
            Err(_) => sleep(ACCEPT_PAUSE).await,
        }
    }
}

pub(crate) async fn dial(port: u16) -> io::Result<TcpStream> {
    let connection = match TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await {
        Ok(connection) => connection,
        Err(_) => TcpStream::connect((Ipv6Addr::LOCALHOST, port)).await?,
    };
    Ok(without_delay(connection))
}

/// Waits until something listens on a port or, if `is_open` is false, until nothing does.
pub(crate) async fn await_state(port: u16, is_open: bool) {
    while dial(port).await.is_ok() != is_open {
        sleep(PROBE_PAUSE).await;
    }
}

fn without_delay(connection: TcpStream) -> TcpStream {
    let _ = connection.set_nodelay(true);
    connection
}
