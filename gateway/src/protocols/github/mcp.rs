//! Requests to GitHub's MCP server on Copilot's host. A tool's call is judged as the REST call that does the same.

use std::collections::BTreeSet;
use std::sync::Arc;

use ai_sandbox_evaluate::github::mcp::RestCall;
use ai_sandbox_evaluate::{Unknown, path};
use hyper::Request;
use hyper::http::request::Parts;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::{GitHub, Result};
use crate::attempt::{Attempt, Judged};
use crate::body;
use crate::protocols::{Next, Protocol};
use crate::reply::Dialect;
use crate::site::Site;

const DOMAIN: &str = ".githubcopilot.com";
const API: &str = "api.github.com";
/// How the names of the tools that only read begin, or end.
const READING_STARTS: [&str; 3] = ["get_", "list_", "search_"];
const READING_ENDS: [&str; 4] = ["_get", "_list", "_read", "_search"];

pub(in crate::protocols) struct Mcp;

/// A message of JSON-RPC's. The server reads keys in any letter case, so no other key and no second one is accepted.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message<P> {
    method: Option<String>,
    params: Option<P>,
    #[serde(rename = "jsonrpc")]
    _version: IgnoredAny,
    #[serde(rename = "id")]
    _id: Option<IgnoredAny>,
    #[serde(rename = "result", alias = "error")]
    _reply: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolCall {
    name: String,
    #[serde(default)]
    arguments: Map<String, Value>,
    _meta: Option<IgnoredAny>,
}

impl Protocol for Mcp {
    fn recognises(&self, site: &Site, head: &Parts) -> bool {
        let mut segments = path::readings(head.uri.path()).into_iter().flatten();
        site.destination.name.ends_with(DOMAIN) && segments.any(|it| it.eq_ignore_ascii_case("mcp"))
    }

    fn judge(&self, attempt: &Attempt) -> Judged<Next> {
        match as_api_request(attempt).map_err(|why| attempt.unreadable(why))? {
            Some(request) => GitHub.judge(&request),
            None => Ok(Next::Send),
        }
    }

    fn dialect(&self, _: &Parts) -> Dialect {
        Dialect::Service
    }
}

/// The request to the API that would do what this one does. `None` if it only reads.
fn as_api_request(attempt: &Attempt) -> Result<Option<Attempt>> {
    let Some(ToolCall {
        name, arguments, ..
    }) = tool_call(&attempt.whole_body()?)?
    else {
        return Ok(None);
    };
    if READING_STARTS.iter().any(|start| name.starts_with(start))
        || (READING_ENDS.iter().any(|end| name.ends_with(end)) && !name.starts_with("mark_"))
    {
        return Ok(None);
    }
    if BTreeSet::from_iter(arguments.keys().map(|key| key.to_lowercase())).len() < arguments.len() {
        return Err(Unknown::Unknowable("it has an argument twice"));
    }
    let call = RestCall::of(&name, &arguments.into()).ok_or(Unknown::Unknowable(
        "it calls a tool that the gateway does not know",
    ))?;
    let site = (attempt.gateway.sites.with_tls(API)).ok_or(Unknown::Unknowable(
        "the gateway may not ask GitHub's API about it",
    ))?;
    let request = Request::builder()
        .method(call.method)
        .uri(format!("/{}", call.path));
    let request = request
        .body(body::full(call.body))
        .map_err(|_| Unknown::Unknowable("its arguments are too long"))?;
    let (gateway, caller) = (Arc::clone(&attempt.gateway), attempt.caller.clone());
    Ok(Some(Attempt::new(gateway, caller, site.into(), request)))
}

/// The call that a body holds, or `None` for any other message.
fn tool_call(body: &[u8]) -> Result<Option<ToolCall>> {
    let malformed = |error: serde_json::Error| Unknown::Malformed {
        what: "its body",
        why: error.to_string(),
    };
    if body.is_empty() {
        return Ok(None);
    }
    if !body.trim_ascii_start().starts_with(b"{") {
        return Err(Unknown::Unknowable("it is not a single message"));
    }
    let message: Message<IgnoredAny> = serde_json::from_slice(body).map_err(malformed)?;
    if message.method.as_deref() != Some("tools/call") {
        return Ok(None);
    }
    let message: Message<ToolCall> = serde_json::from_slice(body).map_err(malformed)?;
    Ok(message.params)
}
