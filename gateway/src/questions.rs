//! The gateway's own requests to a forge, for the facts that a verdict needs.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use ai_sandbox_evaluate::Unknown;
use bytes::Bytes;
use hyper::header::{AUTHORIZATION, LOCATION, USER_AGENT};
use hyper::http::request::Builder;
use hyper::{Request, Response, StatusCode, Uri};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout_at};

use crate::attempt::Attempt;
use crate::body::{self, Body, Held};
use crate::credentials::SentToken;
use crate::reply::Dialect;
use crate::site::{Destination, Site};
use crate::{exchange, limits};

const MAX_REDIRECTS: usize = 3;

/// A way to put questions to a site for a bounded time, with the login of the request that is judged.
pub(crate) struct Questions<'a> {
    attempt: &'a Attempt,
    site: Arc<Site>,
    dialect: Dialect,
    deadline: Instant,
}

impl<'a> Questions<'a> {
    pub fn new(attempt: &'a Attempt, dialect: Dialect) -> Self {
        Self {
            attempt,
            site: Arc::clone(&attempt.site),
            dialect,
            deadline: Instant::now() + limits::QUESTION_TIME,
        }
    }

    /// The same, for another host of the same forge.
    pub fn at(self, site: Site) -> Self {
        let site = site.into();
        Self { site, ..self }
    }

    /// Blocks until the forge starts to answer, and fails unless it answers with success. It follows a redirect within
    /// the site, as for a repository that has been renamed.
    pub fn ask(&self, mut request: Builder, body: Vec<u8>) -> io::Result<Held> {
        let (gateway, site) = (&self.attempt.gateway, &self.site);
        if let Some(login) = self.attempt.head.headers.get(AUTHORIZATION) {
            request = request.header(AUTHORIZATION, login);
        }
        // Some forges serve git only to an agent whose name starts this way.
        let request = request.header(USER_AGENT, "git/ai-sandbox");
        let (mut head, ()) = request.body(()).map_err(io::Error::other)?.into_parts();
        let (body, name) = (Bytes::from(body), &site.destination.name);
        for _ in 0..=MAX_REDIRECTS {
            let request = Request::from_parts(head.clone(), body::full(body.clone()));
            let exchange = exchange::send(gateway, site, request, self.dialect);
            let Ok(sent) = Handle::current().block_on(timeout_at(self.deadline, exchange)) else {
                return Err(io::Error::other(format!("{name} did not answer in time")));
            };
            let response = sent.map_err(io::Error::other)?;
            let status = response.status();
            if status.is_success() {
                return Ok(gateway.hold(response.into_body(), limits::GIT_DATA));
            }
            head.uri = match (self.new_place(&response), response.extensions().get()) {
                (Some(url), _) => url,
                (None, Some(SentToken(secret))) if status == StatusCode::UNAUTHORIZED => {
                    return Err(io::Error::other(format!(
                        "{name} has rejected the token in {secret}, which may have expired"
                    )));
                }
                _ => return Err(io::Error::other(format!("{name} answered {status}"))),
            };
        }
        Err(io::Error::other(format!("{name} redirected too often")))
    }

    /// Where a response says that a resource has moved to, if that is on the same site. A 302 may lead to a login page.
    fn new_place(&self, response: &Response<Body>) -> Option<Uri> {
        let url = Uri::try_from(response.headers().get(LOCATION)?.as_bytes()).ok()?;
        let own = &self.site.destination;
        let is_here = url
            .authority()
            .is_none_or(|it| Destination::of(it, own.port) == *own);
        (is_here && [301, 307, 308].contains(&response.status().as_u16())).then_some(url)
    }
}

/// A failed question, as the rules take it.
pub(crate) fn unanswered(error: io::Error) -> Unknown {
    Unknown::Query(Rc::new(error))
}

/// A client's text as segments of a path, with no way to add a query.
pub(crate) fn escaped(segments: &str) -> String {
    const SPECIAL: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'/')
        .remove(b'-')
        .remove(b'_')
        .remove(b'.');
    utf8_percent_encode(segments, SPECIAL).to_string()
}
