//! `run`: makes a sandbox, runs one command in it, and takes it away again.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::Path;

use ai_sandbox_shims::log;
use ai_sandbox_shims::text::word;

use super::container::ENTRYPOINT;
use super::engine::{Engine, EngineName};
use super::foreground::{Interruptions, has_terminal};
use super::options::Options;
use super::parts::{FOLDER_LABEL, NAME_LABEL, Parts, lock_names, pass_variables};
use super::sandbox::Sandbox;
use super::{LaunchError, Result, squid};

/// With `kept_as` the sandbox stays, and a later call with that name enters it.
pub fn run(options: &Options, kept_as: Option<&str>, command: &[OsString]) -> Result<u8> {
    let engine = Engine::find(options.engine)?;
    let sandbox = Sandbox::new(
        options,
        command.first().and_then(|program| program.to_str()),
    )?;
    let token = format!("{:012x}", RandomState::new().hash_one(0) >> 16);
    match kept_as {
        Some(name) => run_in_kept(engine, &sandbox, checked(name)?, &token, command),
        None => run_once(engine, &sandbox, token, command),
    }
}

fn run_once(engine: Engine, sandbox: &Sandbox, name: String, command: &[OsString]) -> Result<u8> {
    let mut interruptions = Interruptions::hold()?;
    let parts = Parts {
        engine,
        name,
        is_kept: false,
    };
    parts.create(sandbox, Some(command), &mut interruptions)?;

    let (agent, mut client) = (parts.agent(), engine.command());
    client.args(["start", "--attach", "--interactive", &agent]);
    let status = interruptions.attend(&mut client, true, |signal| {
        engine
            .ask("", ["kill", "--signal", &signal.to_string(), &agent])
            .is_ok()
    })?;
    if status != 0 && parts.never_started() {
        return Err(engine.failed("start the sandbox", "see its output above".to_owned()));
    }
    if sandbox.has_proxy() {
        report_denials(&parts.proxy_log());
    }
    Ok(status)
}

/// `token` names this command among those in the sandbox.
fn run_in_kept(
    engine: Engine,
    sandbox: &Sandbox,
    name: &str,
    token: &str,
    command: &[OsString],
) -> Result<u8> {
    let lock = lock_names()?;
    let mut interruptions = Interruptions::hold()?;
    let mut parts = Parts {
        engine,
        name: name.to_owned(),
        is_kept: true,
    };
    match parts.workspace() {
        Some(folder) if Path::new(&folder) != sandbox.workspace => {
            let why = "is that sandbox's workspace; go there, or choose another name";
            return Err(LaunchError::Workspace {
                folder: folder.into(),
                why,
            });
        }
        Some(_) => {}
        None => {
            parts.is_kept = false;
            parts.create(sandbox, None, &mut interruptions)?;
        }
    }
    // A kept sandbox is stopped when its machine restarts. One without a proxy has none to start.
    let (agent, mut client) = (parts.agent(), engine.command());
    let _ = engine.ask("", ["start", &parts.proxy()]);
    interruptions.after(engine.ask("start the sandbox", ["start", &agent]))?;
    if !parts.is_kept {
        interruptions.after(parts.test())?;
        parts.is_kept = true;
    }
    drop(lock);

    let earlier = parts.proxy_log().len();
    let enter = [&agent, ENTRYPOINT, "enter", "--token", token];
    client
        .args(["exec", "--interactive"])
        .args(has_terminal().then_some("--tty"));
    let _file = pass_variables(sandbox, &mut client)?;
    client.args(enter).arg("--").args(command);
    let status = interruptions.attend(&mut client, false, |signal| {
        let option = format!("--signal={signal}");
        engine
            .ask("", [&["exec"][..], &enter, &[&option]].concat())
            .is_ok()
    });
    report_denials(parts.proxy_log().get(earlier..).unwrap_or_default());
    status
}

/// A line for each sandbox: its name, its state and its workspace.
pub fn list(engine: Option<EngineName>) -> Result<Vec<String>> {
    let engine = Engine::find(engine)?;
    let ids = engine.ask(
        "list containers",
        [
            "ps",
            "--all",
            "--quiet",
            "--filter",
            &format!("label={NAME_LABEL}"),
        ],
    )?;
    let format = format!(
        "{{{{index .Config.Labels \"{NAME_LABEL}\"}}}}  {{{{.State.Status}}}}  {{{{index .Config.Labels \"{FOLDER_LABEL}\"}}}}"
    );
    Ok(ids
        .lines()
        .filter_map(|id| {
            engine
                .ask("", ["container", "inspect", "--format", &format, id])
                .ok()
        })
        .map(ai_sandbox_shims::text::line)
        .collect())
}

/// The project's volume stays, with the agent's login in it.
pub fn remove(engine: Option<EngineName>, name: &str) -> Result<()> {
    let engine = Engine::find(engine)?;
    engine.reach()?;
    let parts = Parts {
        engine,
        name: checked(name)?.to_owned(),
        is_kept: false,
    };
    parts
        .workspace()
        .map(drop)
        .ok_or_else(|| LaunchError::NoSuchSandbox(name.to_owned()))
}

fn checked(name: &str) -> Result<&str> {
    let is_fit = (1..=40).contains(&name.len())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    is_fit
        .then_some(name)
        .ok_or_else(|| LaunchError::BadOption {
            option: "the name",
            value: name.to_owned(),
            why: "use up to 40 letters, digits, _ and -",
        })
}

fn report_denials(proxy_log: &str) {
    for (host, count) in squid::denials(proxy_log) {
        let times = if count == 1 {
            "once".to_owned()
        } else {
            format!("{count} times")
        };
        let reason = format!("the proxy refused {} {times}", word(host));
        let _ = writeln!(
            io::stderr(),
            "ai-sandbox: {reason}; --allow-host would let it through"
        );
        log::record_denied_host(host, reason);
    }
}
