//! A shim's whole life: judge the command, then refuse it or become the real tool.

use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::{env, process};

use ai_sandbox_denylist::Program;
use ai_sandbox_support::At;

use crate::call::{Call, Purpose};
use crate::enforce::enforce;
use crate::execute::{execute, execute_filtered};
use crate::gate::{GateError, PRIVATE_GIT_CONFIG, Shim};
use crate::git::gemini::restart_with_hooks;
use crate::git::push::helper;
use crate::git::{listing, private_config};
use crate::judge::{Judgement, judgement};
use crate::output::{EXIT_BROKEN, say};
use crate::{corepack, passed};

/// Makes a package manager's shim end where it would start the tool, for a Node script that then loads the tool itself. The
/// value may be the path of the tool's own script.
const VERDICT_ONLY: &str = "AI_SANDBOX_VERDICT_ONLY";

/// Set when the real tool may be a wrapper that looks for the next one, and so finds the shim again.
const HANDOVER: &str = "AI_SANDBOX_HANDOVER";

/// Runs a shim. Returns only if the real tool was not started, with the status to exit with.
pub fn run(shim: &Shim, argv0: &OsStr, args: &[OsString]) -> u8 {
    // The kernel puts a script's path before its arguments.
    let (argv0, args) = match args.split_first() {
        Some((_, args)) if shim.is_script => (shim.name(), args),
        _ => (argv0, args),
    };
    gate(shim, argv0, args).unwrap_or_else(|error| {
        say(format_args!("ai-sandbox: error: {error}"));
        EXIT_BROKEN
    })
}

fn gate(shim: &Shim, argv0: &OsStr, args: &[OsString]) -> Result<u8, GateError> {
    if shim.name() == helper::PROGRAM {
        return Ok(helper::serve(args).map_or(EXIT_BROKEN, |()| 0));
    }
    if shim.program == Program::Git {
        restart_with_hooks(&shim.entry, argv0, args);
    }
    let is_package_manager = shim.program.tool().manages_packages();
    let mut asker = None;
    if is_package_manager {
        asker = env::var_os(VERDICT_ONLY).map(PathBuf::from);
    }
    let shim = &shim
        .clone()
        .standing_for(asker.clone().filter(|script| script.is_absolute()));
    let policy = shim.policy()?;
    let argv0 = name_for_the_tool(shim, argv0);
    let call = Call {
        program: shim.program,
        argv0,
        args,
        shim: Some(shim),
        gate: Some(shim.gate()),
        purpose: Purpose::Run,
    };
    let Judgement {
        verdict,
        mut environment,
        masks_output,
        repo,
    } = judgement(call, &policy)?;
    if is_package_manager {
        let pid = match asker {
            Some(_) => parent_id,
            None => process::id,
        };
        environment.extend(passed::note(&verdict, pid).map(|note| (passed::VARIABLE, note.into())));
    }
    if let Err(status) = enforce(call, &policy, verdict, repo.as_ref(), &|message| {
        say(message)
    }) {
        return Ok(status);
    }
    let path = next_program(shim, args, &mut environment)?;
    if asker.is_some() {
        return Ok(answer_script(&path, &environment));
    }
    if corepack::changes_links(shim, args) {
        return corepack::run(shim, &path, args);
    }
    // A git that finds its own files from argv[0] must not be led to the gate's directory.
    let name = Path::new(argv0).file_name().unwrap_or(shim.name());
    let mut redirected = None;
    if shim.program == Program::Git {
        redirected = private_config::redirect(shim, name, args);
    }
    if redirected.is_some() {
        environment.push(("GIT_CONFIG", PRIVATE_GIT_CONFIG.into()));
    }
    let args = redirected.as_deref().unwrap_or(args);
    let outcome = if masks_output {
        execute_filtered(&path, name, args, &environment, listing::masked)
    } else {
        execute(&path, name, args, &environment).map(|never| match never {})
    };
    outcome.at("run", path).map_err(GateError::ToolGone)
}

/// A dashed program does its one job under any name. git itself goes by the name that it is given.
fn name_for_the_tool<'a>(shim: &'a Shim, argv0: &'a OsStr) -> &'a OsStr {
    if shim.program == Program::Git && shim.name() != "git" {
        shim.name()
    } else {
        argv0
    }
}

/// Tells the Node script that asked for a verdict which tool to load, and with which variables.
fn answer_script(tool: &Path, environment: &[(&str, OsString)]) -> u8 {
    let variables: serde_json::Value = environment
        .iter()
        .map(|(name, value)| (*name, value.to_string_lossy()))
        .collect();
    let answer = serde_json::json!({ "script": tool.to_string_lossy(), "variables": variables });
    writeln!(io::stdout(), "{answer}").map_or(EXIT_BROKEN, |()| 0)
}

/// The real program or, if that has just handed the same command back, the one after it.
fn next_program(
    shim: &Shim,
    args: &[OsString],
    environment: &mut Vec<(&str, OsString)>,
) -> Result<PathBuf, GateError> {
    let mut programs = shim.real_programs()?;
    if programs.len() == 1 {
        return Ok(programs.swap_remove(0));
    }
    // A wrapper that execs keeps the process id; one that forks keeps the command.
    let mut hasher = DefaultHasher::new();
    (args, env::current_dir().ok()).hash(&mut hasher);
    let (name, pid, command) = (
        shim.program.name(),
        process::id().to_string(),
        hasher.finish().to_string(),
    );
    let earlier = env::var(HANDOVER).unwrap_or_default();
    let hop = match earlier.split(':').collect::<Vec<_>>()[..] {
        [tool, hop, by, of] if tool == name && (by == pid || of == command) => {
            hop.parse::<usize>().map_or(0, |hop| hop.saturating_add(1))
        }
        _ => 0,
    };
    environment.push((HANDOVER, format!("{name}:{hop}:{pid}:{command}").into()));
    programs
        .get(hop)
        .cloned()
        .ok_or_else(|| GateError::Loop(programs.swap_remove(0)))
}
