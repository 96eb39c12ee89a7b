//! Sorts a request to a guarded host by what it is, has it judged, and sends it on or refuses it.

use std::sync::{Arc, OnceLock};

use ai_sandbox_decisions::Finding;
use ai_sandbox_decisions::log::{API_WRITE, PULL_REQUEST};
use ai_sandbox_denylist::{Action, Class};
use ai_sandbox_evaluate::{Unknown, path};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HOST};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use percent_encoding::percent_decode_str;
use tokio::task::spawn_blocking;

use crate::body::{self, Body};
use crate::caller::Caller;
use crate::context::Gateway;
use crate::git::{self, Service};
use crate::judge::{self, Attempt};
use crate::reply::Dialect;
use crate::site::{Destination, Kind, Site};
use crate::{exchange, limits};

/// Query parameters that would give GitHub another login, or another method.
const FORBIDDEN_PARAMETERS: &[&str] = &["_method", "access_token", "client_secret"];

/// What a request is, by its host and path.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Git(Service),
    GitHub,
    Registry,
    Service,
    /// Nothing that the gateway can judge, so it may only be read.
    Unknown,
}

pub(crate) async fn answer(
    gateway: Arc<Gateway>,
    caller: Caller,
    site: Arc<Site>,
    request: Request<Incoming>,
) -> Response<Body> {
    let (head, body) = request.map(body::incoming).into_parts();
    let route = Route::of(&site, &head);
    let dialect = route.dialect(&head);
    let attempt = Attempt {
        gateway,
        caller,
        site,
        head,
        mutations: OnceLock::new(),
    };
    let only_reads = [Method::GET, Method::HEAD, Method::OPTIONS].contains(&attempt.head.method);
    let mut checked =
        check_head(&attempt, route, only_reads).or_else(|why| attempt.unreadable(why));
    // A path can look like git's and still lead to a forge's API, so those rules apply to both.
    if checked.is_ok()
        && route != Route::GitHub
        && !matches!(attempt.site.kind, Kind::Registry | Kind::GitHubWeb)
    {
        checked = judge::service(&attempt);
    }
    let (attempt, body, verdict) = match route {
        _ if only_reads || checked.is_err() => (attempt, body, checked),
        Route::Git(Service::Fetch) | Route::Service | Route::Unknown => (attempt, body, checked),
        Route::Git(Service::Push) => {
            let gateway = Arc::clone(&attempt.gateway);
            return on_thread(&gateway, move || git::push(&attempt, body))
                .await
                .unwrap_or_else(|| busy(dialect));
        }
        Route::Git(Service::Lfs) | Route::GitHub | Route::Registry => {
            let gateway = Arc::clone(&attempt.gateway);
            match on_thread(&gateway, move || judge_with_body(attempt, route, body)).await {
                Some(judged) => judged,
                None => return busy(dialect),
            }
        }
    };
    if let Err(finding) = verdict {
        tokio::spawn(body::drain(body));
        return dialect.reply(StatusCode::FORBIDDEN, &finding.to_string());
    }
    let write = allowed_write(&attempt, route)
        .filter(|_| !only_reads)
        .map(|rule| (rule, attempt.words()));
    let Attempt {
        gateway,
        caller,
        site,
        head,
        ..
    } = attempt;
    let sent = exchange::send(
        &gateway,
        &site,
        Request::from_parts(head, body),
        matches!(route, Route::Git(_)),
    )
    .await;
    if let (Some((rule, words)), Ok(response)) = (write, &sent) {
        let rule = if response.status().is_success() {
            rule
        } else {
            API_WRITE
        };
        let reason = format!("{} answered {}", site.destination.name, response.status());
        gateway.journal.record(
            &caller,
            &Finding::new(rule, Class::RemoteWrite, Action::Allow, reason, ""),
            words,
            Vec::new(),
        );
    }
    sent.unwrap_or_else(|error| error.reply(&gateway, &caller, dialect))
}

/// The rule under which an allowed request is logged, if it writes to a forge's API.
fn allowed_write(attempt: &Attempt, route: Route) -> Option<&'static str> {
    let (path, mutations) = (attempt.head.uri.path(), attempt.mutations.get());
    let opens_one = (attempt.head.method == Method::POST && path.ends_with("/pulls"))
        || mutations.is_some_and(|names| names.iter().any(|name| name == "createPullRequest"));
    let writes =
        mutations.is_some() || (route == Route::Service && path.starts_with("/api/v1/repos/"));
    writes.then_some(if opens_one { PULL_REQUEST } else { API_WRITE })
}

