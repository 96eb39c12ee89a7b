//! A loopback host for a sandbox's remote: `git http-backend` and a Git LFS store, behind a password.

use std::collections::BTreeMap;
use std::io::{Cursor, Seek, Write};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use ai_sandbox_verify::{Route, Sandbox};
use serde_json::{Value, json};
use tiny_http::{Header, Method, Request, Response, Server};

/// The login that gh has in a sandbox.
pub const LOGIN: &str = "acme:gho_madeUpToken";
const LOGIN_AS_HEADER: &str = "Basic YWNtZTpnaG9fbWFkZVVwVG9rZW4=";
const LFS_OBJECTS: &str = "/remote.git/info/lfs/objects/";

type Reply = Response<Cursor<Vec<u8>>>;

pub struct Host {
    pub sandbox: Arc<Sandbox>,
    /// `127.0.0.1:PORT`
    pub address: String,
    server: Arc<Server>,
    thread: Option<JoinHandle<()>>,
}

impl Host {
    /// Serves the sandbox's remote, and points `origin` there.
    pub fn start(sandbox: Sandbox) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let address = server.server_addr().to_string();
        let repoint = format!("git remote set-url origin http://{address}/remote.git");
        sandbox.setup(&repoint).unwrap();

        let sandbox = Arc::new(sandbox);
        let (listener, served) = (Arc::clone(&server), Arc::clone(&sandbox));
        let thread = thread::spawn(move || {
            let mut objects = BTreeMap::new();
            for mut request in listener.incoming_requests() {
                let mut body = Vec::new();
                request.as_reader().read_to_end(&mut body).unwrap();
                let reply = if header(&request, "Authorization") != LOGIN_AS_HEADER {
                    with_header(status(401), "WWW-Authenticate: Basic realm=\"test\"")
                } else if request.url().contains("/info/lfs/") {
                    lfs(&request, body, &mut objects)
                } else {
                    http_backend(&request, &body, &served)
                };
                // A client that has gone needs no answer.
                let _ = request.respond(reply);
            }
        });
        Self {
            sandbox,
            address,
            server,
            thread: Some(thread),
        }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.server.unblock();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn header<'a>(request: &'a Request, name: &'static str) -> &'a str {
    let found = request.headers().iter().find(|it| it.field.equiv(name));
    found.map_or("", |header| header.value.as_str())
}

fn status(code: u16) -> Reply {
    Response::from_data([]).with_status_code(code)
}

fn with_header(reply: Reply, line: &str) -> Reply {
    reply.with_header(line.parse::<Header>().unwrap())
}

/// Runs the real git as a CGI program.
fn http_backend(request: &Request, body: &[u8], sandbox: &Sandbox) -> Reply {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(body).unwrap();
    input.rewind().unwrap();
    let (path, query) = request.url().split_once('?').unwrap_or((request.url(), ""));
    let output = sandbox
        .command(Route::Bare, "git http-backend")
        .env("GIT_PROJECT_ROOT", sandbox.root())
        .envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REMOTE_USER", "acme"),
            ("REQUEST_METHOD", request.method().as_str()),
            ("PATH_INFO", path),
            ("QUERY_STRING", query),
            ("CONTENT_TYPE", header(request, "Content-Type")),
            ("HTTP_CONTENT_ENCODING", header(request, "Content-Encoding")),
            ("HTTP_GIT_PROTOCOL", header(request, "Git-Protocol")),
        ])
        .stdin(input)
        .output()
        .unwrap()
        .stdout;
    let end = output.windows(4).position(|it| it == b"\r\n\r\n").unwrap();
    let reply = Response::from_data(&output[end + 4..]);
    let lines = str::from_utf8(&output[..end]).unwrap().lines();
    lines.fold(reply, |reply, line| match line.strip_prefix("Status: ") {
        Some(code) => reply.with_status_code(code[..3].parse::<u16>().unwrap()),
        None => with_header(reply, line),
    })
}

/// The batch API with basic transfers, and no locking.
fn lfs(request: &Request, body: Vec<u8>, objects: &mut BTreeMap<String, Vec<u8>>) -> Reply {
    match (request.method(), request.url().strip_prefix(LFS_OBJECTS)) {
        (Method::Post, Some("batch")) => {
            let mut batch: Value = serde_json::from_slice(&body).unwrap();
            let operation = batch["operation"].as_str().unwrap().to_owned();
            for object in batch["objects"].as_array_mut().unwrap() {
                let (host, id) = (header(request, "Host"), object["oid"].as_str().unwrap());
                let href = format!("http://{host}{LFS_OBJECTS}{id}");
                object["actions"] = json!({ &operation: { "href": href } });
            }
            let reply = Response::from_data(json!({ "objects": batch["objects"] }).to_string());
            with_header(reply, "Content-Type: application/vnd.git-lfs+json")
        }
        (Method::Put, Some(id)) => {
            objects.insert(id.into(), body);
            status(200)
        }
        (Method::Get, Some(id)) if objects.contains_key(id) => {
            Response::from_data(objects[id].clone())
        }
        _ => status(404),
    }
}
