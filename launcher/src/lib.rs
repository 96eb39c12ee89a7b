//! Runs a gated agent in a sandbox.
//!
//! `config` turns flags and files into a `Spec`, which one of the `backends` renders. `host` has the commands that
//! run on the user's machine, and `guest` those that run inside. The two sides share only the `link`, the names in `inside`, and the format of `trust_stores`.

mod backends;
mod config;
mod error;
mod git;
mod guest;
mod host;
mod inside;
mod link;
#[doc(hidden)]
pub mod parsers;
mod trust_stores;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;

use ai_sandbox_support::At;
use ai_sandbox_support::message::word;
use sha2::{Digest, Sha256};

pub use self::backends::Fleet;
#[cfg(target_os = "linux")]
pub use self::backends::{Keep, keep};
pub use self::config::{BadValue, EngineName, Name, Options, Publication, Value, project_policy};
pub use self::error::LaunchError;
pub use self::guest::{
    Enter, FirstProcess, Pod, boundary_checks, enter, first_process, pod, prepare_image,
    print_policies,
};
pub use self::host::approved::Approved;
pub use self::host::attach::attach;
pub use self::host::checkpoints::{Checkpoints, Contents, with_checkpoints};
pub use self::host::client::pipe;
pub use self::host::hosts::{Reach, change_host, forward_host_port, list_hosts, publish};
pub use self::host::init::{Existing, Target, init};
pub use self::host::list::list;
pub use self::host::manage::{remove, stop};
pub use self::host::prune::{Prune, prune};
pub use self::host::review::{Form, Selection, review};
pub use self::host::run::{Run, run};
pub use self::host::sidecar::Watch;
pub use self::host::supervisor::supervise;
pub use self::host::undo::{Undo, undo};
pub use self::host::{back_ends, recover};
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

/// Says one thing of some paths, if there are any.
fn say_paths(statement: &str, paths: &[PathBuf]) {
    statement_on_paths(statement, paths)
        .into_iter()
        .for_each(say);
}

/// A line that says one thing of some paths. `None` if there are none.
fn statement_on_paths(statement: &str, paths: &[PathBuf]) -> Option<String> {
    /// The most paths that one line names.
    const MAX_PATHS: usize = 50;
    let shown = Vec::from_iter(paths.iter().take(MAX_PATHS).map(word)).join(", ");
    match paths.len() {
        0 => None,
        1..=MAX_PATHS => Some(format!("{statement}: {shown}")),
        all => Some(format!("{statement}: {shown} and {} more", all - MAX_PATHS)),
    }
}

/// Prints a line of a command's own output.
fn print(text: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}").at("write", "stdout")?)
}
