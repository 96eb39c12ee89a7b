//! One binary with several names: a shim when it is reached through a gate, and else the `ai-sandbox` command.

#![no_main]

mod approve;
mod check;
mod checkpoint;
mod cli;
mod config;
mod exec;
mod gateway;
mod help;
mod hook;
mod install;
mod log;
mod manual;
mod network;
mod review;
mod rules;
mod run;
mod saved;
mod status;
mod subcommands;
#[cfg(target_os = "linux")]
mod verify;

use std::ffi::OsString;
use std::path::Path;

use ai_sandbox_denylist::Program;
use ai_sandbox_shims::gate::Shim;
use ai_sandbox_support::message::word;

ai_sandbox_support::entry_point!(dispatch);

fn dispatch(path: &'static Path, argv: &[OsString]) -> u8 {
    match (Shim::at(path), argv.split_first()) {
        (Some(shim), Some((argv0, args))) => ai_sandbox_shims::run(&shim, argv0, args),
        _ if path.file_name().and_then(Program::named).is_some() => cli::fail(format_args!(
            "{} is not part of a gate; use `ai-sandbox exec` or `ai-sandbox install`",
            word(path)
        )),
        _ => {
            if let [argv0, args @ ..] = argv
                && args.first().is_some_and(|command| command == "check")
            {
                ai_sandbox_shims::restart_with_hooks(path, argv0, args);
            }
            ai_sandbox_image::note_started_as(path);
            subcommands::run(argv)
        }
    }
}
