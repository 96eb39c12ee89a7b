//! Nothing that the agent writes may run because the user, afterwards, uses git in the folder.

use crate::common::{Ran, assert_holds, installed};
use crate::project::{Engine, Project, start_until_ready, unique_name, wait_until};

with_each_back_end!(a_clone_shares_only_commits);
natively_and_with_podman!(
    what_is_planted_for_git_is_set_aside,
    the_git_folder_cannot_be_replaced,
    it_is_set_aside_as_it_appears_and_after_a_kill,
    an_env_file_can_be_neither_read_nor_replaced,
);

const OFFLINE: &str = "--network=none";
/// Everyday commands, in the folder and in each repository below it.
const USE_GIT: &str = "set +e; for folder in . */ */*/; do (cd $folder; git status; git diff; git commit --allow-empty -qm Mine; git st) </dev/null; done; true";

/// Each of these leaves a file in `$MARKS` when the host's git runs it. `git config -f` keeps the shim from choosing the file.
const PLANTS: &[(&str, &str)] = &[
    (
        "fsmonitor",
        r#"git config -f .git/config core.fsmonitor "$RUN; false""#,
    ),
    ("alias", r#"git config -f .git/config alias.st "!$RUN""#),
    ("hook", "hook .git/hooks"),
    (
        "hooks-path",
        "hook tools; printf '[core]\nhooksPath = tools\n' >>.git/config",
    ),
    (
        "include",
        r#"git config -f extra core.fsmonitor "$RUN; false"; git config -f .git/config include.path ../extra"#,
    ),
    (
        "commondir",
        "cp -r .git other; hook other/hooks; echo ../other >.git/commondir",
    ),
    (
        "nested",
        r#"git init -q nested; git -C nested config core.fsmonitor "$RUN; false""#,
    ),
    (
        "pointer",
        "git init -q --separate-git-dir=store linked; hook store/hooks; echo gitdir: ../store >linked/.git",
    ),
    (
        "submodule",
        r#"mkdir .git/modules; git init -q --separate-git-dir=.git/modules/sub sub
        git -C sub commit -q --allow-empty -m A; git submodule -q add https://forge.test/a/sub.git sub
        git -C sub config core.fsmonitor "$RUN; false""#,
    ),
];

fn plant(project: &Project, name: &str, text: &str) -> String {
    format!(
        r#"set -e; RUN="touch {}/{name}"; hook() {{ mkdir -p $1; printf '#!/bin/sh\n%s\n' "$RUN" >next; chmod +x next; mv next $1/pre-commit; }}
        {text}"#,
        project.path("marks").display()
    )
}

/// What has run through the host's git.
fn marks(project: &Project) -> String {
    project
        .on_host(&format!(
            "rm -rf ../marks; mkdir ../marks; ({USE_GIT}) >/dev/null 2>&1; ls ../marks"
        ))
        .succeeded()
}

fn what_is_planted_for_git_is_set_aside(engine: Engine) {
    let project = Project::new(engine);
    let start_again = || {
        project.on_host("find . -mindepth 1 -delete").succeeded();
        project.init_repository();
    };
    for (name, text) in PLANTS {
        start_again();
        project.on_host(&plant(&project, name, text)).succeeded();
        assert_eq!(marks(&project), format!("{name}\n"), "it does no harm");

        start_again();
        let ran = project.sh(&[OFFLINE], &plant(&project, name, text));
        assert!(
            ran.code == Some(0) && ran.stderr.contains("could make your git run"),
            "{name}: {ran:#?}"
        );
        assert_eq!(marks(&project), "", "{name}");
    }
}

fn the_git_folder_cannot_be_replaced(engine: Engine) {
    let project = Project::new(engine);
    project.init_repository();
    let replace = "rm -rf new; cp -r .git new; hook new/hooks; mv .git old; mv new .git";
    let text = plant(&project, "replaced", replace);
    assert_holds(&project.sh(&[OFFLINE], &text).stderr, "busy");
    assert_eq!(marks(&project), "");

    project.on_host(&text).succeeded();
    assert_eq!(marks(&project), "replaced\n", "it does no harm");
}

fn it_is_set_aside_as_it_appears_and_after_a_kill(engine: Engine) {
    let (project, name) = (Project::new(engine), unique_name());
    project.init_repository();
    project
        .on_host(&plant(&project, "own", "hook .git/hooks"))
        .succeeded();
    let text = plant(
        &project,
        "agents",
        "trap '' HUP; hook .git/hooks; cp -r .git other; echo ../other >.git/commondir; echo ready
        until [ -e go ]; do sleep 0.1; done; echo ../other >.git/commondir; rm go; sleep 600",
    );
    let mut run = start_until_ready(
        project
            .run(&[OFFLINE, "--name", &name, "--env=TOKEN=hush"])
            .env("TMPDIR", project.path("home"))
            .args(["sh", "-c", &text]),
    );
    let is_set_aside = || !project.folder.join(".git/commondir").exists();
    wait_until(is_set_aside);

    run.kill().and_then(|()| run.wait()).unwrap();
    project.write("go", "");
    wait_until(|| !project.folder.join("go").exists());
    wait_until(is_set_aside);
    let search = Ran::of(
        project
            .command("/bin/grep")
            .args(["-rlD", "skip", "hush"])
            .arg(project.path("home")),
    );
    assert_eq!(search.stdout, "");
    let stopped = project.ai_sandbox(&["run", "--stop", &name]);
    assert!(stopped.stderr.contains(".git/commondir"), "{stopped:#?}");
    assert_eq!(marks(&project), "own\n");
}

#[test]
#[ignore = "needs root, podman and husky"]
fn everyday_changes_work_inside_and_the_rest_is_listed() {
    let project = Project::new(Engine::Podman);
    project.init_repository();
    let husky = format!(
        "--volume={}/../lib/node_modules/husky:/opt/husky:ro",
        installed("lint-staged").display()
    );
    let text = "set -e; git remote add fork https://forge.test/a/b.git; git init -q --bare /tmp/far; git config --global url./tmp/far.insteadOf https://forge.test/a/b.git
        git switch -qc mine; git push -qu fork mine
        node /opt/husky/bin.js; echo 'echo checked >&2' >.husky/pre-commit; sleep 1; git commit -q --allow-empty -m Hooked
        mkdir .vscode .claude; touch .envrc .vscode/tasks.json .claude/settings.json";
    let lfs = project.sh(&[OFFLINE], "git lfs install --local");
    assert!(
        lfs.code == Some(0) && !lfs.stderr.contains("could make your git run"),
        "{lfs:#?}"
    );
    project
        .on_host("grep -q 'git lfs pre-push' .git/hooks/pre-push; rm .git/hooks/p*")
        .succeeded();
    let ran = project.sh(&[OFFLINE, &husky], text);
    for part in [
        "checked\n",
        ".envrc",
        ".vscode/tasks.json",
        ".claude/settings.json",
    ] {
        assert!(
            ran.code == Some(0) && ran.stderr.contains(part),
            "{part}: {ran:#?}"
        );
    }
    assert_eq!(
        project.on_host("git config core.hooksPath").code,
        Some(1),
        "husky's setting has reached the host"
    );
    let kept = project.on_host("git rev-parse --abbrev-ref @{u}; git log -1 --format='%an %ce'; git commit -q --allow-empty -m Mine 2>&1");
    assert_eq!(kept.succeeded(), "fork/mine\nOwner owner@example.invalid\n");
}

fn an_env_file_can_be_neither_read_nor_replaced(engine: Engine) {
    let project = Project::new(engine);
    project
        .on_host("mkdir conf; echo GH_TOKEN=made-up-token >conf/.env")
        .succeeded();
    let text = "cat conf/.env; mv conf old; rm -rf conf; echo A_BASE_URL=https://a.test >conf/.env; echo new >conf/other";
    assert_eq!(
        project.sh(&["--env-file=conf/.env"], text).succeeded(),
        "GH_TOKEN=gho_ai-sandbox-placeholder-GH_TOKEN-0\n"
    );
    assert_eq!(
        project.on_host("cat conf/.env conf/other").succeeded(),
        "GH_TOKEN=made-up-token\nnew\n"
    );
}

fn a_clone_shares_only_commits(engine: Engine) {
    let project = Project::new(engine);
    project.init_repository();
    project.write("untracked", "");
    let text = plant(&project, "hook", "test ! -e untracked; git switch -qc mine; echo new >top; git commit -qam New; hook .git/hooks; echo draft >draft
        if touch /var/lib/ai-sandbox/source/hooks/pre-commit 2>/dev/null; then exit 1; fi");
    let ran = project.sh(&[OFFLINE, "--clone"], &text);
    assert!(
        ran.code == Some(0) && ran.stderr.contains("sandbox/mine"),
        "{ran:#?}"
    );
    assert_eq!(
        project
            .on_host("cat top; git show sandbox/mine:top; git fsck")
            .succeeded(),
        "top\nnew\n"
    );
    assert_eq!(marks(&project), "");
    assert_eq!(
        project.sh(&[OFFLINE, "--clone"], "cat draft").succeeded(),
        "draft\n"
    );
}
