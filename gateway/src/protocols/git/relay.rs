//! Passes the forge's answer to a push on as it comes, and reads the outcome from it on the way.

use std::io;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::BodyExt;
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use hyper::{Response, StatusCode};
use tokio::runtime::Handle;
use tokio::sync::mpsc::{Sender, channel};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::outcome::Allowed;
use super::report::{self, Fate, Report};
use super::request::PushRequest;
use crate::body::{self, Body};
use crate::limits;
use crate::protocols::Next;

/// A push whose outcome is not on record yet. If it is dropped, as when no answer comes, the forge is asked.
struct Unsettled(Option<Allowed>);

/// Logs a push, and has it sent. The client gets `notices` ahead of the forge's answer.
pub(super) fn send(allowed: Allowed, request: &PushRequest, notices: &[String]) -> Next {
    allowed.announce();
    let (push, report) = (Unsettled(Some(allowed)), Report::of(request));
    let mut start = Vec::new();
    if request.has_side_band() {
        start.extend(notices.iter().flat_map(|text| report::notice(text)));
    }
    Next::SendThen(Box::new(move |_, response| {
        answer(push, report, start, response)
    }))
}

fn answer(
    mut push: Unsettled,
    report: Report,
    start: Vec<u8>,
    response: Response<Body>,
) -> Response<Body> {
    let status = response.status();
    if status != StatusCode::OK {
        // A server's error may come from a proxy that gave up while the forge went on.
        let is_rejected = status.is_client_error() || status.is_redirection();
        if let Some(allowed) = push.0.take() {
            allowed.settle(|_| is_rejected.then_some(Fate::Rejected));
        }
        return response;
    }
    let (mut head, reply) = response.into_parts();
    head.headers.remove(CONTENT_LENGTH);
    let encoding = head.headers.get(CONTENT_ENCODING);
    let can_add = encoding.is_none_or(|name| name == "identity");
    let start = (can_add && !start.is_empty()).then(|| Ok(Bytes::from(start)));
    let (client, mut chunks) = channel(1);
    // In a task of its own, so that a client cannot keep the outcome off the record by hanging up.
    tokio::spawn(pass_on(push, report, reply, client));
    let rest = stream::poll_fn(move |context| chunks.poll_recv(context));
    Response::from_parts(head, body::streamed(stream::iter(start).chain(rest)))
}

/// The outcome is on record before the client learns it, so that its next push is judged in the light of this one.
async fn pass_on(
    mut push: Unsettled,
    mut report: Report,
    reply: Body,
    client: Sender<io::Result<Bytes>>,
) {
    let (mut reply, mut is_listening) = (reply.into_data_stream(), true);
    while let Some(chunk) = reply.next().await {
        let has_failed = chunk.is_err();
        if let Ok(bytes) = &chunk {
            report.read(bytes);
        }
        if has_failed || report.is_complete() {
            push.settle(&mut report).await;
        }
        if is_listening {
            let sent = timeout(limits::BODY_PAUSE, client.send(chunk)).await;
            is_listening = matches!(sent, Ok(Ok(())));
        }
        if has_failed {
            return;
        }
    }
    push.settle(&mut report).await;
}

impl Unsettled {
    /// Puts the outcome on record, unless that has been done.
    async fn settle(&mut self, report: &mut Report) {
        if let Some(allowed) = self.0.take() {
            let fates = report.take_fates();
            let _ = spawn_blocking(move || allowed.settle(|name| *fates.get(name)?)).await;
        }
    }
}

impl Drop for Unsettled {
    fn drop(&mut self) {
        if let (Some(allowed), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn_blocking(move || allowed.settle(|_| None));
        }
    }
}
