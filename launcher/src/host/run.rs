//! `run`: creates or enters a sandbox, runs one command in it, and leaves the host safe.

use std::ffi::OsString;
use std::io::{self, Write};

use ai_sandbox_gateway::access::Purpose;

use super::checkpoints::{Recorder, say_paths};
use super::clone;
use super::guard::{Guard, Standing};
use super::record::Record;
use super::report::Report;
use super::sandbox::Sandbox;
use crate::backends::{self, Build};
use crate::config::places::{Workspace, from_here};
use crate::config::project::{Consent, Project};
use crate::config::{Config, EngineName, Options, Sharing, Spec};
use crate::signals::Signals;
use crate::{Result, say};

/// The options of `run` that are about this one call, and so are not for the project file.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Run {
    /// Trust .ai-sandbox/sandbox.toml as it is now, without asking
    #[arg(long)]
    trust: bool,
    /// Print what would be started, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// Build the image again, with the newest version of the agent
    #[arg(long)]
    update: bool,
}

/// Runs a command in a sandbox and returns its exit status. With a name the sandbox is kept, and a later call with
/// that name enters it.
pub fn run(flags: Options, run: &Run, command: &[OsString]) -> Result<u8> {
    let workspace = Workspace::here()?;
    let project = Project::around(&workspace.folder);
    let consent = if run.trust {
        Consent::Given
    } else {
        Consent::Ask
    };
    let flags = flags.starting_at(&workspace.folder)?;
    let mut options = flags.over(project.options(consent)?);
    if let Some(name) = &options.name
        && let Some(record) = Record::file(name)?.load()?
    {
        options.clone |= record.options()?.clone;
    }
    let engine = match backends::installed(options.engine).next() {
        Some(engine) => engine,
        None if run.dry_run => options.engine.unwrap_or(EngineName::Podman),
        None => return Err(backends::none_installed(options.engine)),
    };
    let config = Config::new(&options, command)?;
    let mut guard = Guard::claim(&workspace)?;
    let mut spec = Spec::new(config, workspace, &project.root)?;
    if run.dry_run {
        return show(engine, &spec).map(|()| 0);
    }
    recommend_secrets(&spec.config);
    let recorders = match options.no_checkpoints {
        true => Vec::new(),
        false => Recorder::for_sandbox(&spec, guard.standing())?,
    };
    protect_what_is_not_kept(&mut spec, &recorders)?;
    let build = if run.update {
        Build::Again
    } else {
        Build::IfMissing
    };
    let mut signals = Signals::defer()?;
    let mut sandbox = Sandbox::new(engine, &spec);
    let mut run_command = || {
        guard.watch(&spec)?;
        sandbox.open(&options, build, &mut signals)?;
        let report = Report::from_now(&spec.config)?;
        let status = sandbox.runner.run(&spec, &mut signals)?;
        report.print();
        if spec.config.sharing == Sharing::Clone {
            clone::bring_back(&*sandbox.runner, &spec)?;
        }
        Ok(status)
    };
    let outcome = run_command();
    // Whatever the agent has left running in a sandbox that is not kept ends here, before the last check.
    let released = guard.release(sandbox.close());
    for recorder in recorders {
        recorder.finish(*released.as_ref().unwrap_or(&Standing::InUse));
    }
    released.and(outcome)
}

/// Makes what no checkpoint could bring back read-only inside, and names it.
fn protect_what_is_not_kept(spec: &mut Spec, recorders: &[Recorder]) -> Result<()> {
    let paths = Vec::from_iter(recorders.iter().flat_map(Recorder::too_large_to_keep));
    let names = Vec::from_iter(paths.iter().map(|path| from_here(path).to_owned()));
    if !paths.is_empty() && Record::file(&spec.config.name)?.load()?.is_some() {
        let statement = "a kept sandbox keeps its mounts, so these are read-only inside only if they were when it was made";
        say_paths(statement, &names);
        return Ok(());
    }
    for path in &paths {
        spec.protect(path, None)?;
    }
    let statement = "no checkpoint could bring these back, so they are read-only inside";
    say_paths(statement, &names);
    Ok(())
}

/// Prints what would be started.
fn show(engine: EngineName, spec: &Spec) -> Result<()> {
    for part in backends::runner(engine).render(spec)? {
        let (heading, text) = (part.name.display(), String::from_utf8_lossy(&part.contents));
        let _ = writeln!(io::stdout(), "# {heading}\n{text}");
    }
    Ok(())
}

/// Says which well-known tokens the agent will be able to read, although a gateway could hold them.
fn recommend_secrets(config: &Config) {
    let mut names = Vec::new();
    for (name, value) in &config.variables {
        if Purpose::of(name).is_some() && !value.is_empty() {
            names.push(name.as_str());
        }
    }
    if config.has_proxy() && !names.is_empty() {
        say(format_args!(
            "the agent can read {}; --secret keeps a token outside the container",
            names.join(" and ")
        ));
    }
}
