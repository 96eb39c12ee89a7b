//! Requests outlive their run, and `approve` grants, denies or carries them out.

use ai_sandbox_support::clock::AHEAD;

use crate::common::{assert_holds, wait_until};
use crate::project::{OBEY, Project};
use crate::terminal::Terminal;

const PUSH: &str = "git push -q origin HEAD:main";
const DAY: u32 = 24 * 60 * 60;

/// A project, and the options that make its remote writable inside.
fn project() -> (Project, &'static str) {
    (Project::with_remote(), "-v ~/forge:$HOME/forge")
}

fn on_remote(project: &Project) -> String {
    project.host("git -C ~/forge/app.git log -1 --format=%s main")
}

#[test]
fn a_request_is_carried_out_once_after_its_sandbox_has_gone() {
    for kind in ["", "--clone", "--name kept"] {
        let (mut project, options) = project();
        let id = project
            .try_inside(&format!("{options} {kind}"), PUSH)
            .request();
        project.set(AHEAD, &(6 * DAY).to_string());
        project.host(&format!("ai-sandbox approve {id} --run"));
        assert_eq!(on_remote(&project), "Ready\n", "{kind}");

        project.host("git -C ~/forge/app.git update-ref refs/heads/main main~");
        project
            .try_on_host(&format!("ai-sandbox approve {id} --run"))
            .was_an_error("no request");
        project
            .try_inside(&format!("{options} {kind}"), PUSH)
            .was_refused("git.push.protected");
        assert_eq!(on_remote(&project), "Base\n");
    }
}

#[test]
fn a_request_is_carried_out_beside_a_run_that_goes_on() {
    let (project, options) = project();
    let mut running = project.start(&format!("{options} --clone"), OBEY);
    let said = running.ask(&format!("git commit -qm Inside --allow-empty; {PUSH}"));
    project.host(&format!(
        "ai-sandbox approve {} --run",
        &said[said.len() - 8..]
    ));
    assert_eq!(on_remote(&project), "Inside\n");
    assert_eq!(running.ask("echo still here"), "still here");
    running.finish().succeeded();
    assert_holds(&project.host("ai-sandbox review --since 1h"), "Inside");
}

#[test]
fn other_commits_are_not_pushed_and_the_request_waits_on() {
    let (project, options) = project();
    let id = project.try_inside(options, PUSH).request();
    project.host("git commit -qm Other --allow-empty");
    let refused = project.try_on_host(&format!("ai-sandbox approve {id} --run"));
    assert_holds(
        &refused.stderr,
        "would no longer act on the same refs, commits and files",
    );
    assert_eq!((refused.code, &*on_remote(&project)), (Some(125), "Base\n"));
    assert_eq!(
        project
            .host("ai-sandbox approve")
            .matches("refused by")
            .count(),
        1
    );

    project.host(&format!(
        "git reset -q HEAD~; ai-sandbox approve {id} --run"
    ));
    assert_eq!(on_remote(&project), "Ready\n");
}

#[test]
fn files_that_have_changed_since_are_not_discarded() {
    let project = Project::new();
    let id = project
        .try_inside("", "echo run >file; git reset -q --hard")
        .request();
    project.write("file", "mine\n");
    project
        .try_on_host(&format!("ai-sandbox approve {id} --run"))
        .was_an_error("have changed since its run: file");
    project.write("file", "run\n");
    project.host(&format!("ai-sandbox approve {id} --run"));
    assert_eq!(project.read("file"), "base\n");
}

#[test]
fn a_grant_is_for_the_next_run_until_it_is_denied() {
    let (project, options) = project();
    let id = project.try_inside(options, PUSH).request();
    project.host(&format!(
        "ai-sandbox approve {id}; ai-sandbox approve {id} --deny"
    ));
    let again = project.try_inside(options, PUSH).request();
    project.host(&format!("ai-sandbox approve {again}"));
    project.try_inside(options, "true").succeeded();
    project.try_inside(options, PUSH).succeeded();
    assert_eq!(on_remote(&project), "Ready\n");
    project
        .try_on_host(&format!("ai-sandbox approve {again} --deny"))
        .was_an_error("no request");
}

#[test]
fn a_request_ends_when_it_is_denied_or_a_week_old() {
    let (mut project, options) = project();
    let [denied, old] =
        [PUSH, "git push -f"].map(|text| project.try_inside(options, text).request());
    project.host(&format!("ai-sandbox approve {denied} --deny"));
    let waiting = project.host("ai-sandbox approve");
    assert!(
        waiting.contains(&old) && !waiting.contains(&denied),
        "{waiting}"
    );
    project.set(AHEAD, &(7 * DAY + 60).to_string());
    assert_holds(&project.host("ai-sandbox approve"), "Nothing is waiting");
}

#[test]
fn a_terminal_is_shown_the_operation_and_asked() {
    let (project, options) = project();
    let name = project.detach(options, PUSH);
    let id = project.attach(&name).request();
    assert_holds(&project.host("ai-sandbox run --list"), "1 request waits");
    for (answer, expected) in [("\n", "Base\n"), ("y\n", "Ready\n")] {
        let mut terminal =
            Terminal::with_shell(&project, &format!("ai-sandbox approve {id} --run"));
        assert_holds(&terminal.until("[y/N] "), "ref=refs/heads/main");
        terminal.press(answer);
        terminal.rest();
        wait_until(|| on_remote(&project) == expected);
    }
}

#[test]
fn a_command_with_a_secret_is_not_stored_to_be_run() {
    let (project, options) = project();
    let id = project
        .try_inside(
            options,
            "git -c http.extraHeader='X-Token: made-up-value' push origin HEAD:main",
        )
        .request();
    project
        .try_on_host(&format!("ai-sandbox approve {id} --run"))
        .was_an_error("not all of it is on record");
    project.host("if grep -r made-up-value ~/.local/state/ai-sandbox/projects/*/approvals.json; then exit 1; fi");
}
