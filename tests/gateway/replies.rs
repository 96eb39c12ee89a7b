//! A client gets what it would get from the host directly.

use std::fs;
use std::io::{Read, Write};
use std::process::Command;

use ai_sandbox_decisions::approval::{Decision, Store};
use flate2::write::GzEncoder;

use crate::assert_holds;
use crate::common::BINARY;
use crate::rig::{PLACEHOLDER, Peer, Rig, SECRET, echo, host, identity};

fn rig_for(script: impl Fn(Peer) + Send + Sync + 'static) -> (Rig, u16) {
    let identity = identity();
    let port = host(Some(&identity), script);
    (
        Rig::start(&identity, &format!("--secret=KEY=a.test:{port}")),
        port,
    )
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The head and the body that a client gets of a file which is stored with an encoding.
fn download(encoding: &'static str, stored: &[u8]) -> (String, Vec<u8>) {
    let stored = stored.to_vec();
    let (rig, port) = rig_for(move |mut peer| {
        peer.head();
        let length = stored.len();
        peer.send(format!("HTTP/1.1 200 OK\r\nContent-Encoding: {encoding}\r\nLast-Modified: Thu, 01 Jan 2026 00:00:00 GMT\r\nContent-Length: {length}\r\n\r\n"));
        let _ = peer
            .0
            .get_mut()
            .write_all(&stored)
            .and_then(|()| peer.0.get_mut().flush());
    });
    let (mut client, mut body) = (rig.tls("a.test", port), Vec::new());
    let head = client
        .send(format!(
            "GET / HTTP/1.1\r\nHost: a.test:{port}\r\nConnection: close\r\n\r\n"
        ))
        .head();
    let _ = client.0.read_to_end(&mut body);
    (head, body)
}

fn noise() -> Vec<u8> {
    Vec::from_iter((0..300_000).map(|_| fastrand::u8(..)))
}

#[test]
fn a_stored_encoding_is_untouched() {
    for (encoding, stored) in [
        ("gzip", gzipped(&noise())),
        ("gzip", gzipped(b"short")),
        ("br", noise()),
    ] {
        let (head, body) = download(encoding, &stored);
        assert_holds(&head, &format!("Content-Encoding: {encoding}"));
        assert!(
            body == stored,
            "{encoding}: {} of {} bytes",
            body.len(),
            stored.len()
        );
    }
}

#[test]
fn no_part_of_a_secret_leaves_in_a_gzipped_file() {
    let (_, body) = download("gzip", &gzipped(SECRET.as_bytes()));
    assert_holds(&String::from_utf8_lossy(&body), &"x".repeat(SECRET.len()));

    let (_, body) = download(
        "gzip",
        &gzipped(&[noise(), SECRET.into(), noise()].concat()),
    );
    let mut decoded = Vec::new();
    flate2::read::GzDecoder::new(&body[..])
        .read_to_end(&mut decoded)
        .unwrap_err();
    assert!(decoded.len() <= noise().len(), "{}", decoded.len());
}

#[test]
fn a_reply_that_ends_at_a_close_arrives_and_a_short_one_fails() {
    for (headers, is_whole) in [("", true), ("Transfer-Encoding: chunked\r\n", false)] {
        let (rig, port) = rig_for(move |mut peer| {
            peer.head();
            peer.send(format!("HTTP/1.1 200 OK\r\n{headers}\r\n5\r\nhello\r\n"));
        });
        let reply = rig.get("a.test", port, "");
        assert_eq!(reply.ends_with("\r\n0\r\n\r\n"), is_whole, "{reply}");
    }
}

#[test]
fn a_read_is_sent_again_if_its_connection_was_stale() {
    let (rig, port) = rig_for(|mut peer| {
        peer.head();
        peer.send("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok\n")
            .head();
    });
    for _ in 0..3 {
        assert_holds(&rig.get("a.test", port, ""), "\r\n\r\nok\n");
    }
}

#[test]
fn a_placeholder_is_filled_only_in_a_parameter_for_a_key() {
    let (rig, port) = rig_for(echo);
    let request = format!(
        "GET /?key={PLACEHOLDER}&q={PLACEHOLDER} HTTP/1.1\r\nHost: a.test:{port}\r\nConnection: close\r\n\r\n"
    );
    let masked = "x".repeat(SECRET.len());
    assert_holds(
        &rig.tls("a.test", port).send(request).rest(),
        &format!("/?key={masked}&q={PLACEHOLDER} "),
    );
    assert_holds(
        &fs::read_to_string(rig.state("log.jsonl")).unwrap(),
        "gateway.placeholder",
    );
}

#[test]
fn denying_a_host_closes_its_websocket() {
    let (rig, port) = rig_for(|mut peer| {
        peer.head();
        peer.send("HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n")
            .rest();
    });
    let mut client = rig.tls("a.test", port);
    let request = format!(
        "GET / HTTP/1.1\r\nHost: a.test:{port}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
    );
    assert_holds(&client.send(request).head(), " 101 ");
    let store = Store::in_folder(&rig.state(""));
    store
        .decide_on_host(&format!("a.test:{port}"), Decision::Deny)
        .unwrap();
    // A connection that stays open ends in a timeout.
    let ended = client.0.read(&mut [0]).map_err(|error| error.kind());
    assert!(
        matches!(ended, Ok(0) | Err(std::io::ErrorKind::UnexpectedEof)),
        "{ended:?}"
    );
}

#[test]
fn a_key_that_is_escaped_in_a_query_is_masked_when_it_comes_back() {
    let identity = identity();
    let port = host(Some(&identity), echo);
    let mut program = Command::new(BINARY);
    program.env_clear().env("ODD", "made~up+odd/value");
    let rig = Rig::with(
        &mut program,
        &identity,
        &format!("--secret=ODD=a.test:{port}"),
    );
    let placeholder = &rig.gateway.variables["ODD"];
    let request = format!(
        "GET /?key={placeholder} HTTP/1.1\r\nHost: a.test:{port}\r\nConnection: close\r\n\r\n"
    );
    assert_holds(
        &rig.tls("a.test", port).send(request).rest(),
        "/?key=xxxxxxxxxxxxxxxxxxxxx ",
    );
}
