//! One gateway for many sandboxes.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::assert_holds;
use crate::common::{BINARY, Ran};
use crate::rig::{PLACEHOLDER, Rig, SECRET, identity};

const FIRST: &str = "pod-1:0123456789abcdef";
/// The same name, but another key.
const IMPOSTOR: &str = "pod-1:fedcba9876543210";

fn post(rig: &Rig, login: &str, path: &str, body: &str) -> String {
    let (login, length) = (STANDARD.encode(login), body.len());
    let head = format!(
        "POST http://gateway.ai-sandbox.invalid/{path} HTTP/1.0\r\nProxy-Authorization: Basic {login}\r\nContent-Length: {length}"
    );
    rig.connect().send(format!("{head}\r\n\r\n{body}")).rest()
}

fn fleet() -> Rig {
    Rig::start(&identity(), "--secret=KEY=a.test --fleet=127.0.0.1:0")
}

#[test]
fn a_member_gets_the_files_for_clients_and_no_other() {
    let rig = fleet();
    let variables = post(&rig, FIRST, "env", "");
    assert!(
        variables.contains(PLACEHOLDER) && !variables.contains(SECRET),
        "{variables}"
    );
    assert_holds(&post(&rig, FIRST, "ca.pem", ""), "BEGIN CERTIFICATE");
    for path in ["../approvals.json", "client/env", ""] {
        assert_holds(&post(&rig, FIRST, path, ""), " 400 ");
    }
    for login in ["", "pod-1:short", "../pod:0123456789abcdef"] {
        assert_holds(&post(&rig, login, "env", ""), " 407 ");
    }
    assert_holds(
        &post(&Rig::start(&identity(), ""), FIRST, "env", ""),
        " 403 ",
    );
}

#[test]
fn a_grant_is_for_the_member_that_asked() {
    let rig = fleet();
    let refusals = json!([{ "rule": "git.push.force", "targets": [], "unlisted": 0 }]);
    let message = json!({ "ask": { "source": "shim", "words": ["git", "push", "-f"], "refusals": refusals, "digest": "0" } });
    let ask = |login| {
        let reply = post(&rig, login, "shim", &message.to_string());
        serde_json::from_str::<Value>(reply.split_once("\r\n\r\n").unwrap().1).unwrap()
    };
    let (first, other) = (ask(FIRST), ask(IMPOSTOR));
    assert_ne!(first, other);
    let mut approve = std::process::Command::new(BINARY);
    approve
        .env_clear()
        .args(["approve", first["waiting"].as_str().unwrap(), "--state"])
        .arg(rig.state(""));
    assert_holds(&Ran::of(&mut approve).succeeded(), "in the sandbox pod-1.");
    assert_eq!(ask(IMPOSTOR), other);
    assert_eq!(ask(FIRST)["granted"], first["waiting"]);
}

#[test]
fn each_entry_names_its_member() {
    let rig = fleet();
    for login in [FIRST, IMPOSTOR] {
        let head = format!(
            "CONNECT other.test:443 HTTP/1.1\r\nProxy-Authorization: Basic {}\r\n\r\n",
            STANDARD.encode(login)
        );
        assert_holds(&rig.connect().send(head).head(), " 403 ");
    }
    let log = fs::read_to_string(rig.state("log.jsonl")).unwrap();
    let names = Vec::from_iter(
        log.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()["sandbox"].to_string()),
    );
    assert!(
        names.len() == 2 && names[0] != names[1] && names[0].starts_with("\"pod-1."),
        "{log}"
    );
}
