//! The commands that run on the user's machine, the supervisor of each sandbox, and what keeps the machine safe from one.

pub(crate) mod approved;
pub(crate) mod attach;
pub(crate) mod checkpoints;
mod choice;
pub(crate) mod client;
mod clone;
mod control;
mod errand;
mod folder;
mod grants;
mod guard;
mod home;
pub(crate) mod hosts;
pub(crate) mod init;
mod keys;
pub(crate) mod list;
pub(crate) mod manage;
mod periodic;
pub(crate) mod prune;
mod record;
pub(crate) mod review;
pub(crate) mod run;
mod runs;
pub(crate) mod screen;
pub(crate) mod sidecar;
pub(crate) mod supervisor;
mod table;
mod terminal;
pub(crate) mod undo;

pub use self::choice::back_ends;
pub use self::folder::recover;
