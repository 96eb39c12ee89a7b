//! The image that a sandbox runs: a base with this binary and this policy installed in it.

use std::path::PathBuf;
use std::{env, fs};

use ai_sandbox_image::own_binary;
use ai_sandbox_support::At;

use super::Document;
use crate::config::values::{AgentChoice, User, Value};
use crate::config::{Image, Spec};
use crate::{LaunchError, Result};

const REFERENCE: &str = include_str!("../../../image/agent.Containerfile");
const DYNAMIC: &str = "is linked dynamically, as `cargo install --git` leaves it, so it would not start in every image. \
    Use the release archive, or clone the repository and run `cargo install --locked --path .` in it";

/// The files and arguments from which an image is built.
pub(super) struct BuildContext {
    pub files: Vec<Document>,
    pub arguments: Vec<(&'static str, String)>,
    /// The image to start from, if the user has named one.
    pub base: Option<String>,
}

impl BuildContext {
    /// Assembles a context. The policy is built in as well as mounted, because the agents' configs are
    /// generated from it.
    pub fn new(spec: &Spec) -> Result<Self> {
        let (config, User(user, group)) = (&spec.config, spec.user);
        let (start, base) = match &config.image {
            Image::Reference { base } => (REFERENCE, base.clone()),
            Image::Own(image) => ("ARG BASE\nFROM ${BASE}\n", Some(image.clone())),
        };
        let mut arguments = Vec::from_iter(base.clone().map(|base| ("BASE", base)));
        if let Image::Reference { .. } = config.image {
            arguments.push(("AGENT", AgentChoice(config.agent).text()));
        }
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
        let mut binary = Document::new("ai-sandbox", binary);
        binary.is_program = true;
        let files = vec![
            Document::new("Containerfile", containerfile),
            binary,
            Document::new("policy.toml", config.policy_text.as_str()),
            Document::new("profile.sh", include_str!("profile.sh")),
        ];
        Ok(Self {
            files,
            arguments,
            base,
        })
    }
}

/// The binary for the image: this one, or on another system the one that the release archive has beside it.
pub(super) fn linux_binary() -> Result<PathBuf> {
    let own = own_binary()?;
    if cfg!(target_os = "linux") {
        return Ok(own);
    }
    let name = format!("ai-sandbox-linux-{}", env::consts::ARCH);
    let beside = own.canonicalize().at("read", &own)?.with_file_name(name);
    if !beside.is_file() {
        let why =
            "is missing; copy the binary from the Linux release archive for this processor there";
        return Err(LaunchError::bad_path(beside, why));
    }
    Ok(beside)
}

/// Whether a 64-bit little-endian ELF file has a `PT_INTERP` header, which names a dynamic loader.
fn needs_loader(elf: &[u8]) -> bool {
    const PT_INTERP: usize = 3;
    let number = |at: usize, size: usize| {
        let bytes = elf.iter().skip(at).take(size);
        bytes.rfold(0, |number, byte| number << 8 | usize::from(*byte))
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
