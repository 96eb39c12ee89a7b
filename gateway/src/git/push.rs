//! A push from start to end: read its commands, judge them, save what it would drop, and send it on.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead};

use ai_sandbox_decisions::Finding;
use ai_sandbox_decisions::log::PUSH;
use ai_sandbox_decisions::targets::MAX_LISTED;
use ai_sandbox_denylist::known::SAVED_WORK;
use ai_sandbox_denylist::{Action, Class};
use ai_sandbox_evaluate::{Decision, Operation, Unknown};
use ai_sandbox_support::message::{line, some_of};
use hyper::header::CONTENT_LENGTH;
use hyper::{Method, Request, Response, StatusCode};
use tokio::runtime::Handle;
use tokio::sync::OwnedSemaphorePermit;

use super::dropped::Push;
use super::facts::PushFacts;
use super::pack::{History, Scope};
use super::record::Record;
use super::remote::Remote;
use super::report;
use super::request::PushRequest;
use crate::body::{self, Body, Held};
use crate::judge::{Attempt, Judged, Summary, unanswered};
use crate::reply::Dialect;
use crate::{exchange, limits};

/// What has to be known of an allowed push once the forge has answered.
struct Allowed {
    /// Names the record of this sandbox and this repository.
    key: String,
    repository: String,
    /// The lines to show the client.
    notices: Vec<String>,
    /// The refs from which other people's commits are dropped.
    rewritten: BTreeSet<String>,
    history: History,
    new_commits: BTreeSet<String>,
    _reliance: OnceCell<OwnedSemaphorePermit>,
}

/// Blocks until the forge has answered.
pub(crate) fn push(attempt: &Attempt, body: Body) -> Response<Body> {
    let mut held = attempt.gateway.hold(body, limits::GIT_DATA);
    let read = attempt
        .check_encoding()
        .map(|()| PushRequest::read(&mut held));
    let (request, judged) = match read {
        // Before a large push, git sends one with no commands to try its login. It is not sent on, since nothing
        // in it shows that it is a push.
        Ok(Ok(request)) if request.commands.is_empty() => return report::empty(),
        Ok(Ok(request)) => {
            let judged = judge(attempt, &request, &mut held);
            (request, judged)
        }
        Ok(Err(unreadable)) => {
            let why = Unknown::Malformed {
                what: "the push",
                why: unreadable.1.to_string(),
            };
            (unreadable.0, attempt.unreadable(why))
        }
        Err(why) => (PushRequest::default(), attempt.unreadable(why)),
    };
    match judged {
        Ok(allowed) => send(attempt, &request, held.into_body(), allowed),
        Err(finding) => {
            // git reads no answer before it has sent everything.
            Handle::current().block_on(body::drain(held.into_body()));
            report::refusal(&request, &finding)
        }
    }
}

fn judge(attempt: &Attempt, request: &PushRequest, pack: &mut Held) -> Judged<Allowed> {
    let Attempt {
        gateway,
        site,
        head,
        ..
    } = attempt;
    // The gateway's questions go to the same path with another ending, so only git's own form will do.
    let path = head
        .uri
        .path()
        .strip_suffix("/git-receive-pack")
        .filter(|_| head.method == Method::POST && head.uri.query().is_none());
    let Some(path) = path else {
        return attempt.unreadable(Unknown::Unknowable(
            "it is a push, but not to the URL that git would use",
        ));
    };
    let repository = super::repository(site, path).or_else(|why| attempt.unreadable(why))?;
    let member = attempt.caller.member();
    let mut key = format!("{} {repository}", site.destination.port).to_lowercase();
    key.extend(member.into_iter().flat_map(|name| ["\0", name]));
    let mut history = History::default();
    let has_pack = pack.fill_buf().is_ok_and(|start| !start.is_empty());
    let push = Push {
        request,
        cut_short: has_pack
            .then(|| {
                history
                    .read(pack, request.hash, Scope::Start, gateway.memory.share())
                    .err()
            })
            .flatten(),
        history,
        remote: Remote::new(attempt, path, request.hash),
        record: Record::load(gateway, &key),
        gateway,
        reliance: OnceCell::new(),
    };
    push.remote
        .confirm()
        .or_else(|error| attempt.unreadable(unanswered(error)))?;
    let facts = PushFacts::new(&gateway.policy, &push, &repository, member);
    let matches = request.commands.iter().flat_map(|command| {
        let facts = facts.about(command);
        attempt.find(Operation::Ref(&facts.update), &facts)
    });
    let decisions = attempt.decide(matches.collect(), Summary::none)?;
    let lost = decisions
        .iter()
        .filter_map(|decision| decision.matched.loss())
        .flat_map(|loss| &loss.commits);
    Ok(Allowed {
        key,
        repository: repository.clone(),
        rewritten: lost.map(|tip| tip.label.to_string()).collect(),
        notices: decisions
            .iter()
            .map(|decision| act_on(attempt, &push.remote, decision))
            .collect::<Judged<_>>()?,
        // If the forge cannot say which are new, none counts as this sandbox's own.
        new_commits: push.new_commits().unwrap_or_default(),
        history: push.history,
        _reliance: push.reliance,
    })
}

