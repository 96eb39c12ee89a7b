//! `run`: reads the options, and has a sandbox's supervisor run one command.

use std::ffi::OsString;
use std::io::{self, Write};

use ai_sandbox_support::message::word;
use rustix::fs::Mode;
use rustix::process::umask;

use super::choice::choose;
use super::control::Invocation;
use super::grants::{self, Occasion};
use super::guard::{self, Guard, stand_ins};
use super::record::Record;
use super::{client, keys, manage, terminal};
use crate::Result;
use crate::backends::{Build, Document, Runner};
use crate::config::places::Workspace;
use crate::config::project::{Consent, Project};
use crate::config::values::Network;
use crate::config::{Config, Inputs, Layout, Name, Options, Placement, Spec};

/// The options of `run` that are about this one call, and so are not for the project file.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Run {
    /// Trust .ai-sandbox/sandbox.toml as it is now, without asking
    #[arg(long)]
    trust: bool,
    /// Print what the sandbox would see, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// Build a container's image again, with the newest version of the agent
    #[arg(long)]
    update: bool,
}

/// Runs a command in a sandbox and returns its exit status. With a name the sandbox is kept, and a later call with
/// that name enters it.
pub fn run(flags: Options, run: &Run, command: &[OsString]) -> Result<u8> {
    client::fill_standard_streams();
    let workspace = Workspace::here()?;
    let project = Project::around(&workspace.folder);
    let consent = if run.trust {
        Consent::Given
    } else {
        Consent::Ask
    };
    let flags = flags.starting_at(&workspace.folder)?;
    let mut options = flags.over(project.options(consent)?);
    let mut inputs = Inputs::read(&options)?;
    keys::withhold_from_env_files(&mut options, &mut inputs)?;
    let exists = options
        .name
        .as_ref()
        .is_some_and(|name| Record::file(name).is_ok_and(|file| file.path().exists()));
    let occasion = Occasion {
        is_dry_run: run.dry_run,
        sets_up_network: !exists && options.network != Some(Network::None),
    };
    let agent = options.agent_for(command);
    grants::apply(&project, occasion, agent, &mut options, &mut inputs)?;
    if occasion.sets_up_network {
        keys::add_agents_own(&mut options, &mut inputs, command);
    }
    if run.dry_run {
        return show(options, inputs, command, workspace, &project).map(|()| 0);
    }
    let name = match &options.name {
        Some(name) => manage::make_way_for_this_version(name).map(|()| name.clone())?,
        None => Name::random()?,
    };
    let mask = umask(Mode::empty());
    umask(mask);
    let invocation = Invocation {
        workspace: workspace.folder.into(),
        options: options.entries(),
        inputs,
        command: command.to_vec(),
        build: if run.update {
            Build::Again
        } else {
            Build::IfMissing
        },
        streams: terminal::streams(),
        terminal: terminal::variables(),
        umask: mask.bits() as u16,
    };
    client::run(&name, invocation)
}

/// Prints what would be started.
fn show(
    mut options: Options,
    mut inputs: Inputs,
    command: &[OsString],
    workspace: Workspace,
    project: &Project,
) -> Result<()> {
    if let Some(name) = &options.name
        && let Some(record) = Record::file(name)?.load()?
    {
        options = record.complete(options, &mut inputs)?;
    }
    let config = Config::new(&options, inputs, command, Placement::Supervisor)?;
    // An engine's commands can be shown without the engine.
    let try_out = |runner: &mut dyn Runner| match runner.layout() {
        Layout::Native => runner.check(),
        _ => Ok(()),
    };
    let (_, runner) = choose(&options, &config, try_out)?;
    let _checked = Guard::claim(&workspace)?;
    let spec = Spec::new(config, workspace, &project.root, runner.layout())?;
    let mut parts = runner.render(&spec)?;
    let planned = stand_ins::plan(&spec, &guard::secret_candidates(spec.binds())?)?;
    let lines = planned
        .iter()
        .map(|(path, own)| format!("{}: {}", word(path), stand_ins::statement(own.fate)));
    if !planned.is_empty() {
        parts.push(Document::new(
            "Its files with secrets",
            Vec::from_iter(lines).join("\n"),
        ));
    }
    for part in parts {
        let (heading, text) = (part.name.display(), String::from_utf8_lossy(&part.contents));
        let _ = writeln!(io::stdout(), "# {heading}\n{text}");
    }
    Ok(())
}
