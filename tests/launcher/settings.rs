//! The project file, its trust, and what `--dry-run` shows. None of this needs an engine.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::common::{BINARY, BROKEN, Ran, script};

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        fs::create_dir_all(folder.0.path().join("project/.ai-sandbox")).unwrap();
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
    assert!(folder.plan("").succeeded().contains("--pids-limit=77"));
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
