//! Gets a sandbox's command ready to carry out a request that a person has approved.

use std::env;
use std::ffi::OsString;

use ai_sandbox_decisions::approval::{Request, Retry};
use ai_sandbox_denylist::Program;
use ai_sandbox_image::Gate;
use ai_sandbox_shims::gate::GateError;
use ai_sandbox_shims::{Call, Purpose, repeats};
use ai_sandbox_support::At;

use crate::{LaunchError, Result};

/// Returns the program to start with `arguments`. It fails if that would no longer be the operation that was approved.
///
/// This only spares the person a wrong result. What holds against the agent is the grant, which the gateway keeps.
pub(super) fn program(
    json: &str,
    gate: &Gate,
    argv0: &OsString,
    arguments: &[OsString],
) -> Result<OsString> {
    let request: Request = serde_json::from_str(json).at("read", "the request")?;
    let Some(program) = Program::named(argv0) else {
        return Err(LaunchError::Unusable(
            "the request is not for a command of a gated tool",
        ));
    };
    let shim = gate.shim(program);
    let Some(Retry::Command { directory }) = &request.retry else {
        // It was the gateway that refused this push, and a shim would make a request of its own for it.
        let shim = shim.ok_or(LaunchError::Unusable("the sandbox has no git"))?;
        return Ok(shim
            .core_git()
            .map_err(ai_sandbox_image::Error::from)?
            .into());
    };
    env::set_current_dir(directory).at("enter", directory)?;
    let call = Call {
        program,
        argv0,
        args: arguments,
        shim: shim.as_ref(),
        gate: Some(gate.root()),
        purpose: Purpose::Explain,
    };
    match repeats(call, &gate.policy()?, &request) {
        Ok(true) => Ok(argv0.clone()),
        Ok(false) => Err(LaunchError::Unusable(
            "the command would no longer act on the same refs, commits and files, so it was not run",
        )),
        Err(error) => Err(ai_sandbox_image::Error::from(GateError::Policy(error)).into()),
    }
}
