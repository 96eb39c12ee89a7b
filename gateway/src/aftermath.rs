//! What the gateway does about a host's answer: it fetches a download from the host's storage, and explains a rejected token.

use std::sync::Arc;

use ai_sandbox_decisions::Finding;
use ai_sandbox_decisions::rules::ALLOWED_HOST;
use ai_sandbox_denylist::endpoint::path_fits;
use ai_sandbox_denylist::{Action, Class};
use ai_sandbox_evaluate::path;
use hyper::header::{ACCEPT, HeaderValue, IF_RANGE, LOCATION, RANGE, USER_AGENT, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use hyper::{Request, Response, StatusCode, Uri};
use percent_encoding::percent_decode_str;

use crate::body::{self, Body};
use crate::caller::Caller;
use crate::context::Gateway;
use crate::credentials::SentToken;
use crate::exchange::{self, Unreachable};
use crate::reply::Dialect;
use crate::site::{Destination, Kind, Site, Transport};

/// The downloads of GitHub, Gitea and GitLab outside the API of a forge in the table. Other pages can redirect to where a
/// visitor or a repository's owner says.
const DOWNLOADS: &[&str] = &[
    "*/*/archive/**",
    "*/*/assets/**",
    "*/*/attachments/**",
    "*/*/files/**",
    "*/*/media/**",
    "*/*/raw/**",
    "*/*/releases/download/**",
    "**/info/lfs/objects/**",
    "**/gitlab-lfs/objects/*",
    "attachments/*",
    "user-attachments/**",
    "api/packages/**",
    "api/v1/repos/**",
    "api/v4/**",
    "**/-/archive/**",
    "**/-/jobs/**",
    "**/-/package_files/**",
    "**/-/raw/**",
    "-/project/*/uploads/**",
];
/// The routes that redirect to a link which anyone can set for a repository of their own.
const OWNERS_LINKS: &[&str] = &[
    "*/*/issues/**",
    "*/*/wiki/**",
    "**/releases/**/downloads/**",
];
const MAX_REDIRECTS: usize = 5;

/// The request that a host has answered.
pub(crate) struct Asked<'a> {
    pub gateway: &'a Arc<Gateway>,
    pub caller: &'a Caller,
    pub site: &'a Site,
    pub head: &'a Parts,
}

/// Follows the redirect of a forge or a registry to a host that the client may not reach itself.
///
/// Anyone can have an account with the usual providers of storage, so no wildcard could allow only the forge's. This way
/// the forge chooses the URL, and the storage gets neither a login nor anything else that the client has written.
pub(crate) async fn follow_to_storage(
    asked: &Asked<'_>,
    mut response: Response<Body>,
) -> Result<Response<Body>, Unreachable> {
    if !response.status().is_redirection() || !is_download(asked) {
        return Ok(response);
    }
    let (gateway, mut base) = (asked.gateway, None);
    for _ in 0..MAX_REDIRECTS {
        let Some((site, url)) = storage_of(asked, &response, base.as_ref()) else {
            break;
        };
        let mut request = Request::new(body::full(""));
        (*request.method_mut(), *request.uri_mut()) = (asked.head.method.clone(), url);
        for (name, value) in [(ACCEPT, "*/*"), (USER_AGENT, "ai-sandbox")] {
            request
                .headers_mut()
                .insert(name, HeaderValue::from_static(value));
        }
        let headers = &asked.head.headers;
        let is_plain_range = |range: &[u8]| {
            range.len() <= 48 && range.iter().all(|byte| b"bytes=-0123456789".contains(byte))
        };
        // A range that has a condition is left out with it, and then the whole file comes.
        if let Some(range) = headers.get(RANGE)
            && is_plain_range(range.as_bytes())
            && !headers.contains_key(IF_RANGE)
        {
            request.headers_mut().insert(RANGE, range.clone());
        }
        let (storage, owner) = (&site.destination, &asked.site.destination.name);
        if gateway.is_first_use(asked.caller, &storage.to_string()) {
            let reason = format!("{owner} keeps a download at {storage}");
            let finding = Finding::new(ALLOWED_HOST, Class::Policy, Action::Allow, reason, "");
            gateway.journal.record_host(asked.caller, &finding, storage);
        }
        response = exchange::forward(gateway, &site, request, Dialect::Text).await?;
        base = Some(site);
    }
    Ok(response)
}

fn is_download(asked: &Asked<'_>) -> bool {
    let (site, path) = (asked.site, asked.head.uri.path());
    let readings = path::readings(path);
    let is_among = |routes: &[&str]| {
        routes
            .iter()
            .any(|route| readings.iter().any(|it| path_fits(route, it)))
    };
    let keeps_files = match site.kind {
        Kind::Registry => true,
        Kind::Forge(..) => site.api_at(path).is_some() || is_among(DOWNLOADS),
        Kind::Other => is_among(DOWNLOADS),
        _ => false,
    };
    let is_plain_read = asked.head.method.is_safe() && path::is_plain(path);
    keeps_files && is_plain_read && site.transport == Transport::Tls && !is_among(OWNERS_LINKS)
}

/// Where a redirect leads, if the gateway is to follow it. `base` is the storage that has sent it, if it is not the first.
fn storage_of(
    asked: &Asked<'_>,
    response: &Response<Body>,
    base: Option<&Site>,
) -> Option<(Site, Uri)> {
    if !response.status().is_redirection() {
        return None;
    }
    let location = response.headers().get(LOCATION)?.to_str().ok()?;
    let url: Uri = match base {
        Some(base) if location.starts_with('/') => base.url(location).parse().ok()?,
        _ => location.parse().ok()?,
    };
    let destination = Destination::of(url.authority()?, Transport::Tls.default_port());
    let (gateway, target) = (asked.gateway, asked.head.uri.path_and_query()?.as_str());
    let is_clients_choice = percent_decode_str(target)
        .decode_utf8_lossy()
        .to_lowercase()
        .contains(&destination.name);
    let is_decided = gateway.sites.find(&destination).is_some()
        || gateway.host_decisions.on(&destination).is_some();
    if Transport::of(&url) != Transport::Tls
        || !destination.is_plain_name()
        || is_clients_choice
        || is_decided
    {
        return None;
    }
    let mut site = Site::unguarded(&destination);
    site.transport = Transport::Tls;
    if !asked.site.secrets().is_empty() {
        site.own_patterns = Some(Arc::clone(&gateway.patterns));
    }
    Some((site, url))
}

/// Replaces a host's rejection of a secret by a message that names the secret. git would ask for a password after a 401.
pub(crate) fn explain_rejection(
    asked: &Asked<'_>,
    response: Response<Body>,
    dialect: Dialect,
) -> Response<Body> {
    let (StatusCode::UNAUTHORIZED, Some(SentToken(name))) =
        (response.status(), response.extensions().get())
    else {
        return response;
    };
    // A container registry answers so to send its client for a token of another kind.
    let challenge = response.headers().get(WWW_AUTHENTICATE);
    let is_step = challenge.is_some_and(|it| it.as_bytes().starts_with(b"Bearer realm=\"http"));
    if is_step && !dialect.is_git() {
        return response;
    }
    let host = &asked.site.destination.name;
    let message = format!(
        "ai-sandbox: error: {host} has rejected the token in {name}, which may have expired; ask the user to renew it and to start the sandbox again"
    );
    let status = if dialect.is_git() {
        StatusCode::FORBIDDEN
    } else {
        StatusCode::UNAUTHORIZED
    };
    dialect.reply(status, &message)
}
