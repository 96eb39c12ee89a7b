//! Bodies, which stream, and a reader that holds the start of one until there is a verdict.

use std::io::{self, BufRead, Read};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use tokio::runtime::Handle;
use tokio::time::timeout;

use crate::limits;
use crate::memory::Share;
use crate::spool::Spool;

pub(crate) type Body = UnsyncBoxBody<Bytes, io::Error>;

pub(crate) fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into())
        .map_err(|never| match never {})
        .boxed_unsync()
}

pub(crate) fn incoming(body: Incoming) -> Body {
    body.map_err(io::Error::other).boxed_unsync()
}

pub(crate) fn streamed(chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Body {
    StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync()
}

/// Reads a body to its end. A client that is cut off while it sends may never read the answer.
pub(crate) async fn drain(mut body: Body) {
    while let Ok(Some(Ok(_))) = timeout(limits::BODY_PAUSE, body.frame()).await {}
}

/// A blocking reader of a body. It keeps what it has read, so the body can still be sent on whole.
pub(crate) struct Held {
    rest: Body,
    has_ended: bool,
    kept: Kept,
    position: usize,
    /// The bytes that it may keep.
    limit: usize,
    /// Where what has been read goes, if it is not to stay in memory. That comes before `kept`.
    spool: Option<Spool>,
}

/// Bytes in memory, with their share of the budget.
struct Kept(Vec<u8>, Share);

impl AsRef<[u8]> for Kept {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Held {
    pub fn new(body: Body, limit: usize, share: Share) -> Self {
        Self {
            rest: body,
            has_ended: false,
            kept: Kept(Vec::new(), share),
            position: 0,
            limit,
            spool: None,
        }
    }

    /// From now on, moves what has been read to `spool`. Then only `into_body` gives the body from its start.
    pub fn spool_to(&mut self, spool: Spool) {
        self.spool.get_or_insert(spool);
    }

    /// The bytes that have been read so far.
    pub fn kept(&self) -> &[u8] {
        &self.kept.0
    }

    /// Reads the body to its end.
    pub fn whole(&mut self) -> io::Result<&[u8]> {
        let announced = hyper::body::Body::size_hint(&self.rest).lower();
        self.check_size(usize::try_from(announced).unwrap_or(usize::MAX))?;
        while !self.has_ended {
            self.fetch()?;
        }
        Ok(&self.kept.0)
    }

    /// The body from its start.
    pub fn into_body(mut self) -> Body {
        if let Some(start) = self.spool.take().and_then(Spool::into_chunks) {
            return streamed(start.chain(self.into_body().into_data_stream()));
        }
        if self.kept.0.is_empty() && !self.has_ended {
            return self.rest;
        }
        let start = Bytes::from_owner(self.kept);
        if self.has_ended {
            return full(start);
        }
        streamed(stream::iter([Ok(start)]).chain(self.rest.into_data_stream()))
    }

    fn check_size(&self, more: usize) -> io::Result<()> {
        if self.kept.0.len().saturating_add(more) > self.limit {
            let mebibytes = self.limit >> 20;
            let why = format!("more than {mebibytes} MiB of it would have to be read");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
        }
        Ok(())
    }

    /// Keeps the next chunk, even if it is one too many.
    fn fetch(&mut self) -> io::Result<()> {
        self.check_size(0)?;
        let next = Handle::current()
            .block_on(async { timeout(limits::BODY_PAUSE, self.rest.frame()).await });
        let Ok(next) = next else {
            let why = format!("it stopped for {} seconds", limits::BODY_PAUSE.as_secs());
            return Err(io::Error::new(io::ErrorKind::TimedOut, why));
        };
        let frame = match next.transpose() {
            Ok(Some(frame)) => frame,
            Ok(None) => {
                self.has_ended = true;
                return Ok(());
            }
            // A body that has failed must not look complete to whoever reads on.
            Err(error) => {
                let failure = || Err(io::ErrorKind::UnexpectedEof.into());
                self.rest = streamed(stream::repeat_with(failure));
                return Err(error);
            }
        };
        let chunk = frame.into_data().unwrap_or_default();
        self.kept.0.extend_from_slice(&chunk);
        self.kept.1.grow(chunk.len())
    }
}

impl BufRead for Held {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.position == self.kept.0.len() && !self.has_ended {
            if let Some(spool) = &mut self.spool
                && self.position >= limits::SMALL_BODY
            {
                spool.append(&self.kept.0)?;
                self.kept.0.clear();
                self.kept.1.clear();
                self.position = 0;
            }
            self.fetch()?;
        }
        Ok(&self.kept.0[self.position..])
    }

    fn consume(&mut self, count: usize) {
        self.position = (self.position + count).min(self.kept.0.len());
    }
}

impl Read for Held {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
