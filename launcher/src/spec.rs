//! The description of a sandbox's containers, from which the engine's arguments, the compose file and the
//! Kubernetes objects are rendered.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::Path;
use std::thread;

use ai_sandbox_decisions::channel;
use ai_sandbox_gateway::state::{PROXY_VARIABLES, TRUST_VARIABLES};
use ai_sandbox_image::POLICY_FILE;
use ai_sandbox_shims::gate::SANDBOX_GIT_CONFIG;

use crate::checkout::system_config;
use crate::mount::Mount;
use crate::options::{Network, value_name};
use crate::sandbox::Sandbox;
use crate::{Result, gateway};

/// The agent's home folder. No base image has this path, so its volume starts out owned by the agent.
pub(crate) const HOME: &str = "/home/sandbox";
pub(crate) const ENTRYPOINT: &str = "/usr/local/lib/ai-sandbox/ai-sandbox";
pub(crate) const EXTRA_CERTIFICATES: &str = "/etc/ai-sandbox-ca.pem";
/// The variable that makes the self-test check that the engine has applied the limits.
pub(crate) const LIMITS: &str = "AI_SANDBOX_CHECK_LIMITS";
/// The bundle of the image's certificates and the extra ones, which is written at each start.
pub(crate) const ALL_CERTIFICATES: &str = "/tmp/.ai-sandbox-ca.pem";
/// The variable that tells the self-test what to expect: `none`, `host`, [`CLUSTER`], or the proxy's address.
pub(crate) const NETWORK: &str = "AI_SANDBOX_NETWORK";
pub(crate) const CLUSTER: &str = "cluster";
/// The proxy variables, which are always set: otherwise engines copy the host's values, which may hold a
/// password.
const COPIED_VARIABLES: &str = "HTTP_PROXY HTTPS_PROXY FTP_PROXY ALL_PROXY NO_PROXY \
    http_proxy https_proxy ftp_proxy all_proxy no_proxy";

/// The hardening of every container: the engine's option, compose's key, and the value that both
/// take. A setting with no value is a switch.
pub(crate) const HARDENING: [(&str, &str, Option<&str>); 4] = [
    ("--init", "init", None),
    ("--read-only", "read_only", None),
    ("--cap-drop", "cap_drop", Some("ALL")),
    ("--security-opt", "security_opt", Some("no-new-privileges")),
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
    pub environment: BTreeMap<String, String>,
    pub sysctls: Vec<&'static str>,
    pub extra_hosts: Vec<String>,
    /// `/tmp`, with its options.
    pub tmpfs: String,
    pub memory: String,
    pub cpus: f64,
    pub pids: u32,
}

/// The agent's container, with the settings that the gateway's does not have.
pub(crate) struct AgentContainer {
    pub container: Container,
    pub working_dir: String,
    pub runtime: Option<String>,
    /// `none` or `host`. Without a mode, the container joins only the internal network.
    pub network_mode: Option<String>,
    pub dns: Option<&'static str>,
}

/// Where the gateway keeps its folder, and who owns that.
pub(crate) struct Storage {
    pub state: Mount,
    pub client: Mount,
    pub user: (u32, u32),
}

