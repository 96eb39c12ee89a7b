//! Turns a request into the engine's operations, and the engine's verdict into a refusal or a log entry.

mod github;
mod nodes;
mod registry;
mod service;

use std::io;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use ai_sandbox_decisions::approval::{Request, Source};
use ai_sandbox_decisions::{Finding, today};
use ai_sandbox_denylist::Action;
use ai_sandbox_evaluate::{Decision, Facts, Match, Operation, RuleSet, Unknown, decide};
use hyper::header::{AUTHORIZATION, CONTENT_ENCODING, USER_AGENT};
use hyper::http::request::{Builder, Parts};
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;
use tokio::task::block_in_place;
use tokio::time::{Instant, timeout_at};

pub(crate) use self::github::github;
pub(crate) use self::registry::registry;
pub(crate) use self::service::service;
use crate::body::{self, Held};
use crate::caller::Caller;
use crate::context::Gateway;
use crate::site::Site;
use crate::{exchange, limits};

/// A request that waits for its verdict, without its body.
pub(crate) struct Attempt {
    pub gateway: Arc<Gateway>,
    pub caller: Caller,
    pub site: Arc<Site>,
    pub head: Parts,
    /// Set once a request to GitHub is known to write. A REST call has no mutations.
    pub mutations: OnceLock<Vec<String>>,
}

/// `Err` holds the refusal.
pub(crate) type Judged<T = ()> = Result<T, Box<Finding>>;

impl Attempt {
    pub fn find(&self, operation: Operation, facts: &dyn Facts) -> Vec<Match<'_>> {
        // The policy's own rules are about command lines.
        let rules = RuleSet {
            policy: &self.gateway.policy,
            own: Vec::new(),
        };
        rules.find(operation, facts)
    }

    /// Logs a refusal, or else what is let through without a save. An approval is bound to what `body` gives, so
    /// there is none if that cannot be read.
    pub fn decide<'p>(
        &'p self,
        matches: Vec<Match<'p>>,
        body: impl FnOnce() -> Option<Summary>,
    ) -> Judged<Vec<Decision<'p>>> {
        let mut verdict = decide(matches, &self.gateway.policy, today)
            .or_else(|error| self.unreadable(Unknown::Input(Rc::new(error))))?;
        let ask = || {
            let Summary { digest, start } = body()?;
            let details = [
                self.head.uri.query().map(|query| format!("?{query}")),
                start,
            ];
            let words = self
                .words()
                .into_iter()
                .chain(details.into_iter().flatten())
                .collect();
            let request = Request::new(
                Source::Gateway,
                &verdict,
                words,
                [self.head.uri.to_string().into_bytes(), digest],
            );
            block_in_place(|| self.gateway.ask(&self.caller, &request))
        };
        let request = verdict
            .can_be_approved()
            .then(ask)
            .flatten()
            .and_then(|answer| answer.apply(&mut verdict));
        if let Some(refusal) = Finding::refusing(&verdict, request) {
            return Err(self.refuse(refusal));
        }
        for decision in verdict
            .decisions
            .iter()
            .filter(|decision| decision.action != Action::Save)
        {
            self.record(&Finding::of(decision), Vec::new());
        }
        Ok(verdict.decisions)
    }

    /// Refuses a request that cannot be judged. Warn mode does not let it pass, since it could be anything.
    pub fn unreadable<T>(&self, why: Unknown) -> Judged<T> {
        let matched = Match::unreadable_request("this request", why);
        Err(self.refuse(Finding::of(&Decision {
            action: Action::Block,
            matched,
            leave: None,
        })))
    }

    pub fn refuse(&self, finding: Finding) -> Box<Finding> {
        self.record(&finding, Vec::new());
        Box::new(finding)
    }

    pub fn record(&self, finding: &Finding, saved: Vec<String>) {
        self.gateway
            .journal
            .record(&self.caller, finding, self.words(), saved);
    }

    /// The method, the URL without its query, and the names of any mutations.
    pub fn words(&self) -> Vec<String> {
        let start = [
            self.head.method.to_string(),
            self.site.url(self.head.uri.path()),
        ];
        start
            .into_iter()
            .chain(self.mutations.get().into_iter().flatten().cloned())
            .collect()
    }

    /// The whole body, which must be as the server will read it.
    pub fn read<'b>(&self, body: &'b mut Held) -> Result<&'b [u8], Unknown> {
        self.check_encoding()?;
        body.whole().map_err(|error| Unknown::Malformed {
            what: "its body",
            why: error.to_string(),
        })
    }

    pub fn check_encoding(&self) -> Result<(), Unknown> {
        if self
            .head
            .headers
            .get_all(CONTENT_ENCODING)
            .iter()
            .any(|name| name != "identity")
        {
            return Err(Unknown::Unknowable("its body is compressed"));
        }
        Ok(())
    }

    /// A way to put questions to the site, for a bounded time from now.
    pub fn questions(&self, is_git: bool) -> Questions<'_> {
        Questions {
            attempt: self,
            is_git,
            deadline: Instant::now() + limits::QUESTION_TIME,
        }
    }
}

/// The gateway's own requests to a forge, with the login of the request that is judged.
pub(crate) struct Questions<'a> {
    attempt: &'a Attempt,
    is_git: bool,
    deadline: Instant,
}

impl Questions<'_> {
    /// Blocks until the forge starts to answer, and fails unless it answers with success.
    pub fn ask(&self, mut request: Builder, body: Vec<u8>) -> io::Result<Held> {
        let Attempt {
            gateway,
            site,
            head,
            ..
        } = self.attempt;
        if let Some(login) = head.headers.get(AUTHORIZATION) {
            request = request.header(AUTHORIZATION, login);
        }
        // Some forges serve git only to an agent whose name starts this way.
        let request = request
            .header(USER_AGENT, "git/ai-sandbox")
            .body(body::full(body))
            .map_err(io::Error::other)?;
        let sent = Handle::current().block_on(async {
            timeout_at(
                self.deadline,
                exchange::send(gateway, site, request, self.is_git),
            )
            .await
        });
        let name = &site.destination.name;
        let response = sent
            .map_err(|_| io::Error::other(format!("{name} did not answer in time")))?
            .map_err(io::Error::other)?;
        if !response.status().is_success() {
            return Err(io::Error::other(format!(
                "{name} answered {}",
                response.status()
            )));
        }
        Ok(gateway.hold(response.into_body(), limits::GIT_DATA))
    }
}

/// A body, as far as a request for approval has it.
#[derive(Default)]
pub(crate) struct Summary {
    digest: Vec<u8>,
    /// For the person to read, if it is JSON.
    start: Option<String>,
}

impl Summary {
    pub fn of(body: &mut Held) -> Option<Self> {
        let bytes = body.whole().ok()?;
        let start = bytes
            .trim_ascii_start()
            .starts_with(b"{")
            .then(|| String::from_utf8_lossy(&bytes[..bytes.len().min(2048)]).into_owned());
        Some(Self {
            digest: Sha256::digest(bytes).to_vec(),
            start,
        })
    }

    /// For a request whose targets say all, or whose body is never read.
    pub fn none() -> Option<Self> {
        Some(Self::default())
    }
}

/// A failed question, as the engine takes it.
pub(crate) fn unanswered(error: io::Error) -> Unknown {
    Unknown::Query(Rc::new(error))
}
