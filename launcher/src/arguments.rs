//! Renders the description of a sandbox as arguments for podman or docker.

use crate::engine::Engine;
use crate::mount::Mount;
use crate::network::{Isolation, Subnet};
use crate::spec::{AgentContainer, Container, hardening_options};

/// The options of `create` for the agent's container.
pub(crate) fn agent(
    engine: Engine,
    agent: &AgentContainer,
    labels: &[String],
    internal_network: &str,
) -> Vec<String> {
    let AgentContainer {
        container: common,
        working_dir,
        runtime,
        network_mode,
        dns,
    } = agent;
    let network = network_mode.as_deref().unwrap_or(internal_network);
    let mut options = vec!["--workdir".to_owned(), working_dir.clone()];
    options.extend(container(engine, common));
    options.extend(labels.iter().map(|label| format!("--label={label}")));
    options.extend(runtime.iter().map(|name| format!("--runtime={name}")));
    options.extend(["--network", network].map(str::to_owned));
    options.extend(dns.iter().flat_map(|dns| ["--dns", dns].map(str::to_owned)));
    options
}

/// The options of `create` that every container has.
pub(crate) fn container(engine: Engine, container: &Container) -> Vec<String> {
    let Container {
        user,
        entrypoint,
        mounts,
        environment,
        sysctls,
        extra_hosts,
        tmpfs,
        memory,
        cpus,
        pids,
        args: _,
    } = container;
    let mut options = hardening_options();
    options.extend([
        format!("--user={user}"),
        format!("--entrypoint={entrypoint}"),
        format!("--tmpfs={tmpfs}"),
    ]);
    // Rootless podman fails on a limit whose controller the user lacks. The self-test reports it as not applied.
    let limits = [
        ("memory", format!("--memory={memory}")),
        ("cpu", format!("--cpus={cpus}")),
        ("pids", format!("--pids-limit={pids}")),
    ];
    options.extend(
        limits
            .into_iter()
            .filter(|(controller, _)| engine.can_limit(controller))
            .map(|(_, option)| option),
    );
    options.extend(engine.user_namespace().map(|ns| format!("--userns={ns}")));
    // By default, podman passes the host's proxy variables in.
    options.extend(engine.is_podman().then(|| "--http-proxy=false".to_owned()));
    options.extend(mounts.iter().map(mount));
    let variable = |(name, value)| format!("--env={name}={value}");
    options.extend(environment.iter().map(variable));
    options.extend(sysctls.iter().map(|setting| format!("--sysctl={setting}")));
    options.extend(extra_hosts.iter().map(|host| format!("--add-host={host}")));
    options
}

/// The option of `network create` that keeps the host off the internal network.
pub(crate) fn isolation(engine: Engine, subnet: Subnet, is_served_by_podman: bool) -> String {
    match subnet.isolation(is_served_by_podman) {
        // podman's own client can turn DNS off, and then the host gets no address.
        _ if engine.is_podman() => "--disable-dns".to_owned(),
        Isolation::Gateway(address) => format!("--gateway={address}"),
        Isolation::DriverOption(key, value) => format!("--opt={key}={value}"),
    }
}

/// A `--mount` option. Its value is a line of CSV, in which a quoted field may have commas and colons.
fn mount(mount: &Mount) -> String {
    let [source, target] = [&mount.source, &mount.target].map(|path| path.replace('"', "\"\""));
    let kind = if mount.is_volume { "volume" } else { "bind" };
    let access = if mount.is_read_only { ",readonly" } else { "" };
    format!(r#"--mount=type={kind},"source={source}","target={target}"{access}"#)
}
