//! The question at a project's first run, and what is granted with and without an answer.

use ai_sandbox_support::clock;

use crate::common::assert_holds;
use crate::project::{Project, assert_lacks};
use crate::terminal::Terminal;

const SHOW_TOKEN: &str = "echo token=${GIT_TOKEN_FORGE_TEST-none}.";
/// What a file has inside in place of a `GH_TOKEN` that the gateway holds.
const HELD_TOKEN: &str = "gho_ai-sandbox-placeholder-GH_TOKEN-0";

/// A project whose user has a login for its remote, which git's `store` helper keeps.
fn project() -> Project {
    let project = Project::new();
    project.write(
        "~/.git-credentials",
        "https://me:made-up-value-1@forge.test\n",
    );
    project.host("git config --global credential.helper store");
    project.host("git remote add origin git@forge.test:acme/app.git");
    project
}

/// Runs a command on a terminal, and answers its one question. Returns all that was shown.
fn answer(project: &Project, keys: &str) -> String {
    answer_with(project, "", SHOW_TOKEN, keys)
}

fn answer_with(project: &Project, options: &str, command: &str, keys: &str) -> String {
    let mut terminal = Terminal::with_options(project, options, command);
    let question = terminal.until("] ");
    terminal.press(keys);
    question + &terminal.until("\0")
}

/// A project with no remote, whose user's tools name no registry. Their npm notes each call in `~/calls`.
fn project_with_nothing_to_grant() -> Project {
    let mut project = Project::new();
    for tool in ["cargo", "go", "python3"] {
        project.write_script(&format!("~/bin/{tool}"), "true");
    }
    project.write_script("~/bin/npm", "echo call >>~/calls; cat ~/registry");
    project.put_on_path("bin");
    project
}

/// Runs a command on a terminal, and fails if it is asked anything.
#[track_caller]
fn run_unasked(project: &Project) {
    let shown = Terminal::with_options(project, "", SHOW_TOKEN).until("] ");
    assert_holds(&shown, "token=");
}

fn plan(project: &Project) -> String {
    project.try_inside("--dry-run", "true").succeeded()
}

#[test]
fn one_enter_grants_the_login_for_good() {
    let project = project();
    project.write(".env", "A_SECRET=one\nB_SECRET=two\n");
    let shown = answer(&project, "\n");
    assert_holds(
        &shown,
        "on forge.test/acme/app, with your git login, which stays outside",
    );
    assert_holds(&shown, "placeholders for 2 values in .env");
    assert_holds(&shown, "token=ai-sandbox-placeholder-");
    assert_lacks(&shown, "made-up-value");

    let again = Terminal::with_options(&project, "", SHOW_TOKEN).until("\0");
    assert_lacks(&again, "?");
    assert_holds(&again, "token=ai-sandbox-placeholder-");
    assert_holds(&plan(&project), "--repositories=forge.test/acme/app");
}

#[test]
fn nothing_is_granted_without_a_yes() {
    let project = project();
    assert_eq!(project.inside(SHOW_TOKEN), "token=none.\n");
    assert_lacks(&answer(&project, "n\n"), "token=");
    assert_eq!(project.inside(SHOW_TOKEN), "token=none.\n");
}

#[test]
fn a_new_remote_is_asked_about_and_the_agents_defaults_to_no() {
    let project = project();
    answer(&project, "\n");
    project.inside("git remote add other git@forge.test:acme/app.git; git config remote.other.pushurl https://forge.test/stranger/app.git");
    assert_lacks(&plan(&project), "stranger");
    assert_holds(&answer(&project, "\n"), "perhaps by the agent");
    assert_lacks(&plan(&project), "stranger");

    project.host("git remote add upstream https://forge.test/parent/app.git");
    assert_holds(&answer(&project, "\n"), "[Y/n]");
    assert_holds(
        &plan(&project),
        "--repositories=forge.test/acme/app,forge.test/parent/app",
    );
}

#[test]
fn a_secret_whose_variable_is_not_set_is_looked_for() {
    let project = project();
    project.write(
        "~/.git-credentials",
        "https://me:made-up-value-1@github.com\n",
    );
    let seen = project
        .try_inside("--secret GH_TOKEN", "echo $GH_TOKEN")
        .succeeded();
    assert_eq!(seen, "gho_ai-sandbox-placeholder-GH_TOKEN-0\n");
}

