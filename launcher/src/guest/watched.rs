//! Under compose, the first process of the agent's container. The command runs only while the gateway's container watches
//! the shared folder. `host/sidecar.rs` is the other end.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use ai_sandbox_support::At;
use ai_sandbox_support::host::hide_memory;

use super::signals::Signals;
use super::{client, supervise};
use crate::inside::{WATCH_SOCKET, WATCHING};
use crate::{LaunchError, Result, say};

/// Returns the command's exit status.
pub(super) fn run(command: &[OsString]) -> Result<u8> {
    // The agent is the same user, and could otherwise take the connection.
    hide_memory();
    let stream =
        client::retry(|| UnixStream::connect(WATCH_SOCKET)).map_err(LaunchError::NoGateway)?;
    let copy = stream.try_clone().at("read", WATCH_SOCKET)?;
    let mut lines = BufReader::new(copy).lines().map_while(Result::ok);
    match lines.next() {
        Some(line) if line == WATCHING => {}
        why => {
            return Err(LaunchError::NotStarted(
                why.unwrap_or("the gateway has ended".to_owned()),
            ));
        }
    }
    let mut signals = Signals::defer()?;
    let is_over = Arc::new(AtomicBool::new(false));
    let was_over = Arc::clone(&is_over);
    let listen = move || {
        lines.for_each(say);
        if !was_over.load(Ordering::SeqCst) {
            say("the gateway's container has ended, so the agent's ends too");
            supervise::end_all_others();
        }
    };
    let listener = thread::Builder::new()
        .spawn(listen)
        .map_err(LaunchError::NoThread)?;
    let status = supervise::run(command, &mut signals);
    is_over.store(true, Ordering::SeqCst);
    let _ = stream.shutdown(Shutdown::Write);
    let _ = listener.join();
    status
}
