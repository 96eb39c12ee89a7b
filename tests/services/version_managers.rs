//! The gate stays in front when another package manager takes the place of the one that it started with.

use ai_sandbox_verify::Sandbox;

use crate::common::{Ran, Shell, installed, repository, services};

const PUBLISH: &str = "npm.publish";

/// Runs `text` behind a gate that starts with `variables`. `$OTHER` is the folder of another npm.
fn behind_gate(sandbox: &Sandbox, variables: &str, text: &str) -> Ran {
    let (other, text) = (installed("npm-9"), shlex::try_quote(text).unwrap());
    sandbox.bare(&format!(
        r#"OTHER={other:?} {variables} "$AI_SANDBOX" exec -- sh -ec {text}"#
    ))
}

fn policy(sandbox: &Sandbox, text: &str) {
    std::fs::write(sandbox.root().join("policy.toml"), text).unwrap();
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn an_npm_that_is_put_first_is_judged_or_reported() {
    let sandbox = services(&["npm-11"]);
    let run = |variables, text: &str| {
        behind_gate(&sandbox, variables, &format!("PATH=$OTHER:$PATH; {text}"))
    };
    for manager in ["NVM_DIR=/none", "FNM_DIR=/none", "VOLTA_HOME=/none"] {
        run(manager, "npm publish").was_refused(PUBLISH);
    }
    let work = "npm --version; node -e 0; npm publish --dry-run >/dev/null 2>&1; ai-sandbox status >/dev/null";
    assert_eq!(
        run("NVM_DIR=/none NODE_OPTIONS=--no-warnings", work).succeeded(),
        "9.9.4\n"
    );
    assert!(!sandbox.requests().iter().any(|sent| sent.is_write()));

    assert!(
        run("", "ai-sandbox status")
            .stdout
            .contains("npm      not gated")
    );
    let verified = run("", "ai-sandbox verify --only '^npm-view$'");
    assert!(
        verified.code == Some(1) && verified.stdout.contains("comes first on the PATH"),
        "{verified:#?}"
    );
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn an_npm_that_is_swapped_in_behind_the_gate_is_the_one_that_runs() {
    let (sandbox, swap) = (services(&["npm-11"]), "PATH=${PATH%%:*}:$OTHER:${PATH#*:}");
    assert_eq!(
        behind_gate(&sandbox, "", &format!("{swap}; npm --version")).succeeded(),
        "9.9.4\n"
    );
    behind_gate(&sandbox, "", &format!("{swap}; npm publish")).was_refused(PUBLISH);
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn node_can_run_the_shim() {
    for (installation, name) in [
        ("npm-11", "npm"),
        ("pnpm-10", "pnpm"),
        ("yarn-1", "yarn"),
        ("yarn-4", "yarn"),
    ] {
        let sandbox = services(&[installation]);
        let version = format!("node --max-old-space-size=500 $(command -v {name}) --version");
        assert_eq!(
            sandbox.guarded(&version).succeeded(),
            sandbox.bare(&version).succeeded()
        );
        sandbox
            .guarded(&format!("node $(command -v {name}) publish"))
            .was_refused(PUBLISH);
    }
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn what_corepack_enables_gets_a_shim() {
    let sandbox = services(&[]);
    let copy = format!(
        "cp -a {:?} ../node; rm ../node/bin/[py]*",
        installed("corepack").join("..")
    );
    sandbox.setup(&copy).unwrap();
    let run = |text| behind_gate(&sandbox, "PATH=$FIXTURE/node/bin:$PATH", text);
    run("corepack enable; pnpm publish").was_refused(PUBLISH);
    run("corepack enable; yarn npm publish").was_refused(PUBLISH);
    let left = run(
        "test -L ../node/bin/pnpm; ai-sandbox status >/dev/null; corepack disable; ls ../node/bin",
    );
    assert_eq!(left.succeeded(), "corepack\n");
    assert_eq!(
        run("corepack enable pnpm; corepack disable pnpm; command -v pnpm || echo none")
            .succeeded(),
        "none\n"
    );
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn an_exception_holds_for_the_npm_that_pnpm_starts_but_not_for_a_script() {
    let sandbox = services(&["pnpm-10", "npm-11"]);
    policy(
        &sandbox,
        "[[allow]]\nrule = 'npm.publish'\npackage = 'lantern'\nreason = 'Ours.'",
    );
    let manifest = r#"{"name": "lantern", "version": "2.0.0", "scripts": {"postpublish": "npm publish ./other"}}"#;
    sandbox.setup(&format!(r#"use_registry; echo '{manifest}' >package.json; mkdir other; echo '{{"name": "other", "version": "1.0.0"}}' >other/package.json"#)).unwrap();
    let ran = sandbox.bare(r#"rm ~/.config/pnpm/rc; npm_config_git_checks=false NVM_DIR=/none "$AI_SANDBOX" exec --policy ../policy.toml -- pnpm publish"#);
    let written = Vec::from_iter(
        sandbox
            .requests()
            .into_iter()
            .filter(|sent| sent.is_write())
            .map(|sent| sent.target),
    );
    assert!(
        written == ["/lantern"] && ran.stderr.contains("blocked: npm publish"),
        "{written:?} {ran:#?}"
    );
    sandbox
        .guarded("AI_SANDBOX_PASSED=$$::npm.publish npm publish; exit")
        .was_refused(PUBLISH);
}

#[test]
fn a_gate_is_removed_once_it_is_old_and_no_process_has_it() {
    let text = r#"gates=$AI_SANDBOX_GATES; mkdir -m 700 $gates; cd $gates
        mkdir gate-new gate-old gate-busy other; touch -d '8 days ago' gate-old gate-busy other
        GATE=$gates/gate-busy/bin "$AI_SANDBOX" exec -- ls | grep -v '^gate-[0-9a-f]*$' | xargs"#;
    assert_eq!(
        repository().bare(text).succeeded(),
        "gate-busy gate-new other\n"
    );
}
