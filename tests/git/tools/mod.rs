//! Tools that run destructive-looking git, or ask it for credentials, in their normal work.

mod drivers;
mod hook_runners;
mod http;
mod replayed;

use ai_sandbox_verify::{Fixture, Lab, Sandbox};

use crate::common::{Ran, Shell};

/// What a user could tell two clones apart by, leaving out saved work.
const STATE: &str = "
    git status --porcelain --branch --ignored
    git diff --cached; git diff
    git log --format='%T %s' --branches --remotes --tags
    git stash list --format=%gs
    git config core.hooksPath || true";

/// Runs `text` after `setup` in two sandboxes, bare and guarded, which have to end up alike.
/// Returns the guarded one.
#[track_caller]
fn same_as_bare(lab: &Lab, setup: &str, text: &str) -> (Sandbox, Ran) {
    let [bare, guarded] = [(); 2].map(|()| prepared(lab, setup));
    let (expected, ran) = (bare.bare(text), guarded.guarded(text));
    assert_not_stopped(&ran);
    assert_eq!(ran.code, expected.code, "{text}: {ran:#?} {expected:#?}");
    assert_eq!(
        guarded.bare(STATE).succeeded(),
        bare.bare(STATE).succeeded(),
        "{text}: {ran:#?}"
    );
    (guarded, ran)
}

#[track_caller]
fn prepared(lab: &Lab, setup: &str) -> Sandbox {
    let sandbox = lab.sandbox(Fixture::Git).unwrap();
    sandbox.setup(setup).unwrap();
    sandbox
}

/// A tool may carry on after a refusal, and pass it on through either stream.
#[track_caller]
fn assert_not_stopped(ran: &Ran) {
    for sign in ["ai-sandbox: blocked", "ai-sandbox: error"] {
        assert!(
            !ran.stdout.contains(sign) && !ran.stderr.contains(sign),
            "{ran:#?}"
        );
    }
}

#[track_caller]
fn read(sandbox: &Sandbox, file: &str) -> String {
    std::fs::read_to_string(sandbox.work().join(file)).unwrap()
}
