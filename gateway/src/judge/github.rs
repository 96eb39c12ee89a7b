//! Judges a request to GitHub's REST or GraphQL API.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;

use ai_sandbox_decisions::unlisted;
use ai_sandbox_denylist::endpoint::path_fits;
use ai_sandbox_denylist::probe::{GhProbe, Probe};
use ai_sandbox_evaluate::github::{
    ApiRequest, BY_NUMBER, Lookup, Message, PullRequest, Route, Scalar, keys_of,
};
use ai_sandbox_evaluate::{Answer, Facts, Operation, RefUpdate, Target, Unknown};

use super::nodes::Api;
use super::{Attempt, Judged, Summary};
use crate::body::Held;

type Result<T> = std::result::Result<T, Unknown>;

pub(crate) fn github(attempt: &Attempt, body: &mut Held) -> Judged {
    let target = attempt
        .head
        .uri
        .path_and_query()
        .map_or("/", |target| target.as_str());
    let message = Request {
        attempt,
        methods: [attempt.head.method.as_str().to_ascii_uppercase()].into(),
        route: Route::parse(target),
        body: RefCell::new(body),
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
        return attempt.unreadable(Unknown::Unknowable(
            "it writes to a route that the gateway does not know",
        ));
    }
    if request.writes().unwrap_or(true) {
        attempt.mutations.get_or_init(|| request.mutation_names());
    }
    attempt
        .decide(matches, || Summary::of(&mut message.body.borrow_mut()))
        .map(drop)
}

struct Request<'a> {
    attempt: &'a Attempt,
    methods: BTreeSet<String>,
    route: Route,
    body: RefCell<&'a mut Held>,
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
        lookup.read_body(self.attempt.read(&mut self.body.borrow_mut())?)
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
        format!("{}/{repository}", self.attempt.site.forge())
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
