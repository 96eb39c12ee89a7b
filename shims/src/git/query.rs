//! Finds the real git that a shim puts its queries to.

use std::sync::{Arc, Once};

use ai_sandbox_git::repo::FindGit;
use ai_sandbox_git::{Git, GitError};
use signal_hook::consts::{SIGCHLD, SIGXFSZ};

use crate::gate::Shim;

impl FindGit for Shim {
    fn find_git(&self) -> Result<Git, GitError> {
        // If the caller ignores SIGCHLD, no exit status can be had, and under `ulimit -f` a write would
        // kill this process. Any handler ends both, and exec drops it.
        static HANDLERS: Once = Once::new();
        HANDLERS.call_once(|| {
            for signal in [SIGCHLD, SIGXFSZ] {
                _ = signal_hook::flag::register(signal, Arc::default());
            }
        });
        match self.core_git() {
            Ok(git) => Ok(Git::new(git).variables([("GIT_EXEC_PATH", self.slot())])),
            Err(error) => Err(GitError::NotLocated(error.into())),
        }
    }
}
