//! The description of a sandbox that every back end starts from: its settings, its user, and all that it can see.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ai_sandbox_decisions::channel;
use ai_sandbox_denylist::known::SIGN_INS;
use ai_sandbox_denylist::policy::{HOSTS_REQUIRED_FILE, REQUIRED_FILE};
use ai_sandbox_gateway::access::Variables;
use ai_sandbox_gateway::access::chatgpt::SignIn;
use ai_sandbox_gateway::state::TRUST_VARIABLES;
use ai_sandbox_image::POLICY_FILE;
use ai_sandbox_shims::gate::{PRIVATE_GIT_CONFIG, SANDBOX_GIT_CONFIG, SHARED_REPOSITORY};
use ai_sandbox_support::{At, host};
use rustix::process::geteuid;
use toml_edit::{Array, DocumentMut, value};

use super::checkout::Checkout;
use super::clones::{self, CloneFolder};
use super::destinations::has_github_token;
use super::git_settings::{GitSettings, SIGNING};
use super::mount::{Kind, Mount, OwnCopy};
use super::places::{self, SandboxFolder, Workspace, resolve};
use super::project::image::ProjectImage;
use super::ssh::SshRemote;
use super::toolchains::{self, Toolchains};
use super::values::{Network, User, Value};
use super::{Config, Sharing, drop_ins, first_start, git_config, instructions, mirrors, sign_in};
use crate::git::ask;
use crate::inside::{
    ALL_CERTIFICATES, CLIENT_FOLDER, CLONE_SOURCE, EXTRA_CERTIFICATES, GIT_CONFIGS, GIT_IGNORE,
    HOME, NAME_SERVER, NETWORK_VARIABLE, SOCKET_FOLDER, WORKSPACE,
};
use crate::link::messages::Seed;
use crate::{LaunchError, Result};

/// How much of this machine a sandbox takes after.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    /// It has the user's tools and settings, and their paths.
    Native,
    /// It has the user's settings, and the workspace at its own path.
    Container,
    /// It is written to files for a whole team, so it has nothing of this user, and the workspace is at `/workspace`.
    Portable,
}

pub(crate) struct Spec {
    pub config: Config,
    pub layout: Layout,
    pub workspace: Workspace,
    pub checkout: Option<Checkout>,
    /// Under `--clone`, the folder that is mounted in the place of the working tree.
    pub clone: Option<CloneFolder>,
    pub user: User,
    /// Whether the workspace belongs to root, so that `user` cannot write to it as it is.
    pub is_roots: bool,
    /// The folders of the user's that the agent works in. The workspace comes first. There are none for a clone.
    pub shared: Vec<Mount>,
    /// All that is mounted, apart from the covers, the toolchains, the home folder and the [`files`](Self::files).
    pub mounts: Vec<Mount>,
    /// The mounts within the shared folders.
    pub covers: Vec<Mount>,
    /// The mounts that hide the sockets there on which a program of the host's listens.
    pub hosts_sockets: Vec<Mount>,
    pub own_copies: Vec<OwnCopy>,
    /// The private parts of the saves that were made in this sandbox, which need no cover.
    pub own_saves: BTreeSet<PathBuf>,
    pub toolchains: Toolchains,
    pub project_image: Option<ProjectImage>,
    pub home: Mount,
    /// What is put into the home at each start.
    pub seeds: Vec<Seed>,
    /// The ChatGPT sign-in that the gateway had when this was described.
    pub chatgpt: Option<SignIn>,
    /// The certificates to trust besides the system's, as PEM text. They are known once the gateway is.
    pub certificates: Option<String>,
    pub git: GitSettings,
    /// The variables that follow from all this, for every command. None holds a secret.
    pub variables: Variables,
}

/// A file that is written for a sandbox, which mounts it read-only.
pub(crate) struct File {
    pub name: &'static str,
    pub target: &'static str,
    pub contents: Vec<u8>,
}

