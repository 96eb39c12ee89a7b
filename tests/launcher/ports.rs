//! `-p` and `--host-port` for a container, which has no network but its loopback.

use std::io::{self, Write};
use std::net::TcpStream;

use ai_sandbox_verify::mock::{Server, Transport, response};

use crate::common::Ran;
use crate::project::{Engine, Project, start_until_ready};

with_each_engine!(
    a_published_port_answers_on_the_hosts_loopback,
    only_the_granted_port_of_the_host_answers_inside,
);

/// Answers one connection with what it has sent, in capitals, and ends.
const SHOUT: &str = "const server = net.createServer(peer => peer.once('data', text => {
        peer.end(String(text).toUpperCase());
        server.close();
    }));
    server.listen(3000, '127.0.0.1', () => console.log('ready'))";

fn a_published_port_answers_on_the_hosts_loopback(engine: Engine) {
    let project = Project::new(engine);
    let run = start_until_ready(
        project
            .run(&["-p", "8080:3000"])
            .args(["node", "-e", SHOUT]),
    );
    let elsewhere = TcpStream::connect("127.0.0.2:8080");
    let mut connection = TcpStream::connect("127.0.0.1:8080").unwrap();
    connection.write_all(b"hello").unwrap();
    assert_eq!(io::read_to_string(connection).unwrap(), "HELLO");
    assert!(elsewhere.is_err(), "it listens on every address");

    Ran::from(run.wait_with_output().unwrap()).succeeded();
    assert!(
        TcpStream::connect("127.0.0.1:8080").is_err(),
        "the port outlives the run"
    );
}

fn only_the_granted_port_of_the_host_answers_inside(engine: Engine) {
    let project = Project::new(engine);
    let serve = |text: &'static str| {
        Server::start(Transport::Plain, move |_| response(200, &[], text)).unwrap()
    };
    let (granted, other) = (serve("granted"), serve("other"));
    let text = format!(
        r#"curl -s http://{}; curl -s http://{}; echo " $?""#,
        granted.address, other.address
    );
    let ran = project.sh(&[&format!("--host-port={}", granted.address.port())], &text);
    assert_eq!(
        ran.succeeded(),
        "granted 7\n",
        "7 is curl's status for no connection"
    );
}
