//! Refuses the options that a fleet cannot honour, and those under which a pod's work would be lost.

use ai_sandbox_denylist::{Action, find_rule};
use ai_sandbox_gateway::access::{Host, Purpose};

use crate::config::values::{Network, Value};
use crate::config::{Config, Options};
use crate::{LaunchError, Result};

pub(super) fn options(options: &Options) -> Result<()> {
    let refuse = |option, value: String, why| Err(LaunchError::bad_option(option, value, why));
    if let Some(name) = &options.name
        && !is_label(&name.text())
    {
        let why = "in Kubernetes it has to start with a letter, and have at most 40 small letters, digits and hyphens";
        return refuse("--name", name.text(), why);
    }
    if let Some(network @ (Network::None | Network::Host)) = options.network {
        let why = "a pod gets its repository through the gateway";
        return refuse("--network", network.text(), why);
    }
    if let Some(package) = options.package.first() {
        return refuse(
            "--package",
            package.text(),
            "a pod runs the image that you name, so build the package into that",
        );
    }
    if let Some(volume) = options.volume.first() {
        let why = "a pod cannot mount from this machine; add the volume in an overlay";
        return refuse("-v", volume.text(), why);
    }
    let why = "its value would be written into the manifests; use --secret for a token, and -e NAME=VALUE for a setting";
    if let Some(file) = options.env_file.first() {
        return refuse("--env-file", file.text(), why);
    }
    for variable in &options.env {
        if variable.value.is_none() || Purpose::of(&variable.name).is_some() {
            return refuse("-e", variable.name.clone(), why);
        }
    }
    Ok(())
}

/// Whether a sandbox's name can start a DNS label. It is short enough to leave room for a pod's role and index.
fn is_label(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.ends_with('-')
        && name.chars().all(is_allowed)
}

/// A pod has to be able to push to its repository, since that is where its work is saved.
pub(super) fn repository(config: &Config, url: &str) -> Result<()> {
    // A login is left out of the message.
    let shown = url.rsplit('@').next().unwrap_or(url);
    let refuse = |why| Err(LaunchError::bad_option("--repository", shown, why));
    let Some((host, path)) = host_and_path(url) else {
        return refuse("expected a URL with no login, such as https://github.com/acme/app.git");
    };
    let secrets = &config.gateway.allowlist.secrets;
    let mut with_secret = secrets.iter().flat_map(|secret| &secret.hosts);
    if !with_secret.any(|own| own.covers(&host.pattern, host.port.unwrap_or(443))) {
        return refuse(
            "no --secret is for its host, so the pods could not push their work; add --secret GH_TOKEN, or --secret NAME=HOST",
        );
    }
    let policy = &config.policy;
    let repository = format!("{}/{}", host.pattern, path.trim_end_matches(".git"));
    let refuses_all =
        find_rule("git.push.any").is_some_and(|rule| policy.action(rule) == Action::Block);
    if refuses_all || !policy.lists(&repository) {
        return refuse(
            "the policy refuses every push to it, so the pods could not save their work",
        );
    }
    Ok(())
}

/// Splits an HTTPS URL that has no login, query or fragment.
fn host_and_path(url: &str) -> Option<(Host, &str)> {
    let rest = url.strip_prefix("https://")?;
    if rest.contains(|c: char| "@?#".contains(c) || c.is_whitespace() || c.is_control()) {
        return None;
    }
    let (host, path) = rest.trim_end_matches('/').split_once('/')?;
    Some((Host::parse(host)?, path))
}
