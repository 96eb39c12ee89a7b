//! The protocols that the gateway can judge. Each turns a request into operations, and words a refusal for its clients.

mod chatgpt;
mod forge;
mod git;
mod github;
mod lfs;
mod opened;
mod other;
mod registry;

use ai_sandbox_decisions::Finding;
use ai_sandbox_decisions::rules::API_WRITE;
use ai_sandbox_denylist::{Action, Class, Target};
use hyper::Response;
use hyper::http::request::Parts;

pub(crate) use self::git::{Remote, parsers};
use self::opened::Opening;
pub(crate) use self::other::screen;
use crate::attempt::{Attempt, Judged};
use crate::body::Body;
use crate::reply::Dialect;
use crate::site::Site;

/// Every protocol. The first that recognises a request gets it, so a forge's API comes before git.
static PROTOCOLS: &[&dyn Protocol] = &[
    &chatgpt::ChatGpt,
    &github::GitHub,
    &github::Mcp,
    &forge::ForgeApi,
    &git::Git,
    &lfs::Lfs,
    &registry::Registry,
    &other::Other,
];

/// One way in which clients talk to a guarded host.
pub(crate) trait Protocol: Sync {
    /// Whether a request is in this protocol, by its host and its head.
    fn recognises(&self, site: &Site, head: &Parts) -> bool;

    /// Turns a request that may write into operations, and has the rules enforced on them.
    fn judge(&self, attempt: &Attempt) -> Judged<Next>;

    /// The form in which the client shows a refusal.
    fn dialect(&self, head: &Parts) -> Dialect;

    /// Whether `judge` also gets the requests that only read.
    fn judges_reads(&self) -> bool {
        false
    }

    /// Whether `judge` may wait for the body or for the forge, and so needs a thread of its own.
    fn may_wait(&self, _head: &Parts) -> bool {
        true
    }
}

/// What becomes of a request that has been judged.
pub(crate) enum Next {
    Send,
    /// Send it, and pass the host's response through this step, even if the client has gone by then.
    SendThen(Sequel),
    /// Do not send it. The client gets this once it has sent all of its request.
    Answer(Response<Body>),
}

/// A step that follows a request, such as noting what the host has accepted. It may block.
pub(crate) type Sequel = Box<dyn FnOnce(&Attempt, Response<Body>) -> Response<Body> + Send>;

/// The protocol of a request. One that has none may only read.
pub(crate) fn recognise(site: &Site, head: &Parts) -> Option<&'static dyn Protocol> {
    let mut protocols = PROTOCOLS.iter().copied();
    protocols.find(|protocol| protocol.recognises(site, head))
}

impl Next {
    /// Sends a write to a forge's API, and logs it under `rule` if it succeeds. With an `opening`, the entry also says
    /// what the write has opened.
    fn logged_write(rule: &'static str, targets: Vec<Target>, opening: Option<Opening>) -> Self {
        Self::SendThen(Box::new(move |attempt, mut response| {
            let (status, mut opened) = (response.status(), Vec::new());
            let rule = if status.is_success() { rule } else { API_WRITE };
            if let (Some(opening), true) = (opening, status.is_success()) {
                (response, opened) = opening.read(attempt, response);
            }
            let reason = format!("{} answered {status}", attempt.site.destination.name);
            let finding = Finding::new(rule, Class::RemoteWrite, Action::Allow, reason, "");
            attempt.record_write(&Finding { targets, ..finding }, opened);
            response
        }))
    }
}
