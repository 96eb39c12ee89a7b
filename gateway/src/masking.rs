//! Takes the secrets out of a reply, whatever its encoding. A file that is stored with an encoding keeps it.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

use async_compression::tokio::bufread::GzipDecoder;
use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use futures_util::{StreamExt, stream};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use hyper::header::{self, HeaderValue};
use hyper::{HeaderMap, Response};
use tokio_util::io::{ReaderStream, StreamReader};

use crate::body::{self, Body};
use crate::limits;
use crate::net::CHUNK;
use crate::scrub::{Detector, Patterns, Scrubber, Search};

pub(crate) async fn mask(
    response: Response<Body>,
    patterns: &Arc<Patterns>,
    search: Search,
) -> io::Result<Response<Body>> {
    let (mut head, mut body) = response.into_parts();
    // This drops the server's own reason phrase.
    head.extensions.clear();
    for value in head.headers.values_mut() {
        let mut bytes = value.as_bytes().to_vec();
        patterns.mask(&mut bytes);
        if bytes != value.as_bytes() {
            *value = HeaderValue::from_bytes(&bytes).map_err(io::Error::other)?;
        }
    }
    if body.is_end_stream() {
        return Ok(Response::from_parts(head, body));
    }
    let encodings = head.headers.get_all(header::CONTENT_ENCODING).iter();
    let encodings = Vec::from_iter(encodings.map(|name| name.as_bytes().to_ascii_lowercase()));
    match &encodings[..] {
        [] => {}
        [name] if name == b"identity" => {}
        [name] if name == b"gzip" && !head.headers.contains_key(header::CONTENT_RANGE) => {
            let is_whole =
                head.headers.contains_key(header::CONTENT_LENGTH) || is_file(&head.headers);
            if is_whole && search == Search::Secrets {
                let mut inspection = Inspection::new(body, Arc::clone(patterns));
                if inspection.advance().await? {
                    return Ok(Response::from_parts(head, inspection.into_inspected()));
                }
                body = inspection.into_unread();
            }
            head.headers.remove(header::CONTENT_ENCODING);
            head.headers.remove(header::CONTENT_LENGTH);
            let mut decoder = GzipDecoder::new(StreamReader::new(body.into_data_stream()));
            decoder.multiple_members(true);
            body = body::streamed(ReaderStream::with_capacity(decoder, CHUNK));
        }
        // The host was not offered this encoding, so the file had it before the request came, and cannot repeat that.
        _ if is_file(&head.headers) => return Ok(Response::from_parts(head, body)),
        _ => {
            let why = "its reply has an encoding that the gateway cannot search for secrets";
            return Err(io::Error::other(why));
        }
    }
    let mut scrubber = Scrubber::new(Arc::clone(patterns), search);
    let chunks = body.into_data_stream().map(Some);
    let masked = chunks
        .chain(stream::iter([None]))
        .map(move |chunk| match chunk {
            Some(chunk) => Ok(scrubber.push(&chunk?)),
            None => Ok(scrubber.finish()),
        });
    Ok(Response::from_parts(head, body::streamed(masked)))
}

/// Whether a reply is a stored file, or a part of one.
fn is_file(headers: &HeaderMap) -> bool {
    headers.contains_key(header::LAST_MODIFIED) || headers.contains_key(header::CONTENT_RANGE)
}

/// A gzipped body, each chunk of which is passed on unchanged once no secret can begin in it.
struct Inspection {
    rest: Body,
    has_ended: bool,
    decoder: MultiGzDecoder<Detector>,
    /// The chunks that are held back, each with the number of decoded bytes up to its end.
    held: VecDeque<(Bytes, u64)>,
}

impl Inspection {
    fn new(body: Body, patterns: Arc<Patterns>) -> Self {
        Self {
            rest: body,
            has_ended: false,
            decoder: MultiGzDecoder::new(Detector::new(patterns)),
            held: VecDeque::new(),
        }
    }

    /// Reads until the first chunk can be passed on, or the body ends. Returns false if a secret comes first.
    async fn advance(&mut self) -> io::Result<bool> {
        loop {
            let detector = self.decoder.get_ref();
            if detector.has_found() {
                return Ok(false);
            }
            if self.has_ended
                || self
                    .held
                    .front()
                    .is_some_and(|(_, end)| detector.has_cleared(*end))
            {
                return Ok(true);
            }
            if self
                .held
                .iter()
                .map(|(chunk, _)| chunk.len())
                .sum::<usize>()
                > limits::SMALL_BODY
            {
                return Err(io::Error::other("its reply decodes to nothing"));
            }
            let Some(frame) = self.rest.frame().await else {
                self.has_ended = true;
                continue;
            };
            let chunk = frame?.into_data().unwrap_or_default();
            self.decoder.write_all(&chunk)?;
            self.decoder.flush()?;
            self.held.push_back((chunk, self.decoder.get_ref().count()));
        }
    }

    /// The body as it is, which breaks off before a secret.
    fn into_inspected(self) -> Body {
        body::streamed(stream::try_unfold(self, |mut inspection| async {
            if !inspection.advance().await? {
                return Err(io::Error::other("the reply holds a secret"));
            }
            let next = inspection.held.pop_front();
            Ok(next.map(|(chunk, _)| (chunk, inspection)))
        }))
    }

    /// The whole body, with no further inspection.
    fn into_unread(self) -> Body {
        let start = stream::iter(self.held).map(|(chunk, _)| Ok(chunk));
        body::streamed(start.chain(self.rest.into_data_stream()))
    }
}
