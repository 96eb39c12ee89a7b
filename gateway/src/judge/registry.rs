//! Judges a request to a package registry.

use std::collections::BTreeMap;

use ai_sandbox_denylist::probe::Probe;
use ai_sandbox_evaluate::{Answer, Facts, Operation, RegistryRequest, Unknown, path};
use hyper::header::CONTENT_TYPE;
use serde::de::IgnoredAny;

use super::{Attempt, Judged, Summary};
use crate::body::Held;

/// No rule about a registry asks a question.
struct NoFacts;

impl Facts for NoFacts {
    fn probe(&self, _: Probe) -> Answer {
        Err(Unknown::FOREIGN_PROBE)
    }
}

pub(crate) fn registry(attempt: &Attempt, body: &mut Held) -> Judged {
    let mut request = RegistryRequest {
        method: attempt.head.method.as_str().to_ascii_uppercase(),
        // The reading in which `@scope%2fname` is one segment.
        path: path::readings(attempt.head.uri.path())
            .pop()
            .unwrap_or_default(),
        fields: Vec::new(),
    };
    if request.writes() {
        request.fields = fields(attempt, body).or_else(|why| attempt.unreadable(why))?;
    }
    attempt
        .decide(
            attempt.find(Operation::Registry(&request), &NoFacts),
            || Summary::of(body),
        )
        .map(drop)
}

/// The top-level fields of a body that is a JSON object.
fn fields(attempt: &Attempt, body: &mut Held) -> Result<Vec<String>, Unknown> {
    let mut kinds = attempt.head.headers.get_all(CONTENT_TYPE).iter();
    if !kinds.any(|kind| {
        String::from_utf8_lossy(kind.as_bytes())
            .to_ascii_lowercase()
            .contains("json")
    }) {
        return Ok(Vec::new());
    }
    let json = attempt.read(body)?;
    // A new tag's version comes as a string, and a deletion has no body.
    if json.trim_ascii().first().is_none_or(|first| *first == b'"') {
        return Ok(Vec::new());
    }
    let object: BTreeMap<String, IgnoredAny> =
        serde_json::from_slice(json).map_err(|error| Unknown::Malformed {
            what: "its JSON body",
            why: error.to_string(),
        })?;
    Ok(object.into_keys().collect())
}
