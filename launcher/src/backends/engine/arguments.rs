//! A container as arguments for podman or docker.

use std::path::Path;

use super::client::Engine;
use crate::backends::container::{Container, security_options};
use crate::config::mount::{Kind, Mount};
use crate::config::values::Value;

/// With no terminal and no log, the container's streams can carry any bytes, and none of them is stored.
const RUN: &str = "run --rm --interactive --detach-keys= --log-driver=none --pull=never --read-only --cap-drop=ALL";

/// The arguments that run a container, up to its network and its image.
pub(super) fn container(engine: Engine, container: &Container) -> Vec<String> {
    let mut options = Vec::from_iter(RUN.split(' ').map(String::from));
    for option in security_options() {
        options.push(format!("--security-opt={option}"));
    }
    options.push(format!(
        "--user={}",
        engine.user_inside(container.user).text()
    ));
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
    let access = match (mount.is_read_only, mount.kind) {
        (false, _) => "",
        // podman 4.3 knows only this spelling for a volume.
        (true, Kind::Volume) => ",ro",
        (true, _) => ",readonly",
    };
    let kind = mount.kind_name();
    format!(r#"--mount=type={kind},"source={source}","target={target}"{access}"#)
}

/// The options that let an engine run within a container. No capability or device is added.
///
/// Its user namespaces have to mount a `/proc` of their own, which the kernel allows only where none of the container's is
/// masked. The engines' profiles refuse their mounts or their `chroot`, so the first process sets a native sandbox's filter instead.
pub(super) fn for_inner_engine(engine: Engine) -> [String; 3] {
    let unmasked = match engine.is_podman() {
        true => "unmask=/proc/*",
        false => "systempaths=unconfined",
    };
    [unmasked, "apparmor=unconfined", "seccomp=unconfined"]
        .map(|option| format!("--security-opt={option}"))
}
