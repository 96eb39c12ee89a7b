//! The description of a sandbox that every back end starts from: its settings, its user, and all that it can see.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ai_sandbox_image::POLICY_FILE;
use ai_sandbox_shims::gate::SANDBOX_GIT_CONFIG;
use ai_sandbox_support::At;
use rustix::process::{getegid, geteuid};

use super::checkout::Checkout;
use super::gateway::has_github_token;
use super::mount::Mount;
use super::places::Workspace;
use super::project::{CONFIG_FOLDER, DEVCONTAINER};
use super::values::User;
use super::{Config, Lifetime, Sharing, git_config};
use crate::git::ask;
use crate::inside::{CLONE_SOURCE, EXTRA_CERTIFICATES, HOME, WORKSPACE};
use crate::{LaunchError, Result};

/// The user for a workspace of root's. No person has this id.
const SPARE_USER: User = User(65532, 65532);

pub(crate) struct Spec {
    pub config: Config,
    pub workspace: Workspace,
    pub checkout: Option<Checkout>,
    pub user: User,
    /// Whether the workspace belongs to root, so that `user` cannot write to it as it is.
    pub is_roots: bool,
    /// The folders of the user's that the agent works in. The workspace comes first. There are none for a clone.
    pub shared: Vec<Mount>,
    /// All that is mounted, apart from the home folder and the [`files`](Self::files).
    pub mounts: Vec<Mount>,
    pub home: Mount,
    /// The name and the e-mail address for commits, where the user's are known.
    pub identity: [Option<String>; 2],
}

/// A file that is written for a sandbox, which mounts it read-only.
pub(crate) struct File {
    pub name: &'static str,
    pub target: &'static str,
    pub contents: Vec<u8>,
}

impl Spec {
    /// Describes a sandbox for a folder of this machine. `project` is the folder with the project file.
    pub fn new(config: Config, workspace: Workspace, project: &Path) -> Result<Self> {
        let folder = workspace.folder.clone();
        let owner = folder.metadata().at("read", &folder)?;
        let user = config.user.unwrap_or(match (owner.uid(), owner.gid()) {
            (0, _) if geteuid().is_root() => SPARE_USER,
            (0, _) => User(geteuid().as_raw(), getegid().as_raw()),
            (user, 0) => User(user, user),
            (user, group) => User(user, group),
        });
        // A volume belongs to the user who first used it.
        let volume = |kind: &str| match user.0 {
            own if own == owner.uid() => format!("{}-{kind}", workspace.name()),
            other => format!("{}-{kind}{other}", workspace.name()),
        };
        let (home, clone) = (volume("home"), volume("clone"));
        let own = |key: &str, variable: &str| {
            let configured = || ask(&folder, &format!("config --get user.{key}"));
            env::var(variable).ok().or_else(configured)
        };
        let mut spec = Self::elsewhere(config, workspace, user);
        spec.checkout = Checkout::around(&folder);
        spec.is_roots = owner.uid() == 0;
        spec.home.source = home.into();
        spec.identity = [
            own("name", "GIT_AUTHOR_NAME"),
            own("email", "GIT_AUTHOR_EMAIL"),
        ];
        match spec.config.sharing {
            Sharing::Folder => spec.share_folder(),
            Sharing::Clone => spec.share_clone(clone)?,
        }
        spec.mounts.extend(spec.config.volumes.clone());
        spec.protect_settings(project)?;
        Ok(spec)
    }

    /// Describes a sandbox that has nothing of this machine or of this user, and starts with empty volumes.
    pub fn elsewhere(config: Config, workspace: Workspace, user: User) -> Self {
        Self {
            config,
            workspace,
            checkout: None,
            user,
            is_roots: false,
            shared: Vec::new(),
            mounts: vec![Mount::volume("workspace", WORKSPACE)],
            home: Mount::volume("home", HOME),
            identity: [None, None],
        }
    }

    fn share_folder(&mut self) {
        self.shared = match &self.checkout {
            Some(checkout) => checkout.shared_folders(&self.workspace.folder),
            None => vec![Mount::bind(&self.workspace.folder, WORKSPACE)],
        };
        self.mounts = self.shared.clone();
    }

    /// Mounts a volume for the clone, and the repository to clone from. A kept sandbox has a volume of its own.
    fn share_clone(&mut self, mut volume: String) -> Result<()> {
        let folder = &self.workspace.folder;
        let Some(checkout) = &self.checkout else {
            let why = "is not in a git repository, so --clone has nothing to clone";
            return Err(LaunchError::bad_path(folder, why));
        };
        if self.config.lifetime == Lifetime::Kept {
            volume = format!("{volume}-{}", self.config.name);
        }
        (self.config.variables).extend(checkout.clone_variables(folder)?);
        self.mounts = vec![
            Mount::volume(volume, WORKSPACE),
            Mount::bind(&checkout.common, CLONE_SOURCE).read_only(),
        ];
        Ok(())
    }

