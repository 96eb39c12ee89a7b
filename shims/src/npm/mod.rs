//! The npm and npx gate. It never starts node: all that a verdict needs is in argv, variables and files.

mod config;
mod files;
mod launch;
pub(crate) mod npmrc;
pub(crate) mod npx;
mod other_managers;
pub(crate) mod parse;
mod project;
mod release;

use ai_sandbox_denylist::Tool;
use ai_sandbox_denylist::probe::{NpmProbe, Probe};

use self::config::{Config, Installation};
use self::launch::{Launch, package_name};
use crate::gate::Program;
use crate::invocation::Invocation;
use crate::judge::{Answer, Doubt, Harm, Hearing};
use crate::tables::grammars;
use crate::text;

/// How often one launcher may start another, as in `npx npx npm`.
const MAX_LAUNCHES: usize = 8;

/// What runs an npm command.
#[derive(Clone, Copy)]
enum Runner<'a> {
    /// The npm behind the shim.
    Installed(&'a Installation<'a>),
    /// An npm of any version, fetched by npx.
    Fetched,
    /// yarn or pnpm, which take no dry run from npm's config.
    Other,
}

pub(crate) fn judge(hearing: &mut Hearing) -> Result<(), Doubt> {
    let call = hearing.call;
    // node decodes its arguments in the same way.
    let args: Vec<String> = call
        .args
        .iter()
        .map(|arg| arg.to_string_lossy().into_owned())
        .collect();
    let installation = Installation::behind(call.shim);
    judge_npm(
        hearing,
        call.program,
        &args,
        Runner::Installed(&installation),
        0,
    )
}

fn judge_npm(
    hearing: &mut Hearing,
    program: Program,
    args: &[String],
    runner: Runner,
    depth: usize,
) -> Result<(), Doubt> {
    readings(program, args)
        .iter()
        .try_for_each(|invocation| judge_invocation(hearing, invocation, runner, depth))
}

/// What each version would run, without repeats.
pub(crate) fn readings(program: Program, args: &[String]) -> Vec<Invocation> {
    let read = |grammar| match program {
        Program::Npx => parse::parse(grammar, &npx::as_npm_exec(grammar, args)),
        _ => parse::parse(grammar, args),
    };
    let mut readings: Vec<_> = grammars(Tool::Npm).iter().filter_map(read).collect();
    readings.dedup();
    readings
}

fn judge_invocation(
    hearing: &mut Hearing,
    invocation: &Invocation,
    runner: Runner,
    depth: usize,
) -> Result<(), Doubt> {
    let config = Config::new(invocation, runner);
    if config.asks_for_usage()? {
        return Ok(());
    }
    let launches = launch::launches(invocation, &config)?;
    if hearing.has_own_rules() {
        // A rule for `npx tool` holds at any version, and in `-c` text.
        for Launch { program, args } in &launches {
            let operands = [program].into_iter().chain(args).map(Into::into).collect();
            hearing.apply_own(&Invocation {
                operands,
                ..invocation.clone()
            });
        }
    }
    hearing.apply(invocation, |probe| match probe {
        Probe::Npm(probe) => answer(probe, invocation, &config, &launches),
        _ => Ok(None),
    });
    launches
        .iter()
        .try_for_each(|launch| judge_launch(hearing, launch, depth + 1))
}

/// A package manager that npx fetches, or finds in the project, meets no shim of its own.
fn judge_launch(hearing: &mut Hearing, launch: &Launch, depth: usize) -> Result<(), Doubt> {
    if depth > MAX_LAUNCHES {
        return Err(Doubt::TooDeep {
            what: "its launchers",
            limit: MAX_LAUNCHES,
        });
    }
    match launch.program.as_str() {
        "npm" => judge_npm(hearing, Program::Npm, &launch.args, Runner::Fetched, depth),
        "npx" => judge_npm(hearing, Program::Npx, &launch.args, Runner::Fetched, depth),
        _ => other_managers::as_npm(launch)?
            .iter()
            .try_for_each(|invocation| judge_invocation(hearing, invocation, Runner::Other, depth)),
    }
}

fn answer(
    probe: NpmProbe,
    invocation: &Invocation,
    config: &Config,
    launches: &[Launch],
) -> Answer {
    match probe {
        NpmProbe::NotDryRun { since } => Harm::when(!config.is_dry_run(since)?),
        NpmProbe::RunsReleaseTool => Ok(launches
            .iter()
            .find(|launch| release::publishes(launch))
            .map(|launch| {
                Harm::would(format!(
                    "start {}, which publishes",
                    text::word(&launch.program)
                ))
            })),
        NpmProbe::ReplacesNpm => Harm::when(replaces_npm(invocation, config)?),
    }
}

fn replaces_npm(invocation: &Invocation, config: &Config) -> Result<bool, Doubt> {
    let names_npm = invocation.operands.iter().try_fold(false, |found, spec| {
        let spec = spec.to_string_lossy();
        Ok::<_, Doubt>(found || spec.starts_with("npm@") || package_name(&spec)? == "npm")
    });
    let takes_all =
        invocation.operands.is_empty() && matches!(invocation.command, "update" | "rebuild");
    // A name that cannot be read matters only if all the rest holds.
    if (matches!(names_npm, Ok(false)) && !takes_all)
        || !config.is_global()?
        || config.is_dry_run((0, 0))?
        || config.has_another_prefix()?
    {
        return Ok(false);
    }
    Ok(names_npm? || !config.prefix_lacks_npm()?)
}
