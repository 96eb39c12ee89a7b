//! Judges a request of git-lfs. An upload moves no ref, so only the rules about any write to a repository apply.

use ai_sandbox_decisions::unlisted;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::probe::{GitProbe, Probe, Refs};
use ai_sandbox_evaluate::{Answer, Facts, Operation, RefUpdate, Target, Unknown};
use hyper::Method;
use serde::Deserialize;

use super::pack::Hash;
use super::remote::Remote;
use crate::body::Held;
use crate::judge::{Attempt, Judged, Summary, unanswered};
use crate::site::Kind;

#[derive(Deserialize)]
struct Batch {
    operation: String,
}

struct UploadFacts<'a>(&'a Policy, String);

impl Facts for UploadFacts<'_> {
    fn probe(&self, probe: Probe) -> Answer {
        let Self(policy, repository) = self;
        Ok(unlisted(policy, std::slice::from_ref(repository))
            .filter(|_| probe == Probe::Git(GitProbe::PushesUnlisted)))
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

pub(crate) fn lfs(attempt: &Attempt, body: &mut Held) -> Judged {
    let Some(repository) = written_to(attempt, body).or_else(|why| attempt.unreadable(why))? else {
        return Ok(());
    };
    let update = RefUpdate {
        repository: Some(repository.clone()),
        ..RefUpdate::default()
    };
    let facts = UploadFacts(&attempt.gateway.policy, repository);
    attempt
        .decide(attempt.find(Operation::Ref(&update), &facts), Summary::none)
        .map(drop)
}

/// The repository that the request writes to, or `None` if it only reads.
fn written_to(attempt: &Attempt, body: &mut Held) -> Result<Option<String>, Unknown> {
    const UNKNOWN: Unknown = Unknown::Unknowable("it is not a request that git-lfs would send");
    let (method, path) = (&attempt.head.method, attempt.head.uri.path());
    let (repository, route) = path
        .split_once("/info/lfs/")
        .or_else(|| path.split_once("/gitlab-lfs/"))
        .ok_or(UNKNOWN)?;
    // A registry may store a file at any path.
    if attempt.site.kind == Kind::Registry {
        Remote::new(attempt, repository, Hash::default())
            .confirm()
            .map_err(unanswered)?;
    }
    let writes = match (method, &route.split('/').collect::<Vec<_>>()[..]) {
        (&Method::POST, ["objects", "batch"]) => {
            let batch: Batch = serde_json::from_slice(attempt.read(body)?).map_err(|_| UNKNOWN)?;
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
    writes
        .then(|| super::repository(&attempt.site, repository))
        .transpose()
}
