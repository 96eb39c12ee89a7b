//! The one description of a sandbox's containers, which the engine's arguments and the compose file both render.

use std::path::Path;
use std::thread;

use super::mount::Mount;
use super::options::{Network, name};
use super::sandbox::Sandbox;
use super::subnet::Subnet;
use super::{Result, squid};
use crate::install::POLICY_FILE;

/// A path that no image has, so that the volume starts out as the user's own.
pub(super) const HOME: &str = "/home/sandbox";
pub(super) const ENTRYPOINT: &str = "/usr/local/lib/ai-sandbox/ai-sandbox";
pub(super) const EXTRA_CERTIFICATES: &str = "/etc/ai-sandbox-ca.pem";
/// The image's certificates and the extra ones, put together at each start.
pub(super) const ALL_CERTIFICATES: &str = "/tmp/.ai-sandbox-ca.pem";
pub(super) const TMPFS: &str = "/tmp:rw,exec,nosuid,nodev,mode=1777";
pub(super) const NO_NEW_PRIVILEGES: &str = "no-new-privileges";
/// Unless they are set, engines fill these in with the host's values, which may hold a login.
const PROXY_VARIABLES: [&str; 10] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "FTP_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "ftp_proxy",
    "all_proxy",
    "no_proxy",
];

/// One container. Each is also read-only with a tmpfs, and has no capabilities and no new privileges.
#[derive(Debug)]
pub(super) struct Container {
    pub user: String,
    pub entrypoint: &'static str,
    /// What comes before the command.
    pub args: Vec<String>,
    pub mounts: Vec<Mount>,
    /// These hold no secret.
    pub environment: Vec<(&'static str, String)>,
    pub sysctls: Vec<&'static str>,
    pub extra_hosts: Vec<String>,
    pub memory: String,
    pub cpus: f64,
    pub pids: u32,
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

    /// `folder` holds the [`files`](Self::files).
    pub fn agent_container(&self, folder: &Path, subnet: Subnet) -> Result<Container> {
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
        for name in PROXY_VARIABLES {
            if !self.variables.contains_key(name) && environment.iter().all(|(set, _)| *set != name)
            {
                environment.push((name, String::new()));
            }
        }
        let network = if self.has_proxy() {
            subnet.proxy().to_string()
        } else {
            name(&self.options.network)
        };
        environment.push((super::enter::NETWORK, network));
        Ok(Container {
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
            // It has a foot in each network, and must not route between them.
            sysctls: vec!["net.ipv4.ip_forward=0"],
            extra_hosts: self.options.add_host.clone(),
            memory: "256m".to_owned(),
            cpus: 1.0,
            pids: 64,
        })
    }
}
