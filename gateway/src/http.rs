//! Serves HTTP/1.1 on one connection.

use std::convert::Infallible;

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};

use crate::body::Body;
use crate::limits;
use crate::net::Stream;

/// Gives each request to `answer`. hyper itself answers a head that is malformed, or far too large.
pub(crate) async fn serve<F>(stream: impl Stream + 'static, answer: impl Fn(Request<Incoming>) -> F)
where
    F: Future<Output = Response<Body>>,
{
    let service = service_fn(|request| {
        // hyper keeps room for this future while the response streams, so it is only a pointer.
        let response = Box::pin(answer(request));
        async { Ok::<_, Infallible>(response.await) }
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(limits::HEAD_TIME)
        .max_buf_size(limits::HEAD)
        .preserve_header_case(true)
        .title_case_headers(true);
    let connection = builder.serve_connection(TokioIo::new(stream), service);
    let _ = connection.with_upgrades().await;
}
