//! Requests to GitHub's REST and GraphQL APIs.

mod nodes;

use std::cell::OnceCell;
use std::collections::BTreeSet;

use ai_sandbox_decisions::rules::{API_WRITE, PULL_REQUEST};
use ai_sandbox_decisions::unlisted;
use ai_sandbox_denylist::endpoint::path_fits;
use ai_sandbox_denylist::forge::GITHUB;
use ai_sandbox_denylist::probe::{GhProbe, Probe};
use ai_sandbox_evaluate::github::{
    ApiRequest, BY_NUMBER, Lookup, Message, PullRequest, Route, Scalar, keys_of,
};
use ai_sandbox_evaluate::{Answer, Facts, Operation, RefUpdate, Target, Unknown};
use hyper::Method;
use hyper::http::request::Parts;

use self::nodes::Api;
use super::{Next, Protocol};
use crate::attempt::{Attempt, Judged, Particulars};
use crate::reply::Dialect;
use crate::site::Site;

type Result<T> = std::result::Result<T, Unknown>;

pub(super) struct GitHub;

impl Protocol for GitHub {
    fn recognises(&self, site: &Site, head: &Parts) -> bool {
        site.api_at(head.uri.path()) == Some(&GITHUB)
    }

    fn judge(&self, attempt: &Attempt) -> Judged<Next> {
        let uri = &attempt.head.uri;
        let message = Request {
            attempt,
            methods: [attempt.method()].into(),
            route: Route::parse(uri.path_and_query().map_or("/", |target| target.as_str())),
            api: Api::new(attempt),
        };
        let request = ApiRequest::new("this request", &message);
        let facts = GitHubFacts {
            message: &message,
            request: &request,
            repositories: OnceCell::new(),
        };
        let matches = attempt.find(Operation::GitHub(&request), &facts);
        if matches.is_empty() && !request.is_known().unwrap_or(false) {
            let why = "it writes to a route that the gateway does not know";
            return Err(attempt.unreadable(Unknown::Unknowable(why)));
        }
        let mutations = request.mutation_names();
        let opens_pull_request = mutations.iter().any(|name| name == "createPullRequest")
            || (attempt.head.method == Method::POST && uri.path().ends_with("/pulls"));
        attempt.describe(mutations);
        attempt.enforce(matches, &facts)?;
        Ok(match request.writes() {
            Ok(false) => Next::Send,
            _ if opens_pull_request => Next::logged_write(PULL_REQUEST),
            _ => Next::logged_write(API_WRITE),
        })
    }

    fn dialect(&self, head: &Parts) -> Dialect {
        if head.uri.path().ends_with("/graphql") {
            Dialect::GraphQl
        } else {
            Dialect::Rest
        }
    }
}

struct Request<'a> {
    attempt: &'a Attempt,
    methods: BTreeSet<String>,
    route: Route,
    api: Api<'a>,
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

impl Request<'_> {
    /// `OWNER/NAME`, for these two segments of a path.
    fn repository(&self, owner: &str, name: &str) -> Result<String> {
        if owner == BY_NUMBER {
            self.api.repository_by_number(name)
        } else {
            Ok(format!("{owner}/{name}"))
        }
    }

    fn on_forge(&self, repository: &str) -> String {
        self.attempt.site.repository(repository)
    }
}

struct GitHubFacts<'a> {
    message: &'a Request<'a>,
    request: &'a ApiRequest<'a>,
    repositories: OnceCell<Result<BTreeSet<String>>>,
}

impl GitHubFacts<'_> {
    /// Each `OWNER/NAME` that the request writes to. It is an error if some part of it names none.
    fn repositories(&self) -> Result<BTreeSet<String>> {
        let find = || {
            if self.message.route.is_graphql() {
                self.named_by_mutations()
            } else {
                self.named_by_path()
            }
        };
        self.repositories.get_or_init(find).clone()
    }

    fn named_by_path(&self) -> Result<BTreeSet<String>> {
        let named = |path: &Vec<String>| match &path[..] {
            [_, owner, name, ..] if path_fits("repos/**", path) => {
                self.message.repository(owner, name)
            }
            _ => Err(Unknown::NO_REPOSITORY_NAMED),
        };
        self.message.route.paths.iter().map(named).collect()
    }

    fn named_by_mutations(&self) -> Result<BTreeSet<String>> {
        let (mut repositories, mut ids) = (BTreeSet::new(), BTreeSet::new());
        for subjects in self.request.subjects()? {
            if subjects.ids.is_empty() && subjects.repositories.is_empty() {
                return Err(Unknown::NO_REPOSITORY_NAMED);
            }
            repositories.extend(subjects.repositories);
            ids.extend(subjects.ids);
        }
        repositories.extend(self.message.api.repositories_of(&ids)?);
        Ok(repositories)
    }
}

impl Particulars for GitHubFacts<'_> {
    fn is_bound_to_body(&self) -> bool {
        true
    }

    /// A head in a fork does not count, since it is not the repository's own branch of that name.
    fn head_of(&self, number: &str) -> Option<String> {
        let repositories = Vec::from_iter(self.repositories().ok()?);
        let [repository] = &repositories[..] else {
            return None;
        };
        let (source, branch) = self.message.api.head_by_number(repository, number).ok()?;
        source.eq_ignore_ascii_case(repository).then_some(branch)
    }
}

impl Facts for GitHubFacts<'_> {
    fn probe(&self, probe: Probe) -> Answer {
        if probe != Probe::Gh(GhProbe::WritesUnlisted) {
            return Err(Unknown::FOREIGN_PROBE);
        }
        let repositories: Vec<_> = self
            .repositories()?
            .iter()
            .map(|name| self.message.on_forge(name))
            .collect();
        Ok(unlisted(
            &self.message.attempt.gateway.policy,
            &repositories,
        ))
    }

    fn targets(&self) -> Vec<Target> {
        let repositories = self.repositories().unwrap_or_default();
        let target = |name: &String, number| Target {
            repository: Some(self.message.on_forge(name)),
            number,
            ..Target::default()
        };
        match (repositories.first(), self.message.api.numbers()) {
            (Some(only), Some(numbers)) if repositories.len() == 1 => numbers
                .into_iter()
                .map(|number| target(only, Some(number)))
                .collect(),
            _ => repositories.iter().map(|name| target(name, None)).collect(),
        }
    }

    /// Here a remote is a repository's `OWNER/NAME`.
    fn default_branches(&self, remote: Option<&str>) -> Result<Vec<String>> {
        let repositories =
            remote.map_or_else(|| self.repositories(), |name| Ok([name.to_owned()].into()))?;
        repositories
            .iter()
            .map(|name| self.message.api.default_branch(name))
            .collect()
    }
}
