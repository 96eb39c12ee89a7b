//! A git server over HTTP, which is the real git behind a few lines.

use std::io::{self, Seek, Write};
use std::process::Command;

use flate2::read::GzDecoder;

use super::{HttpRequest, HttpResponse, header, response};

/// Answers a fetch or a push, and returns `None` for any other request.
///
/// `git` must start in a folder that holds `remote.git`, which answers under every path.
pub fn answer_git(request: &HttpRequest, git: Command) -> Option<HttpResponse> {
    let target = request.uri().to_string();
    let service = ["upload-pack", "receive-pack"]
        .into_iter()
        .find(|name| target.ends_with(&format!("git-{name}")))?;
    Some(run(request, service, git).unwrap_or_else(|error| response(500, &[], error.to_string())))
}

fn run(request: &HttpRequest, service: &str, mut git: Command) -> io::Result<HttpResponse> {
    let mut input = tempfile::tempfile_in(git.get_current_dir().unwrap_or(".".as_ref()))?;
    if header(request, "Content-Encoding").is_empty() {
        input.write_all(request.body())?;
    } else {
        io::copy(&mut GzDecoder::new(&request.body()[..]), &mut input)?;
    }
    input.rewind()?;

    git.args([service, "--stateless-rpc"]).stdin(input);
    git.env("GIT_PROTOCOL", header(request, "Git-Protocol"));
    let (mut body, mut kind) = (Vec::new(), "result");
    if request.uri().path().ends_with("/info/refs") {
        git.arg("--advertise-refs");
        let heading = format!("# service=git-{service}\n");
        write!(body, "{:04x}{heading}0000", heading.len() + 4)?;
        kind = "advertisement";
    }
    body.extend(git.arg("remote.git").output()?.stdout);
    let kind = format!("application/x-git-{service}-{kind}");
    Ok(response(200, &[("Content-Type", &kind)], body))
}
