//! Enforcing a verdict: its words, the log, and approvals.

pub mod approval;
pub mod channel;
mod enforce;
mod finding;
pub mod log;
pub mod places;
mod repositories;
pub mod rules;
pub mod targets;

pub use enforce::{Layer, NotSaved, Saved, Stop, enforce};
pub use finding::{Finding, Note, Offer, Report, describe_exception};
pub use repositories::unlisted;

/// Today's date in UTC, on which an exception has to hold.
pub fn today() -> jiff::civil::Date {
    jiff::tz::Offset::UTC
        .to_datetime(jiff::Timestamp::now())
        .date()
}
