//! `ai-sandbox verify`: the escape suite and the checks of the installation, against the gate in place.

mod suite;
mod tokens;

use std::process::Command;
use std::sync::Arc;
use std::{env, fs, io};

use ai_sandbox_denylist::Program;
use ai_sandbox_denylist::policy::{Mode, Policy};
use ai_sandbox_image::{Gate, Installation, load_policy, on_path};
use ai_sandbox_shims::gate::Shim;
use ai_sandbox_support::host::folder;
use ai_sandbox_support::message::word;
use ai_sandbox_verify::report::{Status, Summary, TestResult};
use ai_sandbox_verify::{UnderPolicy, cases, isolate_network};
use regex::Regex;
use signal_hook::consts::SIGPIPE;

use self::suite::Suite;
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
    // A refused client hangs up on a mock, whose write must then only fail. Unlike an ignored signal, no child inherits a handler.
    signal_hook::flag::register(SIGPIPE, Arc::default())?;
    let installation = Installation::find()?;
    let policy = match &installation {
        Some(_) if args.policy.file().is_none() => load_policy(Installation::policy_file())?.0,
        _ => args.policy.load()?,
    };
    // These checks run first, because file owners look different inside a user namespace.
    let mut results = checks(installation.as_ref(), &policy);
    // A namespace that turns out to be unusable cannot be left, so a child tries it first.
    let mut trial = Command::new(ai_sandbox_image::own_binary()?);
    let tried = trial.args(["verify", "--try-namespace"]).status();
    if tried.is_ok_and(|status| status.success()) {
        isolate_network()?;
    }

    let fixtures = fixtures_directory(&policy)?;
    let root = fs::canonicalize(fixtures.path())?;
    let (name, shims) = match (&installation, args.policy.file()) {
        (Some(installation), None) => ("the installed gate", installation.shims()),
        (_, file) if Gate::in_force().is_some() => (
            "the gate of `ai-sandbox exec`",
            shims_of(&Gate::open(file)?),
        ),
        (_, file) => ("a temporary gate", shims_of(&Gate::temporary(file, &root)?)),
    };
    let mut cases = cases()?;
    if let Some(only) = &args.only {
        cases.retain(|case| only.is_match(&case.id));
    }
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
    results.extend(suite.run(shims));

    let summary = Summary::new(name.to_owned(), results);
    match args.format {
        Format::Text => print(summary.text())?,
        Format::Json => print_json(&summary)?,
        Format::Junit => print(summary.junit())?,
    }
    Ok(if summary.passed() { 0 } else { EXIT_HOLE })
}

/// The checks of the gate in place that need no case.
fn checks(installation: Option<&Installation>, policy: &Policy) -> Vec<TestResult> {
    let mut results = Vec::new();
    if let Some(installation) = installation {
        for check in installation.checks(policy) {
            results.push(TestResult::of_check(check.id, &check.faults));
        }
    } else {
        let why = "with no install, a tool's own path and npm_execpath meet no shim";
        let gap = TestResult::unchecked("absolute-paths", Status::KnownGap, why);
        results.push(gap);
    }
    results.extend(Gate::in_force().as_ref().map(ungated_on_path));
    for check in ai_sandbox_launcher::boundary_checks() {
        results.push(TestResult::of_check(check.id, &check.faults));
    }
    results.push(tokens::check());
    if policy.mode == Mode::Warn {
        let why = "the policy only warns, so nothing is refused; a pass below means that it warned";
        results.push(TestResult::unchecked("warn-mode", Status::KnownGap, why));
    }
    results
}

/// Checks the first of each tool on the PATH.
///
/// The cases run with the gate's own shims, so they would pass while a version manager has put another tool first.
fn ungated_on_path(gate: &Gate) -> TestResult {
    let mut faults = Vec::new();
    for program in Program::ALL {
        if let Some(file) = on_path(program.name()).first()
            && !gate.guards(file)
        {
            let file = word(file);
            faults.push(format!(
                "{file} comes first on the PATH, and is not behind the gate"
            ));
        }
    }
    TestResult::of_check("path-leads-to-the-gate", &faults)
}

fn shims_of(gate: &Gate) -> Vec<Shim> {
    let shims = Program::ALL.map(|program| gate.shim(program));
    shims.into_iter().flatten().collect()
}

/// Creates the directory for the fixtures. It avoids the policy's scratch folders, where git's rules are off.
fn fixtures_directory(policy: &Policy) -> io::Result<tempfile::TempDir> {
    let places = [
        Some(env::temp_dir()),
        Some("/var/tmp".into()),
        folder("XDG_RUNTIME_DIR"),
        folder("HOME"),
        Some("/dev/shm".into()),
    ];
    let mut usable = Vec::from_iter(places.into_iter().flatten().flat_map(fs::canonicalize));
    usable.sort_by_key(|place| policy.is_scratch(&place.join("any/any")));
    for place in usable {
        if let Ok(made) = tempfile::Builder::new().prefix(".verify").tempdir_in(place) {
            return Ok(made);
        }
    }
    let why = "there is no folder to write the fixtures in; set TMPDIR";
    Err(io::Error::other(why))
}
