//! A request to GitHub's API, as the rules read it.

use std::collections::BTreeSet;

use ai_sandbox_evaluate::github::{
    BY_NUMBER, Lookup, Message, PullRequest, Route, Scalar, keys_of,
};
use ai_sandbox_evaluate::{RefUpdate, Unknown};

use super::Result;
use super::api::Api;
use crate::attempt::Attempt;

pub(super) struct Request<'a> {
    pub attempt: &'a Attempt,
    methods: BTreeSet<String>,
    pub route: Route,
    pub api: Api<'a>,
}

impl Message for Request<'_> {
    fn write_methods(&self) -> &BTreeSet<String> {
        &self.methods
    }

    fn route(&self) -> Result<&Route> {
        Ok(&self.route)
    }

    fn read_body(&self, lookup: &mut Lookup) -> Result<()> {
        lookup.read_body(&self.attempt.whole_body()?)
    }

    fn read_query(&self, lookup: &mut Lookup) -> Result<()> {
        let offer = |(name, value): &(String, String)| {
            lookup.offer(&keys_of(name), || Ok(Scalar::Text(value.clone())))
        };
        self.route.query.iter().try_for_each(offer)
    }

    fn ref_name(&self, id: &str) -> Result<Option<String>> {
        self.api.ref_name(id).map(Some)
    }

    fn head_of(&self, pull_request: PullRequest) -> Result<Option<RefUpdate>> {
        let (repository, branch) = match pull_request {
            PullRequest::Id(id) => self.api.head_by_id(id)?,
            PullRequest::Path([_, owner, name, _, number]) => self
                .api
                .head_by_number(&self.repository(owner, name)?, number)?,
            PullRequest::Path(_) => return Err(Unknown::Unknowable("it names no pull request")),
        };
        Ok(Some(RefUpdate {
            name: Some(format!("refs/heads/{branch}")),
            repository: Some(self.on_forge(&repository)),
            remote: Some(repository),
        }))
    }
}

impl<'a> Request<'a> {
    pub fn new(attempt: &'a Attempt) -> Self {
        let target = attempt.head.uri.path_and_query();
        Self {
            attempt,
            methods: [attempt.method()].into(),
            route: Route::parse(target.map_or("/", |target| target.as_str())),
            api: Api::new(attempt),
        }
    }

    /// `OWNER/NAME`, for these two segments of a path.
    pub fn repository(&self, owner: &str, name: &str) -> Result<String> {
        if owner == BY_NUMBER {
            self.api.repository_by_number(name)
        } else {
            Ok(format!("{owner}/{name}"))
        }
    }

    pub fn on_forge(&self, repository: &str) -> String {
        self.attempt.site.repository(repository)
    }
}
