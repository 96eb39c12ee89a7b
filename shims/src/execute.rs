//! Starts the real tool: in place of this process, or as a child whose output is filtered.

use std::convert::Infallible;
use std::ffi::{CString, OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, io, iter};

use ai_sandbox_support::host::exit_code;

use crate::system::execvpe;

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
    Ok(execvpe(
        &CString::new(program.as_os_str().as_bytes())?,
        &argv,
        &variables,
    )?)
}

/// Runs `program` as a child, prints its output through `filter`, and returns its status as a shell would give it.
pub(crate) fn execute_filtered(
    program: &Path,
    argv0: &OsStr,
    args: &[OsString],
    overrides: &[(&str, OsString)],
    filter: fn(&[u8]) -> Vec<u8>,
) -> io::Result<u8> {
    let mut command = Command::new(program);
    command
        .arg0(argv0)
        .args(args)
        .envs(overrides.iter().cloned());
    let output = command
        .stdin(Stdio::inherit())
        .stderr(Stdio::inherit())
        .output()?;
    let mut stdout = io::stdout();
    stdout.write_all(&filter(&output.stdout))?;
    stdout.flush()?;
    Ok(exit_code(output.status))
}
