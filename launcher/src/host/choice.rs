//! Chooses the back end for a sandbox.

use ai_sandbox_image::on_path;
use clap::ValueEnum;

use crate::backends::{self, Runner};
use crate::config::{Config, EngineName, Options, Value};
use crate::{LaunchError, Result, say};

/// Each back end, with the reason why this machine cannot use it, if there is one.
pub fn back_ends() -> Vec<(String, Result<()>)> {
    let check = |name: &EngineName| {
        (
            name.text(),
            backends::runner(*name).and_then(|it| it.check()),
        )
    };
    EngineName::value_variants().iter().map(check).collect()
}

/// The back end that the options ask for, or else the first that can run the command. `try_out` fails for one that cannot.
pub(super) fn choose(
    options: &Options,
    config: &Config,
    try_out: impl Fn(&mut dyn Runner) -> Result<()>,
) -> Result<(EngineName, Box<dyn Runner>)> {
    let ready = |name| {
        let mut runner = backends::runner(name)?;
        try_out(&mut *runner)?;
        Ok((name, runner))
    };
    let engine_or = |error| backends::engines().into_iter().next().ok_or(error);
    match (options.engine, options.container_option()) {
        (Some(EngineName::Native), Some(option)) => {
            return Err(LaunchError::bad_option(
                "--engine native and",
                option,
                "that option is for a container",
            ));
        }
        (Some(name), _) => return ready(name),
        (None, Some(_)) => {
            // Trying podman names what is missing, and lets a dry run go on without it.
            let name = backends::engines()
                .into_iter()
                .next()
                .unwrap_or(EngineName::Podman);
            let any = "a container engine (podman or docker)";
            return ready(name).map_err(|_| LaunchError::NoEngine(any.to_owned()));
        }
        (None, None) => {}
    }
    let is_path = |program: &std::ffi::OsString| program.as_encoded_bytes().contains(&b'/');
    if let Some(agent) = config.agent.map(|agent| agent.name())
        && on_path(agent).is_empty()
        && !config.command.first().is_some_and(is_path)
    {
        let name = engine_or(LaunchError::NoAgent(agent))?;
        say(format_args!(
            "{agent} is not installed on this machine, so it runs in a container of {}",
            name.text()
        ));
        return ready(name);
    }
    match ready(EngineName::Native) {
        Err(error @ LaunchError::NoNamespaces(_)) => {
            let why = error.to_string();
            let name = engine_or(error)?;
            if cfg!(target_os = "linux") {
                say(format_args!(
                    "this runs in a container of {}, since {why}",
                    name.text()
                ));
            }
            ready(name)
        }
        outcome => outcome,
    }
}
