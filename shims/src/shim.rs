//! A shim's whole life: judge the command, then refuse it or become the real tool.

use std::convert::Infallible;
use std::ffi::{CString, OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, io, iter, process};

use ai_sandbox_denylist::Program;
use ai_sandbox_gate::{GateError, Shim};

use crate::call::{Call, Purpose};
use crate::enforce::enforce;
use crate::git::push::helper;
use crate::judge::{Judgement, judgement};
use crate::output::{EXIT_BROKEN, say};

/// Makes the npm shim end where it would start npm, for a script that then loads npm itself.
pub const VERDICT_ONLY: &str = "AI_SANDBOX_VERDICT_ONLY";

/// Set when the real tool may be a wrapper that looks for the next one, and so finds the shim again.
const HANDOVER: &str = "AI_SANDBOX_HANDOVER";

/// Returns only if the real tool was not started, with the status to exit with.
pub fn run(shim: &Shim, argv0: &OsStr, args: &[OsString]) -> u8 {
    gate(shim, argv0, args).unwrap_or_else(|error| {
        say(format_args!("ai-sandbox: error: {error}"));
        EXIT_BROKEN
    })
}

fn gate(shim: &Shim, argv0: &OsStr, args: &[OsString]) -> Result<u8, GateError> {
    if shim.name() == helper::PROGRAM {
        return Ok(helper::serve(args).map_or(EXIT_BROKEN, |()| 0));
    }
    let policy = shim.policy()?;
    // A dashed program does its one job under any name. git itself goes by the name that it is given.
    let argv0 = if shim.program == Program::Git && shim.name() != "git" {
        shim.name()
    } else {
        argv0
    };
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
        repo,
    } = judgement(call, &policy)?;
    if let Err(status) = enforce(call, &policy, verdict, repo.as_ref()) {
        return Ok(status);
    }
    if matches!(shim.program, Program::Npm | Program::Npx) && env::var_os(VERDICT_ONLY).is_some() {
        return Ok(0);
    }
    let path = next_program(shim, args, &mut environment)?;
    // A git that finds its own files from argv[0] must not be led to the gate's directory.
    let name = Path::new(argv0).file_name().unwrap_or(shim.name());
    let Err(source) = execute(&path, name, args, &environment);
    Err(GateError::ToolGone { path, source })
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

/// Becomes `program`. Unlike `Command::exec`, this leaves ignored and blocked signals as they are.
pub fn execute(
    program: &Path,
    argv0: &OsStr,
    args: &[OsString],
    overrides: &[(&str, OsString)],
) -> io::Result<Infallible> {
    let argv = iter::once(argv0).chain(args.iter().map(OsString::as_os_str));
    let argv = argv
        .map(|arg| CString::new(arg.as_bytes()))
        .collect::<Result<Vec<_>, _>>()?;
    let kept = env::vars_os().filter(|(name, _)| overrides.iter().all(|(set, _)| name != set));
    let variables = kept.chain(
        overrides
            .iter()
            .map(|(name, value)| (name.into(), value.clone())),
    );
    let variables = variables
        .map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()));
    let variables = variables.collect::<Result<Vec<_>, _>>()?;
    // `execvpe` searches the PATH for a bare name, and hands a script without `#!` to the shell.
    Ok(crate::system::execvpe(
        &CString::new(program.as_os_str().as_bytes())?,
        &argv,
        &variables,
    )?)
}
