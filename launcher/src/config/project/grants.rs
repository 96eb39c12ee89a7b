//! What a project file grants, for a person to read before trusting it. Only the values of secrets are hidden.

use std::path::PathBuf;

use ai_sandbox_gateway::access::{Purpose, Variables, implied_hosts};
use ai_sandbox_image::load_policy;
use ai_sandbox_support::mask::{MASK, names_a_secret};
use ai_sandbox_support::quote::{escape, quote};

use super::file::ProjectFile;
use crate::Result;
use crate::config::env_file;
use crate::config::mount::Kind;
use crate::config::options::Options;

/// A line for each option, for each line of the policy, and for what follows from them.
pub(super) fn list(file: &ProjectFile) -> Result<Vec<String>> {
    let (options, mut lines) = (&file.options, Vec::new());
    for (key, values) in &file.written {
        lines.extend(values.iter().map(|value| quote(option(key, value))));
    }
    lines.extend(mounted(options).map(|path| format!("(it mounts {})", quote(path))));
    if let Some(path) = &options.policy {
        for text in load_policy(path)?.1.lines() {
            lines.push(format!("{}: {}", quote(path), escape(text)));
        }
    }
    let mut variables = Variables::new();
    for path in &options.env_file {
        for (name, value) in env_file::read(path)? {
            lines.push(format!("{}: sets {name}", quote(path)));
            variables.insert(name, value);
        }
    }
    for variable in &options.env {
        if let Some(value) = &variable.value {
            variables.insert(variable.name.clone(), value.clone());
        }
    }
    // A variable whose value is not shown can still name a host. A mistake here is reported when the options are used.
    if let Ok(allowlist) = options.access.check(&variables) {
        let secrets = allowlist.secrets.iter();
        lines.extend(secrets.map(|secret| format!("(it hands over the secret {secret})")));
    }
    let implied = implied_hosts(&variables).into_iter();
    lines.extend(implied.map(|host| format!("(a variable allows {host})")));
    Ok(lines)
}

/// The real paths of the mounts' sources that exist. One in the workspace could be swapped for a link to anywhere.
pub(super) fn mounted(options: &Options) -> impl Iterator<Item = PathBuf> {
    let binds = (options.volume.iter()).filter(|mount| mount.kind == Kind::Bind);
    binds.filter_map(|mount| mount.source.canonicalize().ok())
}

/// One value as a flag.
fn option(key: &str, value: &str) -> String {
    let shown = match value.split_once('=') {
        Some((name, _))
            if key == "env" && (Purpose::of(name).is_some() || names_a_secret(name)) =>
        {
            format!("{name}={MASK}")
        }
        _ if key == "upstream-proxy" || value.contains("://") => without_password(value),
        _ => value.to_owned(),
    };
    format!("--{key}={shown}")
}

/// A URL, which may lack its scheme, with the password of its login hidden.
fn without_password(url: &str) -> String {
    let start = url.find("://").map_or(0, |scheme| scheme + "://".len());
    let authority = url[start..].split(['/', '?', '#', ' ']).next();
    let authority = authority.unwrap_or_default();
    match (authority.find(':'), authority.rfind('@')) {
        (Some(colon), Some(at)) if colon < at => {
            format!("{}{MASK}{}", &url[..=start + colon], &url[start + at..])
        }
        _ => url.to_owned(),
    }
}
