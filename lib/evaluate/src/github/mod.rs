//! Requests to GitHub's API, judged by method, path and body.

pub mod graphql;
mod lookup;
pub mod mcp;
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

/// The parts of an HTTP request. The body is asked for only if a verdict depends on it.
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

    /// How the request meets a rule's endpoints.
    pub(crate) fn calls(&self, endpoints: &[Endpoint]) -> Result<Called> {
        let mut updates = Vec::new();
        if self.message.write_methods().is_empty() {
            return Ok(Called::Refs(updates));
        }
        let (writes, mutations) = (self.rest_writes()?, self.mutations()?);
        for endpoint in endpoints {
            let writes: Vec<_> = writes
                .iter()
                .filter(|write| endpoint.covers(**write))
                .collect();
            let mutations: Vec<_> = mutations
                .iter()
                .filter(|mutation| endpoint.covers(ApiWrite::Mutation(&mutation.name)))
                .collect();
            if writes.is_empty() && mutations.is_empty() {
                continue;
            }
            let values = match endpoint.check.field() {
                Some(field) if writes.is_empty() => self.input_values(&mutations, field)?,
                Some(field) => self.rest_values(field)?,
                None => match self.refs_named(endpoint, &writes, &mutations)? {
                    Some(named) => {
                        updates.extend(named);
                        continue;
                    }
                    None => return Ok(Called::Endpoint),
                },
            };
            for value in values {
                if self.passes(endpoint.check, &value)? {
                    return Ok(Called::Endpoint);
                }
                updates.extend(self.refs_in(endpoint.check, &value, &mutations)?);
            }
        }
        Ok(Called::Refs(updates))
    }

    /// The refs that these calls name without a field, or `None` if the endpoint's check is not about a ref.
    fn refs_named(
        &self,
        endpoint: &Endpoint,
        writes: &[&ApiWrite],
        mutations: &[&Mutation],
    ) -> Result<Option<Vec<RefUpdate>>> {
        let in_path = |write: &&ApiWrite| Some(endpoint.call.wildcard(**write)?.join("/"));
        let names = writes.iter().map(in_path);
        Ok(Some(match endpoint.check {
            Check::ProtectedInPath => names
                .flat_map(|name| RefUpdate::on_github(name.as_deref()))
                .collect(),
            Check::ProtectedRefInPath => names
                .flatten()
                .map(|name| RefUpdate::named(format!("refs/{name}")))
                .collect(),
            Check::ProtectedHead => self.heads(writes, mutations)?,
            _ => return Ok(None),
        }))
    }

    /// Whether one value of a field passes a check that is not about protected refs.
    fn passes(&self, check: Check, value: &Scalar) -> Result<bool> {
        Ok(match (check, value.text()) {
            (Check::Set(_), text) => {
                !matches!(value, Scalar::Null | Scalar::Bool(false)) && text != Some("false")
            }
            (Check::Equals(_, expected), Some(text)) => text.eq_ignore_ascii_case(expected),
            (Check::StartsWith(_, start), Some(text)) => starts_with(text, start),
            (Check::Contains(_, part), Some(text)) => text.contains(part),
            (Check::NullId(_), Some(id)) => id.bytes().all(|digit| digit == b'0'),
            (Check::ResolvesUnder(_, start), id) => self
                .ref_name(id)?
                .is_some_and(|name| name.starts_with(start)),
            (Check::MayResolveUnder(_, start), id) => self
                .ref_name(id)?
                .is_none_or(|name| name.starts_with(start)),
            _ => false,
        })
    }

    /// The refs that one value of a field names, if the check is about protected refs.
    fn refs_in(
        &self,
        check: Check,
        value: &Scalar,
        mutations: &[&Mutation],
    ) -> Result<Vec<RefUpdate>> {
        Ok(match (check, value.text()) {
            (Check::ProtectedByIdOr(_, other), None) => self
                .input_values(mutations, other)?
                .iter()
                .flat_map(|name| RefUpdate::on_github(name.text()))
                .collect(),
            (Check::ProtectedById(_) | Check::ProtectedByIdOr(..), id) => vec![RefUpdate {
                name: self.ref_name(id)?,
                ..RefUpdate::default()
            }],
            (Check::ProtectedTag(_), Some(name)) => {
                vec![RefUpdate::of_tag(name.trim_start_matches("refs/tags/"))]
            }
            (Check::ProtectedOrAbsent(_), name) | (Check::Protected(_), name @ Some(_)) => {
                RefUpdate::on_github(name)
            }
            _ => Vec::new(),
        })
    }

    fn ref_name(&self, id: Option<&str>) -> Result<Option<String>> {
        match id {
            Some(id) => self.message.ref_name(id),
            None => Ok(None),
        }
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
