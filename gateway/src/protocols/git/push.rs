//! A push from start to end: read its commands, judge them, save what it would drop, and note what the forge accepts.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::io::{self, BufRead};
use std::rc::Rc;

use ai_sandbox_decisions::Finding;
use ai_sandbox_decisions::rules::PUSH;
use ai_sandbox_decisions::targets::MAX_LISTED;
use ai_sandbox_denylist::{Action, Class};
use ai_sandbox_evaluate::loss::Loss;
use ai_sandbox_evaluate::{Match, Operation, Unknown};
use ai_sandbox_git::ObjectId;
use ai_sandbox_git::saved::names::dropped_tip;
use ai_sandbox_support::StateFile;
use ai_sandbox_support::message::some_of;
use hyper::header::CONTENT_LENGTH;
use hyper::{Method, Response, StatusCode};
use tokio::sync::OwnedSemaphorePermit;

use super::dropped::Push;
use super::facts::PushFacts;
use super::pack::{History, Scope};
use super::record::Record;
use super::remote::Remote;
use super::report;
use super::request::{Command, PushRequest};
use crate::attempt::{Attempt, Judged, Particulars};
use crate::body::{self, Body};
use crate::limits;
use crate::protocols::Next;
use crate::questions::unanswered;

/// What has to be known of an allowed push once the forge has answered.
struct Allowed {
    repository: String,
    record: StateFile<Record>,
    /// The messages to show the client.
    notices: Vec<String>,
    /// The refs from which other people's commits are dropped.
    rewritten: BTreeSet<String>,
    history: History,
    new_commits: BTreeSet<ObjectId>,
    _reliance: OnceCell<OwnedSemaphorePermit>,
}

/// Reads and judges a push. A refusal is an answer in git's own form, since git would show no other.
pub(super) fn judge(attempt: &Attempt) -> Next {
    let mut request = PushRequest::default();
    let judged = match read(attempt, &mut request) {
        Err(why) => Err(attempt.unreadable(why)),
        // Before a large push, git sends one with no commands to try its login. It is not sent on, since nothing
        // in it shows that it is a push.
        Ok(()) if request.commands.is_empty() => return Next::Answer(report::empty()),
        Ok(()) => judge_commands(attempt, &request),
    };
    match judged {
        Ok(allowed) => Next::SendThen(Box::new(move |attempt, response| {
            allowed.finish(attempt, &request, response)
        })),
        Err(finding) => Next::Answer(report::refusal(&request, &finding)),
    }
}

fn read(attempt: &Attempt, request: &mut PushRequest) -> Result<(), Unknown> {
    let mut body = attempt.reader()?;
    body.set_limit(limits::GIT_DATA);
    request
        .read(&mut *body)
        .map_err(|error| Unknown::Malformed {
            what: "the push",
            why: error.to_string(),
        })
}

fn judge_commands(attempt: &Attempt, request: &PushRequest) -> Judged<Allowed> {
    let unreadable = |why| attempt.unreadable(why);
    let path = repository_path(attempt).map_err(unreadable)?;
    let repository = super::repository(&attempt.site, path).map_err(unreadable)?;
    let record = Record::file(attempt, &repository);
    let push = examine(attempt, request, path, &record).map_err(unreadable)?;
    let facts = PushFacts::new(&push, &repository, attempt.caller.member());
    let mut matches = Vec::new();
    for command in &request.commands {
        let facts = facts.about(command);
        matches.extend(attempt.find(Operation::Ref(&facts.update), &facts));
    }
    let losses = matches.iter().filter_map(Match::loss);
    let dropped = losses.flat_map(|loss| &loss.commits);
    let rewritten = dropped.map(|tip| tip.label.to_string()).collect();
    Ok(Allowed {
        notices: attempt.enforce(matches, &push.remote)?,
        // If the forge cannot say which are new, none counts as this sandbox's own.
        new_commits: push.new_commits().unwrap_or_default(),
        history: push.history,
        _reliance: push.reliance,
        repository,
        record,
        rewritten,
    })
}

