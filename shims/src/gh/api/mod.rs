//! Judges `gh api` by the request that it would send: method, path and body.

mod body;
mod fields;
pub(crate) mod graphql;
pub(crate) mod route;

use ai_sandbox_denylist::endpoint::{Call, Check, Endpoint, STORES_NOTHING, path_fits};
use once_cell::unsync::OnceCell;
use serde_json::Value;

use self::body::{Body, elements};
use self::fields::Found;
use self::graphql::Mutation;
use self::route::Route;
use super::checkout::Checkout;
use super::target;
use crate::address;
use crate::invocation::Invocation;
use crate::judge::Doubt;

type Result<T> = std::result::Result<T, Doubt>;

pub(super) struct Request<'a> {
    invocation: &'a Invocation,
    checkout: &'a Checkout<'a>,
    body: Body<'a>,
    route: OnceCell<Route>,
    mutations: OnceCell<Vec<Mutation>>,
}

/// Fills in `{branch}`. `{owner}` and `{repo}` are one segment each, whatever they stand for.
#[derive(Clone, Copy)]
struct Placeholders<'a>(&'a Checkout<'a>);

impl Placeholders<'_> {
    fn fill(self, text: &str) -> Result<String> {
        if !text.contains("{branch}") && !text.contains(":branch") {
            return Ok(text.to_owned());
        }
        let branch = self.0.branch()?;
        let mut pieces = text.split(":branch");
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let goes_on =
                piece.starts_with(|next: char| next.is_ascii_alphanumeric() || next == '_');
            filled.extend([if goes_on { ":branch" } else { &branch }, piece]);
        }
        Ok(filled.replace("{branch}", &branch))
    }
}

impl<'a> Request<'a> {
    pub fn new(invocation: &'a Invocation, checkout: &'a Checkout<'a>) -> Self {
        let body = Body::new(invocation, Placeholders(checkout));
        Self {
            invocation,
            checkout,
            body,
            route: OnceCell::new(),
            mutations: OnceCell::new(),
        }
    }

    pub fn calls(&self, endpoints: &[Endpoint]) -> Result<bool> {
        let methods = self.write_methods();
        if methods.is_empty() {
            return Ok(false);
        }
        for Endpoint { call, check } in endpoints {
            match call {
                Call::Rest {
                    methods: listed,
                    path,
                } if listed.is_empty()
                    || methods
                        .iter()
                        .any(|method| listed.contains(&method.as_str())) =>
                {
                    for segments in
                        self.route()?.paths.iter().filter(|segments| {
                            path_fits(path, segments) && !stores_nothing(segments)
                        })
                    {
                        if self.passes(*check, segments, |field| self.rest_values(field))? {
                            return Ok(true);
                        }
                    }
                }
                Call::Rest { .. } => {}
                Call::Mutations(names) => {
                    for mutation in self
                        .mutations()?
                        .iter()
                        .filter(|mutation| names.contains(&mutation.name.as_str()))
                    {
                        if self.passes(*check, &[], |field| {
                            self.input_values(&mutation.input, field)
                        })? {
                            return Ok(true);
                        }
                    }
                }
            }
        }
        Ok(false)
    }

    pub fn writes(&self) -> Result<bool> {
        if self.write_methods().is_empty() {
            return Ok(false);
        }
        let route = self.route()?;
        if route.is_graphql() && route.paths.len() == 1 {
            return Ok(!self.mutations()?.is_empty());
        }
        Ok(!route.paths.iter().all(|path| stores_nothing(path)))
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
            .map_or_else(target::default_host, |host| address::site(&host));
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
    fn write_methods(&self) -> Vec<String> {
        let has_body =
            self.invocation.any_on(&["field", "raw-field"]) || self.body.comes_from_input();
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
            Vec::new()
        }
    }

    fn route(&self) -> Result<&Route> {
        let endpoint = self
            .invocation
            .operand(0)
            .unwrap_or_default()
            .to_string_lossy();
        self.route
            .get_or_try_init(|| Ok(Route::parse(&Placeholders(self.checkout).fill(&endpoint)?)))
    }

    fn passes(
        &self,
        check: Check,
        path: &[String],
        values: impl Fn(&[&str]) -> Result<Found>,
    ) -> Result<bool> {
        let field = match check {
            Check::Always => return Ok(true),
            Check::ProtectedInPath => {
                return self
                    .checkout
                    .protects(&path.get(6..).unwrap_or_default().join("/"));
            }
            Check::Equals(field, _)
            | Check::Set(field)
            | Check::NullId(field)
            | Check::Protected(field)
            | Check::ProtectedOrAbsent(field) => field,
        };
        let found = values(&field.split('.').collect::<Vec<_>>())?;
        let values = elements(found.values.iter().collect());
        let texts = || {
            values
                .iter()
                .filter_map(|value| value.as_str())
                .map(str::trim)
                .filter(|text| !text.is_empty())
        };
        Ok(match check {
            Check::Equals(_, expected) => texts().any(|text| text.eq_ignore_ascii_case(expected)),
            Check::Set(_) => values
                .iter()
                .any(|value| !value.is_null() && **value != false && **value != "false"),
            Check::NullId(_) => texts().any(|id| id.bytes().all(|digit| digit == b'0')),
            Check::ProtectedOrAbsent(_)
                if !found.is_certain || texts().count() < values.len().max(1) =>
            {
                true
            }
            _ => texts()
                .map(|name| self.checkout.protects(name))
                .collect::<Result<Vec<_>>>()?
                .contains(&true),
        })
    }

    fn mutations(&self) -> Result<&[Mutation]> {
        let load = || {
            if !self.route()?.is_graphql() {
                return Ok(Vec::new());
            }
            let (documents, picked) = (
                self.rest_values(&["query"])?.values,
                self.rest_values(&["operationName"])?,
            );
            // In a batch, a name belongs to one document only.
            let names = picked
                .values
                .iter()
                .filter(|_| picked.is_certain && documents.len() == 1)
                .filter_map(Value::as_str);
            let names: Vec<_> = names.collect();
            let found = documents
                .iter()
                .filter_map(Value::as_str)
                .map(|document| graphql::mutations(document, &names));
            Ok::<_, Doubt>(
                found
                    .collect::<Result<Vec<_>>>()?
                    .into_iter()
                    .flatten()
                    .collect(),
            )
        };
        self.mutations.get_or_try_init(load).map(Vec::as_slice)
    }
}

fn stores_nothing(path: &[String]) -> bool {
    STORES_NOTHING
        .iter()
        .any(|pattern| path_fits(pattern, path))
}
