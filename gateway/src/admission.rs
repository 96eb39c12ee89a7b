//! Decides whether a client may reach a host: by the allowlist, and by what a person has decided since the start.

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
/// A wildcard allows any number of hosts, so those that are remembered as logged need a bound.
const MAX_REMEMBERED: usize = 4096;

/// The site at an allowed destination, or else the refusal. A refused name is never looked up, since a query could carry data out.
pub(crate) fn admit(
    gateway: &Gateway,
    caller: &Caller,
    destination: &Destination,
) -> Result<Site, Box<Finding>> {
    let listed = gateway.sites.find(destination);
    let site = match gateway.host_decisions.on(destination) {
        Some(false) => None,
        Some(true) => listed.or_else(|| Some(Site::unguarded(destination))),
        None if gateway.dialer.scope == Scope::Everywhere => {
            listed.or_else(|| Some(Site::unguarded(destination)))
        }
        None => listed,
    };
    let (Destination { name, port }, host) = (destination, destination.to_string());
    let instead = "work without it, or ask the user to allow it";
    let finding = |rule, action, reason| Finding {
        targets: vec![Target {
            host: Some(host.clone()),
            ..Target::default()
        }],
        ..Finding::new(rule, Class::Policy, action, reason, instead)
    };
    if let Some(site) = site {
        if gateway.is_first_use(caller, &host, MAX_REMEMBERED) {
            let allowed = finding(ALLOWED_HOST, Action::Allow, format!("{host} is allowed"));
            gateway.journal.record_host(caller, &allowed, destination);
        }
        return Ok(site);
    }
    let reason = format!("{} is not on the allowlist for port {port}", word(name));
    let mut refusal = finding(DENIED_HOST, Action::Block, reason);
    if name == SELF_TEST_HOST {
        return Err(Box::new(refusal));
    }
    if destination.is_plain_name() {
        let request = Request::for_host(&host);
        let answer = block_in_place(|| gateway.approvals.ask(&request, caller.name()));
        refusal.offer = answer.map(Some).into();
    }
    gateway.journal.record_host(caller, &refusal, destination);
    Err(Box::new(refusal))
}
