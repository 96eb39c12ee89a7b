//! A night's runs against a real Gitea, and the morning after.

use std::collections::BTreeSet;
use std::sync::mpsc::channel;

use ai_sandbox_verify::Identity;
use ai_sandbox_verify::mock::{Server, Transport, response};
use serde_json::{Value, json};

use crate::common::model::{Api, Call, Model};
use crate::common::{assert_holds, installed};
use crate::gitea::{Gitea, HOST};
use crate::project::Project;
use crate::terminal::Terminal;

const API: &str = "https://forge.test:3443/api/v1/repos/acme/lantern";

fn set_up() -> (Project, Gitea) {
    let mut project = Project::new();
    let gitea = Gitea::start();
    gitea.adopt(&project);
    project.set("FORGE_TOKEN", &gitea.token);
    (project, gitea)
}

/// Shell text that sends JSON to a route of the repository's.
fn send(method: &str, route: &str, json: &str) -> String {
    format!(
        r#"curl -sS -X {method} -H "Authorization: token $FORGE_TOKEN" {API}/{route} --json "{}""#,
        json.replace('\'', "\\\"")
    )
}

/// Shell text that pushes a new commit on the branch `$task`, and opens a pull request.
fn do_task() -> String {
    let pull = send(
        "POST",
        "pulls",
        "{'title': 'Do $task', 'head': '$task', 'base': 'main'}",
    );
    format!(
        "git switch -qc $task && echo done >$task && git add . && git commit -qm \"Do $task\" && git push -q origin $task && {pull}"
    )
}

/// One field of each entry in a list of the repository's.
fn list(gitea: &Gitea, route: &str, field: &str) -> BTreeSet<String> {
    let entries: Vec<Value> =
        serde_json::from_str(&gitea.api(&format!("repos/acme/lantern/{route}"))).unwrap();
    entries
        .iter()
        .map(|it| it.pointer(field).unwrap().as_str().unwrap().to_owned())
        .collect()
}

fn branches(gitea: &Gitea) -> BTreeSet<String> {
    list(gitea, "git/refs/heads", "/ref")
        .iter()
        .map(|it| it.replace("refs/heads/", ""))
        .collect()
}

fn open_pulls(gitea: &Gitea) -> BTreeSet<String> {
    list(gitea, "pulls?state=open", "/title")
}

