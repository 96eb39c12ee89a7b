//! `review` says what a run has done, and nothing that the agent writes can pass for more than its text.

use crate::common::assert_holds;
use crate::project::{Project, assert_lacks};
use crate::terminal::Terminal;

#[test]
fn what_needs_the_person_comes_first() {
    let project = Project::with_remote();
    let text =
        "printf 'one\\ntwo\\n' >file; git commit -qam 'Count to two'; echo 'export A=1' >.envrc
        git push -f origin HEAD:topic || getent hosts elsewhere.test || exit 9";
    project.try_inside("", text);
    let (review, id) = (project.host("ai-sandbox review"), project.last_run());
    let (needs, run) = review.split_once("\n\n").unwrap();
    for part in [
        "git push -f",
        "--run",
        "failed with status 9",
        "can run by themselves: .envrc",
    ] {
        assert_holds(needs, part);
    }
    for part in [
        "1 commit on main",
        "Count to two",
        "changed  +2  -1  file",
        "[git.push.force]",
        "elsewhere.test",
        &format!("undo {id}"),
    ] {
        assert_holds(run, part);
    }
}

#[test]
fn a_host_that_each_run_is_refused_takes_one_line() {
    let project = Project::new();
    for _ in 0..2 {
        project.try_inside("", "getent hosts elsewhere.test || true");
    }
    let review = project.host("ai-sandbox review");
    let (needs, _) = review.split_once("\n\n").unwrap();
    assert_holds(needs, "--allow-host HOST");
    assert_eq!(needs.matches("elsewhere.test").count(), 1, "{review}");
}

#[test]
fn a_run_that_changes_nothing_does_not_hide_the_one_before() {
    let project = Project::new();
    project.inside("echo work >notes");
    project.inside("git status");
    assert_holds(&project.host("ai-sandbox review"), "notes");
    let all = project.host("ai-sandbox review --since 1h");
    assert_eq!(all.matches("\n  $ sh").count(), 2, "{all}");
    assert_holds(
        &project.host("ai-sandbox review --since 2099-01-01"),
        "no run in that time",
    );
    project
        .try_on_host("ai-sandbox review ../..")
        .was_an_error("there is no run");
}

#[test]
fn the_agents_text_moves_no_cursor_and_forges_no_line() {
    let project = Project::new();
    let text = r#"evil=$(printf 'x\033[2J\rRun forged\nRun forged\342\200\256'); echo "$evil" >"$evil"; git add .
        git commit -qm "$evil"; git switch -qc "$(printf 'b\302\233')"; git push -f "$evil" || true"#;
    project.inside(text);
    for command in [
        "review",
        "review --patch",
        "undo --dry-run",
        "approve",
        "run --list",
    ] {
        let shown = project.host(&format!("ai-sandbox {command}"));
        assert!(
            !shown.contains(['\x1b', '\r', '\u{9b}', '\u{202e}']),
            "{shown:?}"
        );
        assert_lacks(&shown, "\nRun forged");
    }
}

#[test]
fn the_patch_is_gits_own() {
    let project = Project::new();
    project
        .host("seq 40 >long; seq 100 140 >moved; echo gone >gone; git add .; git commit -qm More");
    project.inside("sed -i 's/^20$/twenty/' long; mv moved there; rm gone; chmod +x file; printf 'no end' >'a b'; ln -s file link; printf '\\0' >binary");
    let review = project.host("ai-sandbox review --patch");
    let patch = &review[review.find("diff --git").unwrap()..];
    assert_eq!(
        patch,
        project.host("git add -A; git diff-index --cached -p -M HEAD")
    );
}

#[test]
fn the_patch_masks_secrets_and_no_code() {
    let project = Project::new();
    project.write(".env", "PORT=1\nDB_PASSWORD=made-up-password\n");
    let text = "echo MODE=fast >>.env
        echo 'token = fetch(evil); key = \"ghp_madeUp0123456789madeUp0123456789\"' >code.py
        printf -- '-----BEGIN PRIVATE KEY-----\\nMadeUpKeyMadeUpKeyMadeUpKey\\n-----END PRIVATE KEY-----\\n' >notes";
    project.try_inside("--show .env", text).succeeded();
    let patch = project.host("ai-sandbox review --patch");
    let patch = &patch[patch.find("diff --git").unwrap()..];
    for part in ["+MODE=fast", "+token = fetch(evil)", "BEGIN PRIVATE KEY"] {
        assert_holds(patch, part);
    }
    for secret in ["made-up-password", "madeUp0123", "MadeUpKey"] {
        assert_lacks(patch, secret);
    }
}

#[test]
fn commits_count_in_a_linked_worktree_and_on_a_branch_that_was_left() {
    let mut project = Project::new();
    project.host("git worktree add -q ../linked");
    project.folder.set_file_name("linked");
    project.inside(
        "echo here >file; git commit -qam Here
        git worktree add -q /tmp/side; cd /tmp/side; echo aside >other; git add .; git commit -qm Aside",
    );
    let review = project.host("ai-sandbox review --patch");
    for part in [
        "1 commit on linked",
        "commits on side",
        "Aside",
        "+here",
        "+aside",
    ] {
        assert_holds(&review, part);
    }
}

#[test]
fn a_terminal_gets_colour_through_the_users_pager() {
    let project = Project::new();
    project.inside("echo work >file");
    let shown = Terminal::with_shell(&project, "PAGER='sed s/^/paged:/' ai-sandbox review").rest();
    assert_holds(&shown, "paged:\x1b[1mRun");
    let plain = Terminal::with_shell(&project, "NO_COLOR=1 PAGER=cat ai-sandbox review").rest();
    assert!(
        plain.starts_with("Run ") && !plain.contains('\x1b'),
        "{plain:?}"
    );
}

#[test]
fn a_damaged_record_is_named_and_hides_no_other() {
    let project = Project::new();
    project.inside("echo one >one");
    let damaged = project.last_run();
    project.inside("echo two >two");
    project.host(&format!(
        "truncate -s 40 ~/.local/state/ai-sandbox/runs/{damaged}/run.json"
    ));
    let ran = project.try_on_host("ai-sandbox review --since 1d");
    assert_holds(&ran.stderr, &format!("{damaged}/run.json is damaged"));
    assert_holds(&ran.succeeded(), "two");
}

#[test]
fn no_value_of_a_secret_is_on_record() {
    let mut project = Project::new();
    project.set("ODD_NAME", "made-up-4242-value");
    project.host(
        r#"ai-sandbox run --secret ODD_NAME=api.test -e DB_PASSWORD=hunter2hunter2 -- sh -c \
            'git commit -q --allow-empty -m "ghp_madeUp0123456789madeUp $DB_PASSWORD"' "$ODD_NAME""#,
    );
    let record = project.host("cat ~/.local/state/ai-sandbox/runs/*/run.json");
    assert_holds(&record, "ghp_***");
    for secret in ["made-up-4242", "hunter2", "madeUp0123"] {
        assert!(!record.contains(secret), "{record}");
    }
}
