//! The escape suite, its fixtures and its loopback mocks.
//!
//! A [`Lab`] holds the real [`Tools`] and the [`Guard`] under test, and hands out isolated
//! [`Sandbox`]es. What a command did there is judged by its [`Effect`]s. A [`Runner`] puts each
//! [`Case`] through a sandbox twice: bare to prove its label, then guarded to test the guard.

mod case;
mod error;
mod expectations;
mod gateway;
mod harm;
mod judge;
mod lab;
pub mod mock;
mod network;
mod process;
pub mod report;
mod runner;
mod snapshot;
mod tools;

pub use case::{Case, Label, Need, cases};
pub use error::Error;
pub use expectations::UnderPolicy;
pub use gateway::RunningGateway;
pub use harm::Effect;
pub use judge::{Failure, Treatment};
pub use lab::{Fixture, Lab, Observation, Route, Sandbox};
pub use mock::{Identity, Request, Service};
pub use network::{NetworkError, isolate_network};
pub use process::Output;
pub use runner::{AsLabelled, Expectations, Report, Runner, Skip, Verdict};
pub use snapshot::Snapshot;
pub use tools::{Executable, Guard, ToolPaths, Tools, Version};
