//! A sandbox as containers: the agent's, and under compose and Kubernetes a second one for its gateway.

use std::collections::BTreeMap;
use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use ai_sandbox_gateway::state::{OWN_ADDRESSES, PROXY_VARIABLES};
use ai_sandbox_image::POLICY_FILE;

use crate::config::mount::Mount;
use crate::config::values::{Network, User, Value};
use crate::config::{Config, Limits, Spec};
use crate::inside::{
    ENTRYPOINT, EXTRA_CERTIFICATES, GATEWAY_FOLDER, LIMITS_VARIABLE, NETWORK_VARIABLE, PROXY_PORT,
};

/// The agent's name server. With loopback as that, the engine's resolver has nowhere to forward to.
pub(super) const NAME_SERVER: &str = "127.0.0.1";
/// The proxy variables, which are always set: otherwise engines copy the host's values, which may hold a password.
const COPIED_VARIABLES: &str = "HTTP_PROXY HTTPS_PROXY FTP_PROXY ALL_PROXY NO_PROXY \
    http_proxy https_proxy ftp_proxy all_proxy no_proxy";

/// The settings of one container. Every container also has a read-only root, and no capabilities or way to gain any.
pub(super) struct Container {
    pub user: User,
    pub limits: Limits,
    pub entrypoint: &'static str,
    /// The arguments that precede the command.
    pub args: Vec<String>,
    pub mounts: Vec<Mount>,
    /// Variables that hold no secret, and so may appear in arguments and files.
    pub environment: BTreeMap<String, String>,
    pub sysctls: Vec<&'static str>,
    pub extra_hosts: Vec<String>,
}

/// What a back end decides about the agent's container and its sidecar.
pub(super) struct Wiring {
    /// The folder that holds the spec's files.
    pub files: PathBuf,
    /// The gateway's address on the network that it shares with the agent.
    pub proxy: Ipv4Addr,
    /// The gateway's folder, and the part of it that the agent reads.
    pub state: Mount,
    pub client: Mount,
    pub gateway_user: User,
}

impl Container {
    /// A container with nothing in it but its image.
    pub fn bare(user: User, limits: Limits) -> Self {
        Self {
            user,
            limits,
            entrypoint: ENTRYPOINT,
            args: Vec::new(),
            mounts: Vec::new(),
            environment: BTreeMap::new(),
            sysctls: Vec::new(),
            extra_hosts: Vec::new(),
        }
    }

    /// The agent's container, apart from its way to the gateway. `files` is the folder that holds the spec's files.
    pub fn for_agent(spec: &Spec, files: &Path) -> Self {
        let config = &spec.config;
        let mut agent = Self::bare(spec.user, config.limits);
        agent.mounts = [&spec.mounts[..], &spec.covers, &spec.hosts_sockets].concat();
        agent.mounts.sort_by(|a, b| a.target.cmp(&b.target));
        agent.mounts.push(spec.home.clone());
        agent.mount_files(spec, files);
        for name in COPIED_VARIABLES.split(' ') {
            if !config.variables.contains_key(name) {
                agent.set(name, "");
            }
        }
        agent.environment.extend(spec.standard_variables());
        // Another runtime may apply the limits from outside.
        let checks_limits = if config.runtime.is_none() { "1" } else { "" };
        agent.set(LIMITS_VARIABLE, checks_limits);
        if config.network == Network::Host {
            let hosts = config.gateway.allowlist.addresses.iter();
            agent.extra_hosts = hosts.map(|(name, ip)| format!("{name}:{ip}")).collect();
        }
        agent
    }

    /// The agent's container beside a sidecar.
    pub fn agent(spec: &Spec, wiring: &Wiring) -> Self {
        let mut agent = Self::for_agent(spec, &wiring.files);
        agent.args = vec!["enter".to_owned(), "--".to_owned()];
        agent.mounts.push(wiring.client.clone().read_only());
        if spec.config.has_proxy() {
            agent.use_proxy(&spec.config, wiring.proxy);
        }
        agent
    }

    /// The gateway's container, apart from how it gets its secrets. Its log entries carry `name`.
    pub fn gateway(spec: &Spec, wiring: &Wiring, name: &str) -> Self {
        let config = &spec.config;
        let address = match config.has_proxy() {
            true => wiring.proxy,
            false => Ipv4Addr::LOCALHOST,
        };
        let mut gateway = Self::bare(wiring.gateway_user, Limits::SMALL);
        gateway.args = vec![
            "gateway".to_owned(),
            format!("--name={name}"),
            format!("--listen={address}:{PROXY_PORT}"),
            format!("--state={GATEWAY_FOLDER}"),
            format!("--policy={POLICY_FILE}"),
        ];
        if !config.gateway.allowlist.certificates.is_empty() {
            gateway.args.push(format!("--ca-cert={EXTRA_CERTIFICATES}"));
        }
        gateway.args.extend(config.gateway.arguments());
        gateway.mount_files(spec, &wiring.files);
        gateway.mounts.push(wiring.state.clone());
        gateway.mounts.push(wiring.client.clone());
        // It is on both networks, and must not route between them.
        gateway.sysctls.push("net.ipv4.ip_forward=0");
        gateway
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.environment.insert(name.to_owned(), value.to_owned());
    }

    /// `/tmp`, with its options.
    pub fn tmpfs(&self) -> String {
        let size = self.limits.tmp.text();
        format!("/tmp:rw,exec,nosuid,nodev,mode=1777,size={size}")
    }

    fn mount_files(&mut self, spec: &Spec, folder: &Path) {
        for file in spec.files() {
            let mount = Mount::bind(folder.join(file.name), file.target);
            self.mounts.push(mount.read_only());
        }
    }

    fn use_proxy(&mut self, config: &Config, proxy: Ipv4Addr) {
        self.set(NETWORK_VARIABLE, &proxy.to_string());
        // `enter` adds the password, which only the gateway knows.
        for name in PROXY_VARIABLES {
            self.set(name, &format!("http://{proxy}:{PROXY_PORT}"));
        }
        for name in ["NO_PROXY", "no_proxy"] {
            self.set(name, OWN_ADDRESSES);
        }
        for secret in &config.gateway.allowlist.secrets {
            self.set(&secret.name, &secret.placeholder());
        }
        // Even an internal network has link-local IPv6, by which the host could be reached.
        if !cfg!(target_os = "linux") || Path::new("/proc/sys/net/ipv6").exists() {
            self.sysctls.push("net.ipv6.conf.all.disable_ipv6=1");
        }
    }
}

/// The security options of every container, as the engines and compose take them.
pub(super) fn security_options() -> Vec<&'static str> {
    let mut options = vec!["no-new-privileges"];
    // Under SELinux, a container can use the host's files only if they are relabelled, or if it has no label itself.
    // Relabelling would change the user's files for good.
    if fs::read("/sys/fs/selinux/enforce").is_ok_and(|mode| mode.starts_with(b"1")) {
        options.push("label=disable");
    }
    options
}
