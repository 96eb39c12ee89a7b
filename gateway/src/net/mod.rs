//! Connections to the outside: the check of addresses, the upstream proxy, and a pool for HTTP.

mod dial;
mod idle;
mod pool;
mod tunnel;

use tokio::io::{AsyncRead, AsyncWrite};

pub(crate) use self::dial::{DialError, Dialer};
pub(crate) use self::idle::Idle;
pub(crate) use self::pool::{Client, client};
pub(crate) use self::tunnel::tunnel;

/// The most bytes of a body that are read in one step. A stalled download holds several of these. hyper doubles its
/// buffers once a read has 8 KiB.
pub(crate) const CHUNK: usize = (8 << 10) - 64;

/// A connection, with or without TLS.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}
