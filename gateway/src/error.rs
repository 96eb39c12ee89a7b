//! Why the gateway cannot start.

use std::io;
use std::path::{Path, PathBuf};

use ai_sandbox_support::message::word;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{option} {}: {why}", word(value))]
    BadOption {
        option: &'static str,
        value: String,
        why: &'static str,
    },
    /// The value is left out, since it may hold a password.
    #[error("--upstream-proxy: expected a URL such as http://proxy.example.com:8080")]
    BadUpstream,
    #[error("cannot {action} {}: {source}", word(path))]
    File {
        action: &'static str,
        path: PathBuf,
        source: io::Error,
    },
    #[error("cannot listen on {address}: {source}")]
    Listen { address: String, source: io::Error },
    #[error("cannot start the gateway: {0}")]
    Start(io::Error),
    #[error(transparent)]
    Approvals(#[from] ai_sandbox_decisions::approval::StoreError),
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
}

impl Error {
    pub(crate) fn bad_option(
        option: &'static str,
        value: impl ToString,
        why: &'static str,
    ) -> Self {
        let value = value.to_string();
        Self::BadOption { option, value, why }
    }

    pub(crate) fn file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        let path = path.to_owned();
        move |source| Self::File {
            action,
            path,
            source,
        }
    }
}
