//! What passes between the gate and people: a verdict in words, the log, and approvals.

pub mod approval;
pub mod channel;
mod finding;
pub mod log;
pub mod places;
mod repositories;
pub mod targets;

pub use finding::{Finding, Note, Report, describe_exception};
pub use repositories::unlisted;

/// Today's date in UTC, on which an exception has to hold.
pub fn today() -> jiff::civil::Date {
    jiff::tz::Offset::UTC
        .to_datetime(jiff::Timestamp::now())
        .date()
}
