//! The denylist agrees with the real tools, and with GitHub's descriptions of its API.

#![allow(clippy::unwrap_used)]

mod github;
mod grammars;

use std::path::PathBuf;

/// The folder in which `.ci/install-tools` puts what it provides.
fn tools_folder() -> PathBuf {
    let named = std::env::var_os("AI_SANDBOX_TEST_TOOLS");
    named.unwrap_or("/var/tmp/ai-sandbox-tools".into()).into()
}
