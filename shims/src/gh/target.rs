//! Which repositories and branches a gh command writes to.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsStr;

use ai_sandbox_denylist::endpoint::path_fits;
use ai_sandbox_denylist::forge::GITHUB;
use ai_sandbox_evaluate::github::Route;
use ai_sandbox_evaluate::{Invocation, Unknown};
use serde::de::IgnoredAny;

use super::checkout::Checkout;
use super::config;
use crate::address;

/// Groups whose commands act on no repository, or on one that the arguments do not show.
const WITHOUT_REPOSITORY: &[&str] = &["codespace", "gist", "gpg-key", "project", "ssh-key"];
/// Commands that take their repository as their first operand.
const BY_OPERAND: &[&str] = &[
    "repo archive",
    "repo create",
    "repo delete",
    "repo edit",
    "repo sync",
    "repo unarchive",
];

/// The repositories that `gh api` writes to. A mutation names its own by opaque ids.
pub(super) fn of_request(
    invocation: &Invocation,
    route: &Route,
    checkout: &Checkout,
) -> Result<Vec<String>, Unknown> {
    let given = route
        .host
        .clone()
        .or_else(|| Some(invocation.value("hostname")?.to_string_lossy().into_owned()));
    let host = given
        .filter(|host| !host.is_empty())
        .map_or_else(default_host, |host| Ok(address::site(&host)))?;
    let mut targets = Vec::new();
    for path in &route.paths {
        let [_, owner, name, ..] = &path[..] else {
            return Err(Unknown::NO_REPOSITORY_NAMED);
        };
        if !path_fits("repos/**", path) {
            return Err(Unknown::NO_REPOSITORY_NAMED);
        }
        if ![owner, name]
            .iter()
            .any(|part| part.starts_with(['{', ':']))
        {
            targets.push(at(&host, owner, name)?);
            continue;
        }
        for base in base(invocation, checkout)? {
            let mut parts = base.rsplit('/');
            let (base_name, base_owner) = (
                parts.next().unwrap_or_default(),
                parts.next().unwrap_or_default(),
            );
            let fill = |part: &str| match part {
                "{owner}" | ":owner" => base_owner.to_owned(),
                "{repo}" | ":repo" => base_name.to_owned(),
                part => part.to_owned(),
            };
            targets.push(at(&host, &fill(owner), &fill(name))?);
        }
    }
    Ok(targets)
}

/// The repositories that any other command writes to.
pub(super) fn of_command(
    invocation: &Invocation,
    checkout: &Checkout,
) -> Result<Vec<String>, Unknown> {
    let command = invocation.command;
    let group = command.split(' ').next().unwrap_or(command);
    // A fork is made under a name that only GitHub knows.
    if WITHOUT_REPOSITORY.contains(&group)
        || command == "repo fork"
        || (matches!(group, "secret" | "variable") && invocation.any_on(&["org", "user"]))
    {
        return Err(Unknown::NO_REPOSITORY_NAMED);
    }
    let mut operands: Vec<_> = invocation
        .operands
        .iter()
        .map(|operand| operand.to_string_lossy())
        .collect();
    if BY_OPERAND.contains(&command) {
        return match operands.first() {
            Some(name) => Ok(vec![named(name)?]),
            None if command == "repo create" => Err(Unknown::NO_REPOSITORY_NAMED),
            // These have no `-R`, and may or may not heed `GH_REPO`.
            None => Ok([base(invocation, checkout)?, from_remotes(checkout)?].concat()),
        };
    }
    let mut targets = Vec::new();
    if command == "issue transfer" {
        targets.extend(operands.pop().map(|name| named(&name)).transpose()?);
    }
    targets.extend(
        invocation
            .value("branch-repo")
            .map(|name| named(&name.to_string_lossy()))
            .transpose()?,
    );
    // A URL beats `-R`.
    let is_item = |operand: &&std::borrow::Cow<str>| {
        matches!(group, "pr" | "issue" | "discussion")
            && (operand.contains("://")
                || operand
                    .split_once('#')
                    .is_some_and(|(name, _)| name.contains('/')))
    };
    let items: Vec<_> = operands.iter().filter(is_item).collect();
    for item in &items {
        targets.push(named(item.split('#').next().unwrap_or(item))?);
    }
    if items.len() < operands.len().max(1) {
        targets.extend(base(invocation, checkout)?);
    }
    Ok(targets)
}

/// The repository that gh acts on unless an operand says otherwise.
fn base(invocation: &Invocation, checkout: &Checkout) -> Result<Vec<String>, Unknown> {
    let given = invocation
        .value("repo")
        .map(OsStr::to_owned)
        .filter(|name| !name.is_empty());
    match given
        .or_else(|| env::var_os("GH_REPO"))
        .filter(|name| !name.is_empty())
    {
        Some(name) => Ok(vec![named(&name.to_string_lossy())?]),
        None => from_remotes(checkout),
    }
}

/// `[HOST/]OWNER/NAME`, or a URL of or within a repository.
fn named(name: &str) -> Result<String, Unknown> {
    let (host, segments) = match name.split('/').collect::<Vec<_>>()[..] {
        _ if name.contains("://") || name.starts_with("git@") => {
            address::parse(name).ok_or(Unknown::NO_REPOSITORY_NAMED)?
        }
        [owner, repository] => (
            default_host()?,
            vec![owner.to_owned(), repository.to_owned()],
        ),
        [host, owner, repository] => (
            address::site(host),
            vec![owner.to_owned(), repository.to_owned()],
        ),
        _ => return Err(Unknown::NO_REPOSITORY_NAMED),
    };
    match &segments[..] {
        [owner, repository, ..] => at(
            &host,
            owner,
            repository.strip_suffix(".git").unwrap_or(repository),
        ),
        _ => Err(Unknown::NO_REPOSITORY_NAMED),
    }
}

