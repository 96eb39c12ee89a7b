//! The gateway: an HTTP proxy that keeps the allowlist, holds the secrets, and judges what goes over the wire.
//!
//! `server` accepts clients, and `proxy` decides by host. For a host with a secret or a rule it ends TLS itself, and
//! `intercept` passes each request to one of the `protocols`, which turns it into operations to judge. `exchange`
//! sends what is allowed, with the secret put in, and takes the secret out of the reply.

pub mod access;
mod admission;
mod aftermath;
mod attempt;
mod body;
mod caller;
mod context;
mod credentials;
mod embedded;
mod errands;
mod error;
mod exchange;
pub mod fleet;
mod host_decisions;
mod http;
mod intercept;
mod journal;
mod limits;
mod masking;
mod members;
mod memory;
mod net;
mod options;
mod project;
mod protocols;
mod proxy;
mod questions;
mod reply;
mod scrub;
mod server;
mod shims;
mod site;
mod spool;
pub mod state;
mod tls;
pub mod trust;
mod websocket;

pub use admission::SELF_TEST_HOST;
pub use embedded::Embedded;
pub use errands::ItemState;
pub use error::Error;
pub use options::{Options, UPSTREAM_VARIABLE};
pub use server::{runtime, serve};

/// The readers by themselves, for fuzzing. No stable interface.
#[doc(hidden)]
pub mod parsers {
    pub use crate::protocols::parsers::{pack, push, report};
}
