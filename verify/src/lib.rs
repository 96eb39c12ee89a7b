//! The escape suite, its fixtures and its loopback mocks.
