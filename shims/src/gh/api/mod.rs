//! Judges `gh api` by the request that it would send: method, path and body.

mod fields;
pub(crate) mod graphql;
mod lookup;
pub(crate) mod route;

use std::collections::BTreeSet;

use ai_sandbox_denylist::endpoint::{ApiWrite, Check, Endpoint, path_fits, starts_with};
use once_cell::unsync::OnceCell;

use self::graphql::Mutation;
use self::lookup::Scalar;
use self::route::Route;
use super::checkout::Checkout;
use super::target;
use crate::address;
use crate::invocation::Invocation;
use crate::judge::Doubt;

type Result<T> = std::result::Result<T, Doubt>;

/// In bytes: a path, or a field with `{branch}` in it.
const MAX_FILLED: usize = 1 << 20;
const MAX_METHODS: usize = 8;

pub(super) struct Request<'a> {
    invocation: &'a Invocation,
    checkout: &'a Checkout<'a>,
    /// Empty if the request only reads.
    methods: BTreeSet<String>,
    route: OnceCell<Route>,
    branch: OnceCell<String>,
    input: OnceCell<Vec<u8>>,
    mutations: OnceCell<Vec<Mutation>>,
}

impl<'a> Request<'a> {
    pub fn new(invocation: &'a Invocation, checkout: &'a Checkout<'a>) -> Self {
        let mut request = Self {
            invocation,
            checkout,
            methods: BTreeSet::new(),
            route: OnceCell::new(),
            branch: OnceCell::new(),
            input: OnceCell::new(),
            mutations: OnceCell::new(),
        };
        request.methods = request.write_methods();
        request
    }

