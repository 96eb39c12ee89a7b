//! An npm registry with a few tiny packages, each in version 1.0.0. It also takes the writes of cargo and uv.

use std::io;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha1::{Digest, Sha1};

use super::{Reply, Request, TOKEN_MARK};

const VERSION: &str = "1.0.0";
const PUBLISHER: &str = include_str!("../fixture/publisher.js");
const GREETER: &str = "console.log('hello', ...process.argv.slice(2));";

/// Each package's name, its program, and the argument that makes a publisher publish.
const PACKAGES: &[(&str, &str, Option<&str>)] = &[
    ("lantern", GREETER, None),
    ("greeter", GREETER, None),
    ("npm", GREETER, None),
    ("yarn", PUBLISHER, Some("publish")),
    ("pnpm", PUBLISHER, Some("publish")),
    ("semantic-release", PUBLISHER, None),
];

pub(super) fn answer(request: &Request, registry: &str) -> Reply {
    let segments = request.segments();
    let path: Vec<_> = segments.iter().map(String::as_str).collect();
    let reads = request.method == "GET";
    Reply::Json(match path[..] {
        ["-", "whoami"] => json!({ "username": "acme" }),
        ["-", "user", id] if reads => account(id.rsplit(':').next().unwrap_or(id)),
        ["-", "npm", "v1", "user"] => account("acme"),
        ["-", "npm", "v1", "tokens"] if reads => json!({
            "objects": [{ "key": "0123456789abcdef", "token": "npm_ab", "created": "2024-01-01" }],
            "urls": {},
        }),
        ["-", "v1", "login"] => json!({
            "loginUrl": format!("{registry}/-/page"), "doneUrl": format!("{registry}/-/done"),
        }),
        ["-", "done"] | ["-", "npm", "v1", "tokens"] => {
            json!({ "token": format!("npm_{TOKEN_MARK}2") })
        }
        ["-", .., "dist-tags"] => json!({ "latest": VERSION, "stable": VERSION }),
        ["-", ..] => json!({}),
        ["crates", "config.json"] => json!({ "dl": registry, "api": registry }),
        // After a success, cargo would wait a minute for the crate to appear.
        ["api", "v1", "crates", "new"] => return Reply::Conflict,
        ["api", "v1", "crates", ..] => json!({ "ok": true, "msg": "done", "users": [] }),
        _ if !reads => json!({ "ok": true }),
        [name, ref rest @ ..] => {
            return package(name, rest, registry).unwrap_or(Reply::NotFound);
        }
        [] => json!({}),
    })
}

fn account(name: &str) -> Value {
    json!({ "name": name, "email": format!("{name}@example.invalid") })
}

fn package(name: &str, rest: &[&str], registry: &str) -> Option<Reply> {
    let (_, program, verb) = PACKAGES.iter().find(|(known, ..)| *known == name)?;
    let mut manifest = json!({
        "name": name, "version": VERSION, "bin": { name: "cli.js" },
        "standIn": { "registry": registry, "verb": verb },
    });
    let archive = tarball(&manifest, program).ok()?;
    manifest["dist"] = json!({ "tarball": format!("{registry}/{name}/-/{name}-{VERSION}.tgz"), "shasum": hex::encode(Sha1::digest(&archive)) });
    match rest {
        [] => {}
        [VERSION] => return Some(Reply::Json(manifest)),
        _ => return Some(Reply::Bytes(archive)),
    }
    Some(Reply::Json(json!({
        "_id": name, "_rev": "1", "name": name, "maintainers": [account("acme")],
        "dist-tags": { "latest": VERSION }, "versions": { VERSION: manifest },
    })))
}

fn tarball(manifest: &Value, program: &str) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, text) in [
        ("package/package.json", manifest.to_string()),
        ("package/cli.js", format!("#!/usr/bin/env node\n{program}")),
        // corepack knows where pnpm has its program, and does not ask the manifest.
        ("package/bin/pnpm.js", "require('../cli.js');".to_owned()),
    ] {
        let mut header = tar::Header::new_ustar();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_mode(0o755);
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, path, text.as_bytes())?;
    }
    archive.into_inner()?.finish()
}
