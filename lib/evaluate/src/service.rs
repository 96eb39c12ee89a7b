//! Requests to a host that is neither GitHub nor a registry.

use ai_sandbox_denylist::endpoint::{ApiPattern, ApiWrite, Endpoint};
use ai_sandbox_denylist::forge_api::Api;

use crate::forge::Call;

/// A read or a write. Some reads hand out a token.
#[derive(Clone, Debug)]
pub struct ServiceRequest<'a> {
    pub method: String,
    /// Each of the path's [`readings`](crate::path::readings).
    pub paths: Vec<Vec<String>>,
    /// The same request as GitLab or Gitea reads it, if it goes to one of those.
    pub call: Option<&'a Call>,
}

impl ServiceRequest<'_> {
    pub(crate) fn call_to(&self, api: Api) -> Option<&Call> {
        self.call.filter(|call| call.route.api == api)
    }

    /// Whether it writes to one of `routes`, in a way that neither a list nor another rule knows.
    pub(crate) fn is_unlisted_write(&self, routes: &[Endpoint]) -> bool {
        self.goes_to(routes, &[]) && !self.call.is_some_and(Call::is_known)
    }

    /// Whether some reading of it goes to one of `routes`, and some reading to none of `except`.
    pub(crate) fn goes_to(&self, routes: &[Endpoint], except: &[Endpoint]) -> bool {
        // A route that lists no method is for writes only.
        let only_reads = match self.call {
            Some(call) => !call.writes(),
            None => crate::forge::is_read(&self.method),
        };
        let applies = |endpoint: &Endpoint| {
            !(only_reads && matches!(endpoint.call, ApiPattern::Rest { methods: [], .. }))
        };
        let fits = |endpoints: &[Endpoint], path: &[String]| {
            let write = ApiWrite::Rest {
                method: &self.method,
                path,
            };
            endpoints
                .iter()
                .any(|endpoint| applies(endpoint) && endpoint.call.fits(write))
        };
        self.paths.iter().any(|path| fits(routes, path))
            && !self.paths.iter().all(|path| fits(except, path))
    }
}
