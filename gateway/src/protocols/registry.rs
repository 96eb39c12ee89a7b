//! Requests to a package registry.

use std::collections::BTreeMap;

use ai_sandbox_denylist::probe::Probe;
use ai_sandbox_evaluate::{Answer, Facts, Operation, RegistryRequest, Unknown, path};
use hyper::header::CONTENT_TYPE;
use hyper::http::request::Parts;
use serde::de::IgnoredAny;

use super::{Next, Protocol};
use crate::attempt::{Attempt, Judged, Particulars};
use crate::reply::Dialect;
use crate::site::{Kind, Site};

pub(super) struct Registry;

impl Protocol for Registry {
    fn recognises(&self, site: &Site, _: &Parts) -> bool {
        site.kind == Kind::Registry
    }

    fn judge(&self, attempt: &Attempt) -> Judged<Next> {
        let mut readings = path::readings(attempt.head.uri.path());
        let mut request = RegistryRequest {
            method: attempt.method(),
            // The reading in which `@scope%2fname` is one segment.
            path: readings.pop().unwrap_or_default(),
            fields: Vec::new(),
        };
        if request.writes() {
            request.fields = fields(attempt).map_err(|why| attempt.unreadable(why))?;
        }
        attempt.enforce(attempt.find(Operation::Registry(&request), self), self)?;
        Ok(Next::Send)
    }

    /// The clients that upload a form, such as twine, read no JSON.
    fn dialect(&self, head: &Parts) -> Dialect {
        match head.headers.get(CONTENT_TYPE) {
            Some(kind) if kind.as_bytes().starts_with(b"multipart/") => Dialect::Text,
            _ => Dialect::Registry,
        }
    }
}

/// No rule about a registry asks a question.
impl Facts for Registry {
    fn probe(&self, _: Probe) -> Answer {
        Err(Unknown::FOREIGN_PROBE)
    }
}

impl Particulars for Registry {
    fn is_bound_to_body(&self) -> bool {
        true
    }
}

/// The top-level fields of a body that is a JSON object.
fn fields(attempt: &Attempt) -> Result<Vec<String>, Unknown> {
    let kinds = attempt.head.headers.get_all(CONTENT_TYPE).iter();
    let mut kinds = kinds.map(|kind| String::from_utf8_lossy(kind.as_bytes()));
    if !kinds.any(|kind| kind.to_ascii_lowercase().contains("json")) {
        return Ok(Vec::new());
    }
    let json = attempt.whole_body()?;
    // A new tag's version comes as a string, and a deletion has no body.
    if json.trim_ascii().first().is_none_or(|first| *first == b'"') {
        return Ok(Vec::new());
    }
    let object: BTreeMap<String, IgnoredAny> =
        serde_json::from_slice(&json).map_err(|error| Unknown::Malformed {
            what: "its JSON body",
            why: error.to_string(),
        })?;
    Ok(object.into_keys().collect())
}
