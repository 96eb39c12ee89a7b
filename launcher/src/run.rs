//! `run`: creates a sandbox, runs one command in it, and removes it.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use crate::engine::Engine;
use crate::foreground::{SignalGuard, has_terminal};
use crate::gateway::recommend_secrets;
use crate::instance::{Instance, NAME_LABEL, WORKSPACE_LABEL, label_format, state};
use crate::options::Options;
use crate::report::Report;
use crate::sandbox::Sandbox;
use crate::spec::ENTRYPOINT;
use crate::{LaunchError, Result, variables};

/// Runs a command in a sandbox and returns its exit status. With a `name` the sandbox persists, and a later
/// call with that name enters it.
pub fn run(options: &Options, name: Option<&str>, command: &[OsString]) -> Result<u8> {
    let engine = Engine::find(options.engine)?;
    let sandbox = Sandbox::new(
        options,
        command.first().and_then(|program| program.to_str()),
    )?;
    if sandbox.has_proxy() {
        recommend_secrets(&sandbox.variables);
    }
    let token = format!("{:012x}", RandomState::new().hash_one(0) >> 16);
    match name {
        Some(name) => run_in_persistent(engine, &sandbox, validate_name(name)?, &token, command),
        None => run_once(engine, &sandbox, token, command),
    }
}

fn run_once(engine: Engine, sandbox: &Sandbox, name: String, command: &[OsString]) -> Result<u8> {
    let mut signals = SignalGuard::install()?;
    let instance = Instance {
        engine,
        name,
        is_persistent: false,
    };
    instance.create(sandbox, Some(command), &mut signals)?;
    let report = Report::from_now(instance.gateway_folder());

    let (agent, mut client) = (instance.agent(), engine.command());
    client.args(["start", "--attach", "--interactive", &agent]);
    let status = signals.run_client(&mut client, true, |signal| {
        engine
            .run("", ["kill", "--signal", &signal.to_string(), &agent])
            .is_ok()
    })?;
    if status != 0 && instance.never_started() {
        return Err(engine.error("start the sandbox", "see its output above".to_owned()));
    }
    report.print(false);
    Ok(status)
}

/// Runs a command in a named sandbox, which is created if needed. `token` identifies the command for signals.
fn run_in_persistent(
    engine: Engine,
    sandbox: &Sandbox,
    name: &str,
    token: &str,
    command: &[OsString],
) -> Result<u8> {
    let lock = state::lock()?;
    let mut signals = SignalGuard::install()?;
    let mut instance = Instance {
        engine,
        name: name.to_owned(),
        is_persistent: true,
    };
    match instance.workspace() {
        Some(folder) if Path::new(&folder) != sandbox.workspace => {
            let why = "is that sandbox's workspace; go there, or choose another name";
            return Err(LaunchError::bad_path(folder, why));
        }
        Some(_) => {}
        None => {
            instance.is_persistent = false;
            instance.create(sandbox, None, &mut signals)?;
        }
    }
    // A reboot stops a persistent sandbox.
    let (agent, mut client) = (instance.agent(), engine.command());
    signals.check(instance.start_gateway(sandbox))?;
    signals.check(engine.run("start the sandbox", ["start", &agent]))?;
    if !instance.is_persistent {
        signals.check(instance.self_test())?;
        instance.is_persistent = true;
    }
    drop(lock);

    let report = Report::from_now(instance.gateway_folder());
    let enter = [&agent, ENTRYPOINT, "enter", "--token", token];
    client
        .args(["exec", "--interactive"])
        .args(has_terminal().then_some("--tty"));
    let _env_file = variables::pass(&sandbox.variables, &mut client)?;
    client.args(enter).arg("--").args(command);
    let status = signals.run_client(&mut client, false, |signal| {
        let option = format!("--signal={signal}");
        engine
            .run("", [&["exec"][..], &enter, &[&option]].concat())
            .is_ok()
    });
    report.print(true);
    status
}

/// Returns a line for each sandbox: its name, its state and its workspace.
pub fn list(engine: Option<Engine>) -> Result<Vec<String>> {
    let engine = Engine::find(engine)?;
    let filter = format!("label={NAME_LABEL}");
    let args = ["ps", "--all", "--quiet", "--filter", &filter];
    let ids = engine.run("list containers", args)?;
    let format = [NAME_LABEL, WORKSPACE_LABEL]
        .map(label_format)
        .join("  {{.State.Status}}  ");
    Ok(ids
        .lines()
        .filter_map(|id| engine.inspect(id, &format))
        .map(ai_sandbox_gate::text::line)
        .collect())
}

/// Removes a sandbox. The project's volume stays, with the agent's login in it.
pub fn remove(engine: Option<Engine>, name: &str) -> Result<()> {
    let engine = Engine::find(engine)?;
    engine.check_reachable()?;
    let instance = Instance {
        engine,
        name: validate_name(name)?.to_owned(),
        is_persistent: false,
    };
    instance
        .workspace()
        .map(drop)
        .ok_or_else(|| LaunchError::NoSuchSandbox(name.to_owned()))
}

fn validate_name(name: &str) -> Result<&str> {
    let is_valid = (1..=40).contains(&name.len())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    is_valid.then_some(name).ok_or_else(|| {
        LaunchError::bad_option("the name", name, "use up to 40 letters, digits, _ and -")
    })
}
