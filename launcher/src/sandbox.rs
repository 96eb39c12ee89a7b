//! The inputs of a sandbox: the options, checked against the workspace and the files that they name.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use ai_sandbox_denylist::Agent;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_gateway::access::Variables;
use ai_sandbox_image::load_policy;
use ai_sandbox_support::At;
use rustix::process::{getegid, geteuid};
use toml_edit::{Array, Decor, Document, DocumentMut, Key, value};

use crate::checkout::{self, Checkout, Shared, WORKSPACE, shared_folders};
use crate::gateway::Gateway;
use crate::mount::Mount;
use crate::options::{Network, Options};
use crate::project::{CONFIG_FOLDER, DEVCONTAINER, Project};
use crate::{LaunchError, Result, clone, variables};

/// The user for a workspace of root's. No person has this id.
const SPARE_USER: u32 = 65532;

/// The validated settings of a sandbox, before anything is created.
pub(crate) struct Sandbox<'a> {
    pub options: &'a Options,
    pub project: Project,
    pub checkout: Option<Checkout>,
    /// The workspace comes first. There are none under `--clone`.
    pub shared: Vec<Shared>,
    pub user: (u32, u32),
    /// The name of the volume for the agent's home folder.
    pub home: String,
    pub is_roots: bool,
    pub agent: Option<Agent>,
    /// The text of the sandbox's policy, and the settings that the user gave for it.
    pub policy: String,
    pub parsed_policy: Arc<Policy>,
    /// The name and the e-mail address for commits.
    pub identity: Vec<(&'static str, String)>,
    pub variables: Variables,
    pub gateway: Gateway,
    pub mounts: Vec<Mount>,
}

impl<'a> Sandbox<'a> {
    pub fn new(project: Project, options: &'a Options, command: Option<&str>) -> Result<Self> {
        let workspace = &project.folder;
        let owner = fs::metadata(workspace).at("read", workspace)?;
        let user = options.user.unwrap_or(match (owner.uid(), owner.gid()) {
            (0, _) if geteuid().is_root() => (SPARE_USER, SPARE_USER),
            (0, _) => (geteuid().as_raw(), getegid().as_raw()),
            (user, 0) => (user, user),
            both => both,
        });
        // A volume belongs to the user who first used it.
        let volume = |kind: &str| match user.0 {
            own if own == owner.uid() => format!("{}-{kind}", project.name()),
            other => format!("{}-{kind}{other}", project.name()),
        };
        let program = command.and_then(|command| command.rsplit('/').next());
        let named = Agent::ALL
            .into_iter()
            .find(|agent| Some(agent.name()) == program);
        let agent = options.agent.map_or(named, |choice| choice.0);
        let mut variables = variables::collect(options)?;
        let gateway = Gateway::new(options, agent, &mut variables)?;
        let checkout = Checkout::around(workspace);
        let shared = if options.clone {
            Vec::new()
        } else {
            shared_folders(workspace, checkout.as_ref())
        };
        let mut mounts = match checkout.as_ref().filter(|_| options.clone) {
            Some(checkout) => {
                let name = options
                    .name
                    .iter()
                    .fold(volume("clone"), |volume, name| format!("{volume}-{name}"));
                variables.extend(
                    clone::variables(checkout, workspace)?
                        .into_iter()
                        .map(|(name, value)| (name.to_owned(), value)),
                );
                vec![
                    Mount::volume(name, WORKSPACE),
                    Mount::bind(&checkout.common, clone::SOURCE, true)?,
                ]
            }
            None if options.clone => {
                return Err(LaunchError::bad_path(
                    workspace,
                    "is not in a git repository, so --clone has nothing to clone",
                ));
            }
            None => shared
                .iter()
                .map(|folder| {
                    Mount::bind(
                        &folder.host,
                        &folder.inside.to_string_lossy(),
                        !folder.is_writable,
                    )
                })
                .collect::<Result<_>>()?,
        };
        for text in &options.volume {
            mounts.push(Mount::parse(text)?);
        }
        let (parsed_policy, policy) = options
            .policy
            .as_deref()
            .map(load_policy)
            .transpose()?
            .unwrap_or_default();
        let mut sandbox = Self {
            options,
            identity: checkout::identity(Some(workspace)),
            checkout,
            home: volume("home"),
            shared,
            user,
            is_roots: owner.uid() == 0,
            agent,
            policy: with_scratch(&policy),
            parsed_policy: parsed_policy.into(),
            variables,
            gateway,
            mounts,
            project,
        };
        let generated = [CONFIG_FOLDER, DEVCONTAINER].map(PathBuf::from);
        for folder in generated
            .iter()
            .filter(|folder| folder.is_dir() && !folder.is_symlink())
        {
            sandbox.protect(folder, None)?;
        }
        for file in options.policy.iter().chain(&options.access.ca_cert) {
            sandbox.protect(file, None)?;
        }
        for file in &options.env_file {
            sandbox.protect(file, Some(Path::new("/dev/null")))?;
        }
        Ok(sandbox)
    }