impl Sandbox<'_> {
    /// The files that the containers mount, by name.
    pub fn files(&self) -> Vec<(&'static str, String)> {
        let certificates = &self.gateway.allowlist.certificates;
        let has_github_token = ["GH_TOKEN", "GITHUB_TOKEN"]
            .iter()
            .any(|name| self.variables.contains_key(*name));
        let mut files = vec![
            ("policy.toml", self.policy.clone()),
            ("gitconfig", system_config(&self.identity, has_github_token)),
        ];
        files.extend((!certificates.is_empty()).then(|| ("ca.pem", certificates.clone())));
        files
    }

    /// The mounts of the [`files`](Self::files), which are in `folder`.
    fn file_mounts(&self, folder: &Path) -> Result<Vec<Mount>> {
        let mount =
            |((name, _), target): ((&str, _), _)| Mount::bind(&folder.join(name), target, true);
        self.files()
            .into_iter()
            .zip([POLICY_FILE, SANDBOX_GIT_CONFIG, EXTRA_CERTIFICATES])
            .map(mount)
            .collect()
    }

    /// Describes the agent's container. `folder` holds the [`files`](Self::files).
    pub fn agent_container(
        &self,
        folder: &Path,
        proxy: Ipv4Addr,
        storage: &Storage,
    ) -> Result<AgentContainer> {
        let mut mounts = self.mounts.clone();
        mounts.sort_by(|a, b| a.target.cmp(&b.target));
        mounts.push(Mount::volume(self.home.clone(), HOME));
        mounts.extend(self.file_mounts(folder)?);
        let mut environment = BTreeMap::new();
        let mut set =
            |name: &str, value: &str| _ = environment.insert(name.to_owned(), value.to_owned());
        // Later settings replace these.
        COPIED_VARIABLES
            .split(' ')
            .filter(|name| !self.variables.contains_key(*name))
            .for_each(|name| set(name, ""));
        set("HOME", HOME);
        set("GIT_CONFIG_SYSTEM", SANDBOX_GIT_CONFIG);
        // Another runtime may apply them from outside.
        set(
            LIMITS,
            if self.options.runtime.is_none() {
                "1"
            } else {
                ""
            },
        );
        set(channel::VARIABLE, gateway::CLIENT);
        mounts.push(Mount {
            is_read_only: true,
            ..storage.client.clone()
        });
        if !self.gateway.allowlist.certificates.is_empty()
            || (self.has_proxy() && self.gateway.intercepts())
        {
            TRUST_VARIABLES
                .iter()
                .for_each(|name| set(name, ALL_CERTIFICATES));
        }
        let mut sysctls = Vec::new();
        if self.has_proxy() {
            // `enter` adds the password, which only the gateway knows.
            let url = format!("http://{}:{}", proxy, gateway::PORT);
            PROXY_VARIABLES.iter().for_each(|name| set(name, &url));
            ["NO_PROXY", "no_proxy"]
                .iter()
                .for_each(|name| set(name, "localhost,127.0.0.1"));
            self.gateway
                .allowlist
                .secrets
                .iter()
                .for_each(|secret| set(&secret.name, &secret.placeholder()));
            self.gateway
                .github_host
                .iter()
                .for_each(|host| set("GH_HOST", host));
            // Even an internal network has link-local IPv6, by which the host could be reached.
            sysctls.extend(
                (!cfg!(target_os = "linux") || Path::new("/proc/sys/net/ipv6").exists())
                    .then_some("net.ipv6.conf.all.disable_ipv6=1"),
            );
        }
        let network_mode = (!self.has_proxy()).then(|| value_name(&self.options.network));
        let proxy_address = proxy.to_string();
        set(NETWORK, network_mode.as_ref().unwrap_or(&proxy_address));
        let container = Container {
            user: format!("{}:{}", self.user.0, self.user.1),
            entrypoint: ENTRYPOINT,
            args: ["enter", "--"].map(str::to_owned).into(),
            mounts,
            environment,
            sysctls,
            extra_hosts: if self.options.network == Network::Host {
                self.options.access.add_host.clone()
            } else {
                Vec::new()
            },
            tmpfs: tmpfs(&self.options.tmp_size),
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
            working_dir: self.working_dir(),
            runtime: self.options.runtime.clone(),
            network_mode,
            // With loopback as the name server, the engine's resolver has nowhere to forward to.
            dns: self.has_proxy().then_some("127.0.0.1"),
        })
    }

    /// Describes the gateway's container, apart from how it gets its secrets. Where it is not the agent's proxy, it
    /// has no network, and only keeps the log and the requests for approval.
    pub fn gateway_container(
        &self,
        name: &str,
        folder: &Path,
        proxy: Ipv4Addr,
        storage: &Storage,
    ) -> Result<Container> {
        let address = if self.has_proxy() {
            proxy
        } else {
            Ipv4Addr::LOCALHOST
        };
        let mut args = vec![
            "gateway".to_owned(),
            format!("--name={name}"),
            format!("--listen={address}:{}", gateway::PORT),
            format!("--state={}", gateway::STATE),
            format!("--policy={POLICY_FILE}"),
        ];
        args.extend(
            (!self.gateway.allowlist.certificates.is_empty())
                .then(|| format!("--ca-cert={EXTRA_CERTIFICATES}")),
        );
        args.extend(self.gateway.arguments());
        Ok(Container {
            user: format!("{}:{}", storage.user.0, storage.user.1),
            entrypoint: ENTRYPOINT,
            args,
            mounts: [
                self.file_mounts(folder)?,
                vec![storage.state.clone(), storage.client.clone()],
            ]
            .concat(),
            environment: BTreeMap::new(),
            // It is on both networks, and must not route between them.
            sysctls: vec!["net.ipv4.ip_forward=0"],
            extra_hosts: Vec::new(),
            tmpfs: tmpfs("16m"),
            memory: "512m".to_owned(),
            cpus: 1.0,
            pids: 512,
        })
    }
}

/// [`HARDENING`] as an engine's options.
pub(crate) fn hardening_options() -> Vec<String> {
    let options = HARDENING.map(|(option, _, value)| {
        value.map_or(option.to_owned(), |value| format!("{option}={value}"))
    });
    options
        .into_iter()
        .chain(labels_option().map(|option| format!("--security-opt={option}")))
        .collect()
}

fn tmpfs(size: &str) -> String {
    format!("/tmp:rw,exec,nosuid,nodev,mode=1777,size={size}")
}

/// Under SELinux, a container can use the host's files only if they are relabelled, or if it has no label itself.
/// Relabelling would change the user's files for good.
pub(crate) fn labels_option() -> Option<&'static str> {
    std::fs::read("/sys/fs/selinux/enforce")
        .is_ok_and(|mode| mode.starts_with(b"1"))
        .then_some("label=disable")
}
