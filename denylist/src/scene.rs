//! The states that rules' examples are told in.

use crate::Example;

/// A state of the example repository, which starts as a clean clone of `origin` on the branch
/// `feature`, tracking `README.md` and `src/app.txt`.
#[derive(Clone, Copy, Debug)]
pub struct Scene {
    /// For the rule reference; empty where the state does not matter.
    pub says: &'static str,
    /// Shell text that brings the state about.
    pub setup: &'static str,
}

impl Scene {
    pub(crate) const fn run(self, command: &'static str) -> Example {
        Example {
            command,
            scene: self,
        }
    }
}

/// An example that holds in any state.
pub(crate) const fn run(command: &'static str) -> Example {
    Scene {
        says: "",
        setup: "",
    }
    .run(command)
}
