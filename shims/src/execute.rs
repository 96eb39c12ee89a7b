//! Replaces this process with another program.

use std::convert::Infallible;
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{env, io, iter};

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
