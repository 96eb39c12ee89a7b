//! Judges a request to a host that is neither GitHub nor a registry. It needs no body and asks no questions.

use ai_sandbox_decisions::unlisted;
use ai_sandbox_denylist::endpoint::path_fits;
use ai_sandbox_denylist::probe::{GhProbe, Probe};
use ai_sandbox_evaluate::{Answer, Facts, Operation, ServiceRequest, Target, Unknown, path};

use super::{Attempt, Judged, Summary};

struct ServiceFacts<'a>(&'a Attempt, &'a ServiceRequest);

impl ServiceFacts<'_> {
    fn repositories(&self) -> Result<Vec<String>, Unknown> {
        let Self(attempt, request) = self;
        let repository = |path: &Vec<String>| match &path[..] {
            [_, _, _, owner, name, ..] if path_fits("api/v1/repos/**", path) => {
                Ok(format!("{}/{owner}/{name}", attempt.site.forge()))
            }
            _ => Err(Unknown::NO_REPOSITORY_NAMED),
        };
        request.paths.iter().map(repository).collect()
    }
}

impl Facts for ServiceFacts<'_> {
    fn probe(&self, probe: Probe) -> Answer {
        match probe {
            Probe::Gh(GhProbe::WritesUnlisted) => {
                Ok(unlisted(&self.0.gateway.policy, &self.repositories()?))
            }
            _ => Err(Unknown::FOREIGN_PROBE),
        }
    }

    fn targets(&self) -> Vec<Target> {
        self.repositories()
            .into_iter()
            .flatten()
            .map(|name| Target {
                repository: Some(name),
                ..Target::default()
            })
            .collect()
    }
}

pub(crate) fn service(attempt: &Attempt) -> Judged {
    let request = ServiceRequest {
        method: attempt.head.method.as_str().to_ascii_uppercase(),
        paths: path::readings(attempt.head.uri.path()),
    };
    attempt
        .decide(
            attempt.find(
                Operation::Service(&request),
                &ServiceFacts(attempt, &request),
            ),
            Summary::none,
        )
        .map(drop)
}
