//! The options that `run` and `init` share.

use std::path::PathBuf;
use std::sync::LazyLock;

use ai_sandbox_denylist::Agent;
use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::engine::Engine;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The container engine [default: podman if it is installed, or else docker; for init, docker first]
    #[arg(long, value_enum)]
    pub engine: Option<Engine>,
    /// The image to add the gate to [default: the reference image, built on first use]
    #[arg(long, value_name = "IMAGE")]
    pub image: Option<String>,
    /// The Debian-based image with Node that the reference image starts from
    #[arg(long, value_name = "IMAGE", conflicts_with = "image")]
    pub base: Option<String>,
    /// An image with squid, for the proxy [default: the sandbox's own if it has squid]
    #[arg(long, value_name = "IMAGE")]
    pub proxy_image: Option<String>,
    /// The agent to put in the reference image, and whose hosts to allow [default: the command, if it is one]
    #[arg(long, value_enum)]
    pub agent: Option<AgentChoice>,
    /// The policy file
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,

    #[arg(long, value_enum, default_value_t = Network::Allowlist, help_heading = "Network")]
    pub network: Network,
    /// Allow a host on ports 80 and 443, or on the port given; `*` stands for part of a name
    #[arg(
        long,
        value_name = "HOST[:PORT]",
        value_delimiter = ',',
        help_heading = "Network"
    )]
    pub allow_host: Vec<String>,
    /// Allow the hosts of an agent, or of GitHub
    #[arg(long, value_enum, value_delimiter = ',', help_heading = "Network")]
    pub preset: Vec<Preset>,
    /// Allow the package registries that your own npm, pip and cargo config names
    #[arg(long, help_heading = "Network")]
    pub allow_registries: bool,
    /// Tell the proxy the address of a name that DNS does not know
    #[arg(long, value_name = "NAME:IP", help_heading = "Network")]
    pub add_host: Vec<String>,
    /// Also trust the certificates in this PEM file
    #[arg(long, value_name = "FILE", help_heading = "Network")]
    pub ca_cert: Vec<PathBuf>,

    /// Also mount a path or a named volume
    #[arg(
        short = 'v',
        long,
        value_name = "SOURCE:TARGET[:ro]",
        help_heading = "Container"
    )]
    pub volume: Vec<String>,
    /// Pass a variable in; give a secret by name alone, so that it is in no command line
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
    /// An OCI runtime that the engine knows, such as runsc (gVisor) or kata
    #[arg(long, value_name = "NAME", help_heading = "Container")]
    pub runtime: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Network {
    None,
    /// No way out but a proxy that allows by host name
    Allowlist,
    /// The host's own network, with no limits
    Host,
}

/// The value of `--agent`: an agent, or `none`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AgentChoice(pub Option<Agent>);

/// A set of hosts with a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preset {
    Agent(Agent),
    GitHub,
}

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

impl ValueEnum for Preset {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<Preset>> = LazyLock::new(|| {
            Agent::ALL
                .map(Preset::Agent)
                .into_iter()
                .chain([Preset::GitHub])
                .collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Agent(agent) => agent.name().into(),
            Self::GitHub => "github".into(),
        })
    }
}

/// The spelling of an enum value on the command line.
pub(crate) fn value_name(value: &impl ValueEnum) -> String {
    value
        .to_possible_value()
        .map(|value| value.get_name().to_owned())
        .unwrap_or_default()
}
