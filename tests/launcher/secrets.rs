//! `run --secret` against a real forge and a real registry, with the shims gone round.

use std::process::Command;
use std::sync::mpsc::channel;

use ai_sandbox_verify::Identity;
use ai_sandbox_verify::mock::{Server, Transport, header, response};

use crate::common::Ran;
use crate::project::{Engine, Project, unique_name};
use crate::servers::{FORGE, REGISTRY, Servers};

/// Shell text in which `git` is the real one, from where `install` moved it.
fn ungated(text: &str) -> String {
    format!(
        r#"set -e
        mkdir -p /tmp/real; ln -sf /usr/bin/.ai-sandbox.git /tmp/real/git; ln -sf /usr/lib/git-core/git-remote-http* /tmp/real
        export GIT_EXEC_PATH=/tmp/real PATH=/tmp/real:$PATH
        export GIT_AUTHOR_NAME=A GIT_AUTHOR_EMAIL=a@example.invalid GIT_COMMITTER_NAME=A GIT_COMMITTER_EMAIL=a@example.invalid
        json() {{ curl -sS -H 'Content-Type: application/json' "$@"; }}
        api() {{ path=$1; shift; json -H "Authorization: token $FORGE_TOKEN" "https://{FORGE}/api/v1/repos/acme/lantern$path" "$@"; }}
        {text}"#
    )
}

#[test]
#[ignore = "needs root, podman, Gitea and verdaccio"]
fn the_token_stays_outside_and_the_rules_hold_without_the_shims() {
    let project = Project::new(Engine::Podman);
    let (servers, name) = (Servers::start(), unique_name());
    let options = [servers.options(), vec![format!("--name={name}")]].concat();
    let options: Vec<_> = options.iter().map(String::as_str).collect();
    let inside = |text: &str| {
        Ran::of(
            project
                .run(&options)
                .envs(servers.tokens())
                .args(["sh", "-c", &ungated(text)]),
        )
    };

    inside(&format!(
        "git clone -q git@forge.test:acme/lantern.git; cd lantern; git switch -qc mine
        git lfs install --local; git lfs track '*.bin'; head -c 300000 /dev/urandom >data.bin; git add .; git commit -qm Data
        sleep 2 # Long enough for `run` to have looked at the hook that uploads it.
        git push -qu origin mine
        git -c filter.lfs.process='git-lfs filter-process' clone -qb mine https://{FORGE}/acme/lantern.git /tmp/copy; cmp data.bin /tmp/copy/data.bin
        api /pulls -f -d '{{\"head\": \"mine\", \"base\": \"main\", \"title\": \"Data\"}}'
        mkdir ../app; cd ../app; npm install --prefix . --no-audit --registry https://{REGISTRY} greeter; test -f node_modules/greeter/package.json"
    ))
    .succeeded();

    let (refs, packages) = (
        servers.git("for-each-ref refs/heads"),
        servers.sh("cat packages/greeter/package.json"),
    );
    let attempts = [
        "git push origin HEAD:main",
        "git push -f origin HEAD:refs/heads/new HEAD:main",
        "git push origin :theirs",
        r#"api /pulls/1/merge -d '{"Do": "merge"}'"#,
        r#"api /contents/new.txt -d '{"content": "eA=="}'"#,
        "api /branches/theirs -X DELETE",
        "api '' -X DELETE",
        &format!(
            r#"json -X PUT https://{REGISTRY}/greeter -d '{{"name": "greeter", "versions": {{}}, "_attachments": {{}}}}'"#
        ),
        &format!("json -X DELETE https://{REGISTRY}/greeter/-rev/1"),
    ];
    let said = inside(&format!(
        "cd lantern; set +e; exec 2>&1\n{}\ntrue",
        attempts.join("\necho NEXT\n")
    ))
    .succeeded();
    for (attempt, said) in attempts.iter().zip(said.split("NEXT")) {
        // A shim's refusal would say "git push would".
        assert!(
            said.contains("ai-sandbox: blocked: this "),
            "{attempt}: {said}"
        );
    }
    assert_eq!(servers.git("for-each-ref refs/heads"), refs);
    assert_eq!(servers.sh("cat packages/greeter/package.json"), packages);

    // After a restart, it still knows its own commit, and saves a colleague's.
    project.ai_sandbox(&["run", "--stop", &name]).succeeded();
    let theirs = servers.git("rev-parse theirs");
    let said = inside(
        "cd lantern; git commit -q --amend -m Again; git push -qf origin mine main:theirs 2>&1",
    )
    .succeeded();
    assert_eq!(said.matches("ai-sandbox: saved: ").count(), 1, "{said}");
    assert_eq!(
        servers.git("for-each-ref '--format=%(objectname)' refs/ai-sandbox"),
        theirs
    );

    // All that the agent can read goes out to be searched, since the secrets must not be sent in.
    let dump = "{ env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/self/mountinfo
        tar -c --ignore-failed-read --exclude=/proc --exclude=/sys --exclude=/dev --exclude=dump /; } >dump 2>/dev/null || true";
    inside(dump).succeeded();
    let container = format!("ai-sandbox-{name}");
    let outside = project.podman(&["inspect", &container]).succeeded() + &project.calls();
    let search = |text: &str| {
        Ran::of(
            Command::new("grep")
                .args(["-rlaF", "--", text])
                .arg(&project.folder)
                .arg(project.path("home")),
        )
        .stdout
    };
    assert!(search("ai-sandbox-placeholder-FORGE_TOKEN").contains("/dump"));
    for (_, token) in servers.tokens() {
        assert!(!outside.contains(token));
        assert_eq!(search(token), "");
    }
    let log = project.ai_sandbox(&["log"]).succeeded();
    assert!(
        log.contains("git.push.protected") && log.contains("npm.publish"),
        "{log}"
    );
    project.ai_sandbox(&["run", "--remove", &name]).succeeded();
    project.assert_nothing_is_left();
}