impl Spec {
    /// Describes a sandbox for a folder of this machine. `project` is the folder with the project file.
    pub fn new(
        config: Config,
        workspace: Workspace,
        project: &Path,
        layout: Layout,
    ) -> Result<Self> {
        let folder = workspace.folder.clone();
        let owner = folder.metadata().at("read", &folder)?;
        let user = match config.user {
            Some(user) => user,
            None if layout == Layout::Native && !geteuid().is_root() => User::own(),
            None => User::for_folder(&folder)?,
        };
        // A volume belongs to the user who first used it.
        let volume = |kind: &str| match user.0 {
            own if own == owner.uid() => format!("{}-{kind}", workspace.name()),
            other => format!("{}-{kind}{other}", workspace.name()),
        };
        let clone = match layout {
            Layout::Native => volume(clones::NATIVE),
            Layout::Container | Layout::Portable => volume(clones::IN_CONTAINER),
        };
        let home = volume("home");
        let mut spec = Self::elsewhere(config, workspace, user);
        let mut git_settings = None;
        if layout != Layout::Portable {
            git_settings = GitSettings::ask(&folder);
        }
        spec.layout = layout;
        spec.checkout = Checkout::around(&folder);
        spec.is_roots = owner.uid() == 0;
        spec.home.source = home.into();
        match spec.config.sharing {
            Sharing::Folder => spec.share_folder(),
            Sharing::Clone => spec.share_clone(&clone)?,
        }
        spec.mounts.extend(spec.config.volumes.clone());
        spec.protect_settings(project)?;
        if spec.config.has_project_image && layout == Layout::Container {
            spec.project_image = Some(ProjectImage::read_trusted(project)?);
        }
        if layout != Layout::Portable {
            spec.protect_repository()?;
            spec.git = GitSettings::read(git_settings);
            spec.rewrite_ssh_remotes();
            spec.add_users_settings()?;
        }
        Ok(spec)
    }

    /// Describes a sandbox that has nothing of this machine or of this user, and starts with empty volumes.
    pub fn elsewhere(config: Config, workspace: Workspace, user: User) -> Self {
        Self {
            config,
            layout: Layout::Portable,
            workspace,
            checkout: None,
            clone: None,
            user,
            is_roots: false,
            shared: Vec::new(),
            mounts: vec![Mount::volume("workspace", WORKSPACE)],
            covers: Vec::new(),
            hosts_sockets: Vec::new(),
            own_copies: Vec::new(),
            own_saves: BTreeSet::new(),
            toolchains: Toolchains::default(),
            project_image: None,
            home: Mount::volume("home", HOME),
            seeds: Vec::new(),
            chatgpt: None,
            certificates: None,
            git: GitSettings::default(),
            variables: Variables::new(),
        }
    }

    fn share_folder(&mut self) {
        let folder = &self.workspace.folder;
        self.shared = match &self.checkout {
            Some(checkout) => checkout.shared_folders(folder),
            None => vec![Mount::bind(folder, folder)],
        };
        if self.layout == Layout::Portable {
            for mount in &mut self.shared {
                let in_checkout = self
                    .checkout
                    .as_ref()
                    .map(|it| it.portable_path(&mount.source));
                mount.target = in_checkout.unwrap_or(WORKSPACE.into());
            }
        }
        self.mounts = self.shared.clone();
    }

    /// Mounts the project's clone, which has this name, and the repository to clone from.
    fn share_clone(&mut self, name: &str) -> Result<()> {
        let folder = &self.workspace.folder;
        let Some(checkout) = &self.checkout else {
            let why = "is not in a git repository, so --clone has nothing to clone";
            return Err(LaunchError::bad_path(folder, why));
        };
        if ask(folder, "rev-parse --verify HEAD").is_none() {
            return Err(LaunchError::Unusable(
                "--clone needs a repository with a commit",
            ));
        }
        let (clone, sandbox) = (
            CloneFolder::named(name)?,
            SandboxFolder::of(&self.config.name)?,
        );
        let pool = self.workspace.state_folder()?.join(clones::POOL);
        self.mounts = vec![
            Mount::bind(&clone.path, &checkout.top),
            Mount::bind(sandbox.clone_source(), CLONE_SOURCE).read_only(),
            Mount::bind(pool, Path::new(CLONE_SOURCE).join("objects")).read_only(),
        ];
        self.clone = Some(clone);
        Ok(())
    }

