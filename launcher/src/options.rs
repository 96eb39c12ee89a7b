//! The options that `run` and `init` share.

use std::path::PathBuf;
use std::sync::LazyLock;

use ai_sandbox_denylist::Agent;
use ai_sandbox_gateway::access::Access;
use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::engine::Engine;

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// Keep the sandbox under this name, or enter the one that has it
    #[arg(long)]
    pub name: Option<String>,
    /// Work in a private clone, whose branches come back under refs/remotes/sandbox/
    #[arg(long)]
    pub clone: bool,
    /// Take no checkpoints of the folder
    #[arg(long)]
    pub no_checkpoints: bool,
    /// The container engine [default: podman if it is installed, or else docker; for init, docker first]
    #[arg(long, value_enum)]
    pub engine: Option<Engine>,
    /// The image to add the gate to [default: the reference image, built on first use]
    #[arg(long, value_name = "IMAGE")]
    pub image: Option<String>,
    /// The Debian-based image with Node that the reference image starts from
    #[arg(long, value_name = "IMAGE", conflicts_with = "image")]
    pub base: Option<String>,
    /// Has no effect: the gateway runs from the sandbox's own image
    #[arg(long, value_name = "IMAGE", hide = true)]
    pub proxy_image: Option<String>,
    /// The agent to put in the reference image, and whose hosts to allow [default: the command, if it is one]
    #[arg(long, value_enum)]
    pub agent: Option<AgentChoice>,
    /// The policy file
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,

    #[arg(long, value_enum, default_value_t = Network::Allowlist, help_heading = "Network")]
    pub network: Network,
    #[command(flatten)]
    pub access: Access,
    /// Allow, for reading, the registries that your own npm, pip, cargo and go use
    #[arg(long, help_heading = "Network")]
    pub allow_registries: bool,

    /// Also mount a path or a named volume
    #[arg(
        short = 'v',
        long,
        value_name = "SOURCE:TARGET[:ro]",
        help_heading = "Container"
    )]
    pub volume: Vec<String>,
    /// Pass a variable in, where the agent can read it; for a token, use --secret
    #[arg(
        short = 'e',
        long,
        value_name = "NAME[=VALUE]",
        help_heading = "Container"
    )]
    pub env: Vec<String>,
    /// Pass in the variables of a .env file; later files and -e win
    #[arg(long, value_name = "FILE", help_heading = "Container")]
    pub env_file: Vec<PathBuf>,
    #[arg(
        long,
        value_name = "SIZE",
        default_value = "8g",
        help_heading = "Container"
    )]
    pub memory: String,
    /// [default: 4, or all if there are fewer]
    #[arg(long, value_name = "COUNT", help_heading = "Container")]
    pub cpus: Option<f64>,
    /// The most processes and threads
    #[arg(
        long,
        value_name = "COUNT",
        default_value_t = 2048,
        help_heading = "Container"
    )]
    pub pids: u32,
    /// The size of /tmp, which counts toward the memory
    #[arg(long, value_name = "SIZE", default_value = "4g", value_parser = size, help_heading = "Container")]
    pub tmp_size: String,
    /// The user to run as [default: the folder's owner, or 65532 if that is root]
    #[arg(long, value_name = "UID[:GID]", value_parser = user, help_heading = "Container")]
    pub user: Option<(u32, u32)>,
    /// An OCI runtime that the engine knows, such as runsc (gVisor) or kata
    #[arg(long, value_name = "NAME", help_heading = "Container")]
    pub runtime: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Network {
    None,
    /// No way out but the gateway, which allows by host name
    Allowlist,
    /// The host's own network, with no limits
    Host,
}

/// The value of `--agent`: an agent, or `none`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AgentChoice(pub Option<Agent>);

impl ValueEnum for AgentChoice {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<AgentChoice>> = LazyLock::new(|| {
            Agent::ALL
                .map(Some)
                .into_iter()
                .chain([None])
                .map(AgentChoice)
                .collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.0.map_or("none", Agent::name).into())
    }
}

/// The spelling of an enum value on the command line.
pub(crate) fn value_name(value: &impl ValueEnum) -> String {
    value
        .to_possible_value()
        .map(|value| value.get_name().to_owned())
        .unwrap_or_default()
}

fn size(text: &str) -> Result<String, &'static str> {
    let digits = text
        .strip_suffix(['k', 'm', 'g', 'K', 'M', 'G'])
        .unwrap_or(text);
    digits
        .parse::<u64>()
        .ok()
        .filter(|size| *size > 0)
        .map(|_| text.to_lowercase())
        .ok_or("expected a size such as 512m or 4g")
}

fn user(text: &str) -> Result<(u32, u32), &'static str> {
    let (user, group) = text.split_once(':').unwrap_or((text, text));
    let number = |text: &str| text.parse().ok().filter(|id| (1..u32::MAX).contains(id));
    number(user)
        .zip(number(group))
        .ok_or("expected numbers such as 1000 or 1000:1000; the agent never runs as root")
}
