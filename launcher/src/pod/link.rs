//! A pod's own requests to its gateway. They stand in for the folder that a sandbox shares with its gateway.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use ai_sandbox_decisions::channel::{self, MAX_MESSAGE, TIME_LIMIT};
use ai_sandbox_gateway::fleet;
use ai_sandbox_gateway::state::{CERTIFICATES, ENVIRONMENT, PROXY_VARIABLES};
use ai_sandbox_support::At;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::gateway::{POD_VARIABLE, PORT, PROBE_PORT, SERVICE_VARIABLE};
use crate::{LaunchError, Result};

/// Long enough for a lost first packet to be sent again.
const CONNECT_TIME: Duration = Duration::from_secs(3);

pub(super) struct Link {
    address: IpAddr,
    /// The pod's name, and a key that it has made up.
    login: String,
    /// The name by which the gateway knows this pod.
    pub member: String,
}

impl Link {
    pub fn new() -> Result<Self> {
        let [name, address] =
            [POD_VARIABLE, SERVICE_VARIABLE].map(|name| env::var(name).unwrap_or_default());
        let address = address.parse().map_err(|_| LaunchError::Unusable(
            "this pod was not given the gateway's address; the Service has to exist before the Job, under the name that `init` gave it",
        ))?;
        let mut key = [0; 16];
        getrandom::fill(&mut key)
            .map_err(|_| LaunchError::Unusable("the kernel gives no random bytes"))?;
        let key = hex::encode(key);
        let member = fleet::member_name(&name, &key).ok_or_else(|| {
            LaunchError::bad_option("the pod's name", &name, "it is not a DNS label")
        })?;
        Ok(Self {
            address,
            login: format!("{name}:{key}"),
            member,
        })
    }

    pub fn check(&self) -> Result<()> {
        self.request(ENVIRONMENT, &[])
            .map(drop)
            .map_err(LaunchError::NoGateway)
    }

    pub fn reaches_probe_port(&self) -> bool {
        self.connect(PROBE_PORT).is_ok()
    }

    /// Writes the gateway's files for clients into `client`, with this pod's own URL for the proxy.
    pub fn fill(&self, client: &Path) -> Result<()> {
        let fetch = |name| self.request(name, &[]).map_err(LaunchError::NoGateway);
        let url = format!(
            "http://{}@{}",
            self.login,
            SocketAddr::new(self.address, PORT)
        );
        let own_line = |line: &str| match line.split_once('=') {
            Some((name, _)) if PROXY_VARIABLES.contains(&name) => format!("{name}={url}\n"),
            _ => format!("{line}\n"),
        };
        let variables = fetch(ENVIRONMENT)?.lines().map(own_line).collect();
        for (name, text) in [
            (CERTIFICATES, fetch(CERTIFICATES)?),
            (ENVIRONMENT, variables),
        ] {
            ai_sandbox_support::files::replace(&client.join(name), text, 0o644)?;
        }
        Ok(())
    }

    /// Serves the socket in `client` on which the shims expect their gateway.
    pub fn relay_shims(link: Arc<Self>, client: &Path) -> Result<()> {
        let listener = channel::at_socket(client, |socket| UnixListener::bind(socket))
            .at("make a socket in", client)?;
        let serve = move || {
            listener
                .incoming()
                .flatten()
                .for_each(|stream| _ = link.relay(&stream))
        };
        Ok(thread::Builder::new()
            .spawn(serve)
            .map(drop)
            .at("serve the socket in", client)?)
    }

    fn relay(&self, mut shim: &UnixStream) -> io::Result<()> {
        let mut message = Vec::new();
        shim.set_read_timeout(Some(TIME_LIMIT))?;
        BufReader::new(shim.take(MAX_MESSAGE)).read_until(b'\n', &mut message)?;
        shim.write_all(self.request(fleet::SHIM, &message)?.as_bytes())
    }

    /// HTTP/1.0 makes the body of the reply all that follows its head.
    fn request(&self, path: &str, body: &[u8]) -> io::Result<String> {
        let head = format!(
            "POST http://{}/{path} HTTP/1.0\r\nProxy-Authorization: Basic {}\r\nContent-Length: {}\r\n\r\n",
            fleet::HOST,
            STANDARD.encode(&self.login),
            body.len()
        );
        let mut stream = self.connect(PORT)?;
        stream.set_read_timeout(Some(TIME_LIMIT))?;
        stream.write_all(&[head.as_bytes(), body].concat())?;
        let reply = io::read_to_string(stream)?;
        let (head, body) = reply
            .split_once("\r\n\r\n")
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        let is_whole = head
            .lines()
            .any(|line| line.eq_ignore_ascii_case(&format!("content-length: {}", body.len())));
        match head.split(' ').nth(1) {
            Some("200") if is_whole => Ok(body.to_owned()),
            Some("200") => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Err(io::Error::other(ai_sandbox_support::message::line(
                body.trim(),
            ))),
        }
    }

    fn connect(&self, port: u16) -> io::Result<TcpStream> {
        TcpStream::connect_timeout(&SocketAddr::new(self.address, port), CONNECT_TIME)
    }
}
