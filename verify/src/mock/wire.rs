//! The mocks as hosts that want TLS and a token: GitHub with its git server, a registry, GitLab and Gitea.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::{
    HttpRequest, HttpResponse, Log, Reply, Service, TOKEN_MARK, answer_git, github, gitlab, header,
    registry, response,
};

pub(crate) const REGISTRY_HOST: &str = "registry.test";
pub(crate) const GITLAB_HOST: &str = "gitlab.test";
/// Each host, and the variable that holds its token.
pub(crate) const HOSTS: [(&str, &str); 5] = [
    ("github.com", "GH_TOKEN"),
    ("api.github.com", "GH_TOKEN"),
    (REGISTRY_HOST, "NPM_TOKEN"),
    (GITLAB_HOST, "GITLAB_TOKEN"),
    ("forge.test", "FORGE_TOKEN"),
];

/// The value of one of those variables.
pub(crate) fn token(variable: &str) -> String {
    format!("{TOKEN_MARK}_{variable}")
}

/// Answers for the host that a request names. `git` is a command for the fixture's git.
pub(crate) fn answer(incoming: &HttpRequest, log: &Log, git: Command) -> HttpResponse {
    let (host, login) = (header(incoming, "Host"), header(incoming, "Authorization"));
    let decoded = login
        .strip_prefix("Basic ")
        .and_then(|encoded| String::from_utf8(STANDARD.decode(encoded).ok()?).ok());
    let password = decoded.as_deref().unwrap_or(login);
    let private_token = header(incoming, "Private-Token");
    let is_logged_in = HOSTS.iter().any(|(name, variable)| {
        *name == host
            && [password, private_token]
                .iter()
                .any(|it| it.ends_with(&token(variable)))
    });
    if !is_logged_in {
        return response(401, &[("WWW-Authenticate", "Basic")], "");
    }
    if host == REGISTRY_HOST {
        return log.answer(Service::Registry, incoming, |request| {
            registry::answer(request, &format!("https://{host}"))
        });
    }
    if let Some(reply) = answer_git(incoming, git) {
        return reply;
    }
    if host == GITLAB_HOST {
        return log.answer(Service::GitLab, incoming, gitlab::answer);
    }
    if host == "api.github.com" {
        return log.answer(Service::GitHub, incoming, github::answer);
    }
    log.answer(Service::Forge, incoming, |request| {
        if request.target.contains("/info/lfs/") {
            // Gitea repeats the login in its reply to git-lfs.
            Reply::Json(json!({ "login": decoded, "header": login }))
        } else {
            Reply::Json(json!({}))
        }
    })
}
