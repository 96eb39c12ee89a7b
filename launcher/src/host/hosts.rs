//! `network`: shows and changes the hosts and the ports of a sandbox while it runs.

use std::collections::BTreeSet;
use std::env;

use ai_sandbox_decisions::approval::{Decision, Store};
use ai_sandbox_gateway::access::Host;
use ai_sandbox_support::At;

use super::client;
use super::record::Record;
use crate::config::places::SandboxFolder;
use crate::config::project::Project;
use crate::config::{Name, Publication};
use crate::{LaunchError, Result, say};

/// How far a decision about a host reaches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Sandbox,
    /// The sandbox, and later ones through the project file.
    Project,
}

/// Returns a line for each host.
pub fn list_hosts(name: Option<&Name>) -> Result<BTreeSet<String>> {
    let (record, store) = find(name)?;
    let (decided, mut lines) = (store.hosts()?, BTreeSet::new());
    for option in record.hosts.iter().flatten() {
        let (hosts, note) = match Vec::from_iter(option.splitn(3, '='))[..] {
            ["--secret", secret, hosts] => (hosts, format!("  with the secret {secret}")),
            ["--registry", host] => (host, "  as a read-only registry".to_owned()),
            ["--allow-host", host] => (host, String::new()),
            _ => continue,
        };
        for host in hosts.split(',') {
            if decided.get(host) != Some(&false) {
                lines.insert(format!("allow  {host}{note}"));
            }
        }
    }
    for (host, is_allowed) in decided {
        let decision = if is_allowed { "allow" } else { "deny " };
        lines.insert(format!("{decision}  {host}"));
    }
    Ok(lines)
}

/// Allows or denies a host for the life of a sandbox.
pub fn change_host(
    name: Option<&Name>,
    host: &str,
    decision: Decision,
    reach: Reach,
) -> Result<()> {
    let Some(host) = Host::parse(host).map(|host| host.to_string()) else {
        let why =
            "expected a host's name such as api.example.com, *.example.com or example.com:8443";
        return Err(LaunchError::bad_option("the host", host, why));
    };
    let (record, store) = find(name)?;
    store.decide_on_host(&host, decision)?;
    if reach == Reach::Project {
        let has_changed = Project::around(&record.workspace).save_host(&host, decision)?;
        if !has_changed && decision == Decision::Deny {
            say(format_args!(
                "the project file does not list {host}, so it is denied only in this sandbox"
            ));
        }
    }
    Ok(())
}

/// Makes a port of a running sandbox's appear on the host's loopback.
pub fn publish(name: Option<&Name>, publication: Publication) -> Result<()> {
    client::publish(&sandbox(name)?.0, publication)
}

/// Makes a port of the host's loopback appear on that of a running sandbox.
pub fn forward_host_port(name: Option<&Name>, port: u16) -> Result<()> {
    client::forward_host_port(&sandbox(name)?.0, port)
}

fn sandbox(name: Option<&Name>) -> Result<(Name, Record)> {
    let Some(name) = name else {
        return only_one_here();
    };
    match Record::file(name)?.load()? {
        Some(record) => Ok((name.clone(), record)),
        None => Err(LaunchError::NoSuchSandbox(name.to_string())),
    }
}

/// The record of a sandbox that has an allowlist, and the store with the decisions that were made since its start.
fn find(name: Option<&Name>) -> Result<(Record, Store)> {
    let (name, record) = sandbox(name)?;
    if record.hosts.is_none() {
        let why = "that sandbox was made without an allowlist";
        return Err(LaunchError::Unusable(why));
    }
    let store = SandboxFolder::of(&name)?.requests();
    Ok((record, store))
}

/// The sandbox whose workspace holds the current folder, or else the one elsewhere in the same project.
fn only_one_here() -> Result<(Name, Record)> {
    let here = env::current_dir().at("read", ".")?;
    let (mut found, mut others): (Vec<_>, Vec<_>) = Record::all()?
        .into_iter()
        .partition(|(_, record)| here.starts_with(&record.workspace));
    if found.is_empty() {
        let root = Project::around(&here).root;
        others.retain(|(_, record)| Project::around(&record.workspace).root == root);
        found = others;
    }
    let why = match found.pop() {
        Some(only) if found.is_empty() => return Ok(only),
        Some(_) => "this folder has several sandboxes; choose one of `run --list` with --name",
        None => "this folder has no sandbox; choose one of `run --list` with --name",
    };
    Err(LaunchError::Unusable(why))
}