    /// Keeps the agent from changing what sets up the next sandbox, and from reading the env files.
    fn protect_settings(&mut self, project: &Path) -> Result<()> {
        for top in [self.workspace.folder.clone(), project.to_owned()] {
            for folder in [top.join(CONFIG_FOLDER), top.join(DEVCONTAINER)] {
                if folder.is_dir() && !folder.is_symlink() {
                    self.protect(&folder, None)?;
                }
            }
        }
        for file in self.config.trusted_files.clone() {
            self.protect(&file, None)?;
        }
        for file in self.config.env_files.clone() {
            self.protect(&file, Some(Path::new("/dev/null")))?;
        }
        Ok(())
    }

    /// Mounts the file or folder at an absolute path read-only, or hides it by `stand_in`, if it is in a shared folder.
    /// Each folder on the way becomes a mount too, since a mount cannot be renamed or replaced.
    pub fn protect(&mut self, given: &Path, stand_in: Option<&Path>) -> Result<()> {
        if given.ancestors().any(|place| self.is_loose_link(place)) {
            let why = "is behind a symbolic link that the agent could change; give its real path";
            return Err(LaunchError::bad_path(given, why));
        }
        let path = given.canonicalize().unwrap_or(given.to_owned());
        let around = (self.shared.iter()).filter(|folder| path.starts_with(&folder.source));
        let Some(folder) = around.max_by_key(|folder| folder.source.iter().count()) else {
            return Ok(());
        };
        let inside = |place: &Path| {
            let below = place.strip_prefix(&folder.source).unwrap_or(place);
            folder.target.join(below)
        };
        let mut wanted = vec![Mount::bind(stand_in.unwrap_or(&path), inside(&path)).read_only()];
        for place in path.ancestors().skip(1) {
            if !self.is_changeable(place) {
                break;
            }
            wanted.push(Mount::bind(place, inside(place)));
        }
        for mut mount in wanted {
            if self.mounts.iter().any(|other| other.target == mount.target) {
                continue;
            }
            // A folder on the way must not open up a part of one that is read-only.
            mount.is_read_only |= self.mounts.iter().any(|other| {
                other.is_read_only
                    && mount.target.starts_with(&other.target)
                    && other.target.starts_with(&folder.target)
            });
            self.mounts.push(mount);
        }
        Ok(())
    }

    /// Whether the agent could rename or replace what is at a real path on the host.
    fn is_changeable(&self, place: &Path) -> bool {
        self.writable_folders()
            .any(|folder| place.starts_with(&folder.source) && place != folder.source)
    }

    /// Whether a path on the host is a symbolic link that the agent could change.
    fn is_loose_link(&self, place: &Path) -> bool {
        let folder = place.with_file_name("").canonicalize();
        place.is_symlink() && folder.is_ok_and(|folder| self.is_changeable(&folder.join("link")))
    }

    /// The shared folders that the agent can write to.
    pub fn writable_folders(&self) -> impl Iterator<Item = &Mount> {
        self.shared.iter().filter(|folder| !folder.is_read_only)
    }

    /// The folder inside in which the command starts.
    pub fn working_dir(&self) -> PathBuf {
        match self.shared.first() {
            Some(workspace) => workspace.target.clone(),
            None => WORKSPACE.into(),
        }
    }

    /// The policy, git's system config, and any extra certificates.
    pub fn files(&self) -> Vec<File> {
        let file = |name, target, contents| File {
            name,
            target,
            contents,
        };
        let policy = self.config.policy_text.clone();
        let mut files = vec![
            file("policy.toml", POLICY_FILE, policy.into()),
            file("gitconfig", SANDBOX_GIT_CONFIG, self.git_config()),
        ];
        let certificates = self.config.gateway.allowlist.certificates.clone();
        if !certificates.is_empty() {
            files.push(file("ca.pem", EXTRA_CERTIFICATES, certificates.into()));
        }
        files
    }

    fn git_config(&self) -> Vec<u8> {
        let [name, email] = self.identity.each_ref().map(Option::as_deref);
        let mut entries = vec![
            ("include.path", "/etc/gitconfig"),
            ("safe.directory", "*"),
            ("push.autoSetupRemote", "true"),
            ("user.name", name.unwrap_or("ai-sandbox")),
            ("user.email", email.unwrap_or("agent@ai-sandbox.invalid")),
        ];
        if has_github_token(&self.config.variables) {
            let helper = "!gh auth git-credential";
            entries.extend([
                ("credential.https://github.com.helper", helper),
                ("url.https://github.com/.insteadOf", "git@github.com:"),
                ("url.https://github.com/.insteadOf", "ssh://git@github.com/"),
            ]);
        }
        let entry = |(key, value): (&str, &str)| (key.into(), Some(value.into()));
        git_config::render(&Vec::from_iter(entries.into_iter().map(entry)))
    }
}
