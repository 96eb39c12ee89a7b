//! The description of a sandbox's containers, from which the engine's arguments and the compose file are
//! rendered.

use std::path::Path;
use std::thread;

use crate::mount::Mount;
use crate::network::Subnet;
use crate::options::{Network, value_name};
use crate::sandbox::{Sandbox, WORKSPACE};
use crate::{Result, squid};
use ai_sandbox_image::POLICY_FILE;

/// The agent's home folder. No base image has this path, so its volume starts out owned by the agent.
pub(crate) const HOME: &str = "/home/sandbox";
pub(crate) const ENTRYPOINT: &str = "/usr/local/lib/ai-sandbox/ai-sandbox";
pub(crate) const EXTRA_CERTIFICATES: &str = "/etc/ai-sandbox-ca.pem";
/// The bundle of the image's certificates and the extra ones, which is written at each start.
pub(crate) const ALL_CERTIFICATES: &str = "/tmp/.ai-sandbox-ca.pem";
/// The variable that tells the self-test what to expect: `none`, `host`, or the proxy's address.
pub(crate) const NETWORK: &str = "AI_SANDBOX_NETWORK";
/// The proxy variables, which are always set: otherwise engines copy the host's values, which may hold a
/// password.
const PROXY_VARIABLES: &str = "HTTP_PROXY HTTPS_PROXY FTP_PROXY ALL_PROXY NO_PROXY \
    http_proxy https_proxy ftp_proxy all_proxy no_proxy";

/// The hardening of every container: the engine's option, compose's key, and the value that both
/// take. A setting with no value is a switch.
pub(crate) const HARDENING: [(&str, &str, Option<&str>); 5] = [
    ("--init", "init", None),
    ("--read-only", "read_only", None),
    ("--cap-drop", "cap_drop", Some("ALL")),
    ("--security-opt", "security_opt", Some("no-new-privileges")),
    (
        "--tmpfs",
        "tmpfs",
        Some("/tmp:rw,exec,nosuid,nodev,mode=1777"),
    ),
];

/// The settings of one container, in addition to [`HARDENING`].
#[derive(Debug)]
pub(crate) struct Container {
    pub user: String,
    pub entrypoint: &'static str,
    /// The arguments that precede the command.
    pub args: Vec<String>,
    pub mounts: Vec<Mount>,
    /// Variables that hold no secret, and so may appear in arguments and files.
    pub environment: Vec<(&'static str, String)>,
    pub sysctls: Vec<&'static str>,
    pub extra_hosts: Vec<String>,
    pub memory: String,
    pub cpus: f64,
    pub pids: u32,
}

/// The agent's container, with the settings that the proxy's does not have.
pub(crate) struct AgentContainer {
    pub container: Container,
    pub working_dir: &'static str,
    pub runtime: Option<String>,
    /// `none` or `host`. Without a mode, the container joins only the internal network.
    pub network_mode: Option<String>,
    pub dns: Option<&'static str>,
}

impl Sandbox<'_> {
    /// The files that the containers mount, by name.
    pub fn files(&self, subnet: Subnet) -> Vec<(&'static str, String)> {
        let mut files = vec![("policy.toml", self.policy.clone())];
        files.extend(
            self.has_proxy()
                .then(|| ("squid.conf", squid::config(subnet.proxy(), &self.hosts))),
        );
        files
            .extend((!self.certificates.is_empty()).then(|| ("ca.pem", self.certificates.clone())));
        files
    }

    /// Describes the agent's container. `folder` holds the [`files`](Self::files).
    pub fn agent_container(&self, folder: &Path, subnet: Subnet) -> Result<AgentContainer> {
        let mut mounts = self.mounts.clone();
        mounts.sort_by(|a, b| a.target.cmp(&b.target));
        mounts.push(Mount {
            source: format!("{}-home", self.project()),
            is_volume: true,
            target: HOME.to_owned(),
            is_read_only: false,
        });
        mounts.push(Mount::bind(&folder.join("policy.toml"), POLICY_FILE, true)?);
        let mut environment = vec![("HOME", HOME.to_owned())];
        if !self.certificates.is_empty() {
            mounts.push(Mount::bind(
                &folder.join("ca.pem"),
                EXTRA_CERTIFICATES,
                true,
            )?);
            let bundles = [
                "SSL_CERT_FILE",
                "CURL_CA_BUNDLE",
                "GIT_SSL_CAINFO",
                "REQUESTS_CA_BUNDLE",
            ];
            environment.extend(bundles.map(|name| (name, ALL_CERTIFICATES.to_owned())));
            environment.push(("NODE_EXTRA_CA_CERTS", EXTRA_CERTIFICATES.to_owned()));
        }
        let mut sysctls = Vec::new();
        if self.has_proxy() {
            let url = format!("http://{}:{}", subnet.proxy(), squid::PORT);
            environment.extend(
                ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"]
                    .map(|name| (name, url.clone())),
            );
            environment.extend(
                ["NO_PROXY", "no_proxy"].map(|name| (name, "localhost,127.0.0.1".to_owned())),
            );
            environment.push(("NODE_USE_ENV_PROXY", "1".to_owned()));
            // Even an internal network has link-local IPv6, by which the host could be reached.
            sysctls.extend(
                Path::new("/proc/sys/net/ipv6")
                    .exists()
                    .then_some("net.ipv6.conf.all.disable_ipv6=1"),
            );
        }
        for name in PROXY_VARIABLES.split(' ') {
            if !self.variables.contains_key(name) && environment.iter().all(|(set, _)| *set != name)
            {
                environment.push((name, String::new()));
            }
        }
        let network_mode = (!self.has_proxy()).then(|| value_name(&self.options.network));
        let proxy_address = subnet.proxy().to_string();
        environment.push((NETWORK, network_mode.clone().unwrap_or(proxy_address)));
        let container = Container {
            user: format!("{}:{}", self.user.0, self.user.1),
            entrypoint: ENTRYPOINT,
            args: ["enter", "--"].map(str::to_owned).into(),
            mounts,
            environment,
            sysctls,
            extra_hosts: if self.options.network == Network::Host {
                self.options.add_host.clone()
            } else {
                Vec::new()
            },
            memory: self.options.memory.clone(),
            cpus: self.options.cpus.unwrap_or_else(|| {
                thread::available_parallelism()
                    .map_or(1, |count| count.get().min(4) as u8)
                    .into()
            }),
            pids: self.options.pids,
        };
        Ok(AgentContainer {
            container,
            working_dir: WORKSPACE,
            runtime: self.options.runtime.clone(),
            network_mode,
            // With loopback as the name server, the engine's resolver has nowhere to forward to.
            dns: self.has_proxy().then_some("127.0.0.1"),
        })
    }

    pub fn proxy_container(&self, folder: &Path) -> Result<Container> {
        Ok(Container {
            user: "65534:65534".to_owned(),
            entrypoint: "squid",
            args: ["-N", "-d", "0", "-f", squid::CONFIG]
                .map(str::to_owned)
                .into(),
            mounts: vec![Mount::bind(
                &folder.join("squid.conf"),
                squid::CONFIG,
                true,
            )?],
            environment: Vec::new(),
            // The proxy is on both networks, and must not route between them.
            sysctls: vec!["net.ipv4.ip_forward=0"],
            extra_hosts: self.options.add_host.clone(),
            memory: "256m".to_owned(),
            cpus: 1.0,
            pids: 64,
        })
    }
}
