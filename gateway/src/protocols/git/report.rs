//! The answer to a push, which says what became of each ref.

use ai_sandbox_decisions::Finding;
use ai_sandbox_git::pktline::{self, Band, FLUSH};
use hyper::{Response, StatusCode};

use super::request::PushRequest;
use crate::body::Body;
use crate::reply::{Dialect, with_type};

const RESULT: &str = "application/x-git-receive-pack-result";

/// Refuses every ref. Under any status but 200, git would drop the message and say that all is up to date.
pub(super) fn refusal(request: &PushRequest, finding: &Finding) -> Response<Body> {
    let message = finding.to_string();
    if !request.has("report-status") && !request.has("report-status-v2") {
        return Dialect::Text.reply(StatusCode::FORBIDDEN, &message);
    }
    let (reason, advice) = message.split_once('\n').unwrap_or((&message, ""));
    let mut report = pktline::line(if request.commands.is_empty() {
        format!("unpack {reason}")
    } else {
        "unpack ok".to_owned()
    });
    for command in &request.commands {
        let line = [b"ng ", &command.raw_name[..], b" ", reason.as_bytes()].concat();
        report.extend(pktline::line(line));
    }
    report.extend(FLUSH);
    if request.has_side_band() {
        let data = pktline::on_band(Band::Data, &report);
        report = [notice(advice), data, FLUSH.to_vec()].concat();
    }
    with_type(RESULT, report)
}

/// The answer to a push that has no commands.
pub(super) fn empty() -> Response<Body> {
    with_type(RESULT, Vec::new())
}

/// Text that git prints after `remote:`.
pub(super) fn notice(text: &str) -> Vec<u8> {
    pktline::on_band(Band::Progress, format!("{text}\n").as_bytes())
}

/// The lines of a forge's report. There are none if it cannot be read.
pub(super) fn lines(request: &PushRequest, mut reply: &[u8]) -> Vec<String> {
    let data = if request.has_side_band() {
        pktline::read_data_band(&mut reply).unwrap_or_default()
    } else {
        reply.to_vec()
    };
    pktline::read_lines(&mut &data[..]).unwrap_or_default()
}

pub(super) fn accepted(report: &[String], name: &str) -> bool {
    report.contains(&format!("ok {name}"))
}
