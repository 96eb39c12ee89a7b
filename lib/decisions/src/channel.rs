//! How a shim reaches its sandbox's gateway, which keeps the log and the requests out of the agent's reach.
//!
//! A connection to the gateway's socket carries one line of JSON each way. No message can grant anything.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ai_sandbox_support::host::folder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::approval::{Answer, Request};
use crate::log::Entry;

/// The variable that names the folder in which a gateway has its socket and its clients' settings.
pub const VARIABLE: &str = "AI_SANDBOX_GATEWAY";
const SOCKET: &str = "socket";
/// The largest message, in bytes.
pub const MAX_MESSAGE: u64 = 1 << 20;
/// How long either side waits for the other.
pub const TIME_LIMIT: Duration = Duration::from_secs(5);

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Message {
    Ask(Request),
    Log(Box<Entry>),
    /// Only shows that the gateway runs.
    Hello,
    /// Asks whether the gateway would judge a push.
    Judges(Route),
}

/// The way that a push would take.
#[derive(Deserialize, Serialize)]
pub struct Route {
    pub url: String,
    /// The password in the URL of git's proxy, by which the gateway knows whether it is that proxy.
    pub proxy_password: String,
}

/// The folder of this sandbox's gateway, if it has one.
pub fn gateway() -> Option<PathBuf> {
    folder(VARIABLE)
}

/// Gives `open` a path for the socket in `client`. That path is short, since a socket's can have only 107 bytes.
pub fn at_socket<T>(client: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    if client.as_os_str().len() < 100 {
        return open(&client.join(SOCKET));
    }
    let folder = File::open(client)?;
    open(format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()).as_ref())
}

/// Sends a message to the gateway whose settings are in `client`. Only a request gets an answer.
pub fn send_to(client: &Path, message: &Message) -> io::Result<Option<Answer>> {
    exchange(client, message)
}

/// Whether the gateway whose settings are in `client` says that it would judge a push.
pub fn judges(client: &Path, route: Route) -> bool {
    exchange(client, &Message::Judges(route)).unwrap_or(false)
}

fn exchange<T: DeserializeOwned>(client: &Path, message: &Message) -> io::Result<T> {
    let mut stream = at_socket(client, |socket| UnixStream::connect(socket))?;
    stream.set_read_timeout(Some(TIME_LIMIT))?;
    stream.set_write_timeout(Some(TIME_LIMIT))?;
    stream.write_all((serde_json::to_string(message)? + "\n").as_bytes())?;
    Ok(serde_json::from_reader(stream.take(MAX_MESSAGE))?)
}
