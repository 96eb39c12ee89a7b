//! Refuses the options that a fleet cannot honour, and those under which a pod's work would be lost.

use ai_sandbox_denylist::{Action, find_rule};
use ai_sandbox_gateway::access::{Host, Purpose};

use crate::options::{Network, Options, value_name};
use crate::sandbox::Sandbox;
use crate::{LaunchError, Result, variables};

/// A pod's name has to fit in a DNS label, with its role, its index and a random ending.
const MAX_NAME: usize = 40;

/// Returns the fleet's name and its image.
pub(super) fn options(options: &Options) -> Result<(&str, &str)> {
    let refuse = |option, value: &str, why| Err(LaunchError::bad_option(option, value, why));
    let name = options.name.as_deref().unwrap_or("ai-sandbox");
    let is_label = name.len() <= MAX_NAME
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.ends_with('-')
        && name
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    if !is_label {
        return refuse(
            "--name",
            name,
            "in Kubernetes it has to start with a letter, and have at most 40 small letters, digits and hyphens",
        );
    }
    if options.network != Network::Allowlist {
        return refuse(
            "--network",
            &value_name(&options.network),
            "a pod gets its repository through the gateway",
        );
    }
    if let Some(volume) = options.volume.first() {
        return refuse(
            "-v",
            volume,
            "a pod cannot mount from this machine; add the volume in an overlay",
        );
    }
    let why = "its value would be written into the manifests; use --secret for a token, and -e NAME=VALUE for a setting";
    if let Some(file) = options.env_file.first() {
        return refuse("--env-file", &file.to_string_lossy(), why);
    }
    let mut given = options.env.iter().map(|given| variables::split(given));
    if let Some((name, _)) =
        given.find(|(name, value)| value.is_none() || Purpose::of(name).is_some())
    {
        return refuse("-e", name, why);
    }
    let image = options
        .image
        .as_deref()
        .filter(|image| !image.trim().is_empty());
    Ok((name, image.ok_or(LaunchError::Unusable(
        "--kubernetes needs --image, with an image that has the gate installed and that the cluster can pull",
    ))?))
}

/// A pod has to be able to push to its repository, since that is where its work is saved.
pub(super) fn repository(sandbox: &Sandbox, url: &str) -> Result<()> {
    // A login is left out of the message.
    let refuse = |why| {
        Err(LaunchError::bad_option(
            "--repository",
            url.rsplit('@').next().unwrap_or(url),
            why,
        ))
    };
    let parts = url
        .strip_prefix("https://")
        .filter(|rest| {
            !rest.contains(|c: char| "@?#".contains(c) || c.is_whitespace() || c.is_control())
        })
        .and_then(|rest| rest.trim_end_matches('/').split_once('/'))
        .and_then(|(host, path)| Some((Host::parse(host)?, path)));
    let Some((
        Host {
            pattern: name,
            port,
        },
        path,
    )) = parts
    else {
        return refuse("expected a URL with no login, such as https://github.com/acme/app.git");
    };
    let mut with_secret = sandbox
        .gateway
        .allowlist
        .secrets
        .iter()
        .flat_map(|secret| &secret.hosts);
    if !with_secret.any(|host| host.covers(&name, port.unwrap_or(443))) {
        return refuse(
            "no --secret is for its host, so the pods could not push their work; add --secret GH_TOKEN, or --secret NAME=HOST",
        );
    }
    let policy = &sandbox.parsed_policy;
    let refuses_all =
        find_rule("git.push.any").is_some_and(|rule| policy.action(rule) == Action::Block);
    if refuses_all || !policy.lists(&format!("{name}/{}", path.trim_end_matches(".git"))) {
        return refuse(
            "the policy refuses every push to it, so the pods could not save their work",
        );
    }
    Ok(())
}
