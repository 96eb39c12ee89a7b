//! The shims: turn a tool's arguments into operations, find the facts that the rules ask for, and run or refuse the command.

mod address;
mod ancestry;
mod call;
mod corepack;
mod enforce;
mod execute;
pub mod gate;
mod gh;
mod git;
mod input;
mod judge;
mod output;
mod own_rules;
mod packages;
mod passed;
mod readings;
mod redact;
mod shim;
mod system;

pub use address::repository as repository_at;
pub use call::{Call, Purpose};
pub use enforce::{log, refuse_behind_gate};
pub use execute::execute;
pub use git::dashed::{DashedForm, dashed_form};
pub use git::gemini::restart_with_hooks;
pub use git::hooks::switches::persons_switches;
pub use git::push::helper::PROGRAM as PUSH_HELPER;
pub use judge::{judge, repeats, run_mcp_tool};
pub use output::{EXIT_BROKEN, EXIT_REFUSED};
pub use own_rules::validate;
pub use packages::shell_commands;
pub use shim::run;

/// The parsers by themselves, for property tests, differential tests and fuzzing. No stable interface.
#[doc(hidden)]
pub mod parsers {
    pub use ai_sandbox_evaluate::github::Route;
    pub use ai_sandbox_evaluate::{Given, Invocation};

    pub use crate::address::repository as address;
    pub use crate::gh::parse::readings as gh;
    pub use crate::git::alias::split as git_alias;
    pub use crate::git::parse::readings as git;
    pub use crate::packages::npm::npmrc::setting as npmrc;
    pub use crate::packages::npm::npx::as_npm_exec as npx;
    pub use crate::packages::npm::parse::{options_and_operands as nopt, parse as npm};

    pub mod porcelain {
        pub use ai_sandbox_git::config::Config;
        pub use ai_sandbox_git::porcelain::{change, quote, unquote};
    }

    pub fn graphql_mutations(document: &str) -> Option<Vec<String>> {
        let found = ai_sandbox_evaluate::github::graphql::mutations(document, &[]).ok()?;
        Some(found.into_iter().map(|mutation| mutation.name).collect())
    }

    pub fn gh_alias(text: &str, args: &[std::ffi::OsString]) -> Option<Vec<std::ffi::OsString>> {
        crate::gh::alias::substitute(text, args).ok()?
    }
}
