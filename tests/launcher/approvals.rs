//! A person on the host approves what is refused in a sandbox, and reads its log.

use ai_sandbox_verify::isolate_network;

use crate::common::Ran;
use crate::project::{Engine, Project, unique_name};
use crate::servers::{FORGE, Servers};

const COMMIT: &str =
    "git -c user.name=A -c user.email=a@example.invalid commit -q --allow-empty -m";

#[test]
#[ignore = "needs root and Gitea"]
fn one_approval_lets_one_push_to_main_through_the_shim_and_the_gateway() {
    isolate_network().unwrap();
    let project = Project::new(Engine::Native);
    let (servers, name) = (Servers::start(), unique_name());
    let options = [servers.options(), vec![format!("--name={name}")]].concat();
    let options: Vec<_> = options.iter().map(String::as_str).collect();
    let inside = |text: &str| {
        Ran::of(
            project
                .run(&options)
                .envs(servers.tokens())
                .args(["sh", "-ec", text]),
        )
    };
    let start = servers.git("rev-parse main");

    let refused = inside(&format!(
        "git clone -q https://{FORGE}/acme/lantern.git .; {COMMIT} One; git push"
    ));
    let id = refused.request();
    assert!(
        refused.stderr.contains("this run had 1 refusal")
            && refused
                .stderr
                .contains(&format!("request {id} waits for approval: git push")),
        "{refused:#?}"
    );
    inside(&format!("ai-sandbox approve {id}")).was_refused("gate.approve");
    inside(&format!(
        "ai-sandbox approve {id} --state $AI_SANDBOX_GATEWAY/.."
    ))
    .was_refused("gate.approve");
    inside("git push").was_refused("git.push.protected");

    assert!(
        project
            .ai_sandbox(&["approve", &id])
            .succeeded()
            .contains("ref=refs/heads/main")
    );
    inside(&format!("{COMMIT} Two; git push")).was_refused("git.push.protected");
    let pushed = inside("git reset -q HEAD~; git push");
    assert!(
        pushed.stderr.contains("this run had 1 push (main)"),
        "{pushed:#?}"
    );
    assert_eq!(servers.git("log -1 --format=%s main"), "One\n");
    servers.git(&format!("update-ref refs/heads/main {start}"));
    inside("git push").was_refused("git.push.protected");
    assert_eq!(servers.git("rev-parse main"), start);

    let log = || project.ai_sandbox(&["log", "--all", "--json"]).succeeded();
    let live = log();
    let push = live
        .lines()
        .find(|line| line.contains(r#""rule":"git.push""#))
        .unwrap();
    assert!(
        push.contains(start.trim()) && push.contains(&name),
        "{live}"
    );
    project.ai_sandbox(&["run", "--remove", &name]).succeeded();
    assert_eq!(log(), live);
}

#[test]
fn a_sandbox_without_a_network_still_asks_and_logs() {
    let (project, name) = (Project::new(Engine::Native), unique_name());
    let inside = |text: &str| project.sh(&["--network=none", "--name", &name], text);
    let id = inside("git init -q; echo work >file; git clean -fdq").request();
    project.ai_sandbox(&["approve", &id]).succeeded();
    inside("git clean -fdq; test ! -e file && rm -r ~/.local/state && ai-sandbox status")
        .succeeded();
    let log = project.ai_sandbox(&["log"]).succeeded();
    assert!(
        log.contains("1  block  git.clean") && log.contains("1  save   git.clean"),
        "{log}"
    );
}
