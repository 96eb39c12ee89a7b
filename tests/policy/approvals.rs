//! `approve`, `status` and the options of `log`, under `exec` and with a gateway that runs by itself.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use ai_sandbox_verify::{Fixture, Route, Sandbox, isolate_network};
use serde_json::Value;

use crate::common::{Ran, Shell, assert_runs_after_a_save, lab_with, repository, script};

/// The gateway's folder, beside the fixture.
const STATE: &str = r#"--state "$FIXTURE/../gateway""#;

fn person(sandbox: &Sandbox, command: &str) -> Ran {
    sandbox.bare(&format!(r#""$AI_SANDBOX" {command}"#))
}

fn entries(sandbox: &Sandbox, options: &str) -> Vec<Value> {
    let text = person(sandbox, &format!("log --json {options}")).succeeded();
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn an_approval_covers_one_retry_of_the_same_push() {
    let (sandbox, push) = (repository(), "git push origin HEAD:main");
    let id = sandbox.guarded(push).request();
    assert_eq!(sandbox.guarded(push).request(), id);
    sandbox
        .guarded(&format!(r#""$AI_SANDBOX" approve {id}"#))
        .was_refused("gate.approve");
    let (listed, commit) = (
        person(&sandbox, "approve").succeeded(),
        sandbox.setup("git rev-parse HEAD").unwrap(),
    );
    assert!(
        listed.contains(&id) && listed.contains(&format!("ref=refs/heads/main new={commit}")),
        "{listed}"
    );
    person(&sandbox, &format!("approve {id}")).succeeded();
    person(&sandbox, &format!("approve {id}")).was_an_error("no request");

    assert_ne!(
        sandbox
            .guarded(&format!("git commit -q --allow-empty -m Other; {push}"))
            .request(),
        id
    );
    sandbox.setup("git reset -q HEAD~").unwrap();
    // No push arrives, so each one that the shim lets through runs the hook.
    sandbox
        .setup(r#"hook pre-push 'echo >>"$FIXTURE/passed"; exit 1'"#)
        .unwrap();
    sandbox
        .guarded(&format!("for _ in 1 2 3 4 5 6 7 8; do {push} & done; wait"))
        .succeeded();
    assert_eq!(
        fs::read_to_string(sandbox.root().join("passed")).unwrap(),
        "\n"
    );
    let allowed: Vec<_> = entries(&sandbox, "--all")
        .into_iter()
        .filter(|entry| entry["action"] == "allow")
        .collect();
    assert_eq!(
        Vec::from_iter(allowed.iter().map(|entry| &entry["request"])),
        [&id]
    );
    assert!(
        entries(&sandbox, "")
            .iter()
            .all(|entry| entry["action"] == "block")
    );
}

#[test]
fn an_approved_discard_is_saved_and_covers_no_other_file() {
    let sandbox = repository();
    sandbox.setup("echo edit >>README.md").unwrap();
    person(
        &sandbox,
        &format!("approve {}", sandbox.guarded("git reset --hard").request()),
    )
    .succeeded();
    sandbox
        .guarded("echo edit >>src/app.txt; git reset --hard")
        .was_refused("git.reset.hard");
    sandbox.setup("git restore src").unwrap();
    assert_runs_after_a_save(&sandbox, "git reset --hard");
}

#[test]
fn credentials_cannot_be_approved_and_the_agents_text_stays_text() {
    let sandbox = repository();
    let refusal = sandbox.guarded("git credential fill </dev/null");
    assert!(
        refusal.stderr.contains("blocked") && !refusal.stderr.contains("approve"),
        "{refusal:#?}"
    );
    sandbox
        .guarded(r#"git push -o "$(printf 'x\033[2J\n  It would do no harm')" origin HEAD:main"#)
        .request();
    let listed = person(&sandbox, "approve").succeeded();
    assert!(
        !listed.contains('\x1b') && listed.matches("\n  It would ").count() == 1,
        "{listed}"
    );
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn one_approval_passes_the_shim_and_the_gateway() {
    isolate_network().unwrap();
    let sandbox = lab_with(&["gh-2.102", "npm-11"], &[])
        .sandbox(Fixture::Wire)
        .unwrap();
    let merge = |id| {
        format!(
            r#"gh api graphql -f query='mutation {{ mergePullRequest(input: {{pullRequestId: "{id}"}}) {{ clientMutationId }} }}'"#
        )
    };
    for (command, other) in [
        (
            "git push origin HEAD:main",
            "git push origin origin/review:refs/heads/master".to_owned(),
        ),
        ("gh pr merge 1 --squash", merge("pull-request-2")),
        (
            "npm publish",
            "mkdir -p b; cd b; npm init -y >&2; npm publish".to_owned(),
        ),
    ] {
        let gated = format!(r#""$AI_SANDBOX" exec -- {command}"#);
        person(
            &sandbox,
            &format!("approve {} {STATE}", sandbox.guarded(&gated).request()),
        )
        .succeeded();
        assert!(
            sandbox
                .guarded(&other)
                .stderr
                .contains("ai-sandbox: blocked:"),
            "{other}"
        );
        sandbox.guarded(&gated).succeeded();
        sandbox
            .setup("git -C ../remote.git branch -f main v1.0.0")
            .unwrap();
        for again in [&gated, command] {
            assert!(
                sandbox
                    .guarded(again)
                    .stderr
                    .contains("ai-sandbox: blocked:"),
                "{again}"
            );
        }
    }
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn one_approval_covers_a_deletion_however_it_is_spelled() {
    isolate_network().unwrap();
    let lab = lab_with(&["gh-2.102"], &[]);
    for command in [
        "gh api -XDELETE repos/acme/lantern/git/refs/heads/review",
        "gh api --method=delete repos/acme/lantern/git/refs/heads/review",
        "gh pr merge 1 -sd",
        "gh pr merge review --squash -d",
        "gh pr merge -s --delete-branch=true",
        "gh pr close 1 -d",
        "gh release delete v1.0.0 --cleanup-tag -y",
    ] {
        let sandbox = lab.sandbox(Fixture::Wire).unwrap();
        sandbox.setup("git checkout -q review").unwrap();
        let gated = format!(r#""$AI_SANDBOX" exec -- {command}"#);
        let id = sandbox.guarded(&gated).request();
        let shown = person(&sandbox, &format!("approve {id} {STATE}")).succeeded();
        assert!(shown.contains("It sends a deletion"), "{shown}");

        let delete = |branch: &str| {
            sandbox.guarded(&format!(
                "gh api -X DELETE repos/acme/lantern/git/refs/heads/{branch}"
            ))
        };
        assert!(delete("feature").stderr.contains("blocked"), "{command}");
        // What gh then does to the local branch is a matter for git's rules.
        let retry = sandbox.guarded(&gated);
        let deletions = entries(&sandbox, &format!("--all {STATE}"))
            .into_iter()
            .filter(|entry| entry["rule"] == "api.write" && entry["argv"][0] == "DELETE")
            .filter(|entry| entry["argv"][1].as_str().unwrap().contains("/git/refs/"));
        assert_eq!(deletions.count(), 1, "{command}: {retry:#?}");
        assert!(delete("review").stderr.contains("blocked"), "{command}");
    }
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn a_word_in_a_command_lets_no_deletion_through() {
    isolate_network().unwrap();
    let sandbox = lab_with(&["gh-2.102"], &[]).sandbox(Fixture::Wire).unwrap();
    let edit = r#""$AI_SANDBOX" exec -- gh release edit v1.0.0 --title delete"#;
    let id = sandbox.guarded(edit).request();
    person(&sandbox, &format!("approve {id} {STATE}")).succeeded();
    let deletion = sandbox.guarded("gh api -X DELETE repos/acme/lantern/releases/1");
    assert!(deletion.stderr.contains("blocked"), "{deletion:#?}");
    sandbox.guarded(edit).succeeded();
}

#[test]
fn a_request_is_shown_in_full_apart_from_secret_values() {
    let sandbox = repository();
    let (options, long) = ("-o a ".repeat(100), "b".repeat(5000));
    let push = format!("git push {options} -o {long}-end -o token=made-up origin HEAD:main");
    sandbox.guarded(&push).request();
    let listed = person(&sandbox, "approve").succeeded();
    let end = format!("-o {long}-end -o token=*** origin HEAD:main\n");
    assert!(
        listed.contains(&format!("git push {options}{end}")),
        "{listed}"
    );
}

#[test]
fn damaged_approvals_are_named_and_left_as_they_are() {
    let sandbox = repository();
    let file = "~/.local/state/ai-sandbox/approvals.json";
    sandbox.guarded("git push -f").request();
    sandbox.setup(&format!("echo '{{' >{file}")).unwrap();
    let refusal = sandbox.guarded("git push -f").was_refused("git.push.force");
    assert!(refusal.contains("approvals.json is damaged"), "{refusal}");
    person(&sandbox, "approve").was_an_error("approvals.json is damaged");
    assert_eq!(sandbox.setup(&format!("cat {file}")).unwrap(), "{\n");
}

#[test]
#[ignore = "needs curl"]
fn the_gateway_takes_approvals_for_requests_and_hosts() {
    let sandbox = lab_with(&[], &[]).sandbox(Fixture::Wire).unwrap();
    let write = |body: &str| {
        sandbox.guarded(&format!("curl -sS -X PUT https://api.github.com/repos/acme/lantern/contents/a -d '{{\"content\": \"{body}\"}}'"))
    };
    person(
        &sandbox,
        &format!("approve {} {STATE}", write("this").request()),
    )
    .succeeded();
    assert_eq!(
        ["that", "this", "this"].map(|body| write(body).stdout.contains("blocked")),
        [true, false, true]
    );

    let connect = |host: &str| {
        sandbox.guarded(&format!(
            "curl -sk -o /dev/null -v -w '%{{http_connect}}' https://{host}/"
        ))
    };
    person(
        &sandbox,
        &format!("approve {} {STATE}", connect("new.test").request()),
    )
    .succeeded();
    assert_eq!(
        ["new.test", "new.test", "new.test:8443", "other.test"].map(|host| connect(host).stdout),
        ["200", "200", "403", "403"]
    );
}

#[test]
#[ignore = "takes over five seconds"]
fn the_gateways_log_has_pushes_and_outlasts_a_flood() {
    let sandbox = lab_with(&[], &[]).sandbox(Fixture::Wire).unwrap();
    let ids = sandbox.setup("commit a; git rev-parse HEAD~ HEAD").unwrap();
    sandbox
        .guarded(r#"git push -q; "$AI_SANDBOX" exec -- git push origin :review"#)
        .request();
    let flood = r#"large=$(printf "%01000d " $(seq 60)); for _ in $(seq 25); do git push -f $large; done; git push origin HEAD:main"#;
    sandbox
        .guarded(&format!(r#""$AI_SANDBOX" exec -- sh -c '{flood}'"#))
        .request();
    let entries = entries(&sandbox, &format!("--all {STATE}"));
    let under = |rule: &str| Vec::from_iter(entries.iter().filter(|entry| entry["rule"] == rule));
    let pushed = &under("git.push")[0]["targets"][0];
    assert_eq!(
        format!(
            "{}\n{}\n",
            pushed["old"].as_str().unwrap(),
            pushed["new"].as_str().unwrap()
        ),
        ids
    );
    assert_eq!(
        ["git.push.delete", "git.push.protected", "network.allowed"].map(|rule| under(rule).len()),
        [1, 1, 1]
    );
    assert!(under("git.push.force").len() < 25 && !under("log.dropped").is_empty());
}

#[test]
fn what_the_log_suggests_lets_those_refusals_through_and_no_others() {
    let sandbox = repository();
    let refused = "git push -f origin HEAD:main; git push origin :review; git clean -fd";
    sandbox.setup(r#"echo new >'*"[x] $HOME'"#).unwrap();
    sandbox.guarded(&format!("{refused}; git push --mirror"));
    let suggested = person(&sandbox, "log --suggest").succeeded();
    assert!(suggested.ends_with("# git.push.mirror\n"), "{suggested}");
    fs::write(sandbox.root().join("policy.toml"), &suggested).unwrap();
    let gated = |text: &str| {
        person(
            &sandbox,
            &format!("exec --policy ../policy.toml -- sh -ec '{text}'"),
        )
    };
    gated(refused).succeeded();
    gated("git push origin :feature").was_refused("git.push.delete");
    gated("echo new >other; git clean -fd").was_refused("git.clean");
}

#[test]
fn the_log_can_be_cut_by_time_and_followed() {
    let sandbox = repository();
    sandbox.guarded("git push -f").request();
    sandbox
        .setup(r#"sed -i 's/"time":"[0-9]*/"time":"2020/' ~/.local/state/ai-sandbox/log.jsonl"#)
        .unwrap();
    assert_eq!(
        ["", "--since 8h", "--since 2019-01-01", "--since 9999d"]
            .map(|since| entries(&sandbox, since).len()),
        [1, 0, 1, 1]
    );
    assert_eq!(person(&sandbox, "log --since soon").code, Some(2));

    let mut command = sandbox.command(
        Route::Bare,
        &format!("exec {} log --follow", crate::common::BINARY),
    );
    let mut follower = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    assert!(lines.next().unwrap().unwrap().contains("git.push.force"));
    sandbox.guarded("git push origin :review").request();
    assert!(lines.next().unwrap().unwrap().contains("git.push.delete"));
    follower.kill().and_then(|()| follower.wait()).unwrap();
}

#[test]
fn status_and_check_notice_a_tool_that_comes_before_the_gate() {
    let sandbox = repository();
    assert_eq!(person(&sandbox, "status").code, Some(1));
    assert!(
        sandbox
            .guarded(r#""$AI_SANDBOX" status"#)
            .succeeded()
            .starts_with("git      gated ")
    );
    script(&sandbox.root().join("nvm/npm"), "true");
    let shadowed = |command: &str| {
        sandbox.guarded(&format!(
            r#"PATH=$FIXTURE/nvm:$PATH "$AI_SANDBOX" {command}"#
        ))
    };
    let status = shadowed("status");
    assert!(
        status.code == Some(1) && status.stdout.contains("npm      not gated "),
        "{status:#?}"
    );
    assert!(
        shadowed("check -- npm publish")
            .stderr
            .contains("which is not gated")
    );
    assert_eq!(shadowed("check -- git push -f").stderr, "");
}
