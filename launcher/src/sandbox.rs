//! The inputs of a sandbox: the options, checked against the workspace and the files that they name.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ai_sandbox_denylist::Agent;
use ai_sandbox_gateway::access::Variables;
use ai_sandbox_image::{At, load_policy};
use toml_edit::{Array, Decor, Document, DocumentMut, Key, value};

use crate::gateway::Gateway;
use crate::mount::Mount;
use crate::options::{Network, Options};
use crate::variables;
use crate::{LaunchError, Result, short_hash};

pub(crate) const WORKSPACE: &str = "/workspace";
/// The folders that `init` writes. The agent may read them, but not change them.
pub(crate) const CONFIG_FOLDER: &str = ".ai-sandbox";
pub(crate) const DEVCONTAINER: &str = ".devcontainer";

/// The validated settings of a sandbox, before anything is created.
pub(crate) struct Sandbox<'a> {
    pub options: &'a Options,
    pub workspace: PathBuf,
    pub user: (u32, u32),
    pub agent: Option<Agent>,
    pub policy: String,
    pub variables: Variables,
    pub gateway: Gateway,
    pub mounts: Vec<Mount>,
}

impl<'a> Sandbox<'a> {
    pub fn new(options: &'a Options, command: Option<&str>) -> Result<Self> {
        let workspace = env::current_dir().at("read", ".".as_ref())?;
        let bad_workspace = |why| LaunchError::bad_path(&workspace, why);
        if env::var_os("HOME")
            .and_then(|home| fs::canonicalize(home).ok())
            .is_some_and(|home| home.starts_with(&workspace))
        {
            return Err(bad_workspace(
                "holds your home folder, with all its keys; run this in a project's folder",
            ));
        }
        let owner = fs::metadata(&workspace).at("read", &workspace)?;
        if owner.uid() == 0 {
            return Err(bad_workspace(
                "belongs to root, and the agent runs as the folder's owner; give it to another user, as with `chown -R 1000:1000 .`",
            ));
        }
        let program = command.and_then(|command| command.rsplit('/').next());
        let named = Agent::ALL
            .into_iter()
            .find(|agent| Some(agent.name()) == program);
        let agent = options.agent.map_or(named, |choice| choice.0);
        let mut variables = variables::collect(options)?;
        let gateway = Gateway::new(options, agent, &mut variables)?;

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
            gateway,
            mounts,
            workspace,
        };
        let generated = [CONFIG_FOLDER, DEVCONTAINER].map(|folder| sandbox.workspace.join(folder));
        let given = options
            .env_file
            .iter()
            .chain(&options.policy)
            .chain(&options.access.ca_cert);
        for path in generated
            .iter()
            .chain(given)
            .filter_map(|path| fs::canonicalize(path).ok())
        {
            sandbox.protect(&path)?;
        }
        Ok(sandbox)
    }

    /// Mounts a part of the workspace read-only, so that the agent cannot change the next sandbox's settings.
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

    /// The project's unique name, which prefixes its volume and its compose containers.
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
            short_hash(self.workspace.as_os_str().as_encoded_bytes())
        )
    }

    pub fn has_proxy(&self) -> bool {
        self.options.network == Network::Allowlist
    }
}

/// The text of the given policy, with `/tmp` as scratch unless the policy sets `scratch` itself.
fn policy(options: &Options) -> Result<String> {
    let given = options.policy.as_deref().map(load_policy).transpose()?;
    let text = given.map(|(_, text)| text).unwrap_or_default();
    let text = text.trim_start_matches('\u{feff}');
    let mut defaults = DocumentMut::new();
    if !Document::parse(text).is_ok_and(|policy| policy.contains_key("scratch")) {
        let comment = Decor::new("# /tmp is gone when the container is.\n", " ");
        let key = Key::new("scratch").with_leaf_decor(comment);
        defaults.insert_formatted(&key, value(Array::from_iter(["/tmp/**"])));
    }
    // The user's text is appended, since toml_edit would rewrite its line endings.
    Ok(format!("{defaults}{text}"))
}
