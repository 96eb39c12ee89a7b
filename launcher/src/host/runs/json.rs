//! Runs and requests as `review --json` and a notifier get them. `docs/formats.md` has the format.

use ai_sandbox_decisions::approval::Waiting;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::record::RunRecord;

/// The version of the format.
pub(in crate::host) const FORMAT: u32 = 1;

/// A moment of a record's in RFC 3339.
pub(in crate::host) fn time(milliseconds: u64) -> String {
    let time = Timestamp::from_second((milliseconds / 1000) as i64);
    time.unwrap_or_default().to_string()
}

pub(in crate::host) fn run_as_json(record: &RunRecord) -> Value {
    let shown = RunRecord {
        settings: None,
        refs_at_start: None,
        ..record.clone()
    };
    let mut json = serde_json::to_value(shown).unwrap_or_else(|_| json!({}));
    json["started"] = time(record.started).into();
    json["ended"] = record.ended.map(time).into();
    json
}

/// `run` is the id of the run that has made the request.
pub(in crate::host) fn request_as_json(waiting: &Waiting, run: &str) -> Value {
    json!({
        "id": waiting.id,
        "time": time(waiting.time.saturating_mul(1000)),
        "run": run,
        "sandbox": waiting.sandbox,
        "words": waiting.request.words,
        "refusals": waiting.request.refusals,
        "can_run": waiting.request.retry.is_some(),
    })
}
