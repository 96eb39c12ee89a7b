//! Requests to an npm registry.

use ai_sandbox_denylist::endpoint::{RegistryRoute, path_fits};

use crate::harm::{Harm, Target};

/// `npm audit` and `npm install` ask for advisories with a POST.
const AUDITS: &str = "-/npm/v1/security/**";

/// A request to an npm registry.
#[derive(Clone, Debug)]
pub struct RegistryRequest {
    pub method: String,
    /// The decoded segments. npm sends a scoped name as one segment, except in a tarball's path.
    pub path: Vec<String>,
    /// The names of the top-level fields of its JSON body.
    pub fields: Vec<String>,
}

impl RegistryRequest {
    /// The harm, if this is a write to one of `routes`.
    pub(crate) fn writes_to(&self, routes: &[RegistryRoute]) -> Option<Harm> {
        let writes =
            !["GET", "HEAD"].contains(&self.method.as_str()) && !path_fits(AUDITS, &self.path);
        let has = |name: &&str| self.fields.iter().any(|field| field == name);
        let fits = |route: &RegistryRoute| {
            path_fits(route.path, &self.path)
                && route.with.iter().all(has)
                && !route.without.iter().any(has)
        };
        let target = self.package().map(|name| Target {
            package: Some(name),
            ..Target::default()
        });
        (writes && routes.iter().any(fits)).then(|| Harm::default().to(target))
    }

    fn package(&self) -> Option<String> {
        let path: Vec<_> = self.path.iter().map(String::as_str).collect();
        match path.strip_prefix(&["-", "package"]).unwrap_or(&path) {
            [] | ["-", ..] => None,
            [scope, name, ..] if scope.starts_with('@') && !scope.contains('/') => {
                Some(format!("{scope}/{name}"))
            }
            [name, ..] => Some((*name).to_owned()),
        }
    }
}
