//! The image that a sandbox runs: a base with this binary and this policy installed in it.

use std::path::PathBuf;
use std::{env, fs};

use ai_sandbox_image::own_binary;
use ai_sandbox_support::At;

use crate::engine::Engine;
use crate::files::write;
use crate::options::{AgentChoice, value_name};
use crate::sandbox::Sandbox;
use crate::{LaunchError, Result, short_hash};

const REFERENCE: &str = include_str!("../../image/agent.Containerfile");
const DYNAMIC: &str = "is linked dynamically, as `cargo install --git` leaves it, so it would not start in every image. \
    Use the release archive, or clone the repository and run `cargo install --locked --path .` in it";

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
        let path = linux_binary()?;
        let binary = fs::read(&path).at("read", &path)?;
        if needs_loader(&binary) {
            return Err(LaunchError::bad_path(path, DYNAMIC));
        }
        let files = vec![
            ("Containerfile", containerfile.into_bytes()),
            ("ai-sandbox", binary),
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
            let folder = tempfile::tempdir().at("write in", std::env::temp_dir())?;
            self.files
                .iter()
                .try_for_each(|(name, contents)| write(&folder.path().join(name), contents))?;
            engine.build(folder.path(), &tag, &self.arguments, is_update)?;
        }
        Ok(tag)
    }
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

/// Whether a 64-bit little-endian ELF file has a `PT_INTERP` header, which names a dynamic loader.
fn needs_loader(elf: &[u8]) -> bool {
    const PT_INTERP: usize = 3;
    let number = |at: usize, size: usize| {
        let bytes = elf
            .get(at..)
            .and_then(|rest| rest.get(..size))
            .unwrap_or_default();
        bytes
            .iter()
            .rfold(0, |number, byte| number << 8 | usize::from(*byte))
    };
    let (start, size, count) = (number(0x20, 8), number(0x36, 2), number(0x38, 2));
    (0..count).any(|index| number(start.saturating_add(index * size), 4) == PT_INTERP)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn tells_a_dynamic_program_from_a_static_one() {
        assert!(needs_loader(&fs::read("/bin/sh").unwrap()));
        assert_eq!(
            needs_loader(&fs::read("/proc/self/exe").unwrap()),
            !cfg!(target_feature = "crt-static")
        );
        assert!(!needs_loader(&[0xff; 64]));
    }
}
