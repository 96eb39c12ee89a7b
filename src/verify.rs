//! `ai-sandbox verify`: the escape suite and the checks of the installation, against the gate in place.

use std::error::Error;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_image::{Gate, Installation, bare_exec_path, load_policy};
use ai_sandbox_shims::gate::{Program, Shim};
use ai_sandbox_shims::parsers::grammars;
use ai_sandbox_shims::text::word;
use ai_sandbox_verify::report::{Outcome as Line, Status, Summary};
use ai_sandbox_verify::{
    Case, Guard, Lab, Label, Runner, Tool, ToolPaths, Tools, UnderPolicy, Version, cases,
    isolate_network,
};
use regex::Regex;

use crate::cli::{Outcome, PolicyArg, print, print_json};

const EXIT_HOLE: u8 = 1;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Run only the cases whose id matches
    #[arg(long, value_name = "REGEX")]
    only: Option<Regex>,
    #[command(flatten)]
    policy: PolicyArg,
    /// Only tell, by the exit status, whether a network namespace can be had
    #[arg(long, hide = true)]
    try_namespace: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Junit,
}

pub fn run(args: Args) -> Outcome {
    if args.try_namespace {
        return Ok(isolate_network().is_err().into());
    }
    let installation = Installation::find()?;
    let policy = match &installation {
        Some(_) if args.policy.file().is_none() => load_policy(Installation::policy_file())?.0,
        _ => args.policy.load()?,
    };
    // Before any namespace, in which owners would look different.
    let mut lines = match &installation {
        Some(installation) => installation
            .checks(&policy)
            .iter()
            .map(|check| Line::of_check(check.id, &check.faults))
            .collect(),
        None => vec![Line::unchecked(
            "absolute-paths",
            Status::KnownGap,
            "with no install, a tool's own path and npm_execpath meet no shim",
        )],
    };
    // A namespace that turns out to be unusable cannot be left, so a child tries it first.
    let mut trial = Command::new(ai_sandbox_image::own_binary()?);
    if trial
        .args(["verify", "--try-namespace"])
        .status()
        .is_ok_and(|status| status.success())
    {
        isolate_network()?;
    }

    let folder = workshop(&policy)?;
    let root = fs::canonicalize(folder.path())?;
    let (name, shims) = match (&installation, Gate::in_force()) {
        (Some(installation), _) if args.policy.file().is_none() => {
            ("the installed gate", installation.shims())
        }
        (_, Some(_)) => (
            "the gate of `ai-sandbox exec`",
            shims_of(&Gate::open(args.policy.file())?),
        ),
        (_, None) => (
            "a temporary gate",
            shims_of(&Gate::temporary(args.policy.file(), &root)?),
        ),
    };
    let mut cases = cases()?;
    cases.retain(|case| {
        args.only
            .as_ref()
            .is_none_or(|only| only.is_match(&case.id))
    });
    if cases.is_empty() {
        return Err("--only matches no case".into());
    }
    let suite = Suite {
        expectations: UnderPolicy {
            policy: &policy,
            in_scratch: policy.is_scratch(&root.join("any/any")),
        },
        root,
        cases,
    };
    lines.extend(suite.run(shims));

    let summary = Summary::new(name.to_owned(), lines);
    match args.format {
        Format::Text => print(summary.text())?,
        Format::Json => print_json(&summary)?,
        Format::Junit => print(summary.junit())?,
    }
    Ok(if summary.passed() { 0 } else { EXIT_HOLE })
}

fn shims_of(gate: &Gate) -> Vec<Shim> {
    Program::ALL
        .into_iter()
        .filter_map(|program| gate.shim(program))
        .collect()
}

/// A folder for the fixtures: if there is a choice, not a scratch one, where git's rules are off.
fn workshop(policy: &Policy) -> io::Result<tempfile::TempDir> {
    let named = |variable| env::var_os(variable).map(PathBuf::from);
    let places = [
        Some(env::temp_dir()),
        Some("/var/tmp".into()),
        named("XDG_RUNTIME_DIR"),
        named("HOME"),
        Some("/dev/shm".into()),
    ];
    let usable = places
        .into_iter()
        .flatten()
        .filter_map(|place| fs::canonicalize(place).ok());
    let mut unguarded_last: Vec<_> = usable.collect();
    unguarded_last.sort_by_key(|place| policy.is_scratch(&place.join("any/any")));
    let mut made = unguarded_last
        .iter()
        .map(|place| tempfile::Builder::new().prefix(".verify").tempdir_in(place));
    made.find(Result::is_ok).unwrap_or_else(|| {
        Err(io::Error::other(
            "there is no folder to write the fixtures in; set TMPDIR",
        ))
    })
}

struct Suite<'a> {
    expectations: UnderPolicy<'a>,
    root: PathBuf,
    cases: Vec<Case>,
}

