//! Ports between the host's loopback and the sandbox's.

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::{fs, thread};

use crate::common::assert_holds;
use crate::project::{OBEY, Project};

const SERVE: &str = "probe serve 8123 agent";

pub fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn free_port() -> u16 {
    listener().1
}

/// The port of a new server that says `host`.
fn serve_on_host() -> u16 {
    let (listener, port) = listener();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ = client.write_all(b"host");
        }
    });
    port
}

fn answer_at(port: u16) -> String {
    io::read_to_string(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap()).unwrap()
}

#[test]
fn a_published_port_answers_on_the_host() {
    let (project, port) = (Project::with_probe(), free_port());
    let _running = project.start(&format!("-p {port}:8123"), SERVE);
    assert_eq!(answer_at(port), "agent");
}

#[test]
fn a_published_port_listens_on_loopback_only() {
    let (project, port) = (Project::new(), free_port());
    let _running = project.start(&format!("-p {port}"), OBEY);
    let tables = ["tcp", "tcp6"].map(|name| {
        fs::read_to_string(format!("/proc/thread-self/net/{name}")).unwrap_or_default()
    });
    let mut addresses = Vec::new();
    for line in tables.iter().flat_map(|table| table.lines()) {
        let local = line.split_whitespace().nth(1).unwrap();
        addresses.extend(local.strip_suffix(&format!(":{port:04X}")));
    }
    addresses.retain(|address| *address != "00000000000000000000000001000000");
    assert_eq!(addresses, ["0100007F"]);
}

#[test]
fn a_port_can_be_published_during_the_run() {
    let (project, port) = (Project::with_probe(), free_port());
    let _running = project.start("", SERVE);
    project.host(&format!("ai-sandbox network publish {port}:8123"));
    assert_eq!(answer_at(port), "agent");
}

#[test]
fn only_a_host_port_that_is_named_answers_inside() {
    let project = Project::with_probe();
    let (named, other) = (serve_on_host(), serve_on_host());
    let ran = project.try_inside(
        &format!("--host-port {named}"),
        &format!("probe ask {named}; probe ask {other}"),
    );
    assert_eq!(ran.succeeded(), "host\nno answer\n");
}

#[test]
fn a_host_port_can_be_added_during_the_run() {
    let project = Project::with_probe();
    let (port, mut running) = (serve_on_host(), project.start("", OBEY));
    assert_eq!(running.ask(&format!("probe ask {port}")), "no answer");
    project.host(&format!("ai-sandbox network host-port {port}"));
    assert_eq!(running.ask(&format!("probe ask {port}")), "host");
}

/// git stands in for any client that heeds the proxy's variables.
#[test]
fn the_agents_own_server_is_reached_without_the_gateway() {
    let project = Project::with_probe();
    let text = r#"mkfifo /tmp/ready
        probe serve 8123 "$(printf 'HTTP/1.1 418 Mine\r\nContent-Length: 0\r\n\r\n.')" >/tmp/ready &
        read -r ready </tmp/ready
        git ls-remote http://0.0.0.0:8123/"#;
    assert_holds(&project.try_inside("", text).stderr, "418");
}
