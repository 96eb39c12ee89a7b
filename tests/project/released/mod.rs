//! What earlier releases stored still opens, and means the same.
//!
//! Each folder here is named after a release's commit, and holds files that its binary wrote or accepted. They are never
//! regenerated. What no file can stand for, such as a volume, is tested in `programs` with the release's own binary.

mod gateway;
mod policy;
mod programs;
mod project;
mod saves;

use ai_sandbox_verify::Sandbox;

use crate::common::{Ran, Shell, assert_holds};

/// Runs shell text as the user, outside the gate, and stops at the first command that fails.
///
/// `ai-sandbox` is on the PATH, and `$RELEASED` is this folder.
fn as_user(sandbox: &Sandbox, text: &str) -> Ran {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/project/released");
    sandbox.bare(&format!(
        "set -e; RELEASED={folder:?}; PATH=${{AI_SANDBOX%/*}}:$PATH\n{text}"
    ))
}

/// Shell text that copies an `approvals.json` as if it had just been written, since requests and grants expire.
fn copy_as_fresh(file: &str, folder: &str) -> String {
    format!(
        r#"mkdir -p {folder}
        sed "s/\"time\":[0-9]*/\"time\":$(date +%s)/g" "$RELEASED/{file}" >{folder}/approvals.json"#
    )
}
