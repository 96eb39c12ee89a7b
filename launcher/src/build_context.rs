//! The image that a sandbox runs: a base with this binary and this policy installed in it.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ai_sandbox_image::{At, own_binary};

use crate::engine::Engine;
use crate::options::{AgentChoice, value_name};
use crate::sandbox::Sandbox;
use crate::{LaunchError, Result, short_hash};

const REFERENCE: &str = include_str!("../../image/agent.Containerfile");

/// The files and arguments from which an image is built.
pub(crate) struct BuildContext {
    pub files: Vec<(&'static str, Vec<u8>)>,
    pub arguments: Vec<(&'static str, String)>,
    /// The base image that the user named. Its id is part of our tag, since the name can move to another
    /// image.
    base: Option<String>,
}

impl BuildContext {
    /// Assembles a context. The policy is built in as well as mounted, because the agents' configs are
    /// generated from it.
    pub fn new(sandbox: &Sandbox) -> Result<Self> {
        let (image, agent) = (sandbox.options.image.as_ref(), sandbox.agent);
        let (user, group) = sandbox.user;
        let start = if image.is_some() {
            "ARG BASE\nFROM ${BASE}\n"
        } else {
            REFERENCE
        };
        let containerfile = format!(
            "{start}
# What `ai-sandbox run` and `ai-sandbox init` add.
USER 0
COPY ai-sandbox policy.toml /usr/local/share/ai-sandbox/
RUN [\"/usr/local/share/ai-sandbox/ai-sandbox\", \"install\", \"--policy\", \"/usr/local/share/ai-sandbox/policy.toml\"]
RUN [\"/usr/local/share/ai-sandbox/ai-sandbox\", \"prepare-image\", \"{user}\", \"{group}\"]
COPY profile.sh /etc/profile.d/ai-sandbox-gateway.sh
USER {user}:{group}
"
        );
        let binary = linux_binary()?;
        let files = vec![
            ("Containerfile", containerfile.into_bytes()),
            ("ai-sandbox", fs::read(&binary).at("read", &binary)?),
            ("policy.toml", sandbox.policy.clone().into_bytes()),
            ("profile.sh", include_bytes!("profile.sh").to_vec()),
        ];
        let base = image.or(sandbox.options.base.as_ref()).cloned();
        let arguments = base.iter().map(|base| ("BASE", base.clone())).chain(
            image
                .is_none()
                .then(|| ("AGENT", value_name(&AgentChoice(agent)))),
        );
        Ok(Self {
            files,
            arguments: arguments.collect(),
            base,
        })
    }

    /// Builds the image unless it exists or `is_update`, and returns its tag.
    pub fn ensure_built(&self, engine: Engine, is_update: bool) -> Result<String> {
        let base = self
            .base
            .as_deref()
            .map(|base| engine.pull(base))
            .transpose()?;
        let hashes = self.files.iter().map(|(_, contents)| short_hash(contents));
        let tag = format!(
            "localhost/ai-sandbox:{}",
            short_hash(format!(
                "{:?}",
                (base, &self.arguments, hashes.collect::<Vec<_>>())
            ))
        );
        if is_update || engine.image_id(&tag).is_none() {
            engine.check_reachable()?;
            let folder = tempfile::tempdir().at("write in", &std::env::temp_dir())?;
            self.files
                .iter()
                .try_for_each(|(name, contents)| write(&folder.path().join(name), contents))?;
            engine.build(folder.path(), &tag, &self.arguments, is_update)?;
        }
        Ok(tag)
    }
}

/// Writes a file that any user in a container can read.
pub(crate) fn write(path: &Path, contents: &[u8]) -> Result<()> {
    let mode = if path.ends_with("ai-sandbox") {
        0o755
    } else {
        0o644
    };
    fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| fs::write(path, contents))
        .at("write", path)?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(mode)).at("write", path)?)
}

/// Writes a file in the workspace, where a symbolic link must not redirect the write to another file on the host.
pub(crate) fn write_in_project(path: &Path, contents: &[u8]) -> Result<()> {
    if path.ancestors().any(Path::is_symlink) {
        return Err(LaunchError::bad_path(path, "is behind a symbolic link"));
    }
    write(path, contents)
}

/// The binary for the image: this one, or on another system the one that the release archive has beside it.
fn linux_binary() -> Result<PathBuf> {
    let own = own_binary()?;
    if cfg!(target_os = "linux") {
        return Ok(own);
    }
    let beside = own
        .canonicalize()
        .unwrap_or(own)
        .with_file_name(format!("ai-sandbox-linux-{}", env::consts::ARCH));
    let why = "is missing; copy the binary from the Linux release archive for this processor there";
    if beside.is_file() {
        Ok(beside)
    } else {
        Err(LaunchError::bad_path(beside, why))
    }
}
