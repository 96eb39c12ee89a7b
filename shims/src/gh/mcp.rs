//! A call of one of the tools of GitHub's MCP server, as a request to GitHub's API.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use ai_sandbox_decisions::unlisted;
use ai_sandbox_denylist::mcp::tool_named;
use ai_sandbox_denylist::probe::{GhProbe, Probe};
use ai_sandbox_evaluate::github::mcp::{RestCall, text};
use ai_sandbox_evaluate::github::{ApiRequest, Lookup, Message, Route};
use ai_sandbox_evaluate::{Answer, Facts, Match, Operation, RuleSet, Target, Unknown};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::checkout::Checkout;
use super::target;

/// The arguments that say what a call acts on. The others are contents, which no log should hold.
const SHOWN: &[&str] = &[
    "method",
    "owner",
    "repo",
    "name",
    "branch",
    "pullNumber",
    "event",
];

struct McpRequest<'a> {
    input: &'a Value,
    methods: BTreeSet<String>,
    route: Route,
    body: String,
    checkout: Checkout<'a>,
}

pub(crate) fn matches<'a>(
    name: &str,
    input: &Value,
    gate: Option<&Path>,
    rules: &RuleSet<'a>,
) -> Vec<Match<'a>> {
    let Some(tool) = tool_named(name) else {
        return Vec::new();
    };
    let Some(call) = RestCall::of(tool, input) else {
        return Vec::new();
    };
    let request = McpRequest {
        input,
        methods: [call.method.to_owned()].into(),
        route: Route::parse(&call.path),
        body: call.body,
        checkout: Checkout::new(gate, rules.policy),
    };
    rules.find(
        Operation::GitHub(&ApiRequest::new(tool, &request)),
        &request,
    )
}

/// The call as words for the log. The last is a hash of all of it, which ties an approval to these contents.
pub(crate) fn arguments(input: &Value) -> Vec<OsString> {
    let shown = SHOWN
        .iter()
        .filter_map(|name| Some(format!("{name}={}", text(input.get(name)?))));
    let hash = hex::encode(&Sha256::digest(input.to_string())[..16]);
    shown
        .chain([format!("input={hash}")])
        .map(Into::into)
        .collect()
}

impl McpRequest<'_> {
    fn repository(&self) -> Result<String, Unknown> {
        let part = |name| self.input[name].as_str().unwrap_or_default();
        target::at(&target::default_host()?, part("owner"), part("repo"))
    }
}

impl Message for McpRequest<'_> {
    fn write_methods(&self) -> &BTreeSet<String> {
        &self.methods
    }

    fn route(&self) -> Result<&Route, Unknown> {
        Ok(&self.route)
    }

    fn read_body(&self, lookup: &mut Lookup) -> Result<(), Unknown> {
        lookup.read_body(self.body.as_bytes())
    }

    fn read_query(&self, _: &mut Lookup) -> Result<(), Unknown> {
        Ok(())
    }
}

impl Facts for McpRequest<'_> {
    fn targets(&self) -> Vec<Target> {
        let target = |name| Target {
            repository: Some(name),
            ..Target::default()
        };
        Vec::from_iter(self.repository().map(target))
    }

    fn probe(&self, probe: Probe) -> Answer {
        match probe {
            Probe::Gh(GhProbe::WritesUnlisted) => {
                Ok(unlisted(self.checkout.policy, &[self.repository()?]))
            }
            _ => Err(Unknown::FOREIGN_PROBE),
        }
    }

    fn default_branches(&self, _: Option<&str>) -> Result<Vec<String>, Unknown> {
        self.checkout
            .default_branches(&Vec::from_iter(self.repository()))
    }

    fn has_branch(&self, _: Option<&str>, name: &str) -> Result<bool, Unknown> {
        self.checkout.has_branch(name)
    }
}
