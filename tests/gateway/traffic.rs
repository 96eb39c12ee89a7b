//! The allowlist, streams, the upstream proxy and the limits.

use std::io::Read;
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc::channel;

use crate::assert_holds;
use crate::common::BINARY;
use crate::rig::{Rig, SECRET, echo, host, identity};

#[test]
fn a_name_that_leads_to_this_machine_is_refused_unless_the_operator_gave_its_address() {
    let (port, identity) = (host(None, echo), identity());
    let rig = Rig::start(
        &identity,
        &format!("--allow-host=localhost:{port},a.test:{port},*.1:{port}"),
    );
    let status = |target: &str| rig.ask(&format!("{target} HTTP/1.1")).until("\r\n");
    assert_holds(&status(&format!("GET http://a.test:{port}/")), "200 OK");
    assert_holds(&status(&format!("CONNECT A.test.:{port}")), "200 OK");
    for target in [
        format!("GET http://localhost:{port}/"),
        format!("CONNECT localhost:{port}"),
        format!("CONNECT 127.1:{port}"),
    ] {
        let status = status(&target);
        assert!(
            status.contains(" 403 ai-sandbox: blocked: ") && status.contains("is not a public one"),
            "{status}"
        );
    }
    for target in [
        format!("CONNECT 127.0.0.1:{port}"),
        format!("CONNECT [::1]:{port}"),
        "CONNECT a.test:443".to_owned(),
    ] {
        assert_holds(&status(&target), "is not on the allowlist");
    }
    assert_holds(
        &std::fs::read_to_string(rig.state("log.jsonl")).unwrap(),
        r#""argv":["a.test:443"]"#,
    );
}

#[test]
fn a_dead_or_silent_host_is_a_502_that_names_it() {
    let identity = identity();
    let dead = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let silent = host(Some(&identity), |mut peer| _ = peer.rest());
    let untrusted = host(Some(&self::identity()), |mut peer| _ = peer.rest());
    let rig = Rig::start(
        &identity,
        &format!(
            "--idle-timeout=2 --secret=KEY=a.test:{dead},a.test:{silent},a.test:{untrusted} --allow-host=b.test:{dead}"
        ),
    );
    for (port, cause) in [
        (dead, "refused"),
        (silent, "silent for 2 seconds"),
        (untrusted, "certificate"),
    ] {
        let reply = rig.get("a.test", port, "");
        assert!(
            reply.starts_with("HTTP/1.1 502")
                && reply.contains(&format!("a.test:{port}"))
                && reply.contains(cause),
            "{reply}"
        );
    }
    assert_holds(
        &rig.ask(&format!("CONNECT b.test:{dead} HTTP/1.1")).head(),
        "502 ai-sandbox: error: b.test:",
    );
}

/// Each side waits for the other's part before it sends its next, so anything that buffers would hang.
#[test]
fn both_directions_stream() {
    let identity = identity();
    let port = host(Some(&identity), |mut peer| {
        peer.until("first\n");
        peer.send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n9\r\ndata: 1\n\n\r\n");
        peer.until("second\n");
        peer.send("9\r\ndata: 2\n\n\r\n0\r\n\r\n");
    });
    let rig = Rig::start(&identity, &format!("--secret=KEY=a.test:{port}"));
    let mut client = rig.tls("a.test", port);
    client.send("POST /v1/messages HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n6\r\nfirst\n\r\n");
    assert!(client.until("data: 1\n\n").ends_with("data: 1\n\n"));
    assert!(
        client
            .send("7\r\nsecond\n\r\n0\r\n\r\n")
            .until("data: 2\n\n")
            .ends_with("data: 2\n\n")
    );
}

#[test]
fn a_websocket_is_relayed_with_the_secret_masked() {
    let identity = identity();
    let port = host(Some(&identity), |mut peer| {
        let head = peer.head();
        assert!(
            head.contains("Upgrade: websocket") && !head.contains("deflate"),
            "{head}"
        );
        peer.send(
            "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
        );
        assert!(peer.until("ping").ends_with("ping"));
        peer.send(
            [
                &b"\x81\x7e\x00\x7e"[..],
                format!("{SECRET:>122}pong").as_bytes(),
            ]
            .concat(),
        )
        .rest();
    });
    let rig = Rig::start(&identity, &format!("--secret=KEY=a.test:{port}"));
    let mut client = rig.tls("a.test", port);
    client.send("GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Extensions: permessage-deflate\r\n\r\n");
    assert!(client.head().starts_with("HTTP/1.1 101"));
    let mut frame = [0; 130];
    client
        .send(b"\x81\x84\0\0\0\0ping")
        .0
        .read_exact(&mut frame)
        .unwrap();
    assert_eq!(
        frame[4..],
        *format!("{:>122}pong", "x".repeat(SECRET.len())).as_bytes()
    );
}

#[test]
fn the_upstream_proxy_gets_its_login_and_not_the_hosts_in_no_proxy() {
    let (identity, (sender, heard)) = (identity(), channel());
    let upstream = host(None, move |mut peer| {
        sender.send(peer.head()).unwrap();
        peer.send("HTTP/1.1 407 No\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
    });
    let direct = host(None, echo);
    let options = format!(
        "--allow-host=a.test,b.test:{direct} --upstream-proxy=http://user:p%40ss@localhost:{upstream}"
    );
    let rig = Rig::with(
        Command::new(BINARY)
            .env_clear()
            .env("NO_PROXY", "c.test, b.test"),
        &identity,
        &options,
    );
    assert_holds(
        &rig.ask("CONNECT a.test:443 HTTP/1.1").head(),
        "the upstream proxy answered 407",
    );
    rig.ask("GET http://a.test/path HTTP/1.1").head();
    assert_holds(
        &rig.ask(&format!("GET http://b.test:{direct}/ HTTP/1.1"))
            .head(),
        "200 OK",
    );
    let heard: Vec<_> = heard.try_iter().collect();
    assert_eq!(
        Vec::from_iter(heard.iter().filter_map(|head| head.lines().next())),
        [
            "CONNECT a.test:443 HTTP/1.1",
            "GET http://a.test/path HTTP/1.1"
        ]
    );
    heard
        .iter()
        .for_each(|head| assert_holds(head, "Basic dXNlcjpwQHNz\r\n"));
}

#[test]
fn past_a_limit_the_client_is_told_and_others_go_on() {
    let (port, identity) = (host(None, echo), identity());
    let mut few_files = Command::new("/bin/sh");
    few_files
        .env_clear()
        .args(["-c", r#"ulimit -n 148 && exec "$0" "$@""#, BINARY]);
    let rig = Rig::with(
        &mut few_files,
        &identity,
        &format!("--allow-host=a.test:{port}"),
    );
    let request = format!("GET http://a.test:{port}/ HTTP/1.1");
    let mut established = rig.ask(&request);
    assert_holds(&established.head(), "200 OK");
    established.head();
    assert_holds(
        &rig.ask(&format!("{request}\r\nLong: {}", "a".repeat(70_000)))
            .head(),
        "431",
    );
    let _silent: Vec<_> = (0..10).map(|_| rig.connect()).collect();
    assert_holds(
        &rig.ask(&request).head(),
        "503 ai-sandbox: error: the gateway has too many open connections",
    );
    assert_holds(
        &established.send(format!("{request}\r\n\r\n")).head(),
        "200 OK",
    );
}
