//! A gateway, hosts that follow a script, and a client that sends exactly the bytes it is given.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use ai_sandbox_verify::{Identity, RunningGateway};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore, ServerConnection, StreamOwned};
use tempfile::TempDir;

use crate::common::BINARY;

pub const SECRET: &str = "made-up-secret-value";
pub const PLACEHOLDER: &str = "ai-sandbox-placeholder-KEY-0";

pub trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

/// One end of a connection.
pub struct Peer(pub BufReader<Box<dyn Stream>>);

impl Peer {
    fn new(stream: impl Stream + 'static) -> Self {
        Self(BufReader::new(Box::new(stream)))
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0
            .get_mut()
            .write_all(bytes.as_ref())
            .and_then(|()| self.0.get_mut().flush())
            .unwrap();
        self
    }

    /// Reads up to and including `end`, or until the connection ends.
    pub fn until(&mut self, end: &str) -> String {
        let mut bytes = Vec::new();
        while !bytes.ends_with(end.as_bytes())
            && self
                .0
                .read_until(*end.as_bytes().last().unwrap(), &mut bytes)
                .is_ok_and(|count| count > 0)
        {}
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub fn head(&mut self) -> String {
        self.until("\r\n\r\n")
    }

    pub fn rest(&mut self) -> String {
        self.until("\0no such end")
    }
}

/// Starts a host on loopback that runs `script` for each connection. Returns its port.
pub fn host(identity: Option<&Identity>, script: impl Fn(Peer) + Send + Sync + 'static) -> u16 {
    let (listener, script) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(script));
    let (port, config) = (
        listener.local_addr().unwrap().port(),
        identity.map(|identity| Arc::clone(&identity.config)),
    );
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let peer = match config.clone() {
                Some(config) => Peer::new(StreamOwned::new(
                    ServerConnection::new(config).unwrap(),
                    stream,
                )),
                None => Peer::new(stream),
            };
            let script = Arc::clone(&script);
            thread::spawn(move || script(peer));
        }
    });
    port
}

/// Answers with the head of the request, in a header and as the body.
pub fn echo(mut peer: Peer) {
    let head = peer.head();
    let (length, line) = (head.len(), head.replace("\r\n", " "));
    peer.send(format!("HTTP/1.1 200 OK\r\nSet-Cookie: a=b\r\nEcho: {line}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{head}"));
}

pub fn identity() -> Identity {
    Identity::new(&["a.test", "b.test"]).unwrap()
}

/// A gateway for which `a.test` and `b.test` are on loopback, and whose variable `KEY` holds [`SECRET`].
pub struct Rig {
    pub gateway: RunningGateway,
    pub folder: TempDir,
}

impl Rig {
    pub fn start(identity: &Identity, options: &str) -> Self {
        Self::with(Command::new(BINARY).env_clear(), identity, options)
    }

    pub fn with(program: &mut Command, identity: &Identity, options: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("hosts.pem"), &identity.authority).unwrap();
        let fixed = "gateway --listen=127.0.0.1:0 --ca-cert=hosts.pem --add-host=a.test:127.0.0.1 --add-host=b.test:127.0.0.1";
        program
            .current_dir(&folder)
            .env("KEY", SECRET)
            .args(fixed.split(' ').chain(options.split_whitespace()));
        Self {
            gateway: RunningGateway::start(program, &folder.path().join("state")).unwrap(),
            folder,
        }
    }

    pub fn state(&self, name: &str) -> PathBuf {
        self.folder.path().join("state").join(name)
    }

    fn login_and_address(&self) -> (&str, &str) {
        let url = self.gateway.variables["HTTPS_PROXY"].trim_start_matches("http://");
        url.split_once('@').unwrap_or(("", url))
    }

    fn socket(&self) -> TcpStream {
        let stream = TcpStream::connect(self.login_and_address().1).unwrap();
        // Only a test that would otherwise hang meets this.
        stream
            .set_read_timeout(Some(Duration::from_secs(120)))
            .unwrap();
        stream
    }

    pub fn connect(&self) -> Peer {
        Peer::new(self.socket())
    }

    fn head_for(&self, start: &str) -> String {
        format!(
            "{start}\r\nProxy-Authorization: Basic {}\r\n\r\n",
            STANDARD.encode(self.login_and_address().0)
        )
    }

    /// Sends a request to the proxy itself, with the password. `start` is its head without the last line's end.
    pub fn ask(&self, start: &str) -> Peer {
        let mut peer = self.connect();
        peer.send(self.head_for(start));
        peer
    }

    /// A TLS connection through a tunnel, which trusts the gateway's bundle.
    pub fn tls(&self, name: &str, port: u16) -> Peer {
        let stream = self.socket();
        let head = Peer::new(stream.try_clone().unwrap())
            .send(self.head_for(&format!("CONNECT {name}:{port} HTTP/1.1")))
            .head();
        assert!(head.starts_with("HTTP/1.1 200"), "{head}");
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            CertificateDer::pem_file_iter(self.state("client/ca.pem"))
                .unwrap()
                .flatten(),
        );
        let config =
            ClientConfig::builder_with_provider(Arc::clone(identity().config.crypto_provider()));
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let name = ServerName::try_from(name.to_owned()).unwrap();
        Peer::new(StreamOwned::new(
            ClientConnection::new(Arc::new(config), name).unwrap(),
            stream,
        ))
    }

    /// The whole reply to a GET over TLS, with these extra header lines.
    pub fn get(&self, name: &str, port: u16, headers: &str) -> String {
        self.tls(name, port)
            .send(format!(
                "GET / HTTP/1.1\r\nHost: {name}:{port}\r\nConnection: close\r\n{headers}\r\n"
            ))
            .rest()
    }
}