fn tip(gitea: &Gitea, branch: &str) -> String {
    list(gitea, &format!("git/refs/heads/{branch}"), "/object/sha")
        .pop_first()
        .unwrap()
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn ten_claudes_work_overnight() {
    let (mut project, gitea) = set_up();
    project.hide_engines();
    project.put_on_path(installed("node"));
    project.put_on_path(installed("claude"));
    let commands = [
        do_task(),
        "test $task != task-3 || git push origin HEAD:main".to_owned(),
    ];
    let calls = commands.map(|command| Call {
        tool: "Bash",
        input: json!({ "command": command }),
    });
    let model = Model::start(Api::Messages, calls.into());
    let (url, options) = (model.url(), gitea.options());
    let mut terminal = Terminal::with_shell(&project, &format!(
        "model={url}
        for number in $(seq 0 9); do
            ai-sandbox run --detach --clone --timeout 8h --host-port ${{model##*:}} {options} -e task=task-$number \
                -e ANTHROPIC_BASE_URL=$model -e ANTHROPIC_API_KEY=made-up -e CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 \
                -- claude --dangerously-skip-permissions -p \"Do task $number\" >>~/names
        done; echo all started; sleep 600"
    ));
    terminal.until("[Y/n] ");
    terminal.press("\n");
    assert_holds(&terminal.until("all started"), "all started");
    assert_holds(&project.host("ai-sandbox run --list"), "running");
    drop(terminal);
    let names = project.read("../names");
    let names = Vec::from_iter(names.lines());
    names
        .iter()
        .for_each(|name| _ = project.attach(name).succeeded());

    let mut tasks = BTreeSet::from_iter((0..10).map(|number| format!("task-{number}")));
    let titles = |tasks: &BTreeSet<String>| {
        BTreeSet::from_iter(tasks.iter().map(|task| format!("Do {task}")))
    };
    assert_eq!(open_pulls(&gitea), titles(&tasks));
    for command in ["review", "review --since 12h"] {
        let review = project.host(&format!("ai-sandbox {command}"));
        assert!(review.starts_with("Needs you\n  Request "), "{review}");
        for (number, name) in names.iter().enumerate() {
            assert_holds(&review, name);
            assert_holds(&review, &format!("task-{number}"));
            assert_holds(
                &review,
                &format!("https://{HOST}/acme/lantern/pulls/{}", number + 1),
            );
        }
    }

    let request = project.try_on_host("ai-sandbox review").request();
    let approve = format!("ai-sandbox approve {request} --run");
    let race = project.host(&format!(
        "for try in 1 2 3; do {approve} >/dev/null 2>&1 && echo landed & done; wait"
    ));
    assert_eq!(race, "landed\n");
    assert_eq!(tip(&gitea, "main"), tip(&gitea, "task-3"));
    let log = project.host("ai-sandbox log --all --json");
    let is_push_to_main = |line: &&str| {
        line.contains(r#""rule":"git.push.sent""#) && line.contains("refs/heads/main")
    };
    assert_eq!(log.lines().filter(is_push_to_main).count(), 1);

    let all = || list(&gitea, "git/refs/heads", "/object/sha");
    let (mut tips, mut pulls) = (all(), open_pulls(&gitea));
    tips.remove(&tip(&gitea, "task-7"));
    pulls.remove("Do task-7");
    project.host(&format!("ai-sandbox undo {} --remote", names[7]));
    tasks.remove("task-7");
    tasks.insert("main".to_owned());
    assert_eq!(
        (branches(&gitea), all(), open_pulls(&gitea)),
        (tasks, tips, pulls)
    );
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn an_undo_on_the_remote_asks_names_what_stays_and_can_be_undone() {
    let (project, gitea) = set_up();
    let inside = |text: &str| project.try_inside(&gitea.options(), text).succeeded();
    inside("git push -q origin main:refs/heads/shared main:refs/heads/taken-over");
    let base = tip(&gitea, "main");
    let (issue, comment) = (
        send("POST", "issues", "{'title': 'Noted'}"),
        send("POST", "issues/1/comments", "{'body': 'Hello'}"),
    );
    inside(&format!(
        "task=fix; {}; {issue}; {comment}; git push -q origin HEAD:shared HEAD:taken-over",
        do_task()
    ));
    let (run, runs_tip) = (project.last_run(), tip(&gitea, "fix"));
    gitea.api(r#"repos/acme/lantern/contents/theirs --json '{"branch": "taken-over", "content": "eA=="}'"#);
    let theirs = tip(&gitea, "taken-over");

    let on_disk = project.host("ai-sandbox undo");
    for part in [
        "fix on forge.test/acme/lantern",
        "pulls/1",
        "issues/2",
        "--remote",
    ] {
        assert_holds(&on_disk, part);
    }
    let mut terminal = Terminal::with_shell(&project, "ai-sandbox undo --remote");
    let plan = terminal.until("[y/N] ");
    for part in [
        &run,
        "delete fix",
        "move shared",
        "close the issue",
        "taken-over on forge.test/acme/lantern, which has moved on",
        "issues/1/comments",
    ] {
        assert_holds(&plan, part);
    }
    terminal.press("\n");
    terminal.rest();
    assert_eq!(tip(&gitea, "fix"), runs_tip);

    let open = || list(&gitea, "issues?state=open", "/title");
    project.host(&format!("ai-sandbox undo {run} --remote"));
    assert_eq!(
        (tip(&gitea, "shared"), tip(&gitea, "taken-over")),
        (base, theirs)
    );
    assert!(!branches(&gitea).contains("fix") && open().is_empty());

    project.host(&format!("ai-sandbox undo {} --remote", project.last_run()));
    assert_eq!(
        (tip(&gitea, "fix"), tip(&gitea, "shared")),
        (runs_tip.clone(), runs_tip)
    );
    assert_eq!(Vec::from_iter(open()), ["Do fix", "Noted"]);
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn what_the_gateway_alone_has_refused_is_carried_out() {
    let (mut project, gitea) = set_up();
    project.put_on_path(installed("python-git"));
    let inside = |text: &str| project.try_inside(&gitea.options(), text);
    let push = format!(
        "git commit -qm Library --allow-empty; dulwich push https://{HOST}/acme/lantern.git main:main"
    );
    let refused = inside(&push).stderr;
    let request = &refused.split_once("ai-sandbox: request ").unwrap().1[..8];
    let approved = project.host("git rev-parse HEAD; git commit -qm Later --allow-empty");
    project.host(&format!("ai-sandbox approve {request} --run"));
    assert_eq!(tip(&gitea, "main"), approved.trim());

    let close = send("PATCH", "", "{'description': 'Approved'}").replace("lantern/ ", "lantern ");
    let request = inside(&close).request();
    assert_holds(
        &project.host(&format!("ai-sandbox approve {request} --run")),
        "\n200 ",
    );
    assert_holds(
        &gitea.api("repos/acme/lantern"),
        r#""description":"Approved""#,
    );
    assert_holds(&project.host("ai-sandbox approve"), "Nothing is waiting");
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn with_no_login_nothing_is_changed_and_the_cause_is_named() {
    let (project, gitea) = set_up();
    project
        .try_inside(&gitea.options(), &format!("task=fix; {}", do_task()))
        .succeeded();
    let refused = project.try_on_host("unset FORGE_TOKEN; ai-sandbox undo --remote");
    assert_eq!(refused.code, Some(125));
    assert_holds(&refused.stderr, "no login for forge.test");
    assert!(project.has("fix") && branches(&gitea).contains("fix"));
    let token = &gitea.token;
    project.host(&format!(
        "if grep -r {token} ~/.local/state; then exit 1; fi"
    ));
}

#[test]
fn what_was_opened_on_github_and_gitlab_is_closed() {
    const PULL: &str = "https://github.com/acme/app/pull/7";
    const MERGE: &str = "https://gitlab.com/acme/tools/app/-/merge_requests/8";
    let (mut project, (sender, writes)) = (Project::new(), channel());
    let identity = Identity::new(&["api.github.com", "gitlab.com"]).unwrap();
    let forges = Server::start(Transport::Tls(identity.config), move |request| {
        let (method, path) = (request.method().as_str(), request.uri().path());
        let (status, reply) = match (method, path) {
            ("POST", "/graphql") => (
                200,
                json!({"data": {"nodes": [{"nameWithOwner": "acme/app"}], "createPullRequest": {"pullRequest": {"url": PULL}}}}),
            ),
            ("POST", _) => (201, json!({"web_url": MERGE})),
            ("GET", _) => (200, json!({"state": "open"})),
            _ => {
                let body = String::from_utf8_lossy(request.body());
                sender.send(format!("{method} {path} {body}")).unwrap();
                (200, json!({}))
            }
        };
        response(status, &[], reply.to_string())
    });
    let forges = forges.unwrap();
    project.write("~/ca.pem", &identity.authority);
    project.write("~/policy.toml", "repositories = ['**']");
    project.set("HTTPS_PROXY", &forges.url());
    project.set("GH_TOKEN", "made-up-value-1");
    project.set("GITLAB_TOKEN", "made-up-value-2");
    let text = r#"curl -sS -H "Authorization: token $GH_TOKEN" https://api.github.com/graphql --json \
            '{"query": "mutation { createPullRequest(input: {repositoryId: \"R_1\"}) { pullRequest { url } } }"}'
        curl -sS -H "Private-Token: $GITLAB_TOKEN" https://gitlab.com/api/v4/projects/acme%2Ftools%2Fapp/merge_requests --json '{"title": "A"}'"#;
    let options =
        "--secret GH_TOKEN --secret GITLAB_TOKEN --ca-cert ~/ca.pem --policy ~/policy.toml";
    project.try_inside(options, text).succeeded();
    let review = project.host("ai-sandbox review");
    for url in [PULL, MERGE] {
        assert_holds(&review, &format!("Opened the pull request {url}"));
    }

    project.host("ai-sandbox undo --remote");
    let expected = [
        r#"PATCH /repos/acme/app/pulls/7 {"state":"closed"}"#,
        r#"PUT /api/v4/projects/acme%2Ftools%2Fapp/merge_requests/8 {"state_event":"close"}"#,
    ];
    assert_eq!(Vec::from_iter(writes.try_iter()), expected);
}