/// The path of the repository. The gateway's questions go there with another ending, so only git's own form will do.
fn repository_path(attempt: &Attempt) -> Result<&str, Unknown> {
    let head = &attempt.head;
    match head.uri.path().strip_suffix("/git-receive-pack") {
        Some(path) if head.method == Method::POST && head.uri.query().is_none() => Ok(path),
        _ => Err(Unknown::Unknowable(
            "it is a push, but not to the URL that git would use",
        )),
    }
}

/// Reads the commits at the start of the pack, and makes sure that the push goes to a repository.
fn examine<'a>(
    attempt: &'a Attempt,
    request: &'a PushRequest,
    path: &'a str,
    record: &StateFile<Record>,
) -> Result<Push<'a>, Unknown> {
    let (mut history, mut cut_short) = (History::default(), None);
    let mut pack = attempt.reader()?;
    if pack.fill_buf().is_ok_and(|start| !start.is_empty()) {
        let memory = attempt.gateway.memory.share();
        let read = history.read(&mut *pack, request.hash, Scope::Start, memory);
        cut_short = read.err();
    }
    let remote = Remote::new(attempt, path, request.hash);
    remote.confirm().map_err(unanswered)?;
    let record = record
        .load()
        .map_err(|error| Unknown::Query(Rc::new(error)))?;
    Ok(Push {
        request,
        history,
        cut_short,
        remote,
        record: record.unwrap_or_default(),
        attempt,
        reliance: OnceCell::new(),
    })
}

impl Particulars for Remote<'_> {
    fn save(&self, loss: &Loss) -> io::Result<Vec<String>> {
        let tips = loss.commits.iter().map(|tip| (dropped_tip(tip.id), tip.id));
        let refs = tips.collect();
        self.create(&refs)?;
        Ok(refs.into_keys().collect())
    }
}

impl Allowed {
    /// Notes what the forge has accepted, and adds the gateway's messages to its answer.
    fn finish(
        self,
        attempt: &Attempt,
        request: &PushRequest,
        response: Response<Body>,
    ) -> Response<Body> {
        if response.status() != StatusCode::OK {
            return response;
        }
        let (mut head, body) = response.into_parts();
        let mut held = attempt.gateway.hold(body, limits::GIT_DATA);
        let Ok(reply) = held.whole() else {
            return Response::from_parts(head, held.into_body());
        };
        let lines = report::lines(request, reply);
        let mut accepted: Vec<_> = request.commands.iter().collect();
        accepted.retain(|command| report::accepted(&lines, &command.name));
        if !accepted.is_empty() {
            self.log(attempt, &accepted);
            self.remember(&accepted);
        }
        let mut answer = Vec::new();
        if request.has_side_band() {
            answer.extend(self.notices.iter().flat_map(|text| report::notice(text)));
        }
        answer.extend(reply);
        head.headers.remove(CONTENT_LENGTH);
        Response::from_parts(head, body::full(answer))
    }

    fn log(&self, attempt: &Attempt, accepted: &[&Command]) {
        for part in accepted.chunks(MAX_LISTED) {
            let names = some_of(part.iter().map(|command| &command.name));
            let reason = format!("pushed {names}");
            let mut finding = Finding::new(PUSH, Class::RemoteWrite, Action::Allow, reason, "");
            let targets = part.iter().map(|command| command.target(&self.repository));
            finding.targets.extend(targets);
            attempt.record(&finding, Vec::new());
        }
    }

    /// Records the accepted refs, and the commits that they brought.
    fn remember(&self, accepted: &[&Command]) {
        let tips = accepted.iter().filter_map(|command| command.new);
        let brought = &self.history.ancestry(tips).inside & &self.new_commits;
        // A record that cannot be written costs a needless save later, and is no reason to fail a push that is done.
        let _ = self.record.update(|record| {
            for command in accepted {
                // After a rewrite the old floor is gone, and the new tip stands in.
                let floor = if self.rewritten.contains(&command.name) {
                    command.new
                } else {
                    record.floor(command)
                };
                record.note(command, floor);
            }
            record.add_commits(brought);
        });
    }
}
