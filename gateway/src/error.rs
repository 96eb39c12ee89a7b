//! Why the gateway cannot start.

use std::io;

use ai_sandbox_support::message::word;
use ai_sandbox_support::{PathError, StateError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{option} {}: {why}", word(value))]
    BadOption {
        option: &'static str,
        value: String,
        why: String,
    },
    /// The value is left out, since it may hold a password.
    #[error("--upstream-proxy: expected a URL such as http://proxy.example.com:8080")]
    BadUpstream,
    #[error(transparent)]
    Path(#[from] PathError),
    #[error("cannot listen on {address}: {source}")]
    Listen { address: String, source: io::Error },
    #[error("cannot start the gateway: {0}")]
    Start(io::Error),
    #[error(transparent)]
    State(#[from] StateError),
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
}

impl Error {
    pub(crate) fn bad_option(option: &'static str, value: impl ToString, why: &str) -> Self {
        let (value, why) = (value.to_string(), why.to_owned());
        Self::BadOption { option, value, why }
    }
}
