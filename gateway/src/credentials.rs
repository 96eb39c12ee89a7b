//! Puts a site's secret into a request.

use std::sync::Arc;

use ai_sandbox_denylist::known::PLACEHOLDER;
use ai_sandbox_support::mask::names_a_secret;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, HeaderValue};

use crate::access::Purpose;
use crate::reply::Dialect;
use crate::scrub::in_url;
use crate::site::{Kind, Secret, Site};

/// Forges take a token as the password of any user. This is the one that a GitHub app needs.
const GIT_USER: &str = "x-access-token";
/// The headers in which the model providers take a key. In another, it could be stored or sent back.
const KEY_HEADERS: &[&str] = &["authorization", "api-key", "x-api-key", "x-goog-api-key"];

/// The other headers with which a forge's client can log in, or act as another user.
const FORGE_LOGINS: [&str; 5] = [
    "cookie",
    "deploy-token",
    "job-token",
    "private-token",
    "sudo",
];
/// Besides those whose names mark a secret, the query parameters in which services take a key.
const KEY_PARAMETERS: &[&str] = &["api", "appid", "auth", "code", "k", "key", "sig"];

/// The name of the secret that a request has been sent with. Its response carries this as an extension.
#[derive(Clone)]
pub(crate) struct SentToken(pub String);

/// A request's path and query, with the secret in each parameter that takes a key and holds just its placeholder.
/// In another parameter, the host could store it or send it back.
pub(crate) fn fill_query(site: &Site, target: &str) -> String {
    let (Some((path, query)), Kind::Model | Kind::Other) = (target.split_once('?'), site.kind)
    else {
        return target.to_owned();
    };
    let fill = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        let lower = name.to_ascii_lowercase();
        let takes_a_key =
            names_a_secret(name) || lower.ends_with("key") || KEY_PARAMETERS.contains(&&*lower);
        let secret = site
            .secrets()
            .iter()
            .find(|it| it.name.placeholder() == value)?;
        takes_a_key.then(|| format!("{name}={}", in_url(&secret.value)))
    };
    let pairs = Vec::from_iter(
        query
            .split('&')
            .map(|pair| fill(pair).unwrap_or(pair.to_owned())),
    );
    format!("{path}?{}", pairs.join("&"))
}

/// Sets the login that the site is to see, and says which secret that is.
pub(crate) fn add(
    site: &Site,
    headers: &mut HeaderMap,
    dialect: Dialect,
    is_for_api: bool,
) -> Option<SentToken> {
    let is_git = dialect.is_git();
    // A model's token for GitHub's API is used only by a client that names it, or if there is no other.
    let is_for_model =
        |secret: &&Arc<Secret>| Purpose::of(&secret.name.name) == Some(Purpose::Model);
    let first = site.secrets().iter().min_by_key(is_for_model)?;
    let logins = headers
        .iter()
        .filter(|(name, _)| *name == AUTHORIZATION || FORGE_LOGINS.contains(&name.as_str()));
    let sent = String::from_iter(logins.filter_map(|(_, header)| text(header)));
    let is_named = |secret: &&Arc<Secret>| sent.contains(&secret.name.placeholder());
    let named = site.secrets().iter().find(is_named);
    let Secret { name, value } = &**named.unwrap_or(first);
    // Whatever the client sent is dropped, so that another account's token cannot make the host a way out.
    if site.forge().is_some() || (named.is_none() && (is_git || site.kind == Kind::Registry)) {
        headers.remove(AUTHORIZATION);
        for name in FORGE_LOGINS {
            headers.remove(name);
        }
        // A public download needs no token, and can fail with one.
        if site.forge().is_some() && !is_git && !is_for_api && named.is_none() {
            return None;
        }
        let login = if is_git {
            basic(&format!("{GIT_USER}:{value}"))
        } else {
            format!("Bearer {value}")
        };
        headers.extend(sensitive(&login).map(|login| (AUTHORIZATION, login)));
        return Some(SentToken(name.name.clone()));
    }
    let mut token = None;
    for (name, header) in headers.iter_mut() {
        let may_hold_it = match site.kind {
            Kind::ChatGpt => false,
            Kind::Registry => name == AUTHORIZATION,
            Kind::Model => KEY_HEADERS.contains(&name.as_str()),
            _ => true,
        };
        let Some(sent) = text(header).filter(|sent| may_hold_it && sent.contains(PLACEHOLDER))
        else {
            continue;
        };
        let mut filled = sent;
        for secret in site.secrets() {
            if filled.contains(&secret.name.placeholder()) {
                filled = filled.replace(&secret.name.placeholder(), &secret.value);
                token = Some(SentToken(secret.name.name.clone()));
            }
        }
        if basic_login(header).is_some() {
            filled = basic(&filled);
        }
        if let Some(filled) = sensitive(&filled) {
            *header = filled;
        }
    }
    token
}

/// A header's text or, for Basic authentication, the `user:password` in it.
fn text(header: &HeaderValue) -> Option<String> {
    basic_login(header).or_else(|| Some(header.to_str().ok()?.to_owned()))
}

/// The `user:password` of Basic authentication.
pub(crate) fn basic_login(header: &HeaderValue) -> Option<String> {
    let (scheme, encoded) = header.to_str().ok()?.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("basic") {
        return None;
    }
    String::from_utf8(STANDARD.decode(encoded.trim()).ok()?).ok()
}

fn basic(login: &str) -> String {
    format!("Basic {}", STANDARD.encode(login))
}

fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}
