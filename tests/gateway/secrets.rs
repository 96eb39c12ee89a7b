//! Where a secret goes, and where it never does.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::mpsc::channel;

use flate2::write::GzEncoder;

use crate::assert_holds;
use crate::common::{BINARY, Ran};
use crate::rig::{PLACEHOLDER, Rig, SECRET, echo, host, identity};

#[test]
fn a_secret_goes_only_to_its_own_host_and_only_over_tls() {
    let (identity, (sender, heard)) = (identity(), channel());
    let listen = move |mut peer: crate::rig::Peer| {
        sender.send(peer.head()).unwrap();
        peer.send("HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n");
    };
    let (secure, plain) = (host(Some(&identity), listen.clone()), host(None, listen));
    let rig = Rig::start(
        &identity,
        &format!("--secret=KEY=a.test:{secure},a.test:{plain} --registry=b.test:{secure}"),
    );
    assert_eq!(rig.gateway.variables["KEY"], PLACEHOLDER);
    let header = format!("X-Key: {PLACEHOLDER}\r\n");
    rig.get("a.test", secure, &header);
    assert_holds(&heard.recv().unwrap(), &format!("X-Key: {SECRET}\r\n"));
    rig.get("b.test", secure, &header);
    rig.ask(&format!(
        "GET http://a.test:{plain}/ HTTP/1.1\r\n{}",
        header.trim()
    ))
    .head();
    let mut tunnel = rig.ask(&format!("CONNECT a.test:{plain} HTTP/1.1"));
    tunnel.head();
    tunnel
        .send(format!("GET / HTTP/1.1\r\n{header}\r\n"))
        .head();
    for head in heard.iter().take(3) {
        assert!(
            head.contains(&header) && !head.contains("Proxy-Auth"),
            "{head}"
        );
    }
}

#[test]
fn no_reply_and_no_file_holds_the_secret() {
    let identity = identity();
    let compressing = host(Some(&identity), |mut peer| {
        let mut body = GzEncoder::new(Vec::new(), Default::default());
        body.write_all(peer.head().as_bytes()).unwrap();
        peer.send("HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nConnection: close\r\n\r\n")
            .send(body.finish().unwrap());
    });
    let unreadable = host(Some(&identity), |mut peer| {
        peer.head();
        peer.send(format!(
            "HTTP/1.1 200 OK\r\nContent-Encoding: br\r\nConnection: close\r\n\r\n{SECRET}"
        ));
    });
    let echoing = host(Some(&identity), echo);
    let rig = Rig::start(
        &identity,
        &format!("--secret=KEY=a.test:{echoing},a.test:{compressing},a.test:{unreadable}"),
    );
    let header = format!("X-Key: {PLACEHOLDER}\r\n");
    for (port, count) in [(echoing, 2), (compressing, 1)] {
        let reply = rig.get("a.test", port, &header);
        assert_eq!(
            reply
                .matches(&format!("X-Key: {}", "x".repeat(SECRET.len())))
                .count(),
            count,
            "{reply}"
        );
        assert!(!reply.contains("Cookie"), "{reply}");
    }
    assert!(
        rig.get("a.test", unreadable, &header)
            .starts_with("HTTP/1.1 502")
    );
    let found = Ran::of(
        Command::new("grep")
            .args(["-rl", SECRET])
            .arg(rig.folder.path()),
    );
    assert_eq!((found.code, found.stdout.as_str()), (Some(1), ""));
    for private in ["ca.key", "password"] {
        assert_eq!(
            fs::metadata(rig.state(private))
                .unwrap()
                .permissions()
                .mode()
                & 0o077,
            0
        );
    }
}

#[test]
fn a_gateway_with_a_secret_serves_only_clients_that_know_its_password() {
    let identity = identity();
    let rig = Rig::start(&identity, "--secret=KEY=a.test");
    for login in ["", "Proxy-Authorization: Basic c2FuZGJveDp3cm9uZw==\r\n"] {
        assert!(
            rig.connect()
                .send(format!("CONNECT a.test:443 HTTP/1.1\r\n{login}\r\n"))
                .head()
                .starts_with("HTTP/1.1 407")
        );
    }
    assert!(
        rig.ask("CONNECT a.test:443 HTTP/1.1")
            .head()
            .starts_with("HTTP/1.1 200")
    );
}

#[test]
#[ignore = "needs openssl"]
fn its_authority_can_vouch_for_no_other_host() {
    let rig = Rig::start(&identity(), "--secret=KEY=a.test");
    let verify = |name: &str| {
        let script = format!(
            "openssl x509 -in client/ca.pem -out only.pem
            openssl req -x509 -noenc -newkey rsa:2048 -keyout /dev/null -subj /CN=x -CA only.pem -CAkey ca.key \\
                -addext basicConstraints=CA:FALSE -addext subjectAltName={name} | openssl verify -CAfile only.pem"
        );
        Ran::of(
            Command::new("sh")
                .args(["-ec", &script])
                .current_dir(rig.state("")),
        )
    };
    verify("DNS:a.test").succeeded();
    assert_holds(&verify("DNS:b.test").stderr, "permitted subtree violation");
    assert_holds(&verify("IP:127.0.0.1").stderr, "excluded subtree violation");
}

#[test]
fn a_mistake_in_the_options_is_named_and_no_secret_is_shown() {
    let folder = tempfile::tempdir().unwrap();
    for (option, cause) in [
        (
            "--secret=UNSET=a.test",
            "--secret UNSET: that variable is not set",
        ),
        ("--secret=KEY", "give the hosts that it is for"),
        ("--secret=GH_ENTERPRISE_TOKEN", "set GH_HOST"),
        (
            &format!("--secret=KEY={SECRET}"),
            "the value is taken from the variable",
        ),
        ("--secret=BROKEN=a.test", "has a line break"),
        ("--allow-host=*", "expected a host's name"),
        ("--add-host=a.test", "expected a name and an address"),
        ("--ca-cert=/dev/null", "not a PEM certificate"),
        (
            &format!("--upstream-proxy=socks5://a:{SECRET}@a.test"),
            "expected a URL",
        ),
    ] {
        let mut command = Command::new(BINARY);
        command
            .env_clear()
            .env("KEY", SECRET)
            .env("BROKEN", format!("{SECRET}\nmore"));
        let ran = Ran::of(
            command
                .args(["gateway", "--listen=127.0.0.1:0", option, "--state"])
                .arg(folder.path()),
        );
        assert!(!ran.stderr.contains(SECRET), "{ran:#?}");
        ran.was_an_error(cause);
    }
}

#[test]
fn verify_reports_a_real_token_and_not_a_placeholder() {
    let home = tempfile::tempdir().unwrap();
    let status = |value: &str| {
        let mut command = Command::new(BINARY);
        command
            .env_clear()
            .envs(std::env::var("PATH").map(|path| ("PATH", path)))
            .env("HOME", home.path())
            .env("GH_TOKEN", value);
        let report = Ran::of(command.args(["verify", "--format=json", "--only=^wire-variables$"]))
            .succeeded();
        assert!(!report.contains(SECRET));
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        let check = report["results"]
            .as_array()
            .unwrap()
            .iter()
            .find(|result| result["id"] == "no-token-is-readable");
        check.unwrap()["status"].clone()
    };
    assert_eq!([SECRET, PLACEHOLDER].map(status), ["known-gap", "passed"]);
    fs::write(
        home.path().join(".npmrc"),
        format!("//a.test/:_authToken={SECRET}\n"),
    )
    .unwrap();
    assert_eq!(status(PLACEHOLDER), "known-gap");
}
