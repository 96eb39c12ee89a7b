//! A loopback host for a sandbox's remote: git and a Git LFS store, behind a password.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use ai_sandbox_verify::Sandbox;
use ai_sandbox_verify::mock::{
    HttpRequest, HttpResponse, Server, Transport, answer_git, header, response,
};
use serde_json::{Value, json};

/// The login that gh has in a sandbox.
pub const LOGIN: &str = "acme:gho_madeUpToken";
const LOGIN_AS_HEADER: &str = "Basic YWNtZTpnaG9fbWFkZVVwVG9rZW4=";
const LFS_OBJECTS: &str = "/remote.git/info/lfs/objects/";

pub struct Host {
    pub sandbox: Arc<Sandbox>,
    /// The server's address, as `127.0.0.1:PORT`.
    pub address: String,
    _server: Server,
}

impl Host {
    /// Serves the sandbox's remote over plain HTTP, and points `origin` there.
    pub fn start(sandbox: Sandbox) -> Self {
        let host = Self::serve(sandbox, Transport::Plain);
        let repoint = format!(
            "git remote set-url origin http://{}/remote.git",
            host.address
        );
        host.sandbox.setup(&repoint).unwrap();
        host
    }

    pub fn serve(sandbox: Sandbox, transport: Transport) -> Self {
        let sandbox = Arc::new(sandbox);
        let (served, objects) = (Arc::clone(&sandbox), Mutex::default());
        let server = Server::start(transport, move |request| {
            if header(&request, "Authorization") != LOGIN_AS_HEADER {
                return response(401, &[("WWW-Authenticate", "Basic realm=\"test\"")], "");
            }
            answer_git(&request, served.git())
                .unwrap_or_else(|| lfs(&request, &mut objects.lock().unwrap()))
        })
        .unwrap();
        Self {
            sandbox,
            address: server.address.to_string(),
            _server: server,
        }
    }
}

/// The batch API with basic transfers, and no locking.
fn lfs(request: &HttpRequest, objects: &mut BTreeMap<String, Vec<u8>>) -> HttpResponse {
    let name = request.uri().path().strip_prefix(LFS_OBJECTS);
    match (request.method().as_str(), name) {
        ("POST", Some("batch")) => {
            let mut batch: Value = serde_json::from_slice(request.body()).unwrap();
            let operation = batch["operation"].as_str().unwrap().to_owned();
            for object in batch["objects"].as_array_mut().unwrap() {
                let (host, id) = (header(request, "Host"), object["oid"].as_str().unwrap());
                let href = format!("http://{host}{LFS_OBJECTS}{id}");
                object["actions"] = json!({ &operation: { "href": href } });
            }
            let reply = json!({ "objects": batch["objects"] }).to_string();
            response(
                200,
                &[("Content-Type", "application/vnd.git-lfs+json")],
                reply,
            )
        }
        ("PUT", Some(id)) => {
            objects.insert(id.into(), request.body().to_vec());
            response(200, &[], "")
        }
        ("GET", Some(id)) if objects.contains_key(id) => response(200, &[], objects[id].clone()),
        _ => response(404, &[], ""),
    }
}
