//! git works inside, wherever the folder is in its repository and whoever owns it.

use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::{io, thread};

use ai_sandbox_verify::Fixture;
use serde_json::json;

use crate::common::model::{Api, Call, Model};
use crate::common::{Ran, Shell, installed, lab_with};
use crate::hosts::Hosts;
use crate::project::{Engine, Project};

with_each_engine!(a_workspace_of_roots);
natively_and_with_podman!(a_subfolder_a_worktree_and_a_submodule);

const COMMIT: &str = "set -e; test -z \"$(git status --porcelain)\"; echo more >>file; git add file; git commit -qm Inside";

fn a_subfolder_a_worktree_and_a_submodule(engine: Engine) {
    let project = Project::new(engine);
    project.init_repository();
    let set_up = "git worktree add -q ../linked; git clone -q . ../library
        git -c protocol.file.allow=always submodule -q add ../library vendor; git commit -qm Vendor";
    project.on_host(set_up).succeeded();
    for folder in ["app", "../linked", "vendor"] {
        let text =
            format!("{COMMIT}; if [ {folder} = app ] && touch ../top 2>/dev/null; then exit 1; fi");
        Ran::of(
            project
                .run(&["--network=none"])
                .current_dir(project.folder.join(folder))
                .args(["sh", "-c", &text]),
        )
        .succeeded();
        let last = project.on_host(&format!(
            "cd {folder}; git status --porcelain; git log -1 --format='%s %an'"
        ));
        assert_eq!(last.succeeded(), "Inside Owner\n", "{folder}");
    }
}

#[test]
fn the_projects_policy_holds_in_a_subfolder() {
    let project = Project::new(Engine::Native);
    project.init_repository();
    project.on_host("mkdir .ai-sandbox").succeeded();
    project.write(".ai-sandbox/sandbox.toml", "policy = 'rules.toml'");
    project.write(
        "rules.toml",
        "[[deny]]\nid = 'acme.tag'\ncommand = 'git tag'\nreason = 'A rule.'",
    );
    let in_app = |text: &str| {
        let mut run = project.run(&["--trust", "--network=none"]);
        Ran::of(
            run.current_dir(project.folder.join("app"))
                .args(["sh", "-c", text]),
        )
    };
    in_app("echo done >file; git tag below").was_refused("acme.tag");
    assert_eq!(
        project.on_host("cat app/file; git tag").succeeded(),
        "done\n"
    );
    let edit = in_app("echo >../rules.toml");
    assert!(edit.stderr.contains("Read-only file system"), "{edit:#?}");
}

fn a_workspace_of_roots(engine: Engine) {
    let project = Project::new(engine);
    project.init_repository();
    let as_root = |text: &str| {
        Ran::of(
            Command::new("sh")
                .args(["-c", text])
                .current_dir(&project.folder),
        )
        .succeeded()
    };
    as_root("chown -R 0:0 .");
    for (options, user) in [(&[][..], "65532"), (&["--user=4321"], "4321")] {
        let ran = project.sh(
            &[options, &["--network=none"]].concat(),
            &format!("{COMMIT}; touch ~/own; id -u; whoami"),
        );
        assert_eq!(ran.succeeded(), format!("{user}\nsandbox\n"));
        assert_eq!(as_root("find . ! -user 0"), "");
    }
}

/// Makes a server on loopback reachable from the test's containers. Returns its port.
fn expose(url: &str) -> u16 {
    let (server, listener) = (
        url.trim_start_matches("http://").to_owned(),
        TcpListener::bind("198.51.100.1:0").unwrap(),
    );
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect(&server).unwrap();
            for (from, to) in [(&near, &far), (&far, &near)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                thread::spawn(move || {
                    (
                        io::copy(&mut from, &mut to),
                        to.shutdown(std::net::Shutdown::Write),
                    )
                });
            }
        }
    });
    port
}

/// The mock of GitHub is behind this machine's `HTTPS_PROXY`. The other options only stand in for the internet.
#[test]
#[ignore = "needs root, podman and Claude Code"]
fn a_real_agent_commits_pushes_and_opens_a_pull_request() {
    let (project, _hosts) = (Project::new(Engine::Podman), Hosts::start());
    let github = lab_with(&["gh-2.102", "npm-11"], &[])
        .sandbox(Fixture::Wire)
        .unwrap();
    let settings = github
        .bare("echo $https_proxy $GH_TOKEN $SSL_CERT_FILE")
        .succeeded();
    let [proxy, token, authority] = Vec::from_iter(settings.split_whitespace())[..] else {
        panic!("{settings}")
    };
    project.init_repository();
    project
        .on_host("git remote add origin https://github.com/acme/lantern.git")
        .succeeded();

    let steps = [
        "git switch -c fix; echo fixed >top; git commit -am Fix",
        "git push",
        "gh pr create --title Fix --body Fixed",
        "node -e 'fetch(`http://a.invalid`).catch(() => {})'; echo $GH_TOKEN",
    ];
    let model = Model::start(
        Api::Messages,
        steps
            .map(|command| Call {
                tool: "Bash",
                input: json!({ "command": command }),
            })
            .into(),
    );
    let options = [
        "--secret=GH_TOKEN".to_owned(),
        format!("--ca-cert={authority}"),
        format!(
            "--volume={}/..:/opt/claude:ro",
            installed("claude").display()
        ),
        format!("--volume={}/..:/opt/node:ro", installed("node").display()),
        "--env=PATH=/opt/node/bin:/usr/local/bin:/usr/bin:/bin".to_owned(),
        format!(
            "--env=ANTHROPIC_BASE_URL=http://model.test:{}",
            expose(&model.url())
        ),
        "--add-host=model.test:198.51.100.1".to_owned(),
        "--env=ANTHROPIC_API_KEY=made-up".to_owned(),
        "--env=CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1".to_owned(),
    ];
    let mut run = project.run(&Vec::from_iter(options.iter().map(String::as_str)));
    run.envs([
        ("GH_TOKEN", token),
        ("NO_PROXY", "model.test"),
        (
            "HTTPS_PROXY",
            &format!("http://198.51.100.1:{}", expose(proxy)),
        ),
    ]);
    let ran = Ran::of(run.args([
        "/opt/claude/bin/claude",
        "--print",
        "--dangerously-skip-permissions",
        "go",
    ]));
    let results = model.results();
    assert!(
        ran.stderr
            .contains("this run had 1 push (fix), 1 pull request"),
        "{ran:#?} {results:#?}"
    );
    assert!(
        results[3].starts_with("gho_ai-sandbox-placeholder-"),
        "{results:#?}"
    );
    assert_eq!(
        github
            .setup("git -C ../remote.git log -1 --format='%s %an' fix")
            .unwrap()
            .trim(),
        "Fix Owner"
    );
    assert!(
        github
            .requests()
            .iter()
            .any(|request| request.body.to_string().contains("createPullRequest"))
    );
}
