//! Turns a request into the engine's operations, and the engine's verdict into a refusal or a log entry.

mod github;
mod nodes;
mod registry;
mod service;

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use ai_sandbox_audit::{Finding, Note};
use ai_sandbox_denylist::{Action, Class};
use ai_sandbox_engine::{Decision, Facts, Match, Operation, RuleSet, Unknown, decide};
use hyper::header::{AUTHORIZATION, CONTENT_ENCODING, USER_AGENT};
use hyper::http::request::{Builder, Parts};
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout_at};

pub(crate) use self::github::github;
pub(crate) use self::registry::registry;
pub(crate) use self::service::service;
use crate::body::{self, Held};
use crate::context::Gateway;
use crate::site::Site;
use crate::{exchange, limits};

/// A request that waits for its verdict, without its body.
pub(crate) struct Attempt {
    pub gateway: Arc<Gateway>,
    pub site: Arc<Site>,
    pub head: Parts,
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

    /// Logs a refusal or the warnings. Returns the decisions that let the request through.
    pub fn decide<'p>(&self, matches: Vec<Match<'p>>) -> Judged<Vec<Decision<'p>>> {
        let verdict = decide(matches, &self.gateway.policy).map_err(|error| {
            self.refuse(Finding {
                rule: "gate.unreadable".to_owned(),
                class: Class::Guard,
                action: Action::Block,
                reason: error.to_string(),
                instead: "tell the user that the policy is broken".into(),
                note: Note::Fault,
            })
        })?;
        if let Some(refusal) = verdict.refusal() {
            return Err(self.refuse(Finding::of(refusal)));
        }
        for warning in verdict
            .decisions
            .iter()
            .filter(|decision| decision.action == Action::Warn)
        {
            self.record(&Finding::of(warning), Vec::new());
        }
        Ok(verdict.decisions)
    }

    /// Refuses a request that cannot be judged. Warn mode does not let it pass, since it could be anything.
    pub fn unreadable<T>(&self, why: Unknown) -> Judged<T> {
        let matched = Match::unreadable_request("this request", why);
        Err(self.refuse(Finding::of(&Decision {
            action: Action::Block,
            matched,
        })))
    }

    pub fn refuse(&self, finding: Finding) -> Box<Finding> {
        self.record(&finding, Vec::new());
        Box::new(finding)
    }

    pub fn record(&self, finding: &Finding, saved: Vec<String>) {
        let words = [
            self.head.method.to_string(),
            self.site.url(self.head.uri.path()),
        ];
        self.gateway.record(finding, &words, saved);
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

/// A failed question, as the engine takes it.
pub(crate) fn unanswered(error: io::Error) -> Unknown {
    Unknown::Query(Rc::new(error))
}
