//! Finds out whether the sandbox's gateway would judge a push.

use std::env;

use ai_sandbox_decisions::channel::{self, Route};
use ai_sandbox_evaluate::Invocation;
use ai_sandbox_git::Repo;
use fluent_uri::Uri;

use super::plan::Destination;
use super::remote::has_own_receiver;

/// Whether git would send the push through the gateway, and the gateway says that it reads what goes to that host.
pub(super) fn judges(repo: &Repo, invocation: &Invocation, destination: &Destination) -> bool {
    let Some(gateway) = channel::gateway() else {
        return false;
    };
    if has_own_receiver(repo, invocation, destination) || may_set_proxy(repo, destination) {
        return false;
    }
    route(&destination.url).is_some_and(|route| channel::judges(&gateway, route))
}

/// Whether git's config may name a proxy, which would take the place of that in the variables.
fn may_set_proxy(repo: &Repo, destination: &Destination) -> bool {
    let Ok(config) = repo.config() else {
        return true;
    };
    let of_remote = format!("remote.{}.proxy", destination.remote);
    config.last("http.proxy").is_some()
        || config.last(&of_remote).is_some()
        || config.each("http", "proxy").next().is_some()
}

/// The way to `url` through the proxy that the variables name, or `None` if git may go past it.
fn route(url: &str) -> Option<Route> {
    let parsed = Uri::parse(url).ok()?;
    let (scheme, authority) = (parsed.scheme().as_str(), parsed.authority()?);
    let proxy = match scheme {
        "https" => env::var("https_proxy").or_else(|_| env::var("HTTPS_PROXY")),
        "http" => env::var("http_proxy"),
        _ => return None,
    };
    let host = authority.host().to_ascii_lowercase();
    for name in ["no_proxy", "NO_PROXY"] {
        let list = env::var(name).unwrap_or_default().to_ascii_lowercase();
        let mut entries = list.split([',', ' ']).filter(|entry| !entry.is_empty());
        if entries.any(|entry| entry == "*" || host.ends_with(entry.trim_matches('.'))) {
            return None;
        }
    }
    let proxy = Uri::parse(proxy.ok()?).ok()?;
    let (_, password) = proxy.authority()?.userinfo()?.as_str().split_once(':')?;
    let port = authority.port().map(|port| format!(":{port}"));
    Some(Route {
        url: format!("{scheme}://{host}{}/", port.unwrap_or_default()),
        proxy_password: password.to_owned(),
    })
}
