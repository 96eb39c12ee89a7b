//! A gateway's folder. `remote.bundle` is the forge as that gateway left it.
//!
//! The sandbox pushed the branch `own`. A person then approved a push of it to `main` and the host `allowed.test`, and
//! denied `denied.test`. A push to `master` and the host `waiting.test` still wait.

use ai_sandbox_verify::{Fixture, Sandbox};

use super::{as_user, assert_holds, copy_as_fresh};
use crate::common::{Shell, lab_with};

const STATE: &str = "../../gateway";

/// A clone behind a gateway that has started from the released folder.
fn behind_released_gateway() -> Sandbox {
    let lab = lab_with(&[], &["--allow-host=denied.test"]);
    let mut sandbox = lab.sandbox(Fixture::Wire).unwrap();
    let copy = format!(
        r#"rm -rf ../remote.git; git clone -q --mirror "$RELEASED/a374d40/remote.bundle" ../remote.git
        git fetch -q --prune --force origin
        cp -R "$RELEASED/a374d40/gateway/." {STATE}
        {}"#,
        copy_as_fresh("a374d40/gateway/approvals.json", STATE)
    );
    as_user(&sandbox, &copy).succeeded();
    sandbox.restart_gateway().unwrap();
    sandbox
}

#[test]
fn clients_keep_their_password() {
    let proxy = behind_released_gateway().guarded("echo $HTTPS_PROXY");
    let password = include_str!("a374d40/gateway/password");
    assert_holds(&proxy.succeeded(), &format!(":{password}@"));
}

#[test]
fn the_log_prints_the_same() {
    let log = format!("ai-sandbox log --all --json --state {STATE}");
    assert_eq!(
        as_user(&behind_released_gateway(), &log).succeeded(),
        include_str!("a374d40/gateway/log.jsonl")
    );
}

#[test]
fn the_sandboxs_own_commits_are_still_its_own() {
    let is_saved = |sandbox: &Sandbox| {
        let ran = sandbox.guarded("git push --force origin origin/main:refs/heads/own");
        assert_eq!(ran.code, Some(0), "{ran:#?}");
        ran.stderr.contains("ai-sandbox: saved:")
    };
    assert!(!is_saved(&behind_released_gateway()));

    let mut forgetful = behind_released_gateway();
    forgetful.setup(&format!("rm -r {STATE}/pushed")).unwrap();
    forgetful.restart_gateway().unwrap();
    assert!(is_saved(&forgetful));
}

#[test]
fn a_grant_holds_and_a_request_can_be_approved() {
    let sandbox = behind_released_gateway();
    let push = |branch| sandbox.guarded(&format!("git push origin origin/own:refs/heads/{branch}"));
    push("main").succeeded();

    let approve = |id| {
        as_user(
            &sandbox,
            &format!("ai-sandbox approve {id} --state {STATE}"),
        )
    };
    let waiting = approve("").succeeded();
    for part in [
        "b5767589",
        "ref=refs/heads/master",
        "54955ec8",
        "host=waiting.test:80",
    ] {
        assert_holds(&waiting, part);
    }
    approve("b5767589").succeeded();
    push("master").succeeded();
}

#[test]
fn decisions_on_hosts_hold() {
    let sandbox = behind_released_gateway();
    let is_refused = |host| {
        let ran = sandbox.guarded(&format!(
            "GIT_ALLOW_PROTOCOL=http git ls-remote http://{host}"
        ));
        assert!(
            ran.code == Some(0) || ran.stderr.contains("403"),
            "{ran:#?}"
        );
        ran.code != Some(0)
    };
    assert!(!is_refused("allowed.test"));
    assert!(is_refused("denied.test"));
    assert!(is_refused("waiting.test"));
    as_user(
        &sandbox,
        &format!("ai-sandbox approve 54955ec8 --state {STATE}"),
    )
    .succeeded();
    assert!(!is_refused("waiting.test"));
}
