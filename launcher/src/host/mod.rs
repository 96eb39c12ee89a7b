//! The commands that run on the user's machine, the supervisor of each sandbox, and what keeps the machine safe from one.

pub(crate) mod checkpoints;
mod choice;
pub(crate) mod client;
mod clone;
mod control;
mod folder;
mod grants;
mod guard;
mod home;
pub(crate) mod hosts;
pub(crate) mod init;
mod keys;
pub(crate) mod manage;
mod periodic;
mod record;
mod report;
pub(crate) mod run;
mod runs;
pub(crate) mod supervisor;
mod terminal;

pub use self::choice::back_ends;
pub use self::folder::recover;
