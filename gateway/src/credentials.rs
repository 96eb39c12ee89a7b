//! Puts a site's secret into a request's headers.

use std::sync::Arc;

use ai_sandbox_denylist::known::PLACEHOLDER;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, COOKIE, HeaderValue};

use crate::access::Purpose;
use crate::reply::Dialect;
use crate::site::{Kind, Secret, Site};

/// Forges take a token as the password of any user. This is the one that a GitHub app needs.
const GIT_USER: &str = "x-access-token";
/// The headers in which the model providers take a key. In another, it could be stored or sent back.
const KEY_HEADERS: &[&str] = &["authorization", "api-key", "x-api-key", "x-goog-api-key"];

/// Sets the login that the site is to see.
pub(crate) fn add(site: &Site, headers: &mut HeaderMap, dialect: Dialect) {
    let is_git = dialect.is_git();
    // A model's token for GitHub's API is used only by a client that names it, or if there is no other.
    let is_for_model =
        |secret: &&Arc<Secret>| Purpose::of(&secret.name.name) == Some(Purpose::Model);
    let Some(first) = site.secrets().iter().min_by_key(is_for_model) else {
        return;
    };
    let header = headers.get(AUTHORIZATION);
    let sent = header.and_then(text).unwrap_or_default();
    let is_named = |secret: &&Arc<Secret>| sent.contains(&secret.name.placeholder());
    let named = site.secrets().iter().find(is_named);
    let Secret { value, .. } = &**named.unwrap_or(first);
    // Whatever the client sent is dropped, so that another account's token cannot make the host a way out.
    if site.forge().is_some() || (named.is_none() && (is_git || site.kind == Kind::Registry)) {
        let login = if is_git {
            basic(&format!("{GIT_USER}:{value}"))
        } else {
            format!("Bearer {value}")
        };
        headers.remove(COOKIE);
        headers.remove(AUTHORIZATION);
        headers.extend(sensitive(&login).map(|login| (AUTHORIZATION, login)));
        return;
    }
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
            filled = filled.replace(&secret.name.placeholder(), &secret.value);
        }
        if basic_login(header).is_some() {
            filled = basic(&filled);
        }
        if let Some(filled) = sensitive(&filled) {
            *header = filled;
        }
    }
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
