//! git's smart HTTP protocol.

mod commits;
mod dropped;
mod facts;
mod outcome;
mod pack;
mod push;
mod record;
mod relay;
mod remote;
mod report;
mod request;

use ai_sandbox_evaluate::{Unknown, path};
use hyper::Method;
use hyper::header::CONTENT_TYPE;
use hyper::http::request::Parts;

pub(crate) use self::remote::Remote;
use super::{Next, Protocol};
use crate::attempt::{Attempt, Judged};
use crate::reply::Dialect;
use crate::site::{Kind, Site};

pub(super) struct Git;

impl Protocol for Git {
    fn recognises(&self, site: &Site, head: &Parts) -> bool {
        // A registry may store a file at any path, such as one that ends like a fetch.
        let can_fetch = site.kind != Kind::Registry || is_in_repository(head.uri.path());
        is_push(head) || (can_fetch && is_fetch(head))
    }

    fn judge(&self, attempt: &Attempt) -> Judged<Next> {
        if is_push(&attempt.head) {
            Ok(push::judge(attempt))
        } else {
            Ok(Next::Send)
        }
    }

    fn dialect(&self, _: &Parts) -> Dialect {
        Dialect::Git
    }

    fn may_wait(&self, head: &Parts) -> bool {
        is_push(head)
    }
}

/// Whether a request could be a push. Forges accept many spellings of the path.
fn is_push(head: &Parts) -> bool {
    let mut kinds = head.headers.get_all(CONTENT_TYPE).iter();
    let has_push_type = kinds.any(|kind| {
        let kind = kind.as_bytes().to_ascii_lowercase();
        kind.starts_with(b"application/x-git-receive-pack")
    });
    has_push_type || plain_path(head).contains("/git-receive-pack")
}

/// Whether a request lists a repository's refs, or fetches from it.
fn is_fetch(head: &Parts) -> bool {
    let path = plain_path(head);
    if is_in_api(&path) || is_lfs(&path) {
        return false;
    }
    if head.method.is_safe() {
        return path.ends_with("/info/refs");
    }
    let kind = head.headers.get(CONTENT_TYPE);
    head.method == Method::POST
        && kind.is_some_and(|kind| kind == "application/x-git-upload-pack-request")
        && path.ends_with("/git-upload-pack")
}

/// Whether a [`plain_path`] is one of git-lfs's.
pub(super) fn is_lfs(path: &str) -> bool {
    !is_in_api(path) && (path.contains("/info/lfs/") || path.contains(".git/gitlab-lfs/"))
}

/// In a call to a forge's API, any of git's paths could be the name of a file.
fn is_in_api(path: &str) -> bool {
    path.starts_with("api/")
}

/// A request's path as the most lenient server would read it: decoded, in lower case, and with no slash at its start.
pub(super) fn plain_path(head: &Parts) -> String {
    let segments = path::readings(head.uri.path()).swap_remove(0);
    segments.join("/").to_ascii_lowercase()
}

pub(super) fn is_in_repository(path: &str) -> bool {
    path::readings(path)
        .iter()
        .flatten()
        .any(|segment| segment.to_ascii_lowercase().ends_with(".git"))
}

/// The repository at `path` on a site, as the policy's `repositories` would name it.
pub(super) fn repository(site: &Site, path: &str) -> Result<String, Unknown> {
    if let [only] = &path::readings(path)[..]
        && !only.is_empty()
    {
        let name = site.repository(&only.join("/"));
        let name = name.strip_suffix(".git").unwrap_or(&name);
        // A server may take `.git` off before it resolves the dots.
        if path::is_plain(name) {
            return Ok(name.to_owned());
        }
    }
    Err(Unknown::Unknowable(
        "servers differ on which repository its path names",
    ))
}

/// The readers by themselves, for fuzzing.
pub(crate) mod parsers {
    use ai_sandbox_git::HashKind;

    use super::pack::Unpacker;
    use super::report::Report;
    use super::request::PushRequest;
    use crate::memory::Budget;

    pub fn push(mut bytes: &[u8]) -> bool {
        PushRequest::default().read(&mut bytes).is_ok()
    }

    /// Reads a push's commands, and takes the rest for the forge's answer, in pieces. Returns whether that is complete.
    pub fn report(mut bytes: &[u8]) -> bool {
        let mut request = PushRequest::default();
        _ = request.read(&mut bytes);
        let mut report = Report::of(&request);
        bytes.chunks(7).for_each(|piece| report.read(piece));
        report.is_complete()
    }

    pub fn pack(bytes: &[u8]) -> bool {
        let mut unpacker = Unpacker::new(HashKind::Sha1, &Budget::default());
        unpacker.read(bytes, |_| false).is_ok()
    }
}