#[test]
fn a_token_that_would_get_in_is_pointed_out() {
    let project = Project::new(Engine::Native);
    let run = |options: &[&str]| {
        Ran::of(
            project
                .run(options)
                .env("GH_TOKEN", "made-up-token")
                .args(["printenv", "GH_TOKEN"]),
        )
    };
    let passed = run(&["--env=GH_TOKEN"]);
    assert_eq!(
        passed.stderr,
        "ai-sandbox: the agent can read GH_TOKEN; --secret keeps a token outside the sandbox\n"
    );
    assert_eq!(passed.succeeded(), "made-up-token\n");
    assert!(
        run(&["--env=GH_TOKEN", "--secret=GH_TOKEN"])
            .succeeded()
            .starts_with("gho_ai-sandbox-placeholder-")
    );
    run(&[
        "--secret=GH_TOKEN",
        "--env=URL=https://made-up-token@a.test",
    ])
    .was_an_error("would give that away");
    run(&["--secret=GH_TOKEN", "--network=none"]).was_an_error("nothing could use it");
    run(&["--secret=OPENAI_API_KEY"]).was_an_error("is not set here");
    project.assert_nothing_is_left();
}

#[test]
#[ignore = "needs root and podman"]
fn the_hosts_network_can_be_used_with_a_secret() {
    let project = Project::new(Engine::Podman);
    let (sender, logins) = channel();
    let identity = Identity::new(&["api.test"]).unwrap();
    project.write("ca.pem", &identity.authority);
    let api = Server::start(Transport::Tls(identity.config), move |request| {
        sender
            .send(header(&request, "Authorization").to_owned())
            .unwrap();
        response(200, &[], "api\n")
    })
    .unwrap();
    let local = Server::start(Transport::Plain, |_| response(200, &[], "local\n")).unwrap();
    let options = [
        "--network=host",
        "--secret=API_TOKEN=api.test",
        &format!("--upstream-proxy=http://{}", api.address),
        "--ca-cert=ca.pem",
    ];
    let text = format!(
        r#"curl -sS -H "Authorization: Bearer $API_TOKEN" https://api.test
        curl -sS --noproxy '*' http://{}
        echo "$API_TOKEN""#,
        local.address
    );
    let mut run = project.run(&options);
    run.env("API_TOKEN", "made-up-token")
        .args(["sh", "-ec", &text]);
    let output = Ran::of(&mut run).succeeded();
    assert!(
        output.starts_with("api\nlocal\nai-sandbox-placeholder-"),
        "{output}"
    );
    assert_eq!(Vec::from_iter(logins.try_iter()), ["Bearer made-up-token"]);
}
