//! The environment variables that the user passes into a sandbox.

use std::env;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::AsRawFd;
use std::process::Command;

use ai_sandbox_gateway::access::Variables;
use ai_sandbox_support::At;
use rustix::io::{FdFlags, fcntl_setfd};

use crate::foreground::has_terminal;
use crate::options::Options;
use crate::{LaunchError, Result, env_file};

/// Splits the `NAME[=VALUE]` of an `-e` option.
pub(crate) fn split(given: &str) -> (&str, Option<&str>) {
    given
        .split_once('=')
        .map_or((given, None), |(name, value)| (name, Some(value)))
}

/// Reads the variables of `--env-file` and `-e`. Later ones replace earlier ones.
pub(crate) fn collect(options: &Options) -> Result<Variables> {
    let mut variables = Variables::new();
    for file in &options.env_file {
        variables.extend(env_file::read(file)?);
    }
    for (name, value) in options.env.iter().map(|given| split(given)) {
        let bad = |why| LaunchError::bad_option("-e", name, why);
        if !env_file::is_name(name) {
            return Err(bad("this is not a variable's name"));
        }
        let value = value.map(str::to_owned).or_else(|| env::var(name).ok());
        let value = value.ok_or_else(|| bad("it is not set here"))?;
        variables.insert(name.to_owned(), value);
    }
    Ok(variables)
}

/// Passes the variables to the engine's client in a file that has no name, so that not even a kill can leave it
/// behind. The caller must keep it open until the client has started. A value that such a file cannot hold goes
/// through the client's environment.
pub(crate) fn pass(variables: &Variables, client: &mut Command) -> Result<File> {
    let folder = env::temp_dir();
    let mut file = tempfile::tempfile().at("write in", &folder)?;
    let needs_term = has_terminal() && !variables.contains_key("TERM");
    let term = env::var("TERM").ok().filter(|_| needs_term);
    let given = variables.iter().map(|(name, value)| (name.as_str(), value));
    for (name, value) in given.chain(term.iter().map(|value| ("TERM", value))) {
        if value.contains(['\n', '\r']) || value.trim() != value {
            client.env(name, value).args(["--env", name]);
        } else {
            writeln!(file, "{name}={value}").at("write in", &folder)?;
        }
    }
    file.rewind()
        .and_then(|()| Ok(fcntl_setfd(&file, FdFlags::empty())?))
        .at("write in", &folder)?;
    client.arg(format!("--env-file=/dev/fd/{}", file.as_raw_fd()));
    Ok(file)
}
