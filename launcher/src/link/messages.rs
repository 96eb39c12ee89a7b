//! What the supervisor and the first process say to each other.

use std::ffi::OsString;

use ai_sandbox_gateway::access::Variables;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::frames::{FROM_THE_HOST, Message};

/// The most bytes of a command's input or output in one message.
pub(crate) const PIECE: usize = 64 << 10;
/// The pieces of input that may be on their way. With this bound, no signal waits behind input that nobody reads.
pub(crate) const PIECES_IN_FLIGHT: usize = 8;

/// The start of a stream that the supervisor opens.
#[derive(Deserialize, Serialize)]
pub(crate) enum Order {
    /// The first order. Its [`Reply`] has the port of the proxy, or 0 if there is none.
    Prepare(Preparation),
    /// Runs a command. [`Input`] and [`Output`] follow.
    Run(Box<Command>),
    /// Joins the stream to a port of the sandbox's loopback.
    Dial(u16),
    /// Listens on a port of the sandbox's loopback, for [`Call::HostPort`].
    Listen(u16),
    /// Replies once something listens on a port of the sandbox's loopback.
    AwaitOpen(u16),
    /// Replies once nothing does.
    AwaitClosed(u16),
    /// Asks whether the first process is the only one.
    IsIdle,
    /// Replies once that is so.
    AwaitIdle,
    /// Ends every other process, gently at first, and then replies.
    EndAll,
}

/// The start of a stream that the first process opens. A client's connection follows.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) enum Call {
    Proxy,
    Shim,
    HostPort(u16),
    /// Asks on which ports a name is allowed. Only a [`Reply`] with those follows.
    Resolve(String),
    /// The client has connected to this port at the address of this name.
    Direct(String, u16),
}

/// The outcome of an order, or why it failed.
#[derive(Deserialize, Serialize)]
pub(crate) struct Reply<T>(pub Result<T, String>);

#[derive(Deserialize, Serialize)]
pub(crate) struct Preparation {
    pub has_hosts_network: bool,
    pub has_proxy: bool,
    /// The certificates to trust besides the system's, as PEM text.
    pub certificates: Option<String>,
    pub home: OsString,
    pub seeds: Vec<Seed>,
}

/// Something of the user's for the sandbox's home, at a path from there.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) enum Seed {
    /// A config file in which `#` starts a comment.
    Config {
        path: OsString,
        text: String,
    },
    /// Settings to add to a JSON or TOML file of the agent's own.
    Settings {
        path: OsString,
        json: String,
    },
    /// A file that has no room for a comment, and so is never written again.
    IfMissing {
        path: OsString,
        text: String,
    },
    /// A login with placeholders, for a JSON file of the agent's or for one `field` of it. It replaces only such a
    /// login, so one with real tokens stays. With no `json`, it removes it.
    Login {
        path: OsString,
        field: Option<String>,
        json: Option<String>,
    },
    Link {
        path: OsString,
        target: OsString,
    },
}

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Command {
    /// The arguments of `enter`, which becomes the command.
    pub arguments: Vec<OsString>,
    pub variables: Variables,
    pub folder: OsString,
    pub streams: Streams,
}

/// What a command's standard streams are.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub(crate) struct Streams {
    /// The size of the terminal that stdin and stdout are. Without one, they are pipes.
    pub terminal: Option<Size>,
    /// Whether stderr is the same file as stdout, which keeps the two in order.
    pub is_merged: bool,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub(crate) struct Size {
    pub rows: u16,
    pub columns: u16,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub(crate) enum Channel {
    Stdout,
    Stderr,
}

/// The signals that are passed on. They go by name, since a Mac numbers them differently.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub(crate) enum Signal {
    HangUp,
    Interrupt,
    Quit,
    Terminate,
    User1,
    User2,
}

/// What goes to a running command.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) enum Input {
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
    End,
    Signal(Signal),
    Resize(Size),
    /// Nobody reads this channel any more.
    Close(Channel),
    /// The command's time is up. Its process group is asked to end, and is killed if it does not.
    Expire,
}

/// What comes from a running command.
#[derive(Deserialize, Serialize)]
pub(crate) enum Output {
    Bytes(Channel, #[serde(with = "serde_bytes")] Vec<u8>),
    /// One piece of input has been delivered.
    Taken,
    /// The last message: the command's exit status, or `None` if the sandbox has ended first.
    Exit(Option<u8>),
}

impl Signal {
    pub const ALL: [Self; 6] = [
        Self::HangUp,
        Self::Interrupt,
        Self::Quit,
        Self::Terminate,
        Self::User1,
        Self::User2,
    ];

    /// The signal as this system knows it.
    pub fn native(self) -> rustix::process::Signal {
        use rustix::process::Signal as Native;
        match self {
            Self::HangUp => Native::HUP,
            Self::Interrupt => Native::INT,
            Self::Quit => Native::QUIT,
            Self::Terminate => Native::TERM,
            Self::User1 => Native::USR1,
            Self::User2 => Native::USR2,
        }
    }
}

impl Message for Order {
    const LIMIT: u32 = FROM_THE_HOST;
}

impl Message for Input {
    const LIMIT: u32 = FROM_THE_HOST;
}

impl Message for Call {
    /// A name has up to 253 bytes.
    const LIMIT: u32 = 272;
}

impl<T: DeserializeOwned> Message for Reply<T> {
    const LIMIT: u32 = 16 << 10;
}

impl Message for Output {
    const LIMIT: u32 = PIECE as u32 + 16;
}
