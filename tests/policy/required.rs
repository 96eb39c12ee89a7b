//! The machine's required policy. Each test has an `/etc` of its own, in a mount namespace.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::common::{BINARY, Ran, assert_holds};

const IN_OWN_ETC: &str = r#"mount -t overlay none -o "lowerdir=$PWD/etc:/etc" /etc
    git init -q repo
    cd repo
    exec "$@""#;

/// Runs shell text in a repository, with the binary as `$0` and the user's policy in `../own.toml`.
fn under(required: &str, own: &str, text: &str) -> Ran {
    let folder = TempDir::new().unwrap();
    fs::create_dir_all(folder.path().join("etc/ai-sandbox")).unwrap();
    fs::write(folder.path().join("etc/ai-sandbox/required.toml"), required).unwrap();
    fs::write(folder.path().join("own.toml"), own).unwrap();
    let mut command = Command::new("unshare");
    command.args([
        "--mount", "--net", "sh", "-ec", IN_OWN_ETC, "sh", "sh", "-ec", text, BINARY,
    ]);
    command
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .env("HOME", folder.path());
    Ran::of(command.current_dir(&folder))
}

const EXPIRE: &str = "$0 exec --policy ../own.toml -- git reflog expire --expire=now --all";

#[test]
#[ignore = "needs root"]
fn no_policy_mode_or_exception_loosens_it() {
    for own in [
        "[rules]\nrecovery-loss = 'allow'",
        "mode = 'warn'",
        "scratch = ['/**']",
    ] {
        assert_eq!(under("", own, EXPIRE).code, Some(0), "{own}");
        let ran = under("[rules]\nrecovery-loss = 'block'", own, EXPIRE);
        assert_eq!(ran.code, Some(126), "{own}");
    }
    let push = "git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m A
        git init -q --bare ../remote
        git push -q ../remote HEAD:refs/heads/release
        $0 exec --policy ../own.toml -- git push ../remote :release";
    let exception = "[[allow]]\nrule = 'remote-rewrite'\nref = 'release'";
    assert_eq!(under("", exception, push).code, Some(0));
    let required = "[rules]\nremote-rewrite = 'block'";
    assert_eq!(under(required, exception, push).code, Some(126));
    assert_eq!(
        under(&format!("{required}\n{exception}"), "", push).code,
        Some(0)
    );
}

#[test]
#[ignore = "needs root"]
fn its_ask_can_be_approved_and_its_block_cannot() {
    let offers = |action: &str| {
        let ran = under(&format!("[rules]\nrecovery-loss = '{action}'"), "", EXPIRE);
        assert_eq!(ran.code, Some(126));
        ran.stderr.contains("ai-sandbox approve")
    };
    assert!(offers("ask"));
    assert!(!offers("block"));
}

#[test]
#[ignore = "needs root"]
fn rules_and_check_name_the_file_that_a_setting_comes_from() {
    let (required, own) = (
        "[rules]\nrecovery-loss = 'block'",
        "[rules]\nremote-rewrite = 'warn'",
    );
    let shown = |command: &str| under(required, own, &format!("$0 {command}")).stdout;
    assert_holds(
        &shown("rules --policy ../own.toml git.push.force"),
        "Set by: ../own.toml",
    );
    let checked = shown("check --policy ../own.toml -- git reflog expire --expire=now --all");
    assert_holds(&checked, "set by: /etc/ai-sandbox/required.toml");
}

#[test]
#[ignore = "needs root"]
fn it_is_read_as_people_save_it_or_stops_every_command() {
    let saved = "\u{feff}[rules]\r\nrecovery-loss = 'block'\r\n";
    assert_eq!(under(saved, "mode = 'warn'", EXPIRE).code, Some(126));
    let ran = under("[rules", "", "$0 exec -- git status");
    assert_eq!(ran.code, Some(125));
    assert_holds(&ran.stderr, "required.toml:1");
}
