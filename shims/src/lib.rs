//! The shims: read a tool's arguments, ask the state, and run or refuse the command.

mod address;
mod ancestry;
mod enforce;
pub mod gate;
mod gh;
mod git;
pub mod host;
mod input;
mod invocation;
mod judge;
pub mod log;
mod mask;
mod npm;
mod own_rules;
mod readings;
mod redact;
pub mod saved;
mod shim;
mod tables;
pub mod text;
mod verdict;

pub use enforce::refuse_to_drop_saves;
pub use git::dashed::{DashedForm, dashed_form};
pub use git::push::helper::PROGRAM as PUSH_HELPER;
pub use judge::{Call, Purpose, judge};
pub use own_rules::validate;
pub use shim::{EXIT_BROKEN, EXIT_REFUSED, VERDICT_ONLY, execute, run};
pub use tables::grammars;
pub use verdict::{Finding, Verdict};

/// The parsers by themselves, for property tests, differential tests and fuzzing. No stable interface.
#[doc(hidden)]
pub mod parsers {
    pub use crate::address::repository as address;
    pub use crate::gh::api::route::Route;
    pub use crate::gh::parse::readings as gh;
    pub use crate::git::alias::split as git_alias;
    pub use crate::git::parse::readings as git;
    pub use crate::invocation::{Given, Invocation};
    pub use crate::npm::npmrc::setting as npmrc;
    pub use crate::npm::npx::as_npm_exec as npx;
    pub use crate::npm::parse::{options_and_operands as nopt, parse as npm};

    pub mod porcelain {
        pub use crate::git::porcelain::{change, config, quote, unquote};
    }

    pub fn graphql_mutations(document: &str) -> Option<Vec<String>> {
        let found = crate::gh::api::graphql::mutations(document, &[]).ok()?;
        Some(found.into_iter().map(|mutation| mutation.name).collect())
    }

    pub fn gh_alias(text: &str, args: &[std::ffi::OsString]) -> Option<Vec<std::ffi::OsString>> {
        crate::gh::alias::substitute(text, args).ok()?
    }
}
