//! Decides whether a client may reach a host: by the allowlist, and by what a person has decided since the start.

use std::collections::BTreeSet;

use ai_sandbox_decisions::Finding;
use ai_sandbox_decisions::approval::Request;
use ai_sandbox_decisions::rules::{ALLOWED_HOST, DENIED_HOST};
use ai_sandbox_denylist::{Action, Class, Target};
use ai_sandbox_support::message::word;
use tokio::task::block_in_place;

use crate::access::Scope;
use crate::caller::Caller;
use crate::context::Gateway;
use crate::site::{Destination, Site};

/// The host that a sandbox's self-test asks for. No such name can exist, and its refusal is not logged.
pub const SELF_TEST_HOST: &str = "self-test.ai-sandbox.invalid";

/// The site at an allowed destination, or else the refusal. A refused name is never looked up, since a query could carry data out.
pub(crate) fn admit(
    gateway: &Gateway,
    caller: &Caller,
    destination: &Destination,
) -> Result<Site, Box<Finding>> {
    let (Destination { name, port }, host) = (destination, destination.to_string());
    let Some(site) = allowed(gateway, destination) else {
        let reason = format!("{} is not on the allowlist for port {port}", word(name));
        return Err(refuse(gateway, caller, destination, host, reason));
    };
    if gateway.is_first_use(caller, &host) {
        let reason = format!("{host} is allowed");
        let finding = finding(ALLOWED_HOST, Action::Allow, host, reason);
        gateway.journal.record_host(caller, &finding, destination);
    }
    Ok(site)
}

/// The ports on which a name is allowed. If there is none, that is logged, and a person can approve the name.
pub(crate) fn ports_of(gateway: &Gateway, caller: &Caller, name: &str) -> Vec<u16> {
    let on = |port| Destination {
        name: name.trim_end_matches('.').to_ascii_lowercase(),
        port,
    };
    let mut ports = BTreeSet::from([80, 443]);
    let listed = gateway
        .sites
        .guarded()
        .chain(&gateway.sites.allowlist.hosts);
    ports.extend(listed.filter_map(|host| host.port));
    ports.extend(gateway.host_decisions.ports());
    ports.retain(|port| allowed(gateway, &on(*port)).is_some());
    if ports.is_empty() {
        let destination = on(443);
        let reason = format!(
            "{} is not on the allowlist, so it has no address",
            word(&destination.name)
        );
        refuse(
            gateway,
            caller,
            &destination,
            destination.name.clone(),
            reason,
        );
    }
    ports.into_iter().collect()
}

fn allowed(gateway: &Gateway, destination: &Destination) -> Option<Site> {
    let listed = gateway.sites.find(destination);
    match (gateway.host_decisions.on(destination), gateway.dialer.scope) {
        (Some(false), _) => None,
        (Some(true), _) | (None, Scope::Everywhere) => {
            listed.or_else(|| Some(Site::unguarded(destination)))
        }
        (None, Scope::Allowlist) => listed,
    }
}

/// Logs a refusal, and asks for the approval of `host`.
fn refuse(
    gateway: &Gateway,
    caller: &Caller,
    destination: &Destination,
    host: String,
    reason: String,
) -> Box<Finding> {
    let mut refusal = finding(DENIED_HOST, Action::Block, host.clone(), reason);
    if destination.name == SELF_TEST_HOST {
        return Box::new(refusal);
    }
    if destination.is_plain_name() {
        let request = Request::for_host(&host);
        let answer = block_in_place(|| gateway.approvals.ask(&request, caller.name()));
        refusal.offer = answer.map(Some).into();
    }
    gateway
        .journal
        .record(caller, &refusal, vec![host], Vec::new());
    Box::new(refusal)
}

fn finding(rule: &str, action: Action, host: String, reason: String) -> Finding {
    let instead = "work without it, or ask the user to allow it";
    Finding {
        targets: vec![Target {
            host: Some(host),
            ..Target::default()
        }],
        ..Finding::new(rule, Class::Policy, action, reason, instead)
    }
}
