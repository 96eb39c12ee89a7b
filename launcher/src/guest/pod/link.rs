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
use ai_sandbox_gateway::state::{CERTIFICATES, ENVIRONMENT, PROXY_VARIABLES, write_wgetrc};
use ai_sandbox_support::message::line;
use ai_sandbox_support::{At, files};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::inside::{CLIENT_FOLDER, POD_VARIABLE, PROBE_PORT, PROXY_PORT, SERVICE_VARIABLE};
use crate::{LaunchError, Result, random_hex};

/// The wait for a connection, which is long enough for a lost first packet to be sent again.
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
        let key = random_hex::<16>()?;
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

    /// Writes the gateway's files for clients, with this pod's own URL for the proxy.
    pub fn fill_client_folder(&self) -> Result<()> {
        let fetch = |name| self.request(name, &[]).map_err(LaunchError::NoGateway);
        let proxy = SocketAddr::new(self.address, PROXY_PORT);
        let own_line = |line: &str| match line.split_once('=') {
            Some((name, _)) if PROXY_VARIABLES.contains(&name) => {
                format!("{name}=http://{}@{proxy}\n", self.login)
            }
            _ => format!("{line}\n"),
        };
        let variables = String::from_iter(fetch(ENVIRONMENT)?.lines().map(own_line));
        let folder = Path::new(CLIENT_FOLDER);
        files::replace(&folder.join(CERTIFICATES), fetch(CERTIFICATES)?, 0o644)?;
        write_wgetrc(folder)?;
        Ok(files::replace(&folder.join(ENVIRONMENT), variables, 0o644)?)
    }

    /// Serves the socket on which the shims expect their gateway.
    pub fn relay_shims(link: Arc<Self>) -> Result<()> {
        let listener = channel::at_socket(CLIENT_FOLDER.as_ref(), |path| UnixListener::bind(path));
        let listener = listener.at("make a socket in", CLIENT_FOLDER)?;
        let serve = move || {
            for shim in listener.incoming().flatten() {
                let _ = link.relay(&shim);
            }
        };
        let thread = thread::Builder::new().spawn(serve);
        thread.map(drop).map_err(LaunchError::NoThread)
    }

    fn relay(&self, mut shim: &UnixStream) -> io::Result<()> {
        let mut message = Vec::new();
        shim.set_read_timeout(Some(TIME_LIMIT))?;
        BufReader::new(shim.take(MAX_MESSAGE)).read_until(b'\n', &mut message)?;
        shim.write_all(self.request(fleet::SHIM, &message)?.as_bytes())
    }

    /// Sends a request and returns the reply. HTTP/1.0 makes the body of the reply all that follows its head.
    fn request(&self, path: &str, body: &[u8]) -> io::Result<String> {
        let head = format!(
            "POST http://{}/{path} HTTP/1.0\r\nProxy-Authorization: Basic {}\r\nContent-Length: {}\r\n\r\n",
            fleet::HOST,
            STANDARD.encode(&self.login),
            body.len()
        );
        let mut stream = self.connect(PROXY_PORT)?;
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
            _ => Err(io::Error::other(line(body.trim()))),
        }
    }

    fn connect(&self, port: u16) -> io::Result<TcpStream> {
        TcpStream::connect_timeout(&SocketAddr::new(self.address, port), CONNECT_TIME)
    }
}
