//! The time, from a clock that a test can set, so that no test has to wait for it.
//!
//! Only a build with debug assertions reads the two variables. A release always tells the real time.

use std::env;
use std::time::{Duration, SystemTime};

/// The variable with the number of seconds by which the clock is ahead.
pub const AHEAD: &str = "AI_SANDBOX_TEST_CLOCK_AHEAD";
/// The variable with the factor by which a pause is shortened.
pub const SPEED: &str = "AI_SANDBOX_TEST_CLOCK_SPEED";

/// The time since the start of 1970.
pub fn now() -> Duration {
    let real = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    real + Duration::from_secs(setting(AHEAD).unwrap_or(0).into())
}

/// How long to really wait for `time` to pass.
pub fn pause(time: Duration) -> Duration {
    time / setting(SPEED).unwrap_or(1).max(1)
}

fn setting(variable: &str) -> Option<u32> {
    if !cfg!(debug_assertions) {
        return None;
    }
    env::var(variable).ok()?.parse().ok()
}
