//! The gateway's folder: a damaged file is never taken for an empty one, and every refusal reaches the log.

use std::fs::{self, File};
use std::process::Command;
use std::thread;
use std::time::Duration;

use ai_sandbox_verify::Fixture;

use crate::assert_holds;
use crate::common::{BINARY, Ran, Shell, lab_with};
use crate::rig::{Rig, echo, host, identity};

fn log(rig: &Rig) -> String {
    fs::read_to_string(rig.state("log.jsonl")).unwrap()
}

#[test]
fn a_gateway_does_not_start_with_damaged_or_newer_approvals() {
    for (text, cause) in [
        (
            r#"{"version":1,"waiting":[],"grants":[],"hosts":{"a.test":false}"#,
            "is damaged",
        ),
        ("", "is damaged"),
        (r#"{"version":2}"#, "has format 2"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("approvals.json");
        fs::write(&file, text).unwrap();
        let mut gateway = Command::new(BINARY);
        gateway.args(["gateway", "--listen=127.0.0.1:0", "--state"]);
        Ran::of(gateway.arg(folder.path()).env_clear())
            .was_an_error(&format!("approvals.json {cause}"));
        assert_eq!(fs::read_to_string(&file).unwrap(), text);
    }
}

#[test]
fn a_denial_outlasts_damage_to_the_file_while_the_gateway_runs() {
    let port = host(None, echo);
    let rig = Rig::start(&identity(), &format!("--allow-host=a.test:{port}"));
    let get = || {
        rig.ask(&format!(
            "GET http://a.test:{port}/ HTTP/1.1\r\nConnection: close"
        ))
        .rest()
    };
    assert_holds(&get(), "HTTP/1.1 200");

    let denial =
        format!(r#"{{"version":1,"waiting":[],"grants":[],"hosts":{{"a.test:{port}":false}}}}"#);
    fs::write(rig.state("approvals.json"), denial).unwrap();
    assert_holds(&get(), "HTTP/1.1 403");

    fs::write(rig.state("approvals.json"), "{").unwrap();
    let refusal = get();
    assert_holds(&refusal, "HTTP/1.1 403");
    assert_holds(&refusal, "approvals.json is damaged");
}

#[test]
fn a_damaged_record_of_pushes_is_named() {
    let sandbox = lab_with(&[], &[]).sandbox(Fixture::Wire).unwrap();
    sandbox.setup("commit a").unwrap();
    sandbox.guarded("git push -q").succeeded();
    sandbox.setup("commit b").unwrap();
    sandbox
        .setup(r#"for file in "$FIXTURE"/../gateway/pushed/*.json; do echo '{' >"$file"; done"#)
        .unwrap();
    let push = sandbox.guarded("git push -q");
    assert_eq!(push.code, Some(1), "{push:#?}");
    assert_holds(&push.stderr, ".json is damaged");
}

#[test]
fn clients_are_answered_while_the_log_is_locked_and_no_entry_is_lost() {
    const CLIENTS: usize = 60;
    let rig = Rig::start(&identity(), "");
    let file = File::create(rig.state("log.jsonl")).unwrap();
    file.lock().unwrap();
    let clients: Vec<_> = (0..CLIENTS)
        .map(|number| rig.ask(&format!("CONNECT 127.0.0.{number}:443 HTTP/1.1")))
        .collect();
    for mut client in clients {
        assert_holds(&client.head(), "HTTP/1.1 403");
    }
    assert!(log(&rig).lines().count() < CLIENTS);

    drop(file);
    let is_complete = || {
        thread::sleep(Duration::from_millis(20));
        log(&rig).lines().count() == CLIENTS
    };
    assert!((0..3000).any(|_| is_complete()), "{}", log(&rig));
}

#[test]
fn a_wrong_login_is_logged_and_a_missing_one_is_not() {
    let rig = Rig::start(&identity(), "--secret=KEY=a.test");
    for login in ["", "Proxy-Authorization: Basic YTpi\r\n"] {
        let request = format!("CONNECT a.test:443 HTTP/1.1\r\n{login}\r\n");
        assert_holds(&rig.connect().send(request).head(), "HTTP/1.1 407");
    }
    assert_eq!(log(&rig).matches(r#""rule":"gateway.login""#).count(), 1);
}

#[test]
fn the_gates_own_refusals_reach_the_gateways_log() {
    let sandbox = lab_with(&[], &[]).sandbox(Fixture::Wire).unwrap();
    for (command, rule) in [
        ("approve", "gate.approve"),
        ("network allow a.test", "gate.network"),
        ("saved drop 1", "git.saved.delete"),
    ] {
        sandbox
            .guarded(&format!(r#""$AI_SANDBOX" exec -- "$AI_SANDBOX" {command}"#))
            .was_refused(rule);
        let log = sandbox
            .setup(r#"cat "$FIXTURE/../gateway/log.jsonl""#)
            .unwrap();
        assert_holds(&log, &format!(r#""rule":"{rule}""#));
    }
}
