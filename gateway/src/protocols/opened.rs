//! Finds in a forge's reply which pull request or issue a write has opened.
//!
//! `undo --remote` closes these with the user's login, so only what the forge itself says counts.

use ai_sandbox_decisions::log::{Opened, OpenedKind};
use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode, Uri};
use serde_json::Value;

use crate::attempt::Attempt;
use crate::body::Body;
use crate::site::Site;

/// The largest reply that is read, in bytes. It repeats the description, which may be long.
const MAX_REPLY: usize = 4 << 20;
/// The REST routes that open something, by their last segment.
const COLLECTIONS: [&str; 3] = ["issues", "merge_requests", "pulls"];
/// GitHub's mutations that open something, each with the place of the new page's URL in its reply.
const MUTATIONS: [(&str, &str); 2] = [
    ("createIssue", "/data/createIssue/issue/url"),
    (
        "createPullRequest",
        "/data/createPullRequest/pullRequest/url",
    ),
];

/// A kind of write that may open a pull request or an issue.
#[derive(Clone, Copy)]
pub(super) enum Opening {
    Rest,
    GraphQl,
}

impl Opening {
    pub fn of_rest(head: &Parts) -> Option<Self> {
        let last = head.uri.path().trim_end_matches('/').rsplit('/').next()?;
        (head.method == Method::POST && COLLECTIONS.contains(&last)).then_some(Self::Rest)
    }

    /// The document of these mutations may have no alias, which could put any text in the place of a URL.
    pub fn of_mutations(names: &[String]) -> Option<Self> {
        let opens = |name: &String| MUTATIONS.iter().any(|(own, _)| own == name);
        names.iter().any(opens).then_some(Self::GraphQl)
    }

    /// Reads a successful reply, and returns it whole with what it says has been opened.
    pub fn read(self, attempt: &Attempt, reply: Response<Body>) -> (Response<Body>, Vec<Opened>) {
        let (head, body) = reply.into_parts();
        let mut held = attempt.gateway.hold(body, MAX_REPLY);
        let json = held.whole().ok().map(serde_json::from_slice::<Value>);
        let json = json.and_then(Result::ok).unwrap_or_default();
        let places = match self {
            Self::Rest if head.status == StatusCode::CREATED => ["/html_url", "/web_url"],
            Self::Rest => return (Response::from_parts(head, held.into_body()), Vec::new()),
            Self::GraphQl => MUTATIONS.map(|(_, place)| place),
        };
        let urls = places.iter().filter_map(|it| json.pointer(it)?.as_str());
        let opened = urls.filter_map(|url| at_page(&attempt.site, url)).collect();
        (Response::from_parts(head, held.into_body()), opened)
    }
}

/// The pull request or issue whose page has this URL.
fn at_page(site: &Site, url: &str) -> Option<Opened> {
    let parsed: Uri = url.parse().ok()?;
    let (rest, number) = parsed.path().rsplit_once('/')?;
    let (repository, collection) = rest.rsplit_once('/')?;
    let kind = match collection {
        "merge_requests" | "pull" | "pulls" => OpenedKind::PullRequest,
        "issues" | "work_items" => OpenedKind::Issue,
        _ => return None,
    };
    // GitLab has a dash between a project's path and its pages.
    let repository = repository.trim_end_matches("/-").trim_start_matches('/');
    Some(Opened {
        kind,
        repository: site.repository(repository),
        number: number.parse().ok()?,
        url: url.to_owned(),
    })
}
