//! A bound on the frames that wait in yamux's buffers.
//!
//! yamux bounds the bytes of each stream, but gives each frame an allocation of its own. A peer that sent one byte in
//! each frame could make it hold some sixty times that bound.

use std::collections::HashMap;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// The most small frames that may wait on all streams together.
const MAX_WAITING: usize = 1 << 20;
/// The size, in bytes, from which a frame's own allocation no longer matters.
const SMALL: u32 = 256;
/// A frame's header has a version, a type, two bytes of flags, the stream's id and a length.
const HEADER: usize = 12;
const DATA: u8 = 0;

/// The small frames that each open stream has got since its reader last caught up.
#[derive(Clone, Default)]
pub(super) struct Meter(Arc<Mutex<Counts>>);

#[derive(Default)]
struct Counts {
    by_stream: HashMap<u32, usize>,
    total: usize,
}

impl Meter {
    /// Notes that nothing waits on a stream.
    pub fn reset(&self, stream: u32) {
        let mut counts = self.counts();
        counts.total -= counts.by_stream.insert(stream, 0).unwrap_or_default();
    }

    pub fn forget(&self, stream: u32) {
        let mut counts = self.counts();
        counts.total -= counts.by_stream.remove(&stream).unwrap_or_default();
    }

    fn count(&self, stream: u32) -> io::Result<()> {
        let counts = &mut *self.counts();
        if let Some(count) = counts.by_stream.get_mut(&stream) {
            *count += 1;
            counts.total += 1;
        }
        if counts.total > MAX_WAITING {
            return Err(io::Error::other("too many small frames are waiting"));
        }
        Ok(())
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A link's transport, whose incoming frames are counted.
pub(super) struct Metered<T> {
    transport: T,
    meter: Meter,
    /// As much of the next header as has been read.
    header: Vec<u8>,
    /// The bytes that are left of the present frame.
    body: usize,
}

impl<T> Metered<T> {
    pub fn new(transport: T, meter: Meter) -> Self {
        Self {
            transport,
            meter,
            header: Vec::with_capacity(HEADER),
            body: 0,
        }
    }

    fn follow(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let of_body = self.body.min(bytes.len());
            self.body -= of_body;
            bytes = &bytes[of_body..];
            let of_header = (HEADER - self.header.len()).min(bytes.len());
            self.header.extend(&bytes[..of_header]);
            bytes = &bytes[of_header..];
            if let [_, kind, _, _, a, b, c, d, e, f, g, h] = self.header[..] {
                self.header.clear();
                let length = u32::from_be_bytes([e, f, g, h]);
                if kind == DATA {
                    self.body = length as usize;
                }
                if kind == DATA && (1..SMALL).contains(&length) {
                    self.meter.count(u32::from_be_bytes([a, b, c, d]))?;
                }
            }
        }
        Ok(())
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Metered<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.transport).poll_read(context, buffer))?;
        Poll::Ready(self.follow(&buffer.filled()[before..]))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Metered<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.transport).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_small_frames_that_nobody_reads_end_the_link() {
        let meter = Meter::default();
        let mut transport = Metered::new((), meter.clone());
        let one_byte = |stream: u8| [0, DATA, 0, 0, 0, 0, 0, stream, 0, 0, 0, 1, b'x'];
        meter.reset(2);
        for _ in 0..MAX_WAITING {
            let frame = one_byte(2);
            transport.follow(&frame[..5]).unwrap();
            transport.follow(&frame[5..]).unwrap();
        }
        transport.follow(&one_byte(4)).unwrap();
        assert!(transport.follow(&one_byte(2)).is_err());
        meter.reset(2);
        transport.follow(&one_byte(2)).unwrap();
    }
}
