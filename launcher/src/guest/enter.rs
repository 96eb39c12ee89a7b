//! `enter`: a sandbox's entrypoint, which runs the self-test and then execs the command.

use std::ffi::OsString;
use std::process::{self, Command};
use std::{env, fs, thread};

use ai_sandbox_gateway::access::Variables;
use ai_sandbox_image::Gate;
use ai_sandbox_support::At;
use rustix::process::{Pid, Signal, kill_process};

use super::self_test::{Expected, missing_limits, self_test};
use super::{client, clone};
use crate::inside::LIMITS_VARIABLE;
use crate::{LaunchError, Result, say, short_hash};

#[derive(Debug, clap::Args)]
pub struct Enter {
    /// Names this command, since an engine passes no signal to one that it starts in a running container
    #[arg(long)]
    token: Option<String>,
    /// Send this signal to the command with that token
    #[arg(long, requires = "token")]
    signal: Option<i32>,
    /// The command; with none, the container idles
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// Runs the self-test and execs the command. With `--signal`, it signals an earlier command and returns.
pub fn enter(args: &Enter) -> Result<()> {
    if let Some(token) = &args.token {
        let pid_file = format!("/tmp/.ai-sandbox-{}", short_hash(token));
        if let Some(signal) = args.signal {
            return send(signal, &pid_file);
        }
        fs::write(&pid_file, process::id().to_string()).at("write", &pid_file)?;
    }
    let expected = Expected::from_variables().map_err(LaunchError::SelfTest)?;
    let mut variables = client::variables()?;
    if let Expected::None | Expected::Host = expected {
        // The gateway is not the proxy here.
        variables.clear();
    }
    self_test(expected, &variables).map_err(LaunchError::SelfTest)?;
    client::write_bundle()?;
    let Some((program, args)) = args.command.split_first() else {
        loop {
            thread::park();
        }
    };
    let missing = missing_limits();
    if !missing.is_empty() && env::var_os(LIMITS_VARIABLE).is_some_and(|checks| !checks.is_empty())
    {
        say(format_args!(
            "warning: the engine has not applied {}; without root it needs cgroups v2, with those controllers delegated",
            missing.join(", ")
        ));
    }
    clone::prepare()?;
    adapt_to_tools(&mut variables);
    let variables = (variables.iter()).map(|(name, value)| (name.as_str(), value.into()));
    let Err(error) = ai_sandbox_image::exec(&Gate::open(None)?, program, args, variables.collect());
    Err(error.into())
}

/// Sends a signal to the process whose id is in a file.
fn send(signal: i32, pid_file: &str) -> Result<()> {
    let text = fs::read_to_string(pid_file).at("read", pid_file)?;
    if let Ok(pid @ 1..) = text.parse()
        && let (Some(pid), Some(signal)) = (Pid::from_raw(pid), Signal::from_named_raw(signal))
    {
        kill_process(pid, signal).at("signal the process in", pid_file)?;
    }
    Ok(())
}

fn adapt_to_tools(variables: &mut Variables) {
    // `codex exec` reads only its own variable.
    if let (Ok(key), None) = (env::var("OPENAI_API_KEY"), env::var_os("CODEX_API_KEY")) {
        variables.entry("CODEX_API_KEY".to_owned()).or_insert(key);
    }
    // These versions warn that the proxy setting is experimental, and older ones reject the option that stops that.
    if variables.contains_key("NODE_USE_ENV_PROXY")
        && let Ok(version) = Command::new("node").arg("--version").output()
        && matches!(version.stdout.get(..4), Some(b"v22." | b"v23."))
    {
        let own = env::var("NODE_OPTIONS").unwrap_or_default();
        let options = format!("{own} --disable-warning=UNDICI-EHPA");
        variables.insert("NODE_OPTIONS".to_owned(), options.trim_start().to_owned());
    }
}
