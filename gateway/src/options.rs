//! The options of `ai-sandbox gateway`.

use std::path::PathBuf;

use crate::access::Access;

/// Stands in for `--upstream-proxy`, so that a password need not be on a command line.
pub const UPSTREAM_VARIABLE: &str = "AI_SANDBOX_UPSTREAM_PROXY";

/// How long a connection may stay silent by default.
pub(crate) const IDLE_SECONDS: u32 = 600;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The address to listen on, such as 127.0.0.1:3128
    #[arg(long, value_name = "ADDRESS")]
    pub listen: String,
    /// The folder for its keys, records and log; give clients only its subfolder `client`
    #[arg(long, value_name = "DIR")]
    pub state: PathBuf,
    /// The address at which clients reach it [default: the one that it listens on]
    #[arg(long, value_name = "HOST:PORT")]
    pub advertise: Option<String>,
    /// The name of the sandbox, for its log entries and requests
    #[arg(long)]
    pub name: Option<String>,
    /// Serve a fleet of pods, which share no password, and answer their probes on this second address
    #[arg(long, value_name = "ADDRESS")]
    pub fleet: Option<String>,
    /// Close a connection on which nothing has moved for this long
    #[arg(long, value_name = "SECONDS", default_value_t = IDLE_SECONDS, value_parser = clap::value_parser!(u32).range(1..))]
    pub idle_timeout: u32,
    /// Unless the policy lists its own, write only to these repositories, and to the user's forks of them
    #[arg(long, value_name = "HOST/OWNER/NAME", value_delimiter = ',')]
    pub repositories: Option<Vec<String>>,
    #[command(flatten)]
    pub access: Access,
}
