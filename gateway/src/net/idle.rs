//! A limit on how long a connection can stay silent.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, Sleep, sleep};

use super::Stream;

/// A connection that fails once nothing has moved on it, in either direction, for `limit`.
pub(crate) struct Idle<S> {
    stream: S,
    limit: Duration,
    last_moved: Instant,
    timer: Pin<Box<Sleep>>,
    /// A client's place among the open connections. It is here so that it lasts through an upgrade.
    _permit: Option<OwnedSemaphorePermit>,
}

impl<S: Stream> Idle<S> {
    pub fn new(stream: S, limit: Duration, permit: Option<OwnedSemaphorePermit>) -> Self {
        Self {
            stream,
            limit,
            last_moved: Instant::now(),
            timer: Box::pin(sleep(limit)),
            _permit: permit,
        }
    }

    fn poll<T>(
        &mut self,
        context: &mut Context,
        step: impl FnOnce(Pin<&mut S>, &mut Context) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if let Poll::Ready(outcome) = step(Pin::new(&mut self.stream), context) {
            self.last_moved = Instant::now();
            return Poll::Ready(outcome);
        }
        // The timer is moved only when it fires, which is cheaper than at every read.
        loop {
            ready!(self.timer.as_mut().poll(context));
            if self.last_moved.elapsed() >= self.limit {
                let why = format!("it was silent for {} seconds", self.limit.as_secs());
                return Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, why)));
            }
            self.timer.as_mut().reset(self.last_moved + self.limit);
        }
    }
}

impl<S: Stream> AsyncRead for Idle<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.poll(context, |stream, context| stream.poll_read(context, buffer))
    }
}

impl<S: Stream> AsyncWrite for Idle<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll(context, |stream, context| stream.poll_write(context, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.poll(context, |stream, context| {
            stream.poll_write_vectored(context, parts)
        })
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
