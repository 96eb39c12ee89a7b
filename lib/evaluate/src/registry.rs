//! Requests to a package registry.

use ai_sandbox_denylist::endpoint::{RegistryRoute, path_fits};
use ai_sandbox_denylist::{Action, Subject, Target, rules};

use crate::harm::Harm;

/// `npm audit` and `npm install` ask for advisories with a POST. The registry may be below a path.
const AUDITS: [&str; 3] = [
    "**/-/npm/v1/security/advisories/bulk",
    "**/-/npm/v1/security/audits",
    "**/-/npm/v1/security/audits/quick",
];

/// A request to a package registry.
#[derive(Clone, Debug)]
pub struct RegistryRequest {
    pub method: String,
    /// The decoded segments. npm sends a scoped name as one segment, except in a tarball's path.
    pub path: Vec<String>,
    /// The names of the top-level fields of its JSON body.
    pub fields: Vec<String>,
}

impl RegistryRequest {
    /// Whether it can change anything. That does not depend on `fields`.
    pub fn writes(&self) -> bool {
        let is_audit =
            self.method == "POST" && AUDITS.iter().any(|audit| path_fits(audit, &self.path));
        !is_audit && !["GET", "HEAD", "OPTIONS"].contains(&self.method.as_str())
    }

    /// The harm, if this is a write to one of `routes`.
    pub(crate) fn writes_to(&self, routes: &[RegistryRoute]) -> Option<Harm> {
        self.harm_if(self.fits(routes))
    }

    /// The harm, if this is a write that is not left to a rule of its own.
    pub(crate) fn writes_elsewhere(&self) -> Option<Harm> {
        let mut triggers = rules()
            .filter(|rule| rule.action == Action::Block)
            .flat_map(|rule| rule.triggers);
        self.harm_if(!triggers.any(
            |trigger| matches!(trigger.subject, Subject::Registry(routes) if self.fits(routes)),
        ))
    }

    fn fits(&self, routes: &[RegistryRoute]) -> bool {
        let has = |name: &&str| self.fields.iter().any(|field| field == name);
        routes.iter().any(|route| {
            path_fits(route.path, &self.path)
                && route.with.iter().all(has)
                && !route.without.iter().any(has)
        })
    }

    fn harm_if(&self, fits: bool) -> Option<Harm> {
        let package = self.package();
        let target = package.map(|name| Target::of_package(&name, self.tarball_version(&name)));
        (fits && self.writes()).then(|| Harm::default().to(target))
    }

    fn tarball_version(&self, package: &str) -> Option<&str> {
        let start = format!("{}-", package.rsplit('/').next()?);
        self.path.iter().find_map(|segment| {
            let file = segment.rsplit('/').next()?;
            file.strip_prefix(&start)?.strip_suffix(".tgz")
        })
    }

    fn package(&self) -> Option<String> {
        let path: Vec<_> = self.path.iter().map(String::as_str).collect();
        match path.strip_prefix(&["-", "package"]).unwrap_or(&path) {
            [] | ["-", ..] | ["api", "v1", "crates", "new"] | ["legacy"] => None,
            ["api", "v1", "crates", name, ..] => Some((*name).to_owned()),
            [scope, name, ..] if scope.starts_with('@') && !scope.contains('/') => {
                Some(format!("{scope}/{name}"))
            }
            [name, ..] => Some((*name).to_owned()),
        }
    }
}