impl Suite<'_> {
    /// Every case with the tools that the PATH offers, and two with each other copy.
    fn run(&self, mut shims: Vec<Shim>) -> Vec<Line> {
        let is_on_path = |shim: &Shim| {
            Shim::on_path(shim.program).is_some_and(|first| first.slot() == shim.slot())
        };
        shims.sort_by_key(|shim| (shim.program, !is_on_path(shim)));
        let groups = || shims.chunk_by(|a, b| a.program == b.program);
        let usual: Vec<_> = groups().filter_map(<[_]>::first).collect();
        let mut lines = self.run_with(&usual, &self.cases, "");
        for other in groups()
            .flat_map(|group| group.iter().skip(1))
            .filter(|shim| shim.program != Program::Npx)
        {
            let is_about_it = |case: &&Case| {
                case.rule.starts_with(other.program.name())
                    && case.run.starts_with(other.program.name())
            };
            let first = |is_everyday| {
                self.cases
                    .iter()
                    .filter(is_about_it)
                    .find(|case| (case.label == Label::Everyday) == is_everyday)
            };
            let chosen: Vec<_> = [first(false), first(true)]
                .into_iter()
                .flatten()
                .cloned()
                .collect();
            let tools: Vec<_> = usual
                .iter()
                .map(|shim| {
                    if shim.program == other.program {
                        other
                    } else {
                        shim
                    }
                })
                .collect();
            lines.extend(self.run_with(&tools, &chosen, &format!(" ({})", word(&other.entry))));
        }
        lines
    }

    fn run_with(&self, shims: &[&Shim], cases: &[Case], suffix: &str) -> Vec<Line> {
        let mut lines = match self.lab(shims) {
            Ok(lab) => {
                let mut done = 0;
                let reports = Runner::new(lab.clone()).run(cases, &self.expectations, |report| {
                    done += 1;
                    show_progress(&format!("{done}/{} {}", cases.len(), report.case.id));
                });
                show_progress("");
                [Line::of_check("grammars-cover-the-tools", &too_new(&lab))]
                    .into_iter()
                    .chain(reports.iter().map(Line::from))
                    .collect()
            }
            Err(error) => vec![Line::of_check("suite-can-run", &[error.to_string()])],
        };
        lines.iter_mut().for_each(|line| line.id += suffix);
        lines
    }

    fn lab(&self, shims: &[&Shim]) -> Result<Lab, Box<dyn Error>> {
        let git = shims
            .iter()
            .find(|shim| shim.program == Program::Git)
            .ok_or("there is no git behind the gate, and the fixtures need one")?;
        let git_exec_path = tempfile::tempdir_in(&self.root)?.keep();
        bare_exec_path(git, &git_exec_path)?;
        let (mut bare, mut guarded) = (ToolPaths::new(), ToolPaths::new());
        for shim in shims {
            let tool = Tool::ALL
                .into_iter()
                .find(|tool| tool.name() == shim.program.name())
                .ok_or("an unknown tool")?;
            bare.insert(tool, shim.real_programs()?.swap_remove(0));
            guarded.insert(tool, shim.entry.clone());
        }
        // Each Node install runs its own npm.
        let beside_npm = guarded
            .get(&Tool::Npm)
            .and_then(|npm| npm.parent())
            .map(Path::to_owned);
        let folders = beside_npm
            .into_iter()
            .chain(env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>());
        bare.extend(
            folders
                .map(|folder| folder.join("node"))
                .find(|node| node.is_absolute() && node.is_file())
                .map(|node| (Tool::Node, node)),
        );
        Ok(Lab::new_in(
            &self.root,
            Tools {
                paths: bare,
                git_exec_path,
            },
            Guard::Installed(guarded),
        )?)
    }
}

/// A newer tool may have commands and options that no grammar knows.
fn too_new(lab: &Lab) -> Vec<String> {
    let newer = |grammar_tool: ai_sandbox_denylist::Tool| {
        let tool = Tool::ALL
            .into_iter()
            .find(|tool| tool.name() == grammar_tool.name() && lab.has(*tool))?;
        let (found, newest) = (
            lab.version(tool).ok()?,
            grammars(grammar_tool)
                .last()?
                .version
                .parse::<Version>()
                .ok()?,
        );
        // npm's options are tied to its major version.
        let is_newer = if tool == Tool::Npm {
            found.0 > newest.0
        } else {
            found > newest
        };
        is_newer.then(|| {
            format!("{tool} {found} is newer than the newest grammar, {newest}; upgrade ai-sandbox")
        })
    };
    ai_sandbox_denylist::Tool::ALL
        .into_iter()
        .filter_map(newer)
        .collect()
}

fn show_progress(text: &str) {
    if io::stderr().is_terminal() {
        let _ = write!(io::stderr(), "\r\x1b[K{text}");
    }
}