/// Makes the save that a decision asks for, if any. Returns what to tell the client.
fn act_on(attempt: &Attempt, remote: &Remote, decision: &Decision) -> Judged<String> {
    let finding = Finding::of(decision);
    let Some(loss) = decision
        .matched
        .loss()
        .filter(|_| decision.action == Action::Save)
    else {
        return Ok(finding.to_string());
    };
    let refs: BTreeMap<_, _> = loss
        .commits
        .iter()
        .map(|tip| (format!("{SAVED_WORK}saved/{}", tip.id), tip.id.clone()))
        .collect();
    if let Err(cause) = remote.create(&refs) {
        let reason = format!(
            "{}, and that could not be saved: {}",
            finding.reason,
            line(cause.to_string())
        );
        let instead = finding.instead.clone();
        return Err(attempt.refuse(Finding {
            action: Action::Block,
            instead,
            ..finding.caused_by_fault(reason)
        }));
    }
    let names: Vec<_> = refs.into_keys().collect();
    let notice = format!(
        "ai-sandbox: saved: {} [{}]; get it back with: git fetch origin {}",
        finding.reason,
        finding.rule,
        names.join(" ")
    );
    attempt.record(&finding, names);
    Ok(notice)
}

fn send(attempt: &Attempt, request: &PushRequest, body: Body, allowed: Allowed) -> Response<Body> {
    let Attempt {
        gateway,
        site,
        head,
        ..
    } = attempt;
    let sent = Handle::current().block_on(exchange::send(
        gateway,
        site,
        Request::from_parts(head.clone(), body),
        true,
    ));
    let (mut head, body) = match sent {
        Ok(response) if response.status() == StatusCode::OK => response.into_parts(),
        Ok(response) => return response,
        Err(error) => return error.reply(gateway, &attempt.caller, Dialect::Text),
    };
    let mut reply = gateway.hold(body, limits::GIT_DATA);
    let Ok(bytes) = reply.whole() else {
        return Response::from_parts(head, reply.into_body());
    };
    // A record that cannot be written costs a needless save later, and is no reason to fail a push that is done.
    let _ = note(attempt, request, &report::lines(request, bytes), &allowed);
    let notices = allowed
        .notices
        .iter()
        .filter(|_| request.has_side_band())
        .flat_map(|text| report::notice(text));
    head.headers.remove(CONTENT_LENGTH);
    Response::from_parts(
        head,
        body::full(Vec::from_iter(notices.chain(bytes.iter().copied()))),
    )
}

/// Logs and records the refs that the forge has accepted, and the commits that they brought.
fn note(
    attempt: &Attempt,
    request: &PushRequest,
    report: &[String],
    allowed: &Allowed,
) -> io::Result<()> {
    let accepted: Vec<_> = request
        .commands
        .iter()
        .filter(|command| report::accepted(report, &command.name))
        .collect();
    if accepted.is_empty() {
        return Ok(());
    }
    for part in accepted.chunks(MAX_LISTED) {
        let reason = format!(
            "pushed {}",
            some_of(part.iter().map(|command| &command.name))
        );
        let targets = part
            .iter()
            .map(|command| command.target(&allowed.repository))
            .collect();
        attempt.record(
            &Finding {
                targets,
                ..Finding::new(PUSH, Class::RemoteWrite, Action::Allow, reason, "")
            },
            Vec::new(),
        );
    }
    let brought = allowed
        .history
        .ancestry(accepted.iter().filter_map(|command| command.new.as_ref()))
        .inside;
    Record::update(&attempt.gateway, &allowed.key, |record| {
        accepted
            .iter()
            .for_each(|command| record.note(command, allowed.rewritten.contains(&command.name)));
        record.add_commits(&brought & &allowed.new_commits);
    })
}
