//! `run` and `init` against a real podman, and against the docker client talking to it.

#![allow(clippy::unwrap_used)]

/// Makes a test for each engine out of a function that takes one.
macro_rules! with_each_engine {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::project::Engine;

            #[test]
            #[ignore = "needs root and podman"]
            fn podman() {
                super::$test(Engine::Podman);
            }

            #[test]
            #[ignore = "needs root, podman and the docker client"]
            fn docker() {
                super::$test(Engine::Docker);
            }
        }
    )+};
}

mod approvals;
#[path = "../common/mod.rs"]
mod common;
mod compose;
mod egress;
mod failures;
mod foreground;
mod hardening;
mod hosts;
mod project;
mod secrets;
mod servers;
