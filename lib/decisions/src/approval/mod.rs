//! Requests for a person's approval, and the grants that answer them.

mod pass;
mod request;
mod store;

use serde::{Deserialize, Serialize};

pub use self::request::{Request, Retry, Source};
pub use self::store::{Decision, GRANT_TIME, Store, Waiting};

/// What becomes of a refused operation. Each variant has the request's id.
#[derive(Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    /// It may run, and the grant is now used.
    Granted(String),
    Waiting(String),
}
