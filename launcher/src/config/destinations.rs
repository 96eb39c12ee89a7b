//! The hosts that follow from variables, and the variables that lead a client to a secret's host.

use std::collections::BTreeSet;
use std::env;

use ai_sandbox_denylist::Agent;
use ai_sandbox_denylist::forge::{FORGES, GITHUB};
use ai_sandbox_gateway::access::{
    Host, Preset, Purpose, SecretName, Variables, base_url_variable, implied_hosts, provider_keys,
};

/// The given variables, and those of the user's shell that say where a secret goes.
pub(super) fn with_shells_destinations(variables: &Variables) -> Variables {
    let mut known = variables.clone();
    for name in provider_keys()
        .filter_map(base_url_variable)
        .chain(FORGES.iter().map(|forge| forge.host_variable.to_owned()))
    {
        if let Ok(value) = env::var(&name) {
            known.entry(name).or_insert(value);
        }
    }
    known
}

/// The hosts that an agent with these variables may reach, though no option names them.
pub(super) fn hosts_implied_by(agent: Option<Agent>, variables: &Variables) -> BTreeSet<Host> {
    let mut hosts = implied_hosts(variables);
    if let Some(agent) = agent {
        hosts.extend(Preset::Agent(agent).hosts());
    }
    if has_github_token(variables) {
        hosts.extend(Preset::Forge(&GITHUB).hosts());
    }
    hosts
}

/// The variable that leads a client to a secret's host, if that is not the usual one.
pub(super) fn destination_of(secret: &SecretName, known: &Variables) -> Option<(String, String)> {
    if let Some(Purpose::Forge(forge)) = Purpose::of(&secret.name) {
        let site = main_host(secret).filter(|site| site != forge.cloud);
        let mut chosen = known.get(forge.host_variable).cloned();
        if forge.has_one_token_for_all_hosts() {
            // A client that is led to another host would send the placeholder there.
            chosen.take_if(|url| Host::parse(url).is_none_or(|host| !secret.hosts.contains(&host)));
        }
        return Some((forge.host_variable.to_owned(), chosen.or(site)?));
    }
    let (name, url) = known.get_key_value(&base_url_variable(&secret.name)?)?;
    let is_for_it = !url.contains('@') && secret.hosts.contains(&Host::parse(url)?);
    is_for_it.then(|| (name.clone(), url.clone()))
}

/// The shortest of a secret's hosts, which for a forge is the one with its repositories.
pub(super) fn main_host(secret: &SecretName) -> Option<String> {
    secret
        .hosts
        .iter()
        .map(Host::to_string)
        .min_by_key(String::len)
}

pub(super) fn has_github_token(variables: &Variables) -> bool {
    variables.contains_key("GH_TOKEN") || variables.contains_key("GITHUB_TOKEN")
}
