//! Requests of git-lfs. An upload moves no ref, so only the rules about any write to a repository apply.

use ai_sandbox_denylist::probe::{GitProbe, Probe, Refs};
use ai_sandbox_evaluate::{Answer, Facts, Operation, RefUpdate, Target, Unknown};
use ai_sandbox_git::HashKind;
use hyper::Method;
use hyper::http::request::Parts;
use serde::Deserialize;

use super::git::{self, Remote};
use super::{Next, Protocol};
use crate::attempt::{Attempt, Judged};
use crate::project::unlisted;
use crate::questions::unanswered;
use crate::reply::Dialect;
use crate::site::{Kind, Site};

pub(super) struct Lfs;

impl Protocol for Lfs {
    fn recognises(&self, _: &Site, head: &Parts) -> bool {
        git::is_lfs(&git::plain_path(head))
    }

    fn judge(&self, attempt: &Attempt) -> Judged<Next> {
        if let Some(repository) = written_to(attempt).map_err(|why| attempt.unreadable(why))? {
            let update = RefUpdate {
                repository: Some(repository.clone()),
                ..RefUpdate::default()
            };
            let facts = UploadFacts(attempt, repository);
            attempt.enforce(attempt.find(Operation::Ref(&update), &facts), &())?;
        }
        Ok(Next::Send)
    }

    fn dialect(&self, _: &Parts) -> Dialect {
        Dialect::Lfs
    }
}

#[derive(Deserialize)]
struct Batch {
    operation: String,
}

struct UploadFacts<'a>(&'a Attempt, String);

impl Facts for UploadFacts<'_> {
    fn probe(&self, probe: Probe) -> Answer {
        let Self(attempt, repository) = self;
        if probe != Probe::Git(GitProbe::PushesUnlisted) {
            return Ok(None);
        }
        Ok(unlisted(attempt, std::slice::from_ref(repository), || {
            false
        }))
    }

    fn targets(&self) -> Vec<Target> {
        vec![Target {
            repository: Some(self.1.clone()),
            ..Target::default()
        }]
    }

    fn ref_updates(&self, _: Refs) -> Result<Vec<RefUpdate>, Unknown> {
        Ok(Vec::new())
    }
}

/// The repository that the request writes to, or `None` if it only reads.
fn written_to(attempt: &Attempt) -> Result<Option<String>, Unknown> {
    const UNKNOWN: Unknown = Unknown::Unknowable("it is not a request that git-lfs would send");
    let (method, path) = (&attempt.head.method, attempt.head.uri.path());
    let (repository, route) = path
        .split_once("/info/lfs/")
        .or_else(|| path.split_once("/gitlab-lfs/"))
        .ok_or(UNKNOWN)?;
    // A registry may store a file at any path.
    if attempt.site.kind == Kind::Registry {
        let remote = Remote::new(attempt, repository, HashKind::Sha1);
        remote.confirm().map_err(unanswered)?;
    }
    let writes = match (method, &route.split('/').collect::<Vec<_>>()[..]) {
        (&Method::POST, ["objects", "batch"]) => {
            let batch: Batch =
                serde_json::from_slice(&attempt.whole_body()?).map_err(|_| UNKNOWN)?;
            batch.operation != "download"
        }
        (&Method::POST, ["locks", "verify"]) => false,
        (&Method::PUT, ["objects", _, ..])
        | (
            &Method::POST,
            ["verify"] | ["objects", _, "verify"] | ["locks"] | ["locks", _, "unlock"],
        ) => true,
        _ => return Err(UNKNOWN),
    };
    if !writes {
        return Ok(None);
    }
    git::repository(&attempt.site, repository).map(Some)
}
