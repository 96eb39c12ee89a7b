//! A sandbox as two containers, the agent's and its gateway's. The engines, compose and Kubernetes all render these.

use std::collections::BTreeMap;
use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use ai_sandbox_decisions::channel;
use ai_sandbox_gateway::state::{PROXY_VARIABLES, TRUST_VARIABLES};
use ai_sandbox_image::POLICY_FILE;
use ai_sandbox_shims::gate::SANDBOX_GIT_CONFIG;

use crate::config::mount::Mount;
use crate::config::values::{Network, User, Value};
use crate::config::{Config, Limits, Spec};
use crate::inside::{
    ALL_CERTIFICATES, CLIENT_FOLDER, ENTRYPOINT, EXTRA_CERTIFICATES, GATEWAY_FOLDER, HOME,
    LIMITS_VARIABLE, NETWORK_VARIABLE, PROXY_PORT,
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

/// What a back end decides about the two containers.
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

    pub fn agent(spec: &Spec, wiring: &Wiring) -> Self {
        let config = &spec.config;
        let mut agent = Self::bare(spec.user, config.limits);
        agent.args = vec!["enter".to_owned(), "--".to_owned()];
        agent.mounts = spec.mounts.clone();
        agent.mounts.sort_by(|a, b| a.target.cmp(&b.target));
        agent.mounts.push(spec.home.clone());
        agent.mount_files(spec, &wiring.files);
        agent.mounts.push(wiring.client.clone().read_only());

        for name in COPIED_VARIABLES.split(' ') {
            if !config.variables.contains_key(name) {
                agent.set(name, "");
            }
        }
        agent.set("HOME", HOME);
        agent.set("GIT_CONFIG_SYSTEM", SANDBOX_GIT_CONFIG);
        agent.set(channel::VARIABLE, CLIENT_FOLDER);
        // Another runtime may apply the limits from outside.
        let checks_limits = if config.runtime.is_none() { "1" } else { "" };
        agent.set(LIMITS_VARIABLE, checks_limits);
        let allowlist = &config.gateway.allowlist;
        if !allowlist.certificates.is_empty() || (config.has_proxy() && config.gateway.intercepts())
        {
            for name in TRUST_VARIABLES {
                agent.set(name, ALL_CERTIFICATES);
            }
        }
        agent.set(NETWORK_VARIABLE, &config.network.text());
        match config.network {
            Network::Allowlist => agent.use_proxy(config, wiring.proxy),
            Network::Host => {
                let hosts = allowlist.addresses.iter();
                agent.extra_hosts = hosts.map(|(name, ip)| format!("{name}:{ip}")).collect();
            }
            Network::None => {}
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
            self.set(name, "localhost,127.0.0.1");
        }
        for secret in &config.gateway.allowlist.secrets {
            self.set(&secret.name, &secret.placeholder());
        }
        if let Some(host) = &config.gateway.github_host {
            self.set("GH_HOST", host);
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
