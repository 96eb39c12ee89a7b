//! git's smart HTTP protocol, and LFS.

mod dropped;
mod facts;
mod lfs;
pub(crate) mod pack;
mod pktline;
mod push;
mod record;
mod remote;
mod report;
pub(crate) mod request;

use ai_sandbox_evaluate::{Unknown, path};
use hyper::header::CONTENT_TYPE;
use hyper::http::request::Parts;

pub(crate) use self::lfs::lfs;
pub(crate) use self::push::push;
use crate::site::Site;

/// The part of the protocol that a request belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    /// A list of refs, or a fetch.
    Fetch,
    Push,
    Lfs,
}

impl Service {
    /// Forges accept many spellings of a path, so anything that could be a push counts as one.
    pub fn of(head: &Parts) -> Option<Self> {
        let path = path::readings(head.uri.path())
            .swap_remove(0)
            .join("/")
            .to_ascii_lowercase();
        let mut kinds = head.headers.get_all(CONTENT_TYPE).iter();
        let has_push_type = kinds.any(|kind| {
            kind.as_bytes()
                .to_ascii_lowercase()
                .starts_with(b"application/x-git-receive-pack")
        });
        let is_read = head.method.is_safe();
        let is_fetch = head.method == hyper::Method::POST
            && head
                .headers
                .get(CONTENT_TYPE)
                .is_some_and(|kind| kind == "application/x-git-upload-pack-request");
        match () {
            () if has_push_type || path.contains("/git-receive-pack") => Some(Self::Push),
            // Each of these ends could also be the name of a file, in a call to the forge's API.
            () if path.starts_with("api/") => None,
            () if path.contains("/info/lfs/") || path.contains(".git/gitlab-lfs/") => {
                Some(Self::Lfs)
            }
            () if (is_read && path.ends_with("/info/refs"))
                || (is_fetch && path.ends_with("/git-upload-pack")) =>
            {
                Some(Self::Fetch)
            }
            () => None,
        }
    }
}

pub(crate) fn is_in_repository(path: &str) -> bool {
    path::readings(path)
        .iter()
        .flatten()
        .any(|segment| segment.to_ascii_lowercase().ends_with(".git"))
}

/// The repository at `path` on a site, as the policy's `repositories` would name it.
fn repository(site: &Site, path: &str) -> Result<String, Unknown> {
    match &path::readings(path)[..] {
        [only] if !only.is_empty() => {
            let name = format!("{}/{}", site.forge(), only.join("/"));
            let name = name.strip_suffix(".git").unwrap_or(&name);
            // A server may take `.git` off before it resolves the dots.
            path::is_plain(name).then(|| name.to_owned())
        }
        _ => None,
    }
    .ok_or(Unknown::Unknowable(
        "servers differ on which repository its path names",
    ))
}
