//! Writes to a host that is neither GitHub nor a registry.

use ai_sandbox_denylist::endpoint::{ApiWrite, Endpoint};

/// A request whose method can change something.
#[derive(Clone, Debug)]
pub struct ServiceRequest {
    pub method: String,
    /// Each of the path's [`readings`](crate::path::readings).
    pub paths: Vec<Vec<String>>,
}

impl ServiceRequest {
    /// Whether some reading of it goes to one of `routes`, and some reading to none of `except`.
    pub(crate) fn writes_to(&self, routes: &[Endpoint], except: &[Endpoint]) -> bool {
        let fits = |endpoints: &[Endpoint], path: &[String]| {
            let write = ApiWrite::Rest {
                method: &self.method,
                path,
            };
            endpoints.iter().any(|endpoint| endpoint.call.fits(write))
        };
        self.paths.iter().any(|path| fits(routes, path))
            && !self.paths.iter().all(|path| fits(except, path))
    }
}
