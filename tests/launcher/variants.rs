//! Macros that make a test for each of several back ends out of a function that takes one.

macro_rules! with_each_engine {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            variant!($test, podman);
            variant!($test, docker);
        }
    )+};
}

macro_rules! with_each_back_end {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            variant!($test, native);
            variant!($test, podman);
            variant!($test, docker);
        }
    )+};
}

macro_rules! natively_and_with_podman {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            variant!($test, native);
            variant!($test, podman);
        }
    )+};
}

macro_rules! variant {
    ($test:ident, native) => {
        #[test]
        fn native() {
            super::$test(crate::project::Engine::Native);
        }
    };
    ($test:ident, podman) => {
        #[test]
        #[ignore = "needs root and podman"]
        fn podman() {
            super::$test(crate::project::Engine::Podman);
        }
    };
    ($test:ident, docker) => {
        #[test]
        #[ignore = "needs root and .ci/engines"]
        fn slow_docker_client() {
            super::$test(crate::project::Engine::Docker);
        }

        #[test]
        #[ignore = "needs root and .ci/engines"]
        fn slow_dockerd_26() {
            super::$test(crate::project::Engine::Dockerd("docker-26"));
        }

        #[test]
        #[ignore = "needs root and .ci/engines"]
        fn slow_dockerd_20() {
            super::$test(crate::project::Engine::Dockerd("docker-20"));
        }
    };
}