/// gh puts both parts into API paths as they are.
pub(super) fn at(host: &str, owner: &str, repository: &str) -> Result<String, Unknown> {
    let is_name = |part: &str| {
        !part.trim_matches('.').is_empty()
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    if is_name(owner) && is_name(repository) {
        Ok(format!("{host}/{owner}/{repository}"))
    } else {
        Err(Unknown::NO_REPOSITORY_NAMED)
    }
}

/// The remote that `gh repo set-default` chose, or else the first in gh's order. One on a host that
/// gh has no login for may be an ssh alias of one that it has, so the next counts as well.
fn from_remotes(checkout: &Checkout) -> Result<Vec<String>, Unknown> {
    let repo = checkout.repo()?.ok_or(Unknown::NO_REPOSITORY_NAMED)?;
    let listing = checkout.remotes()?;
    let remotes = listing
        .iter()
        .filter_map(|(name, url)| Some((name.as_str(), address::repository(url)?)));
    let mut remotes: Vec<_> = remotes.collect();
    let config = repo.config()?;
    let chosen = |name: &str| config.get(&format!("remote.{name}.gh-resolved"));
    let rank = |name: &str| {
        ["upstream", "github", "origin"]
            .iter()
            .position(|known| name.eq_ignore_ascii_case(known))
            .unwrap_or(3)
    };
    remotes.sort_by_key(|(name, _)| rank(name));
    let hosts = match chosen_host() {
        Some(host) => vec![host],
        None => [logins()?, vec![GITHUB.cloud.to_owned()]].concat(),
    };
    let host_of = |address: &str| address.split('/').next().unwrap_or_default().to_owned();
    let end = remotes
        .iter()
        .position(|(_, address)| hosts.contains(&host_of(address)))
        .map_or(remotes.len(), |first| first + 1);
    let mut targets: Vec<_> = remotes[..end]
        .iter()
        .map(|(_, address)| address.clone())
        .collect();
    if let Some((choice, address)) = remotes
        .iter()
        .find_map(|(name, address)| Some((chosen(name)?, address)))
    {
        targets = vec![if choice == "base" {
            address.clone()
        } else {
            format!("{}/{choice}", host_of(address))
        }];
    }
    if targets.is_empty() {
        Err(Unknown::NO_REPOSITORY_NAMED)
    } else {
        Ok(targets)
    }
}

pub(super) fn default_host() -> Result<String, Unknown> {
    if let Some(host) = chosen_host() {
        return Ok(host);
    }
    Ok(match &logins()?[..] {
        [only] => only.clone(),
        _ => GITHUB.cloud.to_owned(),
    })
}

fn chosen_host() -> Option<String> {
    let host = env::var_os(GITHUB.host_variable).filter(|host| !host.is_empty())?;
    Some(address::site(&host.to_string_lossy()))
}

/// The hosts in gh's `hosts.yml`.
fn logins() -> Result<Vec<String>, Unknown> {
    let hosts: BTreeMap<String, IgnoredAny> = config::read("hosts.yml")?.unwrap_or_default();
    Ok(hosts.keys().map(|host| address::site(host)).collect())
}

/// The head of the pull request that a command names. Only GitHub knows it for a number or a URL.
pub(super) fn head_branch(invocation: &Invocation) -> Result<String, Unknown> {
    let name = invocation.operand(0).unwrap_or_default().to_string_lossy();
    let number = name.trim_start_matches(['#', '+', '-']);
    if name.contains("://") || number.bytes().all(|digit| digit.is_ascii_digit()) {
        return Err(Unknown::Unknowable(
            "the branch that it deletes could be a protected one; name the pull request by its branch",
        ));
    }
    // A fork's branch is written `OWNER:BRANCH`.
    Ok(name.rsplit(':').next().unwrap_or_default().to_owned())
}

/// The branch by which a command names a pull request of the repository itself. With no operand, that is the current one.
pub(super) fn named_head(invocation: &Invocation, checkout: &Checkout) -> Option<String> {
    if !invocation.command.starts_with("pr ") || invocation.command == "pr create" {
        return None;
    }
    let branch = match invocation.operand(0) {
        // The branch of a fork, written `OWNER:BRANCH`, is not the repository's branch of that name.
        Some(operand) if operand.as_encoded_bytes().contains(&b':') => return None,
        Some(_) => head_branch(invocation),
        None => checkout.branch(),
    };
    branch.ok().filter(|name| !name.is_empty())
}

/// The number of the one pull request or issue that a command names by number or by URL.
pub(super) fn number(invocation: &Invocation) -> Option<String> {
    let ([operand], Some(("pr" | "issue", _))) =
        (&invocation.operands[..], invocation.command.split_once(' '))
    else {
        return None;
    };
    let text = operand.to_str()?;
    let last = if text.contains("://") {
        text.split('/').nth(6)?
    } else {
        text.trim_start_matches('#')
    };
    last.parse::<u64>().ok().map(|number| number.to_string())
}