/// Runs work that may wait for a body or for a forge. `None` if too much such work is running.
async fn on_thread<T: Send + 'static>(
    gateway: &Gateway,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let permit = Arc::clone(&gateway.judges).try_acquire_owned().ok()?;
    spawn_blocking(move || (work(), permit).0).await.ok()
}

fn busy(dialect: Dialect) -> Response<Body> {
    dialect.reply(
        StatusCode::SERVICE_UNAVAILABLE,
        "ai-sandbox: error: the gateway is judging too many requests at once; try again",
    )
}

fn judge_with_body(
    attempt: Attempt,
    route: Route,
    body: Body,
) -> (Attempt, Body, Result<(), Box<Finding>>) {
    let mut held = attempt.gateway.hold(body, limits::BODY);
    let verdict = match route {
        Route::GitHub => judge::github(&attempt, &mut held),
        Route::Registry => judge::registry(&attempt, &mut held),
        _ => git::lfs(&attempt, &mut held),
    };
    (attempt, held.into_body(), verdict)
}

/// Checks that the server will take the request for the one that is judged.
fn check_head(
    Attempt { site, head, .. }: &Attempt,
    route: Route,
    only_reads: bool,
) -> Result<(), Unknown> {
    let is_site =
        |authority| Destination::of(&authority, site.destination.port) == site.destination;
    let mut hosts = head
        .headers
        .get_all(HOST)
        .iter()
        .map(|host| host.as_bytes().try_into());
    let mut parameters = head
        .uri
        .query()
        .unwrap_or_default()
        .split(['&', ';'])
        .map(|pair| {
            percent_decode_str(pair.split_once('=').map_or(pair, |(name, _)| name))
                .decode_utf8_lossy()
        });
    Err(Unknown::Unknowable(match () {
        () if !hosts.all(|host| host.is_ok_and(is_site))
            || !head.uri.authority().cloned().is_none_or(is_site) =>
        {
            "it names another host than the one that it is sent to"
        }
        () if !head.uri.path().starts_with('/') => "it has no path",
        () if [Method::TRACE, Method::CONNECT].contains(&head.method) => {
            "its method is not one for a resource"
        }
        () if site.is_github() && parameters.any(|name| FORBIDDEN_PARAMETERS.contains(&&*name)) => {
            "its query has a login or a method of its own"
        }
        () if only_reads => return Ok(()),
        () if !path::is_plain(head.uri.path()) => "servers differ on where its path leads",
        () if route == Route::Unknown => "it writes to a path that the gateway does not know",
        () => return Ok(()),
    }))
}

impl Route {
    fn of(site: &Site, head: &Parts) -> Self {
        let path = head.uri.path();
        let is_server_api = path == "/api/graphql"
            || ["/api/v3/", "/api/uploads/"]
                .iter()
                .any(|start| path.starts_with(start));
        match (site.kind, Service::of(head)) {
            (Kind::GitHubApi, _) => Self::GitHub,
            (Kind::GitHubServer, _) if is_server_api => Self::GitHub,
            (Kind::Registry, Some(Service::Fetch)) if !git::is_in_repository(path) => {
                Self::Registry
            }
            (_, Some(service)) => Self::Git(service),
            (Kind::Registry, _) => Self::Registry,
            // git's older protocol pushes by writing files into the repository.
            (Kind::Model | Kind::Other, _) if !git::is_in_repository(path) => Self::Service,
            _ => Self::Unknown,
        }
    }

    fn dialect(self, head: &Parts) -> Dialect {
        let is_form = head
            .headers
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/"));
        match self {
            Self::GitHub if head.uri.path().ends_with("/graphql") => Dialect::GraphQl,
            Self::GitHub | Self::Git(Service::Lfs) => Dialect::Rest,
            Self::Registry if !is_form => Dialect::Registry,
            Self::Service => Dialect::Service,
            Self::Git(_) | Self::Registry | Self::Unknown => Dialect::Text,
        }
    }
}
