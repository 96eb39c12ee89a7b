//! What a shim itself gives back: messages and exit statuses.

use std::fmt::Display;
use std::io::{self, Write};

pub const EXIT_REFUSED: u8 = 126;
/// The gate or the policy is broken.
pub const EXIT_BROKEN: u8 = 125;

/// One write, so that concurrent shims do not interleave. A closed stderr changes no verdict.
pub(crate) fn say(message: impl Display) {
    let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}
