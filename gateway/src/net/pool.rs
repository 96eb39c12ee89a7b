//! An HTTP client that keeps its connections, and makes them with the [`Dialer`].

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::BoxFuture;
use hyper::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, ReadBuf};

use super::dial::endpoint;
use super::{CHUNK, DialError, Dialer, Stream};
use crate::body::Body;
use crate::limits;
use crate::site::Transport;

pub(crate) type Client = legacy::Client<Connector, Body>;

pub(crate) fn client(dialer: Arc<Dialer>) -> Client {
    legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(Duration::from_secs(30))
        .pool_max_idle_per_host(32)
        .http1_max_buf_size(limits::HEAD)
        .http1_preserve_header_case(true)
        .http1_title_case_headers(true)
        .build(Connector(dialer))
}

#[derive(Clone)]
pub(crate) struct Connector(Arc<Dialer>);

impl tower_service::Service<Uri> for Connector {
    type Response = Pooled;
    type Error = DialError;
    type Future = BoxFuture<'static, Result<Pooled, DialError>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), DialError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let dialer = Arc::clone(&self.0);
        Box::pin(async move {
            let (destination, transport) = endpoint(&uri)?;
            // Most proxies tunnel only to port 443, so plain HTTP is handed to them as it is.
            let proxy = match transport {
                Transport::Plain => dialer.proxy_for(&destination),
                Transport::Tls => None,
            };
            let stream = match &proxy {
                Some(proxy) => dialer.open_proxy(proxy).await?,
                None => dialer.open(&destination, transport).await?,
            };
            Ok(Pooled {
                stream: TokioIo::new(stream),
                is_proxy: proxy.is_some(),
            })
        })
    }
}

/// A connection in the form that the pool needs.
pub(crate) struct Pooled {
    stream: TokioIo<Box<dyn Stream>>,
    is_proxy: bool,
}

impl Connection for Pooled {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_proxy)
    }
}

impl Read for Pooled {
    /// Reads no more than a chunk, which keeps hyper's buffer from growing.
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        mut buffer: ReadBufCursor,
    ) -> Poll<io::Result<()>> {
        let mut space = [MaybeUninit::uninit(); CHUNK];
        let mut chunk = ReadBuf::uninit(&mut space[..CHUNK.min(buffer.remaining())]);
        match ready!(Pin::new(self.stream.inner_mut()).poll_read(context, &mut chunk)) {
            // Many hosts close without TLS's notice. Where HTTP gives a length, hyper still sees what is missing.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
            outcome => outcome?,
        }
        buffer.put_slice(chunk.filled());
        Poll::Ready(Ok(()))
    }
}

impl Write for Pooled {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
