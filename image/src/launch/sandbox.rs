//! What a sandbox is made from: the options, checked against the workspace and the files that they name.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use clap::ValueEnum;

use super::hosts::{self, Host};
use super::mount::Mount;
use super::options::{AgentName, Network, Options, Preset, name};
use super::{LaunchError, Result, env_file, fingerprint};
use crate::error::At;
use crate::exec::load_policy;

pub(super) const WORKSPACE: &str = "/workspace";
/// What `init` writes. The agent may read these, and not change them.
pub(super) const OWN_FOLDER: &str = ".ai-sandbox";
pub(super) const DEVCONTAINER: &str = ".devcontainer";

/// It has no place to keep its files yet.
pub(super) struct Sandbox<'a> {
    pub options: &'a Options,
    pub workspace: PathBuf,
    pub user: (u32, u32),
    pub agent: AgentName,
    pub policy: String,
    pub variables: BTreeMap<String, String>,
    pub hosts: BTreeSet<Host>,
    pub mounts: Vec<Mount>,
    /// PEM text; empty if none was given.
    pub certificates: String,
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
