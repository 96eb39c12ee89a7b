//! What a gateway does for the person who has started it, with no sandbox: `undo --remote` and `approve --run`.
//!
//! Each call blocks, and needs a thread that has entered the runtime.

use std::io;
use std::sync::Arc;

use ai_sandbox_decisions::Finding;
use ai_sandbox_decisions::log::Opened;
use ai_sandbox_decisions::rules::{API_WRITE, PUSH};
use ai_sandbox_denylist::{Action, Class, Target};
use ai_sandbox_git::saved::names::dropped_tip;
use ai_sandbox_git::{HashKind, ObjectId};
use hyper::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use hyper::http::request::Builder;
use hyper::{Method, Request, Uri};
use serde_json::json;
use tokio::runtime::Handle;

use crate::attempt::Attempt;
use crate::body::{self, Body};
use crate::project::Directory;
use crate::protocols::Remote;
use crate::site::{Destination, Kind, Site, Transport};
use crate::{Embedded, intercept, limits};

/// How the URL of a push ends, after its repository's.
const RECEIVE_PACK: &str = "/git-receive-pack";

/// What has become of a pull request or an issue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ItemState {
    Open,
    Closed,
    Merged,
}

impl Embedded {
    /// The id of a ref now. `url` is the one to which a push was sent.
    pub fn tip(&self, url: &str, name: &str, hash: HashKind) -> io::Result<Option<ObjectId>> {
        let attempt = self.attempt(Method::POST, url)?;
        let refs = remote(&attempt, hash).refs(&[name])?;
        Ok(refs.get(name).and_then(|found| found.id))
    }

    /// Keeps a commit on the forge, and returns the name of the ref that holds it.
    pub fn keep(&self, url: &str, tip: ObjectId) -> io::Result<String> {
        let (attempt, name) = (self.attempt(Method::POST, url)?, dropped_tip(tip));
        remote(&attempt, tip.kind()).create(&[(name.clone(), tip)].into())?;
        Ok(name)
    }

    /// Moves the target's ref from its old id to its new one, and logs that. It fails if the ref is anywhere else.
    pub fn move_ref(&self, url: &str, target: Target, hash: HashKind) -> io::Result<()> {
        let attempt = self.attempt(Method::POST, url)?;
        let name = target.reference.clone().unwrap_or_default();
        let [old, new] =
            [&target.old, &target.new].map(|id| ai_sandbox_git::parse_id(id.as_ref()?));
        remote(&attempt, hash).update(&[(name.clone(), old, new)])?;
        log_write(&attempt, PUSH, format!("put back {name}"), target);
        Ok(())
    }

    /// The state of a pull request or an issue now. `url` is that of the request which has opened it.
    pub fn state_of(&self, url: &str, item: &Opened) -> io::Result<ItemState> {
        let attempt = self.attempt(Method::GET, url)?;
        let directory = Directory::new(&attempt);
        let found = directory.ask(Request::get(directory.path_of(item)?), String::new())?;
        match found["state"].as_str() {
            _ if found["merged"] == true => Ok(ItemState::Merged),
            Some("merged") => Ok(ItemState::Merged),
            Some("open" | "opened") => Ok(ItemState::Open),
            Some("closed") => Ok(ItemState::Closed),
            _ => Err(io::Error::other("the forge did not say whether it is open")),
        }
    }

    /// Opens a pull request or an issue again if `state` is `Open`, and otherwise closes it. It logs that.
    pub fn set_state(&self, url: &str, item: &Opened, state: ItemState) -> io::Result<()> {
        let attempt = self.attempt(Method::PATCH, url)?;
        let directory = Directory::new(&attempt);
        let (event, name) = match state {
            ItemState::Open => ("reopen", "open"),
            ItemState::Closed | ItemState::Merged => ("close", "closed"),
        };
        let path = directory.path_of(item)?;
        let (request, body) = match directory.is_gitlab() {
            true => (Request::put(path), json!({ "state_event": event })),
            false => (Request::patch(path), json!({ "state": name })),
        };
        directory.ask(
            request.header(CONTENT_TYPE, "application/json"),
            body.to_string(),
        )?;
        let target = Target {
            repository: Some(item.repository.clone()),
            number: Some(item.number.to_string()),
            ..Target::default()
        };
        attempt.describe(vec![event.to_owned(), item.url.clone()]);
        log_write(
            &attempt,
            API_WRITE,
            format!("{} is now {name}", item.url),
            target,
        );
        Ok(())
    }

    /// Makes a request as a client in the sandbox would, so it is judged and logged. Returns the reply's status and text.
    pub fn send(
        &self,
        method: &str,
        url: &str,
        content_type: Option<&str>,
        text: &str,
    ) -> io::Result<(u16, String)> {
        let mut request = Request::builder().method(method);
        if let Some(kind) = content_type {
            request = request.header(CONTENT_TYPE, kind);
        }
        let request = request.header(CONTENT_LENGTH, text.len());
        let request = request.header("user-agent", "ai-sandbox");
        let (site, mut request) = self.address(request, url, body::full(text.to_owned()))?;
        // A client names the token that it wants by its placeholder.
        if let Some(secret) = site.secrets().first() {
            let login = format!("Bearer {}", secret.name.placeholder());
            request
                .headers_mut()
                .extend(login.parse().map(|login| (AUTHORIZATION, login)));
        }
        let gateway = Arc::clone(&self.gateway);
        let answering = intercept::answer(gateway, self.caller.clone(), site, request);
        let reply = Handle::current().block_on(answering);
        let status = reply.status().as_u16();
        let mut held = self.gateway.hold(reply.into_body(), limits::BODY);
        let text = String::from_utf8_lossy(held.whole().unwrap_or_default());
        Ok((status, text.into_owned()))
    }

    /// A request to `url` that is never sent. The gateway's own questions take their site and their path from it.
    fn attempt(&self, method: Method, url: &str) -> io::Result<Attempt> {
        let (site, request) =
            self.address(Request::builder().method(method), url, body::full(""))?;
        let gateway = Arc::clone(&self.gateway);
        Ok(Attempt::new(gateway, self.caller.clone(), site, request))
    }

    /// The site of a URL, and the request as a client would send it there.
    fn address(
        &self,
        request: Builder,
        url: &str,
        body: Body,
    ) -> io::Result<(Arc<Site>, Request<Body>)> {
        let url: Uri = url.parse().map_err(io::Error::other)?;
        let transport = Transport::of(&url);
        let (Some(authority), Some(path)) = (url.authority(), url.path_and_query()) else {
            return Err(io::Error::other("its URL has no host"));
        };
        let destination = Destination::of(authority, transport.default_port());
        let found = self.gateway.sites.find(&destination);
        let Some(mut site) = found.filter(|site| site.kind != Kind::Unguarded) else {
            return Err(io::Error::other(format!(
                "no login for {} was found; set the variable that the run had, or log in with gh or git",
                destination.name
            )));
        };
        site.transport = transport;
        let request = request.uri(path.clone()).body(body);
        Ok((site.into(), request.map_err(io::Error::other)?))
    }
}

/// The repository to which an attempt would push.
fn remote(attempt: &Attempt, hash: HashKind) -> Remote<'_> {
    let path = attempt.head.uri.path();
    Remote::new(
        attempt,
        path.strip_suffix(RECEIVE_PACK).unwrap_or(path),
        hash,
    )
}

fn log_write(attempt: &Attempt, rule: &'static str, reason: String, target: Target) {
    let mut finding = Finding::new(rule, Class::RemoteWrite, Action::Allow, reason, "");
    finding.targets.push(target);
    attempt.record(&finding, Vec::new());
}
