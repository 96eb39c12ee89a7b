//! The paths, ports and variables inside a sandbox. The host sets them up, and the guest relies on them.

use std::net::Ipv4Addr;

use ai_sandbox_support::Versioned;
use serde::{Deserialize, Serialize};

pub(crate) const ENTRYPOINT: &str = "/usr/local/lib/ai-sandbox/ai-sandbox";
/// Where compose and Kubernetes have the workspace. Under `run` it is at its own path.
pub(crate) const WORKSPACE: &str = "/workspace";
/// The agent's home folder in a container. No base image has this path, so its volume starts out owned by the agent.
pub(crate) const HOME: &str = "/home/sandbox";
/// In the sandbox's home, the folder for global installs, since the toolchains are read-only.
pub(crate) const INSTALLS: &str = ".installs";
/// The certificates of `--ca-cert`.
pub(crate) const EXTRA_CERTIFICATES: &str = "/etc/ai-sandbox-ca.pem";
/// The bundle of the image's certificates and the extra ones, which is written at each start.
pub(crate) const ALL_CERTIFICATES: &str = "/tmp/.ai-sandbox-ca.pem";
/// The user's global list of the files that git ignores.
pub(crate) const GIT_IGNORE: &str = "/etc/ai-sandbox-gitignore";
/// The folder with the user's instructions for the agents, to which links in the home lead.
pub(crate) const INSTRUCTIONS: &str = "/var/lib/ai-sandbox/instructions";
/// In a native sandbox, the folder with its own copies of git's configs.
pub(crate) const GIT_CONFIGS: &str = "/var/lib/ai-sandbox/git";

/// Where the volume with a clone of version 0.1 is mounted, until that has been copied.
pub(crate) const CLONE_FOLDER: &str = "/var/lib/ai-sandbox/clone";
/// The gateway's folder, in its container.
pub const GATEWAY_FOLDER: &str = "/var/lib/ai-sandbox/gateway";
/// The part of the gateway's folder that is for its clients. The agent has it at the same path.
pub(crate) const CLIENT_FOLDER: &str = "/var/lib/ai-sandbox/gateway/client";
/// Under compose, the socket on which the gateway's container learns of each agent's, and the line with which it lets one start.
pub(crate) const WATCH_SOCKET: &str = "/var/lib/ai-sandbox/gateway/client/watch";
pub(crate) const WATCHING: &str = "watching";
/// Under `run`, the folder in which the first process has the socket for the shims.
pub(crate) const SOCKET_FOLDER: &str = "/var/lib/ai-sandbox/link";
/// Under `run`, the address of the first process's name server.
pub(crate) const NAME_SERVER: Ipv4Addr = Ipv4Addr::new(127, 77, 0, 53);
/// In an image, the folder with its own trust stores. Links in their places lead to [`TRUST_STORES`].
pub(crate) const IMAGES_TRUST_STORES: &str = "/usr/local/share/ai-sandbox/trust";
/// The folder with a copy of each of those that also has the extra certificates. It is written at each start.
pub(crate) const TRUST_STORES: &str = "/tmp/.ai-sandbox-trust";
pub(crate) const PROXY_PORT: u16 = 3128;
/// In a cluster, the gateway's port for probes, which the agents may not reach.
pub(crate) const PROBE_PORT: u16 = 3129;

/// The variable that makes the self-test check that the limits have been applied.
pub(crate) const LIMITS_VARIABLE: &str = "AI_SANDBOX_CHECK_LIMITS";
/// The variable that says what network the sandbox has: `none`, `host`, [`LINKED`], [`CLUSTER`], or a sidecar's address.
pub(crate) const NETWORK_VARIABLE: &str = "AI_SANDBOX_NETWORK";
pub(crate) const LINKED: &str = "allowlist";
pub(crate) const CLUSTER: &str = "cluster";
/// The variables that give a pod its own name, and the address of the gateway's Service.
pub(crate) const POD_VARIABLE: &str = "AI_SANDBOX_POD";
pub(crate) const SERVICE_VARIABLE: &str = "AI_SANDBOX_SERVICE";

/// Under `--clone`, the read-only repository with the user's branches and tags.
pub(crate) const CLONE_SOURCE: &str = "/var/lib/ai-sandbox/source";

/// What the guest says of a clone when a command has ended there. The agent can make it say anything.
#[derive(Default, Deserialize, Serialize)]
pub(crate) struct CloneState {
    /// The short name of the branch that is checked out.
    pub branch: Option<String>,
    /// Whether all its work is on its branches, with nothing uncommitted, stashed or ignored beside them.
    pub is_committed: bool,
}

/// The texts of the policies that are installed in an image.
#[derive(Default, Deserialize, Serialize)]
pub(crate) struct BakedPolicies {
    pub policy: Option<String>,
    pub required: Option<String>,
}

impl Versioned for BakedPolicies {
    const VERSION: u32 = 1;
}
