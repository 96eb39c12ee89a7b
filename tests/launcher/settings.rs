//! The project file, its trust, and what `--dry-run` shows. None of this needs an engine.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::common::{BINARY, BROKEN, Ran, script};

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        for name in ["project/.ai-sandbox", "project/app", "home"] {
            fs::create_dir_all(folder.0.path().join(name)).unwrap();
        }
        folder
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join("project").join(name), text).unwrap();
    }

    fn command(&self, words: &str) -> Command {
        let (mut command, root) = (Command::new(BINARY), self.0.path());
        command
            .env_clear()
            .env("HOME", root.join("home"))
            .env("PATH", root.join("bin"));
        command
            .current_dir(root.join("project"))
            .args(words.split_whitespace());
        command
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs a command in a subfolder of the project.
    fn in_app(&self, words: &str) -> Ran {
        Ran::of(self.command(words).current_dir(self.path("project/app")))
    }

    /// The project's folder in the user's state, which a first dry run makes.
    fn state(&self) -> PathBuf {
        self.plan("--trust").succeeded();
        let mut all = fs::read_dir(self.path("home/.local/state/ai-sandbox/projects")).unwrap();
        all.next().unwrap().unwrap().path()
    }

    fn plan(&self, options: &str) -> Ran {
        Ran::of(&mut self.command(&format!("run --dry-run {options} true")))
    }

    #[track_caller]
    fn assert_is_untrusted(&self, shown: &str) {
        let ran = self.plan("");
        assert!(
            ran.code == Some(BROKEN)
                && ran.stderr.contains("--trust")
                && ran.stderr.contains(shown),
            "{ran:#?}"
        );
    }
}

#[test]
fn the_project_file_is_used_once_it_is_trusted_and_flags_win() {
    let folder = Folder::new();
    folder.write("policy.toml", "");
    folder.write(
        ".ai-sandbox/sandbox.toml",
        "\u{feff}memory = '1g'\r\nallow-host = ['a.test']\r\npolicy = 'policy.toml'\r\n",
    );
    folder.assert_is_untrusted("--allow-host=a.test");
    assert!(folder.plan("--trust").succeeded().contains("--memory=1g"));
    let plan = folder.plan("--memory=2g --allow-host=b.test").succeeded();
    assert!(
        ["--memory=2g", "=a.test", "=b.test"]
            .iter()
            .all(|part| plan.contains(part)),
        "{plan}"
    );
    folder.write("policy.toml", "mode = 'warn'");
    folder.assert_is_untrusted("mode = 'warn'");
}

#[test]
fn a_mistake_in_the_project_file_is_named() {
    let folder = Folder::new();
    for (text, cause) in [
        (
            "memry = '1g'",
            "line 1: unknown key \"memry\"; the nearest is \"memory\"",
        ),
        ("\nnetwork = 'open'", "line 2: invalid value 'open'"),
        ("clone = 'yes'", "true or false"),
        ("memory = 'lots'", "line 1: invalid value 'lots'"),
        ("image = 'a'\nbase = 'b'", "line 2: `image` and `base`"),
        ("env_file = []\nenv-file = []", "given twice"),
        ("trust = true", "unknown key"),
        ("version = 2", "version 1 only"),
    ] {
        folder.write(".ai-sandbox/sandbox.toml", text);
        folder.plan("--trust").was_an_error(cause);
    }
}

#[test]
fn what_init_wrote_is_trusted_and_hides_no_value_of_an_env_file() {
    let folder = Folder::new();
    folder.write(".env", "ANTHROPIC_API_KEY=made-up");
    Ran::of(&mut folder.command("init --user=1000 --agent=claude --env-file=.env --pids=77"))
        .succeeded();
    let compose =
        fs::read_to_string(folder.0.path().join("project/.ai-sandbox/compose.yaml")).unwrap();
    assert!(
        compose.contains("CLAUDE_CODE_OAUTH_TOKEN: null") && !compose.contains("ANTHROPIC_API_KEY"),
        "{compose}"
    );
    assert!(
        folder
            .plan("--engine=podman")
            .succeeded()
            .contains("--pids-limit=77")
    );
}

#[test]
fn registries_are_those_that_the_tools_name() {
    let folder = Folder::new();
    folder
        .plan("--allow-registries")
        .was_an_error("name yours with --registry");
    let cache = "$HOME/.cargo/registry/index/index.rust.test-1a";
    for (tool, body) in [
        ("npm", "test $PWD = / && echo https://npm.test/".to_owned()),
        (
            "python3",
            "echo https://pip.test/simple https://files.pip.test".to_owned(),
        ),
        (
            "go",
            "echo https://go.test,direct; echo sum.go.test".to_owned(),
        ),
        (
            "cargo",
            format!(
                r#"/bin/mkdir -p {cache}; echo '{{"dl": "https://files.rust.test/{{crate}}"}}' >{cache}/config.json"#
            ),
        ),
    ] {
        script(&folder.0.path().join("bin").join(tool), &body);
    }
    let plan = folder.plan("--allow-registries").succeeded();
    let found = Vec::from_iter(
        plan.split_whitespace()
            .filter_map(|word| word.strip_prefix("--registry=")),
    );
    assert_eq!(
        found.join(" "),
        "files.pip.test files.rust.test go.test index.rust.test npm.test pip.test sum.go.test"
    );
}

