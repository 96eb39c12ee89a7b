//! `network`: shows and changes the hosts of a sandbox while it runs.

use std::path::PathBuf;

use ai_sandbox_decisions::approval::Store;
use ai_sandbox_decisions::places::GATEWAY;
use ai_sandbox_gateway::access::Host;

use crate::instance::record::Record;
use crate::instance::state;
use crate::project::Project;
use crate::{LaunchError, Result, say};

/// Returns a line for each host.
pub fn list_hosts(name: Option<&str>) -> Result<Vec<String>> {
    let (options, store, _) = find(name)?;
    let decided = store.hosts()?;
    let mut lines = Vec::new();
    for (option, value) in options.iter().filter_map(|option| option.split_once('=')) {
        let (hosts, note) = match (option, value.split_once('=')) {
            ("--secret", Some((secret, hosts))) => (hosts, format!("  with the secret {secret}")),
            ("--registry", _) => (value, "  as a read-only registry".to_owned()),
            ("--allow-host", _) => (value, String::new()),
            _ => continue,
        };
        lines.extend(
            hosts
                .split(',')
                .filter(|host| decided.get(*host) != Some(&false))
                .map(|host| format!("allow  {host}{note}")),
        );
    }
    lines.extend(decided.iter().map(|(host, is_allowed)| {
        format!("{}  {host}", if *is_allowed { "allow" } else { "deny " })
    }));
    lines.sort();
    lines.dedup();
    Ok(lines)
}

/// Allows or denies a host for the life of a sandbox. With `saves`, the project file is changed too.
pub fn change_host(name: Option<&str>, host: &str, is_allowed: bool, saves: bool) -> Result<()> {
    let why = "expected a host's name such as api.example.com, *.example.com or example.com:8443";
    let host = Host::parse(host)
        .ok_or_else(|| LaunchError::bad_option("the host", host, why))?
        .to_string();
    let (_, store, workspace) = find(name)?;
    let project = Project::here()
        .ok()
        .filter(|project| project.folder == workspace);
    if saves && project.is_none() {
        return Err(LaunchError::bad_path(
            workspace,
            "is that sandbox's workspace; go there to use --save",
        ));
    }
    store.decide_on_host(&host, is_allowed)?;
    if let Some(project) = project.filter(|_| saves)
        && !project.save(&host, is_allowed)?
        && !is_allowed
    {
        say(format_args!(
            "the project file does not list {host}, so it is denied only in this sandbox"
        ));
    }
    Ok(())
}

/// The gateway's options for its hosts, its store, and the workspace.
fn find(name: Option<&str>) -> Result<(Vec<String>, Store, PathBuf)> {
    let (mut found, here) = (Record::all(), std::env::current_dir().unwrap_or_default());
    found.retain(|(own, record)| {
        name.map_or(here.starts_with(&record.workspace), |name| name == own)
    });
    match (found.pop(), name) {
        (Some(_), _) if !found.is_empty() => Err(LaunchError::Unusable(
            "this folder has several sandboxes; choose one of `run --list` with --name",
        )),
        (Some((name, record)), _) => {
            let hosts = record.hosts.ok_or(LaunchError::Unusable(
                "that sandbox was made without an allowlist",
            ))?;
            Ok((
                hosts,
                Store::in_folder(&state::folder().join(name).join(GATEWAY)),
                record.workspace,
            ))
        }
        (None, Some(name)) => Err(LaunchError::NoSuchSandbox(name.to_owned())),
        (None, None) => Err(LaunchError::Unusable(
            "this folder has no sandbox; choose one of `run --list` with --name",
        )),
    }
}
