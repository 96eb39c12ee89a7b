//! `enter`: a sandbox's entrypoint, which runs the self-test and then execs the command.

mod image;
mod self_test;

use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use ai_sandbox_decisions::channel;
use ai_sandbox_gateway::access::Variables;
use ai_sandbox_gateway::state::{CERTIFICATES, ENVIRONMENT, TRUST_VARIABLES};
use ai_sandbox_image::Gate;
use ai_sandbox_support::At;
use rustix::process::{Pid, Signal, kill_process};

pub use self::image::prepare_image;
use self::self_test::{missing_limits, retry, self_test};
use crate::spec::{ALL_CERTIFICATES, CLUSTER, EXTRA_CERTIFICATES, LIMITS, NETWORK};
use crate::{LaunchError, Result, clone, say};

const BUNDLES: &[&str] = &[
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
];

#[derive(Debug, clap::Args)]
pub struct Enter {
    /// Names this command, since an engine passes no signal to one that it starts in a running container
    #[arg(long)]
    token: Option<String>,
    /// Send this signal to the command with that token
    #[arg(long, requires = "token")]
    signal: Option<i32>,
    /// With none, the container idles
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// Runs the self-test and execs the command. With `--signal`, it signals an earlier command and returns.
pub fn enter(
    Enter {
        token,
        signal,
        command,
    }: &Enter,
) -> Result<()> {
    let pid_file = token
        .as_ref()
        .map(|token| PathBuf::from(format!("/tmp/.ai-sandbox-{}", crate::short_hash(token))));
    if let Some((signal, file)) = signal.zip(pid_file.as_ref()) {
        let pid = fs::read_to_string(file)
            .at("read", file)?
            .parse()
            .ok()
            .and_then(Pid::from_raw);
        let sent = pid
            .zip(Signal::from_named_raw(signal))
            .map(|(pid, signal)| kill_process(pid, signal));
        return Ok(sent.unwrap_or(Ok(())).at("signal the process in", file)?);
    }
    pid_file
        .iter()
        .try_for_each(|file| fs::write(file, std::process::id().to_string()).at("write", file))?;
    // A compose file that has Squid as its proxy does not set this.
    let client = channel::gateway();
    let mut variables = client
        .as_deref()
        .map(gateway_variables)
        .transpose()?
        .unwrap_or_default();
    if !env::var(NETWORK)
        .is_ok_and(|network| network == CLUSTER || network.parse::<Ipv4Addr>().is_ok())
    {
        // The gateway is not the proxy here.
        variables.clear();
    }
    self_test(&variables).map_err(LaunchError::SelfTest)?;
    write_bundle(client.as_deref())?;
    let Some((program, args)) = command.split_first() else {
        loop {
            thread::park();
        }
    };
    let missing = missing_limits();
    if !missing.is_empty() && env::var_os(LIMITS).is_some_and(|checks| !checks.is_empty()) {
        say(format_args!(
            "warning: the engine has not applied {}; without root it needs cgroups v2, with those controllers delegated",
            missing.join(", ")
        ));
    }
    clone::prepare()?;
    adapt_to_tools(&mut variables);
    let variables = variables
        .iter()
        .map(|(name, value)| (name.as_str(), value.into()));
    let Err(error) = ai_sandbox_image::exec(&Gate::open(None)?, program, args, variables.collect());
    Err(error.into())
}

fn adapt_to_tools(variables: &mut Variables) {
    // `codex exec` reads only its own variable.
    if let (Ok(key), None) = (env::var("OPENAI_API_KEY"), env::var_os("CODEX_API_KEY")) {
        variables.entry("CODEX_API_KEY".to_owned()).or_insert(key);
    }
    // These versions warn that the proxy setting is experimental, and older ones reject the option that stops that.
    let warns = || {
        Command::new("node")
            .arg("--version")
            .output()
            .is_ok_and(|version| {
                [b"v22.", b"v23."]
                    .iter()
                    .any(|start| version.stdout.starts_with(*start))
            })
    };
    if variables.contains_key("NODE_USE_ENV_PROXY") && warns() {
        let options = format!(
            "{} --disable-warning=UNDICI-EHPA",
            env::var("NODE_OPTIONS").unwrap_or_default()
        );
        variables.insert("NODE_OPTIONS".to_owned(), options.trim_start().to_owned());
    }
}

/// Waits until the gateway has written its clients' variables. Those about trust are left out, since the
/// container's own name a bundle that has the image's certificates too.
pub(crate) fn gateway_variables(client: &Path) -> Result<Variables> {
    let text = retry(|| fs::read_to_string(client.join(ENVIRONMENT)));
    let text = text.map_err(|_| {
        LaunchError::SelfTest("the gateway has not started; see its container's log".to_owned())
    })?;
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    Ok(pairs
        .filter(|(name, _)| !TRUST_VARIABLES.contains(name))
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect())
}

/// Joins the image's certificates, the extra ones and the gateway's, if the container's variables ask for that.
pub(crate) fn write_bundle(client: Option<&Path>) -> Result<()> {
    if env::var_os("SSL_CERT_FILE").is_none_or(|file| file != ALL_CERTIFICATES) {
        return Ok(());
    }
    let usual = BUNDLES.iter().find_map(|bundle| fs::read(bundle).ok());
    let others = [
        Some(EXTRA_CERTIFICATES.into()),
        client.map(|client| client.join(CERTIFICATES)),
    ];
    let parts = Vec::from_iter(
        usual
            .into_iter()
            .chain(others.into_iter().filter_map(|file| fs::read(file?).ok())),
    );
    Ok(ai_sandbox_support::files::replace(
        ALL_CERTIFICATES.as_ref(),
        parts.join(&b'\n'),
        0o644,
    )?)
}
