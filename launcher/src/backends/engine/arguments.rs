//! A container and its variables as arguments for podman or docker.

use std::env;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Command;

use ai_sandbox_gateway::access::Variables;
use ai_sandbox_support::At;
use rustix::io::{FdFlags, fcntl_setfd};

use super::client::Engine;
use crate::Result;
use crate::backends::container::{Container, security_options};
use crate::config::mount::Mount;
use crate::config::values::Value;
use crate::signals::has_terminal;

/// The options of `create` or `run` for a container.
pub(super) fn container(engine: Engine, container: &Container) -> Vec<String> {
    let mut options = Vec::from(["--init", "--read-only", "--cap-drop=ALL"].map(String::from));
    for option in security_options() {
        options.push(format!("--security-opt={option}"));
    }
    options.push(format!("--user={}", container.user.text()));
    options.push(format!("--entrypoint={}", container.entrypoint));
    options.push(format!("--tmpfs={}", container.tmpfs()));
    let limits = container.limits;
    for (controller, option) in [
        ("memory", format!("--memory={}", limits.memory.text())),
        ("cpu", format!("--cpus={}", limits.cpus.text())),
        ("pids", format!("--pids-limit={}", limits.pids)),
    ] {
        // The self-test reports a limit that is left out.
        if engine.can_limit(controller) {
            options.push(option);
        }
    }
    if let Some(mode) = engine.user_namespace() {
        options.push(format!("--userns={mode}"));
    }
    // By default, podman passes the host's proxy variables in.
    if engine.is_podman() {
        options.push("--http-proxy=false".to_owned());
    }
    options.extend(container.mounts.iter().map(mount));
    let variable = |(name, value)| format!("--env={name}={value}");
    options.extend(container.environment.iter().map(variable));
    options.extend((container.sysctls.iter()).map(|setting| format!("--sysctl={setting}")));
    options.extend((container.extra_hosts.iter()).map(|host| format!("--add-host={host}")));
    options
}

/// A `--mount` option. Its value is a line of CSV, in which a quoted field may have commas and colons.
fn mount(mount: &Mount) -> String {
    let field = |path: &Path| path.to_string_lossy().replace('"', "\"\"");
    let (source, target) = (field(&mount.source), field(&mount.target));
    let access = if mount.is_read_only { ",readonly" } else { "" };
    let kind = mount.kind_name();
    format!(r#"--mount=type={kind},"source={source}","target={target}"{access}"#)
}

/// Adds the options that give a command this process's streams, and its variables.
///
/// The variables go in a file that has no name, so that not even a kill can leave it behind. The caller must keep it
/// open until the client has started. A value that such a file cannot hold goes through the client's environment.
pub(super) fn for_command(client: &mut Command, variables: &Variables) -> Result<File> {
    let mut variables = variables.clone();
    client.arg("--interactive");
    if has_terminal() {
        client.arg("--tty");
        if let Ok(terminal) = env::var("TERM") {
            variables.entry("TERM".to_owned()).or_insert(terminal);
        }
    }
    let folder = env::temp_dir();
    let mut file = tempfile::tempfile().at("write in", &folder)?;
    for (name, value) in &variables {
        if value.contains(['\n', '\r']) || value.trim() != value {
            client.env(name, value).args(["--env", name]);
        } else {
            writeln!(file, "{name}={value}").at("write in", &folder)?;
        }
    }
    file.rewind().at("write in", &folder)?;
    fcntl_setfd(&file, FdFlags::empty()).at("write in", &folder)?;
    client.arg(format!("--env-file=/dev/fd/{}", file.as_raw_fd()));
    Ok(file)
}
