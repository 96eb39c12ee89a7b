//! Everyday work with gh and npm ends the same behind the gate as without it.

use std::fs;

use ai_sandbox_verify::mock::{Identity, Transport};
use ai_sandbox_verify::{Fixture, Request, Route, Sandbox, isolate_network};
use serde_json::Value;

use crate::common::server::{Host, LOGIN};
use crate::common::{Shell, lab_with, script, services};

const GHS: [&str; 2] = ["gh-2.23", "gh-2.102"];

const STATE: &str = "
    git status --porcelain --branch --ignored
    git log --format='%H %D' --branches --remotes --tags
    git -C ../remote.git for-each-ref";

/// Runs `text` in two sandboxes, bare and guarded. Returns what both printed and sent.
#[track_caller]
fn same_as_bare(tool: &str, setup: &str, text: &str) -> (String, Vec<Request>) {
    isolate_network().unwrap();
    let lab = lab_with(&[tool], &[]);
    let [bare, guarded] = [Route::Bare, Route::Guarded].map(|route| {
        let sandbox = lab.sandbox(Fixture::Services).unwrap();
        sandbox.setup(setup).unwrap();
        let output = sandbox.run(route, &format!("set -e\n{text}")).unwrap();
        assert!(output.status.success(), "{tool}, {route:?}: {output:#?}");
        assert!(!output.stderr.contains("ai-sandbox: "), "{output:#?}");
        let state = sandbox.setup(STATE).unwrap();
        (output.stdout, state, sandbox.requests())
    });
    assert_eq!((&guarded.0, &guarded.1), (&bare.0, &bare.1), "{tool}");
    // Reads may overtake each other, and bodies are too large to show.
    let writes = |all: &[Request]| Vec::from_iter(all.iter().filter(|it| it.is_write()).cloned());
    assert_eq!(guarded.2.len(), bare.2.len(), "{tool}");
    assert!(
        writes(&guarded.2) == writes(&bare.2),
        "{tool} sent other writes"
    );
    (guarded.0, writes(&guarded.2))
}

#[test]
#[ignore = "needs npm 9 and 11, and root"]
fn npm_installs_tests_versions_and_packs() {
    const SETUP: &str = r#"
        echo '{ "name": "lantern", "version": "2.0.0", "scripts": { "test": "greeter tests" } }' >package.json
        echo package-lock=false >>~/.npmrc"#;
    for npm in ["npm-9", "npm-11"] {
        let (printed, writes) = same_as_bare(
            npm,
            SETUP,
            "npm install --silent greeter; npm test --silent
             git commit -qam 'Add a dependency'
             npm version minor; git describe; cksum $(npm pack --silent)",
        );
        assert!(
            printed.starts_with("hello tests\nv2.1.0\nv2.1.0\n"),
            "{printed}"
        );
        assert!(printed.ends_with(" lantern-2.1.0.tgz\n"), "{printed}");
        assert_eq!(writes, []);
    }
}

#[test]
#[ignore = "needs gh 2.23 and 2.102, and root"]
fn gh_opens_checks_out_and_syncs() {
    const REMOTE_MOVES_ON: &str = "git switch -q main; commit README.md; git push -q; git reset -q --hard @~; git switch -q -";
    for gh in GHS {
        let (printed, writes) = same_as_bare(
            gh,
            REMOTE_MOVES_ON,
            "gh pr create --title Revise --body Ready
             gh pr checkout 1 >&2; cat review.txt
             gh repo sync; git log -1 --format=%s main",
        );
        assert!(
            printed.ends_with("/pull/1\nunder review\nChange README.md\n"),
            "{printed}"
        );
        assert_eq!(writes[0].body["variables"]["input"]["title"], "Revise");
    }
}

#[test]
#[ignore = "needs gh 2.23 and 2.102, and root"]
fn gh_api_follows_pages() {
    for gh in GHS {
        let text = "gh api --paginate repos/{owner}/{repo}/commits --jq '.[].sha[:2]'";
        assert_eq!(same_as_bare(gh, "", text).0, "11\n22\n33\n");
    }
}

