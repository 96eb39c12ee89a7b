//! A call of one of the tools of GitHub's MCP server, as the REST call that does the same.

use ai_sandbox_denylist::mcp::MCP_CALLS;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

pub struct RestCall {
    pub method: &'static str,
    /// The path, with no slash at its start.
    pub path: String,
    pub body: String,
}

impl RestCall {
    /// `None` if the table has no such tool. Another server's tool of the same name, such as a tracker's `create_issue`,
    /// has other arguments.
    pub fn of(tool: &str, input: &Value) -> Option<Self> {
        let mut calls = MCP_CALLS.iter().filter(|call| call.tools.contains(&tool));
        let call = calls.find(|call| {
            call.variant
                .is_none_or(|variant| input["method"] == variant)
        })?;
        if call.path.contains("{owner}") && input.get("owner").and(input.get("repo")).is_none() {
            return None;
        }
        let segment = |part: &str| match part.strip_prefix('{') {
            Some(name) => {
                let value = text(&input[name.trim_end_matches('}')]).replace('/', "_");
                utf8_percent_encode(&value, NON_ALPHANUMERIC).to_string()
            }
            None => part.to_owned(),
        };
        let mut body = input.clone();
        if let (Some(branch), Some(fields)) = (input["branch"].as_str(), body.as_object_mut()) {
            fields.insert("ref".to_owned(), json!(format!("refs/heads/{branch}")));
        }
        Some(Self {
            method: call.method,
            path: Vec::from_iter(call.path.split('/').map(segment)).join("/"),
            body: body.to_string(),
        })
    }
}

/// An argument as text. A string has no quotes.
pub fn text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}