#[track_caller]
fn assert_holds(text: &str, part: &str) {
    assert!(text.contains(part), "{part} is not in: {text}");
}

#[test]
fn the_question_of_trust_hides_only_the_values_of_secrets() {
    let folder = Folder::new();
    folder.write("policy.toml", "# token = visible\n");
    folder.write(".env", "LLM_BASE_URL=https://filed.test\nPLAIN=made-up");
    let text = r#"secret = ["DEPLOY_TOKEN=stranger.test"]
        env = ["API_TOKEN=made-up", "TOKEN_ENDPOINT=named.test", "NOTE=a\nb", "URL=https://me:made-up@url.test/x"]
        env-file = ".env"
        policy = "policy.toml"
        upstream-proxy = "me:made-up@proxy.test:3128""#;
    folder.write(".ai-sandbox/sandbox.toml", text);
    let question = Ran::of(
        folder
            .command("run true")
            .env("DEPLOY_TOKEN", "made-up-value"),
    )
    .stderr;
    for part in [
        "--secret=DEPLOY_TOKEN=stranger.test",
        "--env=API_TOKEN=***",
        r"NOTE=a\\nb",
        "--env=URL=https://me:***@url.test/x",
        "--upstream-proxy=me:***@proxy.test:3128",
        "# token = visible",
        "sets PLAIN",
        "a variable allows filed.test",
        "a variable allows named.test",
    ] {
        assert_holds(&question, part);
    }
    assert!(!question.contains("made-up"), "{question}");
}

/// The digest is the one that the binary of commit a374d40 stored for these files.
#[test]
fn a_stored_digest_still_means_trust() {
    const DIGEST: &str = "1 f6e24c674fa0e5d91a550c9763782456e482c06506a9f4e7b5a612d4434d68d5";
    let folder = Folder::new();
    let trusted = folder.state().join("trusted");
    folder.write(".env", "A=1\n");
    folder.write("policy.toml", "");
    folder.write(".ai-sandbox/sandbox.toml", include_str!("trusted.toml"));
    folder.assert_is_untrusted("(it mounts /usr)");
    fs::write(trusted, DIGEST).unwrap();
    let plan = folder.plan("").succeeded();
    for part in ["--memory=1g", "--cpus=1.5", "--allow-host=b.test"] {
        assert_holds(&plan, part);
    }
    folder.write(".env", "A=2\n");
    folder.assert_is_untrusted("sets A");
}

#[test]
fn nonsense_is_refused_by_run_and_init_alike() {
    let folder = Folder::new();
    for (option, cause) in [
        ("--memory=banana", "expected a size"),
        ("--memory=4", "give a unit"),
        ("--tmp-size=0", "expected a size"),
        ("--cpus=nan", "expected a number"),
        ("--cpus=-1", "expected a number"),
        ("--pids=0", "above 0"),
        ("--name=../up", "use up to 40"),
        ("--image=", "it is empty"),
        (
            "--env=1=made-up",
            "invalid value '1': this is not a variable's name",
        ),
    ] {
        folder.plan(option).was_an_error(cause);
        folder
            .in_app(&format!("init --user=1000 {option}"))
            .was_an_error(cause);
        assert!(!folder.path("project/app/.ai-sandbox").exists());
    }
}

#[test]
fn paths_in_the_project_file_start_at_the_project_or_at_home() {
    let folder = Folder::new();
    fs::write(folder.path("home/keys.env"), "FROM_HOME=1").unwrap();
    fs::create_dir(folder.path("home/data")).unwrap();
    folder.write(".env", "FROM_TOP=1");
    folder.write("app/own.env", "FROM_FLAG=1");
    let text = "env-file = ['~/keys.env', '.env']\nvolume = '~/data:/data'";
    folder.write(".ai-sandbox/sandbox.toml", text);
    folder.plan("--trust").succeeded();
    let plan = folder
        .in_app("run --dry-run --env-file=own.env true")
        .succeeded();
    for part in [
        "\nFROM_HOME\n",
        "\nFROM_TOP\n",
        "\nFROM_FLAG\n",
        "/home/data",
    ] {
        assert_holds(&plan, part);
    }
}

#[test]
fn init_in_a_subfolder_refuses_a_project_that_holds_the_state() {
    let folder = Folder::new();
    folder.write(".ai-sandbox/sandbox.toml", "");
    let state = folder.path("project/state");
    fs::create_dir(&state).unwrap();
    let mut init = folder.command("init --user=1000 --force");
    init.current_dir(folder.path("project/app"));
    Ran::of(init.env("XDG_STATE_HOME", state)).was_an_error("holds ai-sandbox's own state");
}

