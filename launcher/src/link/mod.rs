//! The link: the one byte stream between a sandbox's supervisor and its first process, multiplexed by yamux.
//!
//! Either side opens a stream for each thing that it wants, and starts it with one of the `messages`. The supervisor trusts
//! nothing that it reads here, so the number of streams, their buffers and the size of a message all have bounds.

pub(crate) mod frames;
pub(crate) mod fuzz;
pub(crate) mod loopback;
pub(crate) mod messages;
mod meter;

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use serde::Serialize;
use tokio::io::{AsyncRead, AsyncWrite, BufStream, ReadBuf, copy_bidirectional_with_sizes};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};
pub(crate) use yamux::Mode;

use self::meter::{Meter, Metered};

/// The streams that one side may have opened. Further ones wait.
pub(crate) const OPENED: usize = 512;
/// The streams that one side keeps of those that the other has opened. Further ones are closed at once.
const ACCEPTED: usize = 576;
/// yamux ends the link at this number of streams, so it leaves room for those that are still closing.
const MAX_STREAMS: usize = 1536;
/// What all streams together may buffer beyond the 256 KiB that each starts with, in bytes.
const EXTRA_WINDOW: usize = 16 << 20;
/// The most bytes that are copied in one step.
const CHUNK: usize = 256 << 10;

/// A way to open streams to the other side.
#[derive(Clone)]
pub(crate) struct Link {
    requests: mpsc::UnboundedSender<oneshot::Sender<yamux::Stream>>,
    places: Arc<Semaphore>,
    meter: Meter,
}

/// The other half of a [`Link`]. Nothing moves unless this runs.
pub(crate) struct Driver {
    requests: mpsc::UnboundedReceiver<oneshot::Sender<yamux::Stream>>,
    meter: Meter,
}

/// One stream. Both of its directions have to be used from one task, since yamux wakes only one.
pub(crate) struct Stream {
    inner: Compat<yamux::Stream>,
    id: u32,
    meter: Meter,
    _place: OwnedSemaphorePermit,
}

impl Link {
    pub fn new() -> (Self, Driver) {
        let ((sender, requests), meter) = (mpsc::unbounded_channel(), Meter::default());
        let link = Self {
            requests: sender,
            places: Arc::new(Semaphore::new(OPENED)),
            meter: meter.clone(),
        };
        (link, Driver { requests, meter })
    }

    /// Opens a stream that starts with `message`.
    pub async fn open(&self, message: &impl Serialize) -> io::Result<Stream> {
        let place = Arc::clone(&self.places).acquire_owned().await;
        let (request, opened) = oneshot::channel();
        let _ = self.requests.send(request);
        let (Ok(place), Ok(opened)) = (place, opened.await) else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let mut stream = Stream::new(opened, &self.meter, place);
        frames::send(&mut stream, message).await?;
        Ok(stream)
    }
}

impl Driver {
    /// Runs the link until it closes or the other side breaks its rules. `accept` gets each stream that the other side opens.
    pub async fn run(
        mut self,
        transport: impl AsyncRead + AsyncWrite + Unpin,
        mode: Mode,
        mut accept: impl FnMut(Stream),
    ) {
        let mut config = yamux::Config::default();
        config.set_max_num_streams(MAX_STREAMS);
        config.set_split_send_size(CHUNK);
        let windows = MAX_STREAMS * yamux::DEFAULT_CREDIT as usize + EXTRA_WINDOW;
        config.set_max_connection_receive_window(Some(windows));
        let transport = Metered::new(BufStream::new(transport), self.meter.clone());
        let mut connection = yamux::Connection::new(transport.compat(), config, mode);
        let (places, mut waiting) = (Arc::new(Semaphore::new(ACCEPTED)), None);
        poll_fn(|context| {
            loop {
                if waiting.is_none()
                    && let Poll::Ready(request) = self.requests.poll_recv(context)
                {
                    waiting = request;
                }
                if waiting.is_some()
                    && let Poll::Ready(opened) = connection.poll_new_outbound(context)
                {
                    let (Ok(stream), Some(request)) = (opened, waiting.take()) else {
                        return Poll::Ready(());
                    };
                    let _ = request.send(stream);
                    continue;
                }
                let Some(Ok(stream)) = ready!(connection.poll_next_inbound(context)) else {
                    return Poll::Ready(());
                };
                if let Ok(place) = Arc::clone(&places).try_acquire_owned() {
                    accept(Stream::new(stream, &self.meter, place));
                }
            }
        })
        .await;
    }
}

impl Stream {
    fn new(stream: yamux::Stream, meter: &Meter, place: OwnedSemaphorePermit) -> Self {
        let id = stream.id().val();
        meter.reset(id);
        Self {
            inner: stream.compat(),
            id,
            meter: meter.clone(),
            _place: place,
        }
    }

    /// Copies between this stream and a connection, in both directions, until both have ended.
    pub async fn join(mut self, mut other: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        copy_bidirectional_with_sizes(&mut self, &mut other, CHUNK, CHUNK).await?;
        Ok(())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.meter.forget(self.id);
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let outcome = Pin::new(&mut self.inner).poll_read(context, buffer);
        // yamux leaves room in the buffer only if it has nothing more.
        if buffer.remaining() > 0 {
            self.meter.reset(self.id);
        }
        outcome
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.inner).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(context)
    }
}