    /// Mounts another clone in the place of the project's.
    pub fn use_clone(&mut self, clone: CloneFolder) {
        if let Some(first) = self.mounts.first_mut() {
            first.source.clone_from(&clone.path);
        }
        self.clone = Some(clone);
    }

    /// Adds what makes the sandbox feel like the user's own shell.
    fn add_users_settings(&mut self) -> Result<()> {
        let mut writable = Vec::from_iter(self.writable_binds().map(|mount| mount.source.clone()));
        writable.push(self.workspace.folder.clone());
        let (mounts, links) = instructions::find(&writable);
        self.mounts.extend(mounts);
        self.seeds = [links, mirrors::seeds()].concat();
        self.add_agents()?;
        self.variables.extend(mirrors::variables());
        if let Some(hooks) = &self.git.hooks
            && let Some(real) = resolve(hooks, &writable).filter(|real| real.is_dir())
            && !places::holds_home(&real)
            && !writable.iter().any(|own| real.starts_with(own))
        {
            self.mounts.push(Mount::sealed(real, hooks));
        }
        if self.layout == Layout::Native {
            let command = self.config.command.first().map(PathBuf::from);
            let mut others = Vec::from_iter(command.into_iter().chain(host::path("SHELL")));
            others.retain(|program| program.is_absolute() && host::is_executable(program));
            self.toolchains = Toolchains::find(&writable, &others)?;
            self.seeds.extend(self.toolchains.seeds.clone());
            self.seeds.extend(drop_ins::seeds());
            self.variables.extend(self.toolchains.variables.clone());
            self.home.target = places::home()?;
            let configs = SandboxFolder::of(&self.config.name)?.configs();
            self.mounts.push(Mount::bind(configs, GIT_CONFIGS));
        } else {
            self.variables.extend(toolchains::for_container());
        }
        if let Some(common) = self.shared_repository() {
            self.variables
                .insert(SHARED_REPOSITORY.to_owned(), common.text());
        }
        Ok(())
    }

    /// Makes git use HTTPS for each SSH remote whose host has a secret, whatever its user, its port or its alias.
    fn rewrite_ssh_remotes(&mut self) {
        let secrets = &self.config.gateway.allowlist.secrets;
        if secrets.is_empty() {
            return;
        }
        for remote in self.git.urls.iter().filter_map(|url| SshRemote::parse(url)) {
            let name = remote.forge_host();
            let mut hosts = secrets.iter().flat_map(|secret| &secret.hosts);
            if let Some(host) = hosts.find(|host| host.pattern == name) {
                let key = format!("url.https://{host}/.insteadOf");
                self.git
                    .entries
                    .push((key.into(), Some(remote.start.into())));
            }
        }
    }

    /// Adds what each agent needs to start with no question, and with the sign-in that it has in the user's other projects.
    fn add_agents(&mut self) -> Result<()> {
        let (allowlist, folder) = (&self.config.gateway.allowlist, self.working_dir());
        if let Some(keeper) = &allowlist.chatgpt {
            self.chatgpt = keeper.load()?;
        }
        let (secrets, chatgpt) = (
            &allowlist.secrets,
            self.chatgpt.as_ref().map(SignIn::placeholders),
        );
        for &agent in &self.config.agents {
            let mut shared = None;
            if sign_in::placeholder(secrets, agent.login_variables()).is_none() {
                shared = sign_in::shared_folder(agent, self.user)?;
            }
            let is_signed_in = shared.as_ref().is_some_and(|it| sign_in::is_in(it, agent));
            self.seeds
                .extend(first_start::seeds(agent, &folder, secrets, is_signed_in));
            self.seeds
                .extend(sign_in::seed(agent, secrets, chatgpt.as_ref()));
            self.mounts.extend(shared);
        }
        Ok(())
    }

