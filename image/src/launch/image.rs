//! The image that a sandbox runs: a base with this binary and this policy installed in it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::container::HOME;
use super::engine::Engine;
use super::options::{AgentName, name};
use super::sandbox::Sandbox;
use super::{LaunchError, Result, fingerprint};
use crate::error::At;
use crate::own_binary;

const REFERENCE: &str = include_str!("../../agent.Containerfile");

/// A build context.
pub(super) struct Recipe {
    pub files: Vec<(&'static str, Vec<u8>)>,
    pub arguments: Vec<(&'static str, String)>,
    /// An image that the user named, which may change under that name.
    base: Option<String>,
}

impl Recipe {
    pub fn for_agent(sandbox: &Sandbox) -> Result<Self> {
        Self::new(sandbox, sandbox.options.image.as_ref(), sandbox.agent)
    }

    /// The reference image has squid.
    pub fn for_proxy(sandbox: &Sandbox) -> Result<Self> {
        Self::new(sandbox, None, AgentName::None)
    }

    /// The policy is built in as well as mounted, because the agents' configs follow from it.
    fn new(sandbox: &Sandbox, image: Option<&String>, agent: AgentName) -> Result<Self> {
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
COPY --chown={user}:{group} home {HOME}
USER {user}:{group}
"
        );
        let binary = own_binary()?;
        let files = vec![
            ("Containerfile", containerfile.into_bytes()),
            ("ai-sandbox", fs::read(&binary).at("read", &binary)?),
            ("policy.toml", sandbox.policy.clone().into_bytes()),
            ("home/.keep", Vec::new()),
        ];
        let base = image.or(sandbox.options.base.as_ref()).cloned();
        let arguments = base
            .iter()
            .map(|base| ("BASE", base.clone()))
            .chain(image.is_none().then(|| ("AGENT", name(&agent))));
        Ok(Self {
            files,
            arguments: arguments.collect(),
            base,
        })
    }

    /// Builds the image unless it is there, and returns its name.
    pub fn provide(&self, engine: Engine) -> Result<String> {
        let base = self
            .base
            .as_deref()
            .map(|base| engine.pull(base))
            .transpose()?;
        let parts = self.files.iter().map(|(_, contents)| fingerprint(contents));
        let tag = format!(
            "localhost/ai-sandbox:{}",
            fingerprint(format!(
                "{:?}",
                (base, &self.arguments, parts.collect::<Vec<_>>())
            ))
        );
        if engine.image_id(&tag).is_none() {
            engine.reach()?;
            let context = tempfile::tempdir().at("write in", &std::env::temp_dir())?;
            self.files
                .iter()
                .try_for_each(|(name, contents)| write(&context.path().join(name), contents))?;
            engine.build(context.path(), &tag, &self.arguments)?;
        }
        Ok(tag)
    }
}

/// Readable by a container's user, whoever that is.
pub(super) fn write(path: &Path, contents: &[u8]) -> std::result::Result<(), LaunchError> {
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
