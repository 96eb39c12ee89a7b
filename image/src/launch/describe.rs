//! The one description of a sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use clap::ValueEnum;

use super::hosts::{self, Host};
use super::mount::Mount;
use super::options::{AgentName, Network, Options, Preset, name};
use super::subnet::Subnet;
use super::{LaunchError, Result, env_file, fingerprint, squid};
use crate::error::At;
use crate::exec::load_policy;
use crate::install::POLICY_FILE;

pub(super) const WORKSPACE: &str = "/workspace";
/// A path that no image has, so that the volume starts out as the user's own.
pub(super) const HOME: &str = "/home/sandbox";
pub(super) const ENTRYPOINT: &str = "/usr/local/lib/ai-sandbox/ai-sandbox";
pub(super) const EXTRA_CERTIFICATES: &str = "/etc/ai-sandbox-ca.pem";
/// The image's certificates and the extra ones, put together at each start.
pub(super) const ALL_CERTIFICATES: &str = "/tmp/.ai-sandbox-ca.pem";
/// What `init` writes. The agent may read these, and not change them.
pub(super) const OWN_FOLDER: &str = ".ai-sandbox";
pub(super) const DEVCONTAINER: &str = ".devcontainer";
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

/// What a sandbox is made from, before it has a place to keep its files.
pub(super) struct Sandbox<'a> {
    pub options: &'a Options,
    pub workspace: PathBuf,
    pub user: (u32, u32),
    pub agent: AgentName,
    pub policy: String,
    pub variables: BTreeMap<String, String>,
    pub hosts: BTreeSet<Host>,
    mounts: Vec<Mount>,
    certificates: String,
}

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

impl<'a> Sandbox<'a> {
    pub fn new(options: &'a Options, command: Option<&str>) -> Result<Self> {
        let workspace = env::current_dir().at("read", ".".as_ref())?;
        let unfit = |why| LaunchError::Workspace {
            folder: workspace.clone(),
            why,
        };
        if env::var_os("HOME")
            .and_then(|home| fs::canonicalize(home).ok())
            .is_some_and(|home| home.starts_with(&workspace))
        {
            return Err(unfit(
                "holds your home folder, with all its keys; run this in a project's folder",
            ));
        }
        let owner = fs::metadata(&workspace).at("read", &workspace)?;
        if owner.uid() == 0 {
            return Err(unfit(
                "belongs to root, and the agent runs as the folder's owner; give it to another user, as with `chown -R 1000:1000 .`",
            ));
        }
        let named = command
            .and_then(|command| AgentName::from_str(command.rsplit('/').next()?, false).ok());
        let agent = options.agent.or(named).unwrap_or(AgentName::None);
        let variables = variables(options)?;
        let hosts = hosts::allowed(
            options,
            Preset::from_str(&name(&agent), false).ok(),
            &variables,
        )?;
        let certificates = options
            .ca_cert
            .iter()
            .map(|file| certificate(file))
            .collect::<Result<_>>()?;

        let mut mounts = vec![Mount::bind(&workspace, WORKSPACE, false)?];
        for text in &options.volume {
            mounts.push(Mount::parse(text)?);
        }
        let user = (
            owner.uid(),
            if owner.gid() == 0 {
                owner.uid()
            } else {
                owner.gid()
            },
        );
        let mut sandbox = Self {
            options,
            user,
            agent,
            policy: policy(options)?,
            variables,
            hosts,
            mounts,
            certificates,
            workspace,
        };
        let own = [OWN_FOLDER, DEVCONTAINER].map(|folder| sandbox.workspace.join(folder));
        let given = options
            .env_file
            .iter()
            .chain(&options.policy)
            .chain(&options.ca_cert);
        for path in own
            .iter()
            .chain(given)
            .filter_map(|path| fs::canonicalize(path).ok())
        {
            sandbox.protect(&path)?;
        }
        Ok(sandbox)
    }

    /// Mounts a part of the workspace read-only: the agent must not change what the next start is made from.
    pub fn protect(&mut self, path: &Path) -> Result<()> {
        let Ok(inside) = path.strip_prefix(&self.workspace) else {
            return Ok(());
        };
        let target = Path::new(WORKSPACE).join(inside);
        if self
            .mounts
            .iter()
            .all(|mount| Path::new(&mount.target) != target)
        {
            self.mounts
                .push(Mount::bind(path, &target.to_string_lossy(), true)?);
        }
        Ok(())
    }

    /// Tells this project's volume and containers from another's.
    pub fn project(&self) -> String {
        let folder = self
            .workspace
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        let folder: String = folder
            .chars()
            .filter(char::is_ascii_alphanumeric)
            .take(20)
            .collect();
        format!(
            "ai-sandbox-{folder}{}",
            fingerprint(self.workspace.as_os_str().as_encoded_bytes())
        )
    }

    pub fn has_proxy(&self) -> bool {
        self.options.network == Network::Allowlist
    }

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

fn variables(options: &Options) -> Result<BTreeMap<String, String>> {
    let mut variables = BTreeMap::new();
    for file in &options.env_file {
        variables.extend(env_file::read(file)?);
    }
    for given in &options.env {
        let (name, value) = given
            .split_once('=')
            .map_or((&given[..], None), |(name, value)| {
                (name, Some(value.to_owned()))
            });
        let bad = |why| LaunchError::BadOption {
            option: "-e",
            value: name.to_owned(),
            why,
        };
        if !env_file::is_name(name) {
            return Err(bad("this is not a variable's name"));
        }
        variables.insert(
            name.to_owned(),
            value
                .or_else(|| env::var(name).ok())
                .ok_or_else(|| bad("it is not set here"))?,
        );
    }
    Ok(variables)
}

/// The given policy, with `/tmp` as scratch unless it has a list of its own.
fn policy(options: &Options) -> Result<String> {
    let text = options
        .policy
        .as_deref()
        .map(load_policy)
        .transpose()?
        .map(|(_, text)| text)
        .unwrap_or_default();
    let text = text.trim_start_matches('\u{feff}');
    let has_scratch = text
        .parse::<toml::Table>()
        .is_ok_and(|table| table.contains_key("scratch"));
    Ok(if has_scratch {
        text.to_owned()
    } else {
        format!("# /tmp is gone when the container is.\nscratch = [\"/tmp/**\"]\n{text}")
    })
}

fn certificate(file: &Path) -> Result<String> {
    let text = String::from_utf8_lossy(&fs::read(file).at("read", file)?).into_owned();
    let why = match () {
        () if text.contains("PRIVATE KEY") => {
            "it holds a private key, which the agent would be able to read"
        }
        () if !text.contains("-----BEGIN CERTIFICATE-----") => "it is not a PEM certificate",
        () => return Ok(text + "\n"),
    };
    Err(LaunchError::BadOption {
        option: "--ca-cert",
        value: file.display().to_string(),
        why,
    })
}