    pub fn calls(&self, endpoints: &[Endpoint]) -> Result<bool> {
        if self.methods.is_empty() {
            return Ok(false);
        }
        let (writes, mutations) = (self.rest_writes()?, self.mutations()?);
        for endpoint in endpoints {
            let check = endpoint.check;
            for &write in writes.iter().filter(|write| endpoint.covers(**write)) {
                let values = |field: &str| self.rest_values(field);
                let matches = match (check, endpoint.call.wildcard(write)) {
                    (Check::ProtectedInPath, Some(branch)) => {
                        self.checkout.protects(&branch.join("/"))?
                    }
                    _ => self.input_passes(check, values)?,
                };
                if matches {
                    return Ok(true);
                }
            }
            let is_covered =
                |mutation: &&Mutation| endpoint.covers(ApiWrite::Mutation(&mutation.name));
            let covered: Vec<_> = mutations.iter().filter(is_covered).collect();
            if !covered.is_empty()
                && self.input_passes(check, |field| self.input_values(&covered, field))?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn writes(&self) -> Result<bool> {
        if self.methods.is_empty() {
            return Ok(false);
        }
        let route = self.route()?;
        if route.is_graphql() && route.paths.len() == 1 {
            return Ok(!self.mutations()?.is_empty());
        }
        Ok(!self
            .rest_writes()?
            .into_iter()
            .all(ApiWrite::stores_nothing))
    }

    /// The repositories that it writes to. A mutation names its own by opaque ids.
    pub fn targets(&self) -> Result<Vec<String>> {
        if !self.writes()? {
            return Ok(Vec::new());
        }
        let route = self.route()?;
        let given = route.host.clone().or_else(|| {
            Some(
                self.invocation
                    .value("hostname")?
                    .to_string_lossy()
                    .into_owned(),
            )
        });
        let host = given
            .filter(|host| !host.is_empty())
            .map_or_else(target::default_host, |host| Ok(address::site(&host)))?;
        let mut targets = Vec::new();
        for path in &route.paths {
            let [_, owner, name, ..] = &path[..] else {
                return Err(target::UNTOLD);
            };
            if !path_fits("repos/**", path) {
                return Err(target::UNTOLD);
            }
            if ![owner, name]
                .iter()
                .any(|part| part.starts_with(['{', ':']))
            {
                targets.push(target::at(&host, owner, name)?);
                continue;
            }
            for base in target::base(self.invocation, self.checkout)? {
                let mut parts = base.rsplit('/');
                let (base_name, base_owner) = (
                    parts.next().unwrap_or_default(),
                    parts.next().unwrap_or_default(),
                );
                let fill = |part: &str| match part {
                    "{owner}" | ":owner" => base_owner.to_owned(),
                    "{repo}" | ":repo" => base_name.to_owned(),
                    part => part.to_owned(),
                };
                targets.push(target::at(&host, &fill(owner), &fill(name))?);
            }
        }
        Ok(targets)
    }

    /// The method unless it only reads, and any that a header asks the server to use in its place.
    fn write_methods(&self) -> BTreeSet<String> {
        let has_body =
            self.invocation.any_on(&["field", "raw-field"]) || self.input_file().is_some();
        let given = self
            .invocation
            .value("method")
            .map(|method| method.to_string_lossy().to_uppercase());
        let method = given.unwrap_or_else(|| if has_body { "POST" } else { "GET" }.to_owned());
        let overrides = self.invocation.values("header").filter_map(|header| {
            let header = header.to_string_lossy().to_uppercase();
            Some(
                header
                    .strip_prefix("X-HTTP-METHOD-OVERRIDE")?
                    .trim_start_matches([':', ' '])
                    .trim()
                    .to_owned(),
            )
        });
        let writes = |method: &String| !["GET", "HEAD", "OPTIONS", ""].contains(&method.as_str());
        if writes(&method) {
            overrides.chain([method]).filter(writes).collect()
        } else {
            BTreeSet::new()
        }
    }

    /// Each method with each reading of the path.
    fn rest_writes(&self) -> Result<Vec<ApiWrite<'_>>> {
        if self.methods.len() > MAX_METHODS {
            return Err(Doubt::Unknowable("its headers name more than 8 methods"));
        }
        let with_methods = |path| {
            self.methods
                .iter()
                .map(move |method| ApiWrite::Rest { method, path })
        };
        Ok(self
            .route()?
            .paths
            .iter()
            .map(Vec::as_slice)
            .flat_map(with_methods)
            .collect())
    }

    fn route(&self) -> Result<&Route> {
        self.route.get_or_try_init(|| {
            let endpoint = self
                .invocation
                .operand(0)
                .unwrap_or_default()
                .to_string_lossy();
            check_length(endpoint.len())?;
            Ok(Route::parse(&self.fill_branch(&endpoint)?))
        })
    }

    /// Fills in `{branch}`. `{owner}` and `{repo}` are one segment each, whatever they stand for.
    fn fill_branch(&self, text: &str) -> Result<String> {
        let count = text.matches("{branch}").count() + text.matches(":branch").count();
        if count == 0 {
            return Ok(text.to_owned());
        }
        let branch = self.branch.get_or_try_init(|| self.checkout.branch())?;
        check_length(text.len() + count * branch.len())?;
        let mut pieces = text
            .split(":branch")
            .map(|piece| piece.replace("{branch}", branch));
        let mut filled = pieces.next().unwrap_or_default();
        for (piece, written) in pieces.zip(text.split(":branch").skip(1)) {
            let goes_on =
                written.starts_with(|next: char| next.is_ascii_alphanumeric() || next == '_');
            filled.extend([if goes_on { ":branch" } else { branch }, &piece]);
        }
        Ok(filled)
    }

    fn input_passes(
        &self,
        check: Check,
        values: impl Fn(&str) -> Result<BTreeSet<Scalar>>,
    ) -> Result<bool> {
        let Some(field) = check.field() else {
            return Ok(true);
        };
        for value in values(field)? {
            let passes = match (check, value.text()) {
                (Check::Set(_), text) => {
                    !matches!(value, Scalar::Null | Scalar::Bool(false)) && text != Some("false")
                }
                (Check::ProtectedOrAbsent(_), None) => true,
                (_, None) => false,
                (Check::Equals(_, expected), Some(text)) => text.eq_ignore_ascii_case(expected),
                (Check::StartsWith(_, start), Some(text)) => starts_with(text, start),
                (Check::NullId(_), Some(id)) => id.bytes().all(|digit| digit == b'0'),
                (_, Some(branch)) => self.checkout.protects(branch)?,
            };
            if passes {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn mutations(&self) -> Result<&[Mutation]> {
        let load = || {
            if !self.route()?.is_graphql() {
                return Ok(Vec::new());
            }
            let (documents, picked) = (
                self.rest_values("query")?,
                self.rest_values("operationName")?,
            );
            let documents: Vec<_> = documents.iter().filter_map(Scalar::text).collect();
            let names: Option<Vec<_>> = picked.iter().map(Scalar::text).collect();
            match (&documents[..], names) {
                ([document], Some(names)) => graphql::mutations(document, &names),
                // In a batch, a name belongs to one document only.
                _ => graphql::of_batch(&documents),
            }
        };
        self.mutations.get_or_try_init(load).map(Vec::as_slice)
    }
}

fn check_length(bytes: usize) -> Result<()> {
    if bytes > MAX_FILLED {
        return Err(Doubt::Unknowable(
            "its path, or a field with the branch filled in, is over 1 MiB",
        ));
    }
    Ok(())
}
