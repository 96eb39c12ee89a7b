//! The gateway: an HTTP proxy that keeps the allowlist, holds the secrets, and judges what goes over the wire.
//!
//! `server` accepts clients and decides by host. For a host with a secret or a rule it ends TLS itself, and
//! `intercept` passes each request to `judge` or `git`, which turn it into the engine's operations. `exchange`
//! sends what is allowed, with the secret put in, and takes the secret out of the reply.

pub mod access;
mod admission;
mod body;
mod caller;
mod context;
mod credentials;
mod decisions;
mod error;
mod exchange;
pub mod fleet;
mod git;
mod intercept;
mod journal;
mod judge;
mod limits;
mod members;
mod memory;
mod net;
mod options;
mod reply;
mod scrub;
mod server;
mod shims;
mod site;
pub mod state;
mod tls;
mod websocket;

pub use admission::SELF_TEST_HOST;
pub use error::Error;
pub use options::{Options, UPSTREAM_VARIABLE};
pub use server::serve;

/// The readers by themselves, for fuzzing. No stable interface.
#[doc(hidden)]
pub mod parsers {
    use crate::git::{pack, request};

    pub fn push(mut bytes: &[u8]) -> bool {
        request::PushRequest::read(&mut bytes).is_ok()
    }

    pub fn pack(mut bytes: &[u8]) -> bool {
        pack::History::default()
            .read(
                &mut bytes,
                pack::Hash::Sha1,
                pack::Scope::Whole,
                crate::memory::Budget::default().share(),
            )
            .is_ok()
    }
}
