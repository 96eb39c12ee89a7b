//! The image that a sandbox runs: a base with this binary and this policy installed in it.

use std::path::PathBuf;
use std::{env, fs};

use ai_sandbox_image::own_binary;
use ai_sandbox_shims::gate::BINARY;
use ai_sandbox_support::At;

use super::Document;
use crate::config::project::image::ProjectImage;
use crate::config::values::{AgentChoice, User, Value};
use crate::config::{Config, Image};
use crate::{LaunchError, Result};

const REFERENCE: &str = include_str!("../../../image/agent.Containerfile");
const DYNAMIC: &str = "is linked dynamically, so it would not start in every image. \
    Use the release archive, or install the static C library and build it again with the usual linker";

/// The comment in the reference image's file before which further steps go, so that a new binary does not repeat them.
const BEFORE_THE_GATE: &str = "# Last, so that it finds every tool.\n";
/// The engine of `--docker`: its packages, its files, and the steps that put those in place.
const DOCKER_PACKAGES: [&str; 3] = ["ca-certificates", "crun", "podman"];
const DOCKER_FILES: [(&str, &str); 5] = [
    (
        "docker/apt.conf",
        include_str!("../../../image/docker/apt.conf"),
    ),
    (
        "docker/containers.conf",
        include_str!("../../../image/docker/containers.conf"),
    ),
    (
        "docker/docker",
        include_str!("../../../image/docker/docker"),
    ),
    (
        "docker/mounts.conf",
        include_str!("../../../image/docker/mounts.conf"),
    ),
    (
        "docker/storage.conf",
        include_str!("../../../image/docker/storage.conf"),
    ),
];
const DOCKER_STEPS: &str = "COPY docker /etc/containers
RUN set -eu; : >/etc/subuid; : >/etc/subgid; chmod 755 /etc/containers/docker; \\
    for name in docker podman; do ln -sf /etc/containers/docker /usr/local/bin/$name; done
";
/// The step that has to be the last of a build, since the image's trust stores lead nowhere after it.
const PREPARE: &str = "\"prepare-image\"";

/// The files and arguments from which an image is built.
pub(super) struct BuildContext {
    pub containerfile: String,
    /// The other files.
    pub files: Vec<Document>,
    pub arguments: Vec<(&'static str, String)>,
    /// The image to start from, if the user has named one.
    pub base: Option<String>,
    /// Whether a step may download anything.
    pub downloads: bool,
}

impl BuildContext {
    /// The context of a sandbox's image. The policy is built in as well as mounted, because the agents' configs are
    /// generated from it.
    pub fn new(config: &Config, image: &Image, User(user, group): User) -> Result<Self> {
        let mut context = Self::starting_from(config, image);
        let mut packages = Vec::from_iter(config.packages.iter().map(Value::text));
        if config.has_docker {
            packages.extend(DOCKER_PACKAGES.map(String::from));
        }
        let mut steps = installation(&packages);
        if config.has_docker {
            steps += DOCKER_STEPS;
            context
                .files
                .extend(DOCKER_FILES.map(|(name, text)| Document::new(name, text)));
        }
        let start = &mut context.containerfile;
        start.insert_str(start.find(BEFORE_THE_GATE).unwrap_or(start.len()), &steps);
        *start += &format!(
            "
# What `ai-sandbox run` and `ai-sandbox init` add. Put steps of your own above this.
USER 0
COPY ai-sandbox policy.toml /usr/local/share/ai-sandbox/
RUN [\"/usr/local/share/ai-sandbox/ai-sandbox\", \"install\", \"--policy\", \"/usr/local/share/ai-sandbox/policy.toml\"]
RUN [\"/usr/local/share/ai-sandbox/ai-sandbox\", {PREPARE}, \"{user}\", \"{group}\"]
COPY profile.sh /etc/profile.d/ai-sandbox-gateway.sh
USER {user}:{group}
"
        );
        context.downloads |= !packages.is_empty();
        context.files.extend([
            binary()?,
            Document::new("policy.toml", config.policy_text.as_str()),
            Document::new("profile.sh", include_str!("profile.sh")),
        ]);
        Ok(context)
    }

    /// The context of the project's own image, on which the sandbox's is then built.
    pub fn of_project(config: &Config, project: &ProjectImage) -> Result<Self> {
        let mut context = Self::starting_from(config, &config.image);
        context.arguments.retain(|(name, _)| project.takes(name));
        // A file that `init` has written has that step too.
        let lines = project.text.lines().filter(|line| !line.contains(PREPARE));
        context.containerfile = lines.map(|line| format!("{line}\n")).collect();
        context
            .files
            .extend(project.files.iter().map(|file| Document {
                name: file.name.clone(),
                contents: file.contents.clone(),
                is_program: file.is_program,
            }));
        if project.text.split_whitespace().any(|word| word == BINARY) {
            context.files.push(binary()?);
        }
        context.downloads = true;
        Ok(context)
    }

    fn starting_from(config: &Config, image: &Image) -> Self {
        let (start, base) = match image {
            Image::Reference { base } => (REFERENCE, base.clone()),
            Image::Own(image) => ("ARG BASE\nFROM ${BASE}\n", Some(image.clone())),
        };
        let mut arguments = Vec::from_iter(base.clone().map(|base| ("BASE", base)));
        let is_reference = matches!(image, Image::Reference { .. });
        if is_reference {
            arguments.push(("AGENT", AgentChoice(config.agent).text()));
        }
        Self {
            containerfile: start.to_owned(),
            files: Vec::new(),
            arguments,
            base,
            downloads: is_reference,
        }
    }
}

/// The steps that install Debian packages, unless the image has them all.
fn installation(packages: &[String]) -> String {
    if packages.is_empty() {
        return String::new();
    }
    format!(
        "USER 0:0
RUN set -eu; set -- {}; ! dpkg -s \"$@\" >/dev/null 2>&1 || exit 0; \\
    apt-get update; \\
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \"$@\"; \\
    rm -rf /var/lib/apt/lists/*

",
        packages.join(" ")
    )
}

fn binary() -> Result<Document> {
    let path = linux_binary()?;
    let contents = fs::read(&path).at("read", &path)?;
    if needs_loader(&contents) {
        return Err(LaunchError::bad_path(path, DYNAMIC));
    }
    Ok(Document {
        is_program: true,
        ..Document::new(BINARY, contents)
    })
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
