//! A git server over HTTP, which is the real git behind a few lines.

use std::io::{self, Read, Seek, Write};
use std::process::Command;

use bytes::Bytes;
use flate2::read::GzDecoder;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE};
use hyper::{Request, Response};

/// `git` must start in a folder that holds `remote.git`, which answers under every path. `None` if the request is not git's.
pub(super) fn answer(
    request: &Request<Bytes>,
    mut git: Command,
) -> Option<io::Result<Response<Bytes>>> {
    let target = request.uri().to_string();
    let service = ["upload-pack", "receive-pack"]
        .into_iter()
        .find(|name| target.ends_with(&format!("git-{name}")))?;
    let lists_refs = target.contains("/info/refs?");
    git.args([service, "--stateless-rpc"])
        .args(lists_refs.then_some("--advertise-refs"))
        .arg("remote.git");
    git.envs(
        request
            .headers()
            .get("git-protocol")
            .and_then(|version| Some(("GIT_PROTOCOL", version.to_str().ok()?))),
    );
    let mut run = || {
        let (mut input, mut body) = (
            tempfile::tempfile_in(git.get_current_dir().unwrap_or(".".as_ref()))?,
            request.body().to_vec(),
        );
        if request.headers().contains_key(CONTENT_ENCODING) {
            body.clear();
            GzDecoder::new(&request.body()[..]).read_to_end(&mut body)?;
        }
        input.write_all(&body).and_then(|()| input.rewind())?;
        let heading = format!("# service=git-{service}\n");
        let (start, kind) = if lists_refs {
            (
                format!("{:04x}{heading}0000", heading.len() + 4),
                "advertisement",
            )
        } else {
            (String::new(), "result")
        };
        let reply = [start.into_bytes(), git.stdin(input).output()?.stdout].concat();
        Response::builder()
            .header(CONTENT_TYPE, format!("application/x-git-{service}-{kind}"))
            .body(reply.into())
            .map_err(io::Error::other)
    };
    Some(run())
}
