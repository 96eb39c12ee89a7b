//! Requests to GitHub's API, judged by method, path and body.

pub mod graphql;
mod lookup;
mod route;
mod targets;
mod values;

use std::cell::OnceCell;
use std::collections::BTreeSet;

use ai_sandbox_denylist::endpoint::{ApiWrite, Check, Endpoint, starts_with};

use self::graphql::Mutation;
pub use self::lookup::{Lookup, Scalar, keys_of};
pub use self::route::{BY_NUMBER, Route};
pub use self::targets::Subjects;
use crate::refs::RefUpdate;
use crate::unknown::Unknown;

type Result<T> = std::result::Result<T, Unknown>;

const MAX_METHODS: usize = 8;

/// The parts of an HTTP request. The engine asks for the body only if a verdict depends on it.
pub trait Message {
    /// The method unless it only reads, and any that a header asks the server to use in its place.
    fn write_methods(&self) -> &BTreeSet<String>;
    fn route(&self) -> Result<&Route>;
    /// Offers the fields of the body to `lookup`.
    fn read_body(&self, lookup: &mut Lookup) -> Result<()>;
    /// Offers the fields of the query string to `lookup`.
    fn read_query(&self, lookup: &mut Lookup) -> Result<()>;

    /// The full name of the ref with this node id. `None` if there is no way to ask GitHub.
    fn ref_name(&self, _id: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// The head of a pull request. `None` if there is no way to ask GitHub.
    fn head_of(&self, _pull_request: PullRequest) -> Result<Option<RefUpdate>> {
        Ok(None)
    }
}

/// How a request names a pull request.
#[derive(Clone, Copy)]
pub enum PullRequest<'a> {
    /// By the segments `repos/OWNER/NAME/pulls/NUMBER`.
    Path(&'a [String]),
    Id(&'a str),
}

/// A REST call or a GraphQL request.
pub struct ApiRequest<'a> {
    /// What messages call it, such as `gh api`.
    pub(crate) name: &'static str,
    message: &'a dyn Message,
    mutations: OnceCell<Result<Vec<Mutation>>>,
}

/// How a request meets a rule's endpoints.
pub(crate) enum Called {
    /// It calls one of them, with the input that the rule names.
    Endpoint,
    /// It writes to these refs, if to any, and the rule holds for those that are protected.
    Refs(Vec<RefUpdate>),
}

impl<'a> ApiRequest<'a> {
    pub fn new(name: &'static str, message: &'a dyn Message) -> Self {
        Self {
            name,
            message,
            mutations: OnceCell::new(),
        }
    }