    /// The shared folders for the sign-ins that agents keep themselves.
    pub fn sign_in_folders(&self) -> impl Iterator<Item = &Path> {
        let own = self
            .mounts
            .iter()
            .filter(|mount| mount.target.starts_with(SIGN_INS));
        own.map(|mount| mount.source.as_path())
    }

    /// In a container, the git folder whose config is the host's own file.
    fn shared_repository(&self) -> Option<PathBuf> {
        if self.layout != Layout::Container || self.config.sharing != Sharing::Folder {
            return None;
        }
        Some(self.checkout.as_ref()?.common.clone())
    }

    /// The shared folders that the agent can write to.
    pub fn writable_folders(&self) -> impl Iterator<Item = &Mount> {
        self.shared.iter().filter(|folder| !folder.is_read_only)
    }

    /// Those, and all else of the user's that `-v` lets the agent write to.
    pub fn writable_binds(&self) -> impl Iterator<Item = &Mount> {
        let volumes = self.config.volumes.iter();
        (self.writable_folders())
            .chain(volumes.filter(|it| it.kind == Kind::Bind && !it.is_read_only))
    }

    /// The shared folders, and all that `-v` mounts of the user's.
    pub fn binds(&self) -> impl Iterator<Item = &Mount> {
        let volumes = self.config.volumes.iter();
        self.shared
            .iter()
            .chain(volumes.filter(|it| it.kind == Kind::Bind))
    }

    /// The folder inside in which the command starts.
    pub fn working_dir(&self) -> PathBuf {
        self.mounts
            .first()
            .map(|first| first.target.clone())
            .unwrap_or_default()
    }

    /// The variables that every sandbox sets, on any back end.
    pub fn standard_variables(&self) -> Variables {
        let (config, mut variables) = (&self.config, Variables::new());
        let mut set = |name: &str, value: &str| _ = variables.insert(name.into(), value.into());
        set("HOME", &self.home.target.text());
        set("GIT_CONFIG_SYSTEM", SANDBOX_GIT_CONFIG);
        match self.layout {
            Layout::Portable => set(channel::VARIABLE, CLIENT_FOLDER),
            Layout::Native | Layout::Container => set(channel::VARIABLE, SOCKET_FOLDER),
        }
        set(NETWORK_VARIABLE, &config.network.text());
        if config.has_own_certificates() {
            TRUST_VARIABLES
                .iter()
                .for_each(|name| set(name, ALL_CERTIFICATES));
        }
        for (name, value) in &config.gateway.destinations {
            set(name, value);
        }
        variables
    }

    /// The settings of git's that have to outrank the repository's own.
    pub fn git_overrides(&self) -> Vec<(&'static str, &'static str)> {
        match self.git.signs {
            true => SIGNING.map(|key| (key, "false")).into(),
            false => Vec::new(),
        }
    }

    /// The umask for a command, given the user's own.
    ///
    /// Under root, a native sandbox can set no set-id bit, so it cannot change the mode of a folder that has one. In a
    /// repository that a group shares, git does not try to if each new folder is open to that group already.
    pub fn umask(&self, users: u16) -> u16 {
        let is_shared = |checkout: &Checkout| {
            checkout
                .common
                .metadata()
                .is_ok_and(|it| it.mode() & 0o2020 == 0o2020)
        };
        match self.layout == Layout::Native
            && host::is_real_root()
            && self.checkout.as_ref().is_some_and(is_shared)
        {
            true => users & !0o070,
            false => users,
        }
    }

