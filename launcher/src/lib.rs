//! Runs a gated agent in a sandbox.
//!
//! `config` turns flags and files into a `Spec`, which one of the `backends` renders. `host` has the commands that
//! run on the user's machine, and `guest` those that run inside. The two sides share only the names in `inside`.

mod backends;
mod config;
mod error;
mod git;
mod guest;
mod host;
mod inside;
mod signals;

use std::fmt::Display;
use std::io::{self, Write};

use sha2::{Digest, Sha256};

pub use self::backends::Fleet;
pub use self::config::{BadValue, EngineName, Name, Options, Value, project_policy};
pub use self::error::LaunchError;
pub use self::guest::{Enter, Pod, enter, pod, prepare_image};
pub use self::host::checkpoints::{Checkpoints, Contents, with_checkpoints};
pub use self::host::hosts::{Reach, change_host, list_hosts};
pub use self::host::init::{Existing, Target, init};
pub use self::host::manage::{list, remove, stop};
pub use self::host::run::{Run, run};
pub use self::inside::GATEWAY_FOLDER;

type Result<T, E = LaunchError> = std::result::Result<T, E>;

/// A short, stable hash, for naming volumes and images that must be found again.
fn short_hash(value: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(value)[..6])
}

/// Random bytes as hexadecimal digits, two for each byte.
fn random_hex<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes)
        .map_err(|_| LaunchError::Unusable("the kernel gives no random bytes"))?;
    Ok(hex::encode(bytes))
}

/// Tells the user something. A closed stderr changes nothing.
fn say(message: impl Display) {
    let _ = writeln!(io::stderr(), "ai-sandbox: {message}");
}

/// Tells the user of a failure that does not stop the command, and of its cause.
fn warn(failure: &str, cause: impl Display) {
    say(format_args!("warning: {failure}: {cause}"));
}
