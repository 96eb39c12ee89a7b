//! What the shims and the gateway tell people: a verdict in words, and the log.

mod finding;
pub mod log;
mod repositories;

pub use finding::{Finding, Note, Report};
pub use repositories::unlisted;
