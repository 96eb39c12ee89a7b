//! Requests to a host that is neither GitHub nor a registry.

use ai_sandbox_denylist::endpoint::{ApiPattern, ApiWrite, Endpoint};

/// A read or a write. Some reads hand out a token.
#[derive(Clone, Debug)]
pub struct ServiceRequest {
    pub method: String,
    /// Each of the path's [`readings`](crate::path::readings).
    pub paths: Vec<Vec<String>>,
}

impl ServiceRequest {
    /// Whether some reading of it goes to one of `routes`, and some reading to none of `except`.
    pub(crate) fn goes_to(&self, routes: &[Endpoint], except: &[Endpoint]) -> bool {
        // A route that lists no method is for writes only.
        let only_reads = ["GET", "HEAD", "OPTIONS"].contains(&self.method.as_str());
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
