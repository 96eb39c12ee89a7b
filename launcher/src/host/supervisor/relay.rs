//! Passes one command's input and output between its client and the first process.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use tokio::io::split;
use tokio::time::timeout;

use crate::link::messages::{Command, Input, Order, Output};
use crate::link::{Link, frames};

/// How long the first process may leave a message unread. An honest one reads each at once.
const PATIENCE: Duration = Duration::from_secs(30);

/// Runs until the command has ended and the client sends nothing more. `on_leaving` is called as soon as the latter is so.
///
/// Each message is decoded, so the client gets nothing from the sandbox but output and an exit status.
pub(super) async fn relay(
    link: &Link,
    command: Command,
    client: UnixStream,
    on_leaving: impl FnOnce(),
) -> io::Result<()> {
    client.set_nonblocking(true)?;
    let (mut from_client, mut to_client) = split(tokio::net::UnixStream::from_std(client)?);
    let Ok(Ok(guest)) = timeout(PATIENCE, link.open(&Order::Run(command.into()))).await else {
        on_leaving();
        return frames::send(&mut to_client, &Output::Exit(None)).await;
    };
    let (mut from_guest, mut to_guest) = split(guest);
    let inward = async {
        while let Ok(input) = frames::receive::<Input>(&mut from_client).await
            && timeout(PATIENCE, frames::send(&mut to_guest, &input))
                .await
                .is_ok()
        {}
        on_leaving();
        // In a kept sandbox, the command goes on without its client.
        let _ = timeout(Duration::ZERO, frames::send(&mut to_guest, &Input::End)).await;
    };
    let outward = async {
        loop {
            let output = frames::receive(&mut from_guest)
                .await
                .unwrap_or(Output::Exit(None));
            let _ = frames::send(&mut to_client, &output).await;
            if let Output::Exit(_) = output {
                break;
            }
        }
    };
    tokio::join!(inward, outward);
    Ok(())
}

/// Runs one of our own commands, which gets no input. Its output goes to stderr.
pub(super) async fn run_quietly(link: &Link, command: Command) -> io::Result<()> {
    /// The most output that is passed on, in bytes.
    const MAX_OUTPUT: usize = 64 << 10;
    let (mut guest, mut said) = (link.open(&Order::Run(command.into())).await?, Vec::new());
    frames::send(&mut guest, &Input::End).await?;
    while said.len() < MAX_OUTPUT
        && let Output::Bytes(_, bytes) = frames::receive(&mut guest).await?
    {
        said.extend(bytes);
    }
    for text in String::from_utf8_lossy(&said).lines() {
        writeln!(io::stderr(), "{}", ai_sandbox_support::quote::escape(text))?;
    }
    Ok(())
}