#[test]
fn init_in_a_subfolder_writes_the_projects_files() {
    let folder = Folder::new();
    folder.write(".ai-sandbox/sandbox.toml", "");
    folder.write("app/own.env", "A=1");
    folder
        .in_app("init --user=1000")
        .was_an_error("sandbox.toml exists already");
    folder
        .in_app("init --user=1000 --force --env-file=own.env")
        .succeeded();
    let written = fs::read_to_string(folder.path("project/.ai-sandbox/sandbox.toml")).unwrap();
    assert_holds(&written, r#"env-file = ["app/own.env"]"#);
    assert_holds(&folder.plan("").succeeded(), "\nA\n");
}

#[test]
fn check_uses_the_projects_policy_once_it_is_trusted() {
    let folder = Folder::new();
    folder.write(".ai-sandbox/sandbox.toml", "policy = 'rules.toml'");
    folder.write(
        "rules.toml",
        "[[deny]]\nid = 'acme.tag'\ncommand = 'git tag'\nreason = 'A rule.'",
    );
    let untrusted = folder.in_app("check -- git tag v1");
    assert_holds(&untrusted.stderr, "sandbox.toml is left out");
    assert_holds(&untrusted.succeeded(), "allowed");
    folder.plan("--trust").succeeded();
    assert_holds(&folder.in_app("check -- git tag v1").stdout, "acme.tag");
}

#[test]
fn checkpoints_follow_the_projects_policy_from_any_subfolder() {
    let folder = Folder::new();
    let patch = folder.path("project/node_modules/patch");
    fs::create_dir(patch.with_file_name("")).unwrap();
    fs::write(&patch, "precious").unwrap();
    folder.write(".gitignore", "node_modules");
    folder.write("rules.toml", "rebuildable = ['dist']");
    folder.write(".ai-sandbox/sandbox.toml", "policy = 'rules.toml'");
    Ran::of(
        Command::new("git")
            .args(["init", "-q"])
            .arg(folder.path("project")),
    )
    .succeeded();
    folder.plan("--trust").succeeded();
    let id = folder.in_app("checkpoint save").succeeded();

    fs::remove_dir_all(patch.with_file_name("")).unwrap();
    folder
        .in_app(&format!("checkpoint restore {id} ../node_modules"))
        .succeeded();
    assert_eq!(fs::read_to_string(&patch).unwrap(), "precious");

    // The loss of the policy must not keep that loss from being undone.
    fs::remove_file(folder.path("project/rules.toml")).unwrap();
    folder
        .in_app(&format!("checkpoint restore {id}"))
        .succeeded();
    assert!(folder.path("project/rules.toml").exists());
}

#[test]
fn a_state_file_that_is_damaged_or_too_new_is_named() {
    let folder = Folder::new();
    let state = folder.state();
    let record = state.join("../../sandboxes/work/sandbox.json");
    for (file, words) in [
        (state.join("baselines.json"), "run --dry-run true"),
        (state.join("loan.json"), "run --dry-run true"),
        (state.join("home.json"), "checkpoint save --home"),
        (record.clone(), "run --dry-run --name=work true"),
        (record, "network list"),
    ] {
        let name = file.file_name().unwrap().display();
        for (text, cause) in [("{", "is damaged"), (r#"{"version":9}"#, "has format 9")] {
            fs::create_dir_all(file.with_file_name("")).unwrap();
            fs::write(&file, text).unwrap();
            Ran::of(&mut folder.command(words)).was_an_error(&format!("{name} {cause}"));
        }
        fs::remove_file(&file).unwrap();
    }
}

#[test]
fn a_loan_in_the_first_format_is_taken_back() {
    let folder = Folder::new();
    let loan = folder.state().join("loan.json");
    fs::write(&loan, format!("[1,65532,[{:?}]]", folder.path("project"))).unwrap();
    folder.plan("").succeeded();
    assert!(!loan.exists());
}

#[test]
fn network_finds_the_projects_sandbox_and_saves_to_its_file() {
    let folder = Folder::new();
    folder.write(
        ".ai-sandbox/sandbox.toml",
        "# Ours.\nallow-host = ['a.test']\n",
    );
    let sandbox = folder.state().join("../../sandboxes/work");
    fs::create_dir_all(sandbox.join("gateway")).unwrap();
    let approvals = "tests/project/released/a374d40/gateway/approvals.json";
    fs::copy(approvals, sandbox.join("gateway/approvals.json")).unwrap();
    let record = serde_json::json!({
        "version": 1,
        "workspace": folder.path("project/app"),
        "settings": {},
        "agent": null,
        "policy": "",
        "hosts": ["--allow-host=a.test"],
    });
    fs::write(sandbox.join("sandbox.json"), record.to_string()).unwrap();
    folder.in_app("network allow b.test --save").succeeded();
    let listed = Ran::of(&mut folder.command("network list")).succeeded();
    assert_holds(&listed, "allow  a.test\n");
    assert_holds(&listed, "allow  b.test\n");
    assert_holds(&folder.plan("").succeeded(), "--allow-host=b.test");
}
