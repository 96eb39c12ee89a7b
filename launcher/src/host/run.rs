//! `run`: reads the options, and has a sandbox's supervisor run one command.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use ai_sandbox_support::message::word;
use rustix::fs::Mode;
use rustix::io::ioctl_fionread;
use rustix::process::umask;

use super::choice::choose;
use super::control::{Invocation, Presence, Schedule};
use super::grants::{self, Occasion};
use super::guard::{self, Guard, stand_ins};
use super::record::Record;
use super::{client, clone, keys, manage, terminal};
use crate::backends::{self, Build, Document, Runner};
use crate::config::clones::CloneChoice;
use crate::config::places::Workspace;
use crate::config::project::image::{CONTAINERFILE, ProjectImage};
use crate::config::project::{CONFIG_FOLDER, Consent, Project};
use crate::config::values::Network;
use crate::config::{Config, EngineName, Inputs, Layout, Name, Options, Placement, Spec, Value};
use crate::{Result, print, say};

/// The options of `run` that are about this one call, and so are not for the project file.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Run {
    /// Trust .ai-sandbox/sandbox.toml and the Containerfile beside it as they are now, without asking
    #[arg(long)]
    trust: bool,
    /// Print what the sandbox would see, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// Build a container's image again, with the newest version of the agent
    #[arg(long)]
    update: bool,
    /// Leave the command running in the background, and print the run's name
    #[arg(short, long)]
    detach: bool,
    /// End the command after this time, such as 45m or 8h, and exit 124
    #[arg(long, value_name = "TIME", value_parser = Duration::parse)]
    timeout: Option<Duration>,
    /// Run the command this many times, with a checkpoint after each round
    #[arg(long, value_name = "N", value_parser = u32::parse)]
    repeat: Option<u32>,
    /// Stop repeating once this shell command succeeds in the sandbox
    #[arg(long, value_name = "COMMAND", value_parser = String::parse, requires = "repeat")]
    until: Option<String>,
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
    let settings = project.options(consent)?;
    // A Containerfile that takes a base was written for the project's own, or for one like the reference image's.
    let has_other_image = flags.image.is_some() && flags.image != settings.image;
    let mut options = flags.over(settings);
    let mut inputs = Inputs::read(&options)?;
    keys::withhold_from_env_files(&mut options, &mut inputs)?;
    let exists = options
        .name
        .as_ref()
        .is_some_and(|name| Record::file(name).is_ok_and(|file| file.path().exists()));
    match options.name.as_ref().filter(|_| exists) {
        None => {
            options.project_image =
                wants_project_image(&project, &options, has_other_image, consent)?
        }
        // It keeps what it was made with, and needs the file only when it starts again.
        Some(_) if run.trust => {
            _ = ProjectImage::read(&project.root)?
                .map(|it| it.is_trusted(consent))
                .transpose()?
        }
        Some(_) => {}
    }
    let occasion = Occasion {
        is_dry_run: run.dry_run,
        sets_up_network: !exists && options.network != Some(Network::None),
    };
    let agent = options.agent_for(command);
    grants::apply(&project, occasion, agent, &mut options, &mut inputs)?;
    if occasion.sets_up_network {
        keys::add_agents_own(&mut options, &mut inputs, command);
    }
    let mut clone = CloneChoice::Projects;
    if run.detach || options.name.is_some() {
        clone = CloneChoice::Own;
    }
    if run.dry_run {
        return show(options, inputs, command, workspace, &clone).map(|()| 0);
    }
    let id = Name::random()?;
    let name = match &options.name {
        Some(name) => manage::make_way_for_this_version(name).map(|()| name.clone())?,
        None => id.clone(),
    };
    let mut invocation = Invocation {
        schedule: Schedule {
            timeout: run.timeout,
            rounds: run.repeat.unwrap_or(1),
            until: run.until.clone(),
        },
        ..invocation(&id, workspace, options, inputs, command.to_vec(), clone)
    };
    if run.update {
        invocation.build = Build::Again;
    }
    if !run.detach {
        return client::run(&name, invocation);
    }
    (invocation.presence, invocation.streams) = (Presence::Detached, terminal::detached_streams());
    if !io::stdin().is_terminal() && ioctl_fionread(io::stdin()).is_ok_and(|waiting| waiting > 0) {
        say("a detached run gets none of this input; give it a file in the project, or arguments");
    }
    client::run(&name, invocation)?;
    if io::stdout().is_terminal() {
        say(format_args!(
            "this run goes on in the background; to see it, run: ai-sandbox run --attach {name}"
        ));
    }
    print(name).map(|()| 0)
}

/// Whether the sandbox is to be built from the project's Containerfile. If there is one and it is not, this says why.
fn wants_project_image(
    project: &Project,
    options: &Options,
    has_other_image: bool,
    consent: Consent,
) -> Result<bool> {
    if options.engine == Some(EngineName::Native) {
        return Ok(false);
    }
    let leave_out = |why: &str| {
        say(format_args!(
            "{CONFIG_FOLDER}/{CONTAINERFILE} is left out, since {why}"
        ));
        Ok(false)
    };
    let image = match ProjectImage::read(&project.root) {
        Ok(Some(image)) => image,
        Ok(None) => return Ok(false),
        // An agent may have left it, and must not keep the next run from starting.
        Err(error) if consent != Consent::Given => return leave_out(&error.to_string()),
        Err(error) => return Err(error),
    };
    let why = if backends::engines().is_empty() {
        "neither podman nor docker is installed"
    } else if has_other_image
        || (options.image.is_some() || options.base.is_some()) && !image.takes("BASE")
    {
        "another image is named"
    } else if !image.is_trusted(consent)? {
        "it is not trusted; review it, then pass --trust"
    } else {
        return Ok(true);
    };
    leave_out(why)
}

/// The call that runs a command once, in the foreground, as the run `id`.
pub(super) fn invocation(
    id: &Name,
    workspace: Workspace,
    options: Options,
    inputs: Inputs,
    command: Vec<OsString>,
    clone: CloneChoice,
) -> Invocation {
    let mask = umask(Mode::empty());
    umask(mask);
    Invocation {
        run: id.text(),
        workspace: workspace.folder.into(),
        options: options.entries(),
        inputs,
        command,
        build: Build::IfMissing,
        streams: terminal::streams(),
        terminal: terminal::variables(),
        umask: mask.bits() as u16,
        presence: Presence::Foreground,
        schedule: Schedule::ONCE,
        clone,
        approved: None,
    }
}

/// Prints what would be started.
fn show(
    mut options: Options,
    mut inputs: Inputs,
    command: &[OsString],
    workspace: Workspace,
    choice: &CloneChoice,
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
    let project = Project::around(&workspace.folder);
    let mut spec = Spec::new(config, workspace, &project.root, runner.layout())?;
    clone::choose(&mut spec, choice)?;
    clone::add_builds(&mut spec)?;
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