    /// Under `--clone`, the path of the workspace from the top of the clone.
    pub fn subfolder_in_clone(&self) -> Option<&Path> {
        self.clone.as_ref()?;
        let top = &self.checkout.as_ref()?.top;
        self.workspace.folder.strip_prefix(top).ok()
    }

    /// The policy, git's system config and ignore list, the name server's address, and any extra certificates.
    pub fn files(&self) -> Vec<File> {
        let file = |name, target, contents| File {
            name,
            target,
            contents,
        };
        let mut files = vec![
            file("policy.toml", POLICY_FILE, self.policy_text().into()),
            file("gitconfig", SANDBOX_GIT_CONFIG, self.git_config()),
        ];
        if self.layout != Layout::Portable {
            files.push(file("gitignore", GIT_IGNORE, self.git.ignored.clone()));
        }
        if self.layout != Layout::Portable && self.config.network == Network::Allowlist {
            let settings = format!("nameserver {NAME_SERVER}\n");
            files.push(file("resolv.conf", "/etc/resolv.conf", settings.into()));
        }
        // A native sandbox has the host's `/etc` anyway.
        if self.layout == Layout::Container
            && let Ok(text) = std::fs::read(REQUIRED_FILE)
        {
            files.push(file("required.toml", HOSTS_REQUIRED_FILE, text));
        }
        let certificates = self.config.gateway.allowlist.certificates.clone();
        if !certificates.is_empty() {
            files.push(file("ca.pem", EXTRA_CERTIFICATES, certificates.into()));
        }
        files
    }

    /// The policy, in which nothing that outlives the sandbox is scratch, even if it is mounted below `/tmp`.
    fn policy_text(&self) -> String {
        let (policy, text) = (&self.config.policy, &self.config.policy_text);
        let mut lasting = vec![self.working_dir(), self.home.target.clone()];
        lasting.extend(self.shared.iter().map(|mount| mount.target.clone()));
        let volumes = self.config.volumes.iter().map(|mount| mount.target.clone());
        lasting.extend(volumes.filter(|target| target.starts_with("/tmp")));
        lasting.retain(|folder| policy.is_scratch(folder));
        if self.layout == Layout::Portable || lasting.is_empty() {
            return text.clone();
        }
        let Ok(mut document) = text.parse::<DocumentMut>() else {
            return text.clone();
        };
        let folders = policy
            .never_scratch
            .iter()
            .chain(&lasting)
            .map(PathBuf::text);
        document["never_scratch"] = value(Array::from_iter(folders));
        document.to_string()
    }

    fn git_config(&self) -> Vec<u8> {
        let entry = |key: &str, value: &str| (key.into(), Some(value.into()));
        let mut entries = vec![
            entry("include.path", "/etc/gitconfig"),
            entry("safe.directory", "*"),
            entry("push.autoSetupRemote", "true"),
            entry("user.name", "ai-sandbox"),
            entry("user.email", "agent@ai-sandbox.invalid"),
        ];
        entries.extend(self.git.entries.clone());
        if self.layout != Layout::Portable {
            entries.push(entry("core.excludesFile", GIT_IGNORE));
        }
        if let Some(hooks) = &self.git.hooks {
            entries.push(entry("core.hooksPath", &hooks.text()));
        }
        if has_github_token(&self.config.variables) {
            entries.extend([
                entry(
                    "credential.https://github.com.helper",
                    "!gh auth git-credential",
                ),
                entry("url.https://github.com/.insteadOf", "git@github.com:"),
                entry("url.https://github.com/.insteadOf", "ssh://git@github.com/"),
            ]);
        }
        if let Some(common) = self.shared_repository() {
            let pattern = glob::Pattern::escape(&common.text());
            for place in [pattern.clone(), format!("{pattern}/worktrees/")] {
                entries.push(entry(
                    &format!("includeIf.gitdir:{place}.path"),
                    PRIVATE_GIT_CONFIG,
                ));
            }
        }
        git_config::render(&entries)
    }
}
