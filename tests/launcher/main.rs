//! `run` and `init` against a real podman, the docker client talking to it, real Docker daemons and a real cluster.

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
            #[ignore = "needs root and .ci/engines"]
            fn slow_docker_client() {
                super::$test(Engine::Docker);
            }

            #[test]
            #[ignore = "needs root and .ci/engines"]
            fn slow_dockerd_26() {
                super::$test(Engine::Dockerd("docker-26"));
            }

            #[test]
            #[ignore = "needs root and .ci/engines"]
            fn slow_dockerd_20() {
                super::$test(Engine::Dockerd("docker-20"));
            }
        }
    )+};
}

mod approvals;
mod checkpoints;
mod cluster;
#[path = "../common/mod.rs"]
mod common;
mod compose;
mod daemon;
mod egress;
mod everyday;
mod failures;
mod foreground;
mod hardening;
mod host_safety;
mod hosts;
mod kept;
mod kubernetes;
mod project;
mod rootless;
mod secrets;
mod servers;
mod settings;