    pub(crate) fn calls(&self, endpoints: &[Endpoint]) -> Result<Called> {
        let mut updates = Vec::new();
        if self.message.write_methods().is_empty() {
            return Ok(Called::Refs(updates));
        }
        let (writes, mutations) = (self.rest_writes()?, self.mutations()?);
        let ref_name = |id: Option<&str>| id.map_or(Ok(None), |id| self.message.ref_name(id));
        for endpoint in endpoints {
            let writes: Vec<_> = writes
                .iter()
                .filter(|write| endpoint.covers(**write))
                .collect();
            let mutations: Vec<_> = mutations
                .iter()
                .filter(|mutation| endpoint.covers(ApiWrite::Mutation(&mutation.name)))
                .collect();
            let mut values = BTreeSet::new();
            match endpoint.check.field() {
                _ if writes.is_empty() && mutations.is_empty() => {}
                Some(field) if writes.is_empty() => {
                    values = self.input_values(&mutations, field)?
                }
                Some(field) => values = self.rest_values(field)?,
                None if matches!(endpoint.check, Check::ProtectedInPath) => {
                    let names = writes
                        .iter()
                        .map(|write| endpoint.call.wildcard(**write).map(|name| name.join("/")));
                    updates.extend(names.flat_map(|name| RefUpdate::on_github(name.as_deref())));
                }
                None if matches!(endpoint.check, Check::ProtectedTagInPath) => {
                    let names = writes
                        .iter()
                        .filter_map(|write| endpoint.call.wildcard(**write));
                    updates.extend(names.map(|name| RefUpdate::of_tag(&name.join("/"))));
                }
                None if matches!(endpoint.check, Check::ProtectedHead) => {
                    updates.extend(self.heads(&writes, &mutations)?);
                }
                None => return Ok(Called::Endpoint),
            }
            for value in values {
                let passes = match (endpoint.check, value.text()) {
                    (Check::Set(_), text) => {
                        !matches!(value, Scalar::Null | Scalar::Bool(false))
                            && text != Some("false")
                    }
                    (Check::Equals(_, expected), Some(text)) => text.eq_ignore_ascii_case(expected),
                    (Check::StartsWith(_, start), Some(text)) => starts_with(text, start),
                    (Check::Contains(_, part), Some(text)) => text.contains(part),
                    (Check::ResolvesUnder(_, start), id) => {
                        ref_name(id)?.is_some_and(|name| name.starts_with(start))
                    }
                    (Check::MayResolveUnder(_, start), id) => {
                        ref_name(id)?.is_none_or(|name| name.starts_with(start))
                    }
                    (Check::ProtectedByIdOr(_, other), None) => {
                        let names = self.input_values(&mutations, other)?;
                        updates.extend(
                            names
                                .iter()
                                .flat_map(|name| RefUpdate::on_github(name.text())),
                        );
                        false
                    }
                    (Check::ProtectedById(_) | Check::ProtectedByIdOr(..), id) => {
                        let name = ref_name(id)?;
                        updates.push(RefUpdate {
                            name,
                            ..RefUpdate::default()
                        });
                        false
                    }
                    (Check::ProtectedTag(_), Some(name)) => {
                        updates.push(RefUpdate::of_tag(name.trim_start_matches("refs/tags/")));
                        false
                    }
                    (Check::NullId(_), Some(id)) => id.bytes().all(|digit| digit == b'0'),
                    (Check::ProtectedOrAbsent(_), name) | (Check::Protected(_), name @ Some(_)) => {
                        updates.extend(RefUpdate::on_github(name));
                        false
                    }
                    _ => false,
                };
                if passes {
                    return Ok(Called::Endpoint);
                }
            }
        }
        Ok(Called::Refs(updates))
    }

    /// The heads of the pull requests that these calls name.
    fn heads(&self, writes: &[&ApiWrite], mutations: &[&Mutation]) -> Result<Vec<RefUpdate>> {
        let ids = self.input_values(mutations, "pullRequestId")?;
        let by_path = writes.iter().filter_map(|write| match write {
            ApiWrite::Rest { path, .. } => path.get(..5).map(PullRequest::Path),
            ApiWrite::Mutation(_) => None,
        });
        let named = by_path.chain(ids.iter().filter_map(Scalar::text).map(PullRequest::Id));
        named
            .filter_map(|named| self.message.head_of(named).transpose())
            .collect()
    }

    /// Whether every reading of it is a route that the denylist knows.
    pub fn is_known(&self) -> Result<bool> {
        Ok(self.rest_writes()?.into_iter().all(ApiWrite::is_known))
    }

    /// Whether it changes anything.
    pub fn writes(&self) -> Result<bool> {
        if self.message.write_methods().is_empty() {
            return Ok(false);
        }
        let route = self.message.route()?;
        if route.is_graphql() && route.paths.len() == 1 {
            return Ok(!self.mutations()?.is_empty());
        }
        Ok(!self
            .rest_writes()?
            .into_iter()
            .all(ApiWrite::stores_nothing))
    }

    /// Each method with each reading of the path.
    fn rest_writes(&self) -> Result<Vec<ApiWrite<'_>>> {
        let methods = self.message.write_methods();
        if methods.len() > MAX_METHODS {
            return Err(Unknown::Unknowable("its headers name more than 8 methods"));
        }
        let with_methods = |path| {
            methods
                .iter()
                .map(move |method| ApiWrite::Rest { method, path })
        };
        Ok(self
            .message
            .route()?
            .paths
            .iter()
            .map(Vec::as_slice)
            .flat_map(with_methods)
            .collect())
    }

    fn mutations(&self) -> Result<&[Mutation]> {
        let load = || {
            if !self.message.route()?.is_graphql() {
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
        self.mutations
            .get_or_init(load)
            .as_deref()
            .map_err(Unknown::clone)
    }
}