    /// Keeps the agent from changing a file or a folder that sets up the next sandbox. It is mounted read-only, or
    /// hidden by `stand_in`. Each folder on the way becomes a mount too, since a mount cannot be renamed or replaced.
    pub fn protect(&mut self, path: &Path, stand_in: Option<&Path>) -> Result<()> {
        let given = path::absolute(path).at("read", path)?;
        let is_changeable = |place: &Path| {
            self.shared.iter().any(|folder| {
                folder.is_writable && place.starts_with(&folder.host) && place != folder.host
            })
        };
        let is_loose_link = |place: &Path| {
            place.is_symlink()
                && place
                    .parent()
                    .and_then(|folder| folder.canonicalize().ok())
                    .is_some_and(|folder| is_changeable(&folder.join("link")))
        };
        if given.ancestors().any(is_loose_link) {
            return Err(LaunchError::bad_path(
                path,
                "is behind a symbolic link that the agent could change; give its real path",
            ));
        }
        let path = given.canonicalize().unwrap_or(given);
        let Some(folder) = self
            .shared
            .iter()
            .filter(|folder| path.starts_with(&folder.host))
            .max_by_key(|folder| folder.host.as_os_str().len())
        else {
            return Ok(());
        };
        let on_the_way = path
            .ancestors()
            .skip(1)
            .take_while(|place| is_changeable(place))
            .map(|place| (place, place, false));
        for (place, source, is_read_only) in [(path.as_path(), stand_in.unwrap_or(&path), true)]
            .into_iter()
            .chain(on_the_way)
        {
            let target = folder
                .inside
                .join(place.strip_prefix(&folder.host).unwrap_or(place));
            if self
                .mounts
                .iter()
                .all(|mount| Path::new(&mount.target) != target)
            {
                let is_in_read_only = self.mounts.iter().any(|mount| {
                    mount.is_read_only
                        && target.starts_with(&mount.target)
                        && Path::new(&mount.target).starts_with(&folder.inside)
                });
                self.mounts.push(Mount::bind(
                    source,
                    &target.to_string_lossy(),
                    is_read_only || is_in_read_only,
                )?);
            }
        }
        Ok(())
    }

    pub fn working_dir(&self) -> String {
        self.shared
            .first()
            .map_or(WORKSPACE.to_owned(), |workspace| {
                workspace.inside.display().to_string()
            })
    }

    pub fn has_proxy(&self) -> bool {
        self.options.network == Network::Allowlist
    }
}

/// The text of the given policy, with `/tmp` as scratch unless the policy sets `scratch` itself.
fn with_scratch(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}');
    let mut defaults = DocumentMut::new();
    if !Document::parse(text).is_ok_and(|policy| policy.contains_key("scratch")) {
        let comment = Decor::new("# /tmp is gone when the container is.\n", " ");
        let key = Key::new("scratch").with_leaf_decor(comment);
        defaults.insert_formatted(&key, value(Array::from_iter(["/tmp/**"])));
    }
    // The user's text is appended, since toml_edit would rewrite its line endings.
    format!("{defaults}{text}")
}
