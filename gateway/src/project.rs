//! The repositories that may be written to. Where they are the project's own, and no policy's, work on forks goes on too.

use ai_sandbox_denylist::forge::Serves;
use ai_sandbox_evaluate::Harm;
use ai_sandbox_support::message::word;
use hyper::Request;
use serde_json::Value;
use tokio::task::block_in_place;

use crate::attempt::Attempt;
use crate::questions::{Questions, escaped};
use crate::reply::Dialect;
use crate::site::Kind;

/// The harm of a write to these repositories, if one of them is not the project's.
///
/// The user's own fork of one counts as the project's. So does the parent of one, if `is_own_pull_request` says that
/// the write opens a pull request, or is about one that comes from the project.
pub(crate) fn unlisted(
    attempt: &Attempt,
    repositories: &[String],
    is_own_pull_request: impl Fn() -> bool,
) -> Option<Harm> {
    let (gateway, mut others) = (&attempt.gateway, repositories.to_vec());
    let Some(own) = &gateway.own_repositories else {
        return ai_sandbox_decisions::unlisted(&gateway.policy, repositories);
    };
    others.retain(|name| {
        let is_parent = || {
            own.iter().any(|fork| {
                parent_of(attempt, fork).is_some_and(|it| it.eq_ignore_ascii_case(name))
            })
        };
        !(is_own(attempt, name) || (is_own_pull_request() && is_parent()))
    });
    let harm = ai_sandbox_decisions::unlisted(&gateway.policy, &others)?;
    let deed = format!(
        "write to {}, which is not one of this project's repositories",
        word(others.first()?)
    );
    Some(Harm::would(deed).to(harm.targets))
}

/// Whether a repository is listed, or is the new name or the user's own fork of one that is the project's.
pub(crate) fn is_own(attempt: &Attempt, repository: &str) -> bool {
    let policy = &attempt.gateway.policy;
    let is_users = || {
        let user = ask(attempt, "user")?;
        Some(
            repository
                .split('/')
                .nth(1)?
                .eq_ignore_ascii_case(user["login"].as_str()?),
        )
    };
    policy.lists(repository)
        || is_new_name(attempt, repository)
        || (attempt.gateway.own_repositories.is_some()
            && parent_of(attempt, repository).is_some_and(|parent| policy.lists(&parent))
            && is_users() == Some(true))
}

/// Whether one of the project's repositories has been renamed to this. A remote goes on working under the old name.
fn is_new_name(attempt: &Attempt, repository: &str) -> bool {
    let leads_there = |own: &String| {
        let name = about(attempt, own)
            .and_then(|it| Some(attempt.site.repository(it["full_name"].as_str()?)));
        name.is_some_and(|name| name.eq_ignore_ascii_case(repository))
    };
    attempt
        .gateway
        .own_repositories
        .iter()
        .flatten()
        .any(leads_there)
}

/// What the request's own forge says about one of its repositories.
fn about(attempt: &Attempt, repository: &str) -> Option<Value> {
    let name = repository.strip_prefix(&attempt.site.repository(""))?;
    ask(attempt, &format!("repos/{}", escaped(name)))
}

/// The repository that one on the request's own forge was forked from.
fn parent_of(attempt: &Attempt, repository: &str) -> Option<String> {
    let about = about(attempt, repository)?;
    Some(
        attempt
            .site
            .repository(about["parent"]["full_name"].as_str()?),
    )
}

/// Reads a route of the forge's API. GitHub and Gitea answer these alike.
fn ask(attempt: &Attempt, route: &str) -> Option<Value> {
    let mut site = (*attempt.site).clone();
    let root = match site.kind {
        Kind::Forge(_, Serves::Everything) => "/api/v3",
        Kind::Forge(..) => {
            let main = site.repository("");
            site = attempt
                .gateway
                .sites
                .with_tls(&format!("api.{}", main.trim_end_matches('/')))?;
            ""
        }
        _ => "/api/v1",
    };
    // git's kind of login is the one that the gateway can add to any forge's request.
    let dialect = if site.forge().is_some() {
        Dialect::Rest
    } else {
        Dialect::Git
    };
    let questions = Questions::new(attempt, dialect).at(site);
    block_in_place(|| {
        let mut answer = questions
            .ask(Request::get(format!("{root}/{route}")), Vec::new())
            .ok()?;
        serde_json::from_slice(answer.whole().ok()?).ok()
    })
}