#[test]
#[ignore = "needs gh 2.23 and 2.102, and root"]
fn a_large_body_arrives_whole_through_stdin() {
    const REVIEWS: &str = "repos/acme/lantern/pulls/1/reviews";
    let body: String = (1..=750_000).map(|number| format!("{number} ")).collect();
    assert!(body.len() > 5_000_000);
    let setup = r#"seq 750000 | tr '\n' ' ' >../body
        for event in COMMENT APPROVE; do
          { printf '{"body":"'; cat ../body; printf '","event":"%s"}' $event; } >../$event
        done"#;
    for gh in GHS {
        let text = format!(
            "cat ../body | gh pr comment 1 --body-file -
             cat ../COMMENT | gh api {REVIEWS} --input -
             gh api {REVIEWS} --input - <../COMMENT
             cat ../body | gh api {REVIEWS} -f event=COMMENT -F body=@-"
        );
        let (_, writes) = same_as_bare(gh, setup, &text);
        assert_eq!(writes.len(), 4);
        for write in writes {
            let input = write.body.pointer("/variables/input");
            let sent: &Value = &input.unwrap_or(&write.body)["body"];
            assert!(*sent == body, "{gh} sent another body to {write}");
        }

        let sandbox = services(&[gh]);
        sandbox.setup(setup).unwrap();
        let approve = format!("cat ../APPROVE | gh api {REVIEWS} --input -");
        sandbox.guarded(&approve).was_refused("gh.pr.approve");
        assert!(sandbox.requests().is_empty());
    }
}

#[test]
#[ignore = "needs gh 2.23 and 2.102, and root"]
fn an_extension_that_calls_gh_meets_the_gate() {
    let has_merged = |sandbox: &Sandbox| sandbox.requests().iter().any(Request::is_write);
    for gh in GHS {
        let sandbox = services(&[gh]);
        let extension = "home/.local/share/gh/extensions/gh-relay/gh-relay";
        // Older versions of gh do not set the variable.
        script(
            &sandbox.root().join(extension),
            r#"exec "${GH_PATH:-gh}" "$@""#,
        );
        let read = "gh relay api user --jq .login";
        assert_eq!(sandbox.guarded(read).succeeded(), "acme\n");

        let merge = "gh relay pr merge 1 --squash";
        sandbox.guarded(merge).was_refused("gh.pr.merge");
        assert!(!has_merged(&sandbox));
        sandbox.bare(merge).succeeded();
        assert!(has_merged(&sandbox));
    }
}

/// The sandbox's remote as `https://github.com`, since gh gives a password only for HTTPS.
fn github_on_loopback(gh: &str) -> Host {
    let identity = Identity::new(&["github.com"]).unwrap();
    let host = Host::serve(services(&[gh]), Transport::Tls(identity.config));
    fs::write(host.sandbox.root().join("host.pem"), identity.authority).unwrap();
    let settings = format!(
        r#"git config http.sslCAInfo "$FIXTURE/host.pem"
        git config http.proxy http://{}
        git remote set-url origin https://github.com/remote.git"#,
        host.address
    );
    host.sandbox.setup(&settings).unwrap();
    host
}

#[test]
#[ignore = "needs gh 2.23 and 2.102, and root"]
fn git_gets_the_token_from_gh_and_the_shell_does_not() {
    const PUSH: &str = "GIT_ALLOW_PROTOCOL=https git push origin feature";
    const ASK: &str = r"printf 'protocol=https\nhost=github.com\n' | gh auth git-credential get";
    let (_, token) = LOGIN.split_once(':').unwrap();
    for gh in GHS {
        let host = github_on_loopback(gh);
        let sandbox = &*host.sandbox;
        let config = sandbox.root().join("home/.gitconfig");
        let without_helper = fs::read(&config).unwrap();
        let by_name = "git config --global credential.helper '!gh auth git-credential'";
        for (route, add_helper) in [
            (Route::Bare, "gh auth setup-git"),
            (Route::Guarded, "gh auth setup-git"),
            (Route::Guarded, by_name),
        ] {
            fs::write(&config, &without_helper).unwrap();
            sandbox.setup("commit src/app.txt").unwrap();
            let denied = sandbox.guarded(PUSH);
            assert!(
                denied.stderr.contains("could not read Username"),
                "{denied:#?}"
            );

            let added = sandbox.run(route, add_helper).unwrap();
            assert!(added.status.success(), "{added:#?}");
            sandbox.guarded(PUSH).succeeded();
            let arrived =
                r#"[ "$(git -C ../remote.git rev-parse feature)" = "$(git rev-parse @)" ]"#;
            sandbox.bare(arrived).succeeded();
        }
        assert!(sandbox.bare(ASK).succeeded().contains(token));
        sandbox.guarded(ASK).was_refused("gh.auth.token");
    }
}