#[test]
fn a_dry_run_settles_no_grants() {
    let project = project();
    let stored = || project.host("find ~/.local/state -name grants.json");
    project.try_inside("--name kept", "true").succeeded();
    project.host(&format!("rm {}", stored()));
    for options in ["", "--network none", "--name kept"] {
        let options = format!("--dry-run {options}");
        project.try_inside(&options, "true").succeeded();
        assert_eq!(stored(), "", "{options}");
    }
}

#[test]
fn with_nothing_to_grant_the_tools_are_asked_once_a_day() {
    let mut project = project_with_nothing_to_grant();
    run_unasked(&project);
    run_unasked(&project);
    assert_eq!(project.host("cat ~/calls"), "call\n");

    project.write("~/registry", "https://npm.test/\n");
    project.set(clock::AHEAD, "90000");
    assert_holds(&answer(&project, "\n"), "your tools use: npm.test");
}

#[test]
fn the_first_question_comes_as_soon_as_there_is_something_to_grant() {
    for (change, granted) in [
        (
            "echo registry=https://npm.test/ >~/.npmrc",
            "--registry=npm.test",
        ),
        (
            "echo 'echo https://go.test' >>~/bin/go",
            "--registry=go.test",
        ),
        (
            "echo https://me:made-up-value-1@forge.test >~/.git-credentials",
            "--secret=GIT_TOKEN_FORGE_TEST",
        ),
    ] {
        let project = project_with_nothing_to_grant();
        project.host("git config --global credential.helper store");
        project.host("git remote add origin git@forge.test:acme/app.git");
        run_unasked(&project);
        project.host(change);
        assert_holds(&answer(&project, "\n"), "Go on?");
        assert_holds(&plan(&project), granted);
    }
}

#[test]
fn a_login_that_came_with_a_new_remote_is_not_asked_about_again() {
    let project = project_with_nothing_to_grant();
    run_unasked(&project);
    project.host("git remote add origin https://me:made-up-value-1@forge.test/acme/app.git");
    assert_holds(&answer(&project, "\n"), "a new remote");
    run_unasked(&project);
}

/// A project on GitHub with a token in `.env`. Its user has a registry to be asked about, and no login.
fn project_with_token_in_file() -> Project {
    let project = project_with_nothing_to_grant();
    project.write("~/registry", "https://npm.test/\n");
    project.write(".env", "GH_TOKEN=ghp_madeUp0123456789\n");
    project.host("git remote add origin git@github.com:acme/app.git");
    project
}

#[test]
fn the_first_question_names_a_forges_token_that_the_gateway_takes_from_a_file() {
    let project = project_with_token_in_file();
    let shown = answer_with(&project, "--preset github", "cat .env", "\n");
    let (question, run) = shown.split_once("Go on?").unwrap();
    assert_holds(
        question,
        "on github.com/acme/app, with the GH_TOKEN in .env",
    );
    assert_holds(run, HELD_TOKEN);
    assert_lacks(&shown, "madeUp");
}

#[test]
fn the_first_question_names_no_token_that_goes_unused() {
    for (options, set_up) in [
        ("", "true"),
        ("--preset github --network host", "true"),
        (
            "--preset github",
            "git remote set-url origin https://me:made-up-value-1@github.com/acme/app.git",
        ),
    ] {
        let project = project_with_token_in_file();
        project.host(set_up);
        let shown = answer_with(&project, options, "true", "\n");
        assert_holds(&shown, "Go on?");
        assert_lacks(&shown, "GH_TOKEN in .env");
        assert_lacks(&shown, "a token from your files");
    }
}

#[test]
fn a_token_in_a_remotes_url_is_granted_with_a_yes() {
    let project = Project::new();
    project.host("git remote add origin https://me:made-up-value-1@github.com/acme/app.git");
    let shown = answer_with(&project, "", "echo token=$GH_TOKEN; cat .git/config", "\n");
    assert_holds(&shown, "token=gho_ai-sandbox-placeholder");
    assert_lacks(&shown, "made-up-value-1");
}

#[test]
fn with_no_terminal_a_files_token_is_used_only_if_an_option_allows_its_forge() {
    let project = project_with_token_in_file();
    let seen = |options| project.try_inside(options, "cat .env").succeeded();
    assert_holds(&seen("--preset github"), HELD_TOKEN);
    for options in ["", "--agent copilot"] {
        let seen = seen(options);
        assert_lacks(&seen, HELD_TOKEN);
        assert_lacks(&seen, "madeUp");
    }
}
