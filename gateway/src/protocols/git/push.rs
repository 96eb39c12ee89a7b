//! A push up to its verdict: read its commands, judge them, and save what it would drop.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::io::{self, BufRead, Read};
use std::rc::Rc;

use ai_sandbox_evaluate::loss::Loss;
use ai_sandbox_evaluate::{Match, Operation, Unknown};
use ai_sandbox_git::saved::names::dropped_tip;
use hyper::Method;

use super::commits::Commits;
use super::dropped::Push;
use super::facts::PushFacts;
use super::outcome::{Allowed, Update};
use super::record::Records;
use super::remote::Remote;
use super::request::PushRequest;
use super::{relay, report};
use crate::attempt::{Attempt, Judged, Particulars};
use crate::limits;
use crate::protocols::Next;
use crate::questions::unanswered;

/// Reads and judges a push. A refusal is an answer in git's own form, since git would show no other.
pub(super) fn judge(attempt: &Attempt) -> Next {
    let mut request = PushRequest::default();
    let judged = match read(attempt, &mut request) {
        Err(why) => Err(attempt.unreadable(why)),
        // Before a large push, git sends one with no commands to try its login. It is not sent on, since nothing
        // in it shows that it is a push.
        Ok(_) if request.commands.is_empty() => return Next::Answer(report::empty()),
        Ok(pack) => judge_commands(attempt, &request, pack),
    };
    match judged {
        Ok((allowed, notices)) => relay::send(allowed, &request, &notices),
        Err(finding) => Next::Answer(report::refusal(&request, &finding)),
    }
}

/// Reads the commands into `request`, and returns a reader of the pack.
fn read<'a>(
    attempt: &'a Attempt,
    request: &mut PushRequest,
) -> Result<impl BufRead + use<'a>, Unknown> {
    let mut start = attempt.long_reader()?.take(limits::GIT_DATA as u64);
    let read = request.read(&mut start);
    let why = match read {
        _ if start.limit() == 0 => format!("its commands take over {} MiB", limits::GIT_DATA >> 20),
        Err(error) => error.to_string(),
        Ok(()) => return Ok(start.into_inner()),
    };
    let what = "the push";
    Err(Unknown::Malformed { what, why })
}

/// Returns the push if it may go on, with the messages for its client.
fn judge_commands(
    attempt: &Attempt,
    request: &PushRequest,
    pack: impl BufRead,
) -> Judged<(Allowed, Vec<String>)> {
    let unreadable = |why| attempt.unreadable(why);
    let path = repository_path(attempt).map_err(unreadable)?;
    let repository = super::repository(&attempt.site, path).map_err(unreadable)?;
    let records = Records::of(attempt, &repository);
    let push = examine(attempt, request, pack, path, &records).map_err(unreadable)?;
    let facts = PushFacts::new(&push, &repository, attempt.caller.member());
    let mut matches = Vec::new();
    for command in &request.commands {
        let facts = facts.about(command);
        matches.extend(attempt.find(Operation::Ref(&facts.update), &facts));
    }
    let losses = matches.iter().filter_map(Match::loss);
    let dropped = losses.flat_map(|loss| &loss.commits);
    let rewritten = BTreeSet::from_iter(dropped.map(|tip| tip.label.to_string()));
    let notices = attempt.enforce(matches, &push.remote)?;

    let mut updates = Vec::new();
    for command in &request.commands {
        // After a rewrite the old floor is gone, and the new tip stands in.
        let floor = if rewritten.contains(&command.name) {
            command.new
        } else {
            push.record.floor(command)
        };
        updates.push(Update {
            command: command.clone(),
            floor,
            had_old_id: facts.has_old_id(command).unwrap_or(false),
        });
    }
    let allowed = Allowed {
        // If the forge cannot say which are new, none counts as this sandbox's own.
        new_commits: push.new_commits().unwrap_or_default(),
        history: push.commits.history,
        _reliance: push.reliance,
        attempt: attempt.successor(),
        path: path.to_owned(),
        hash: request.hash,
        repository,
        records,
        updates,
    };
    Ok((allowed, notices))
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

/// Makes sure that the push goes to a repository, and reads the commits in its pack.
fn examine<'a>(
    attempt: &'a Attempt,
    request: &'a PushRequest,
    pack: impl BufRead,
    path: &'a str,
    records: &'a Records,
) -> Result<Push<'a>, Unknown> {
    let remote = Remote::new(attempt, path, request.hash);
    remote.confirm().map_err(unanswered)?;
    let commits = Commits::read(pack, request, &remote, &attempt.gateway.memory);
    let record = records.load();
    Ok(Push {
        request,
        commits,
        // The client may have taken long to send its pack.
        remote: remote.with_new_time(),
        record: record.map_err(|error| Unknown::Query(Rc::new(error)))?,
        records,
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
