//! Has git itself resolve a push (refspecs, `push.default`, `remote.*.push` and the rest) against the helper.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};

use ai_sandbox_denylist::policy::{DEFAULT_PROTECTED, Policy};

use super::helper::{OFFER, PROTOCOL, REMOTE, UPDATE};
use crate::git::config::Config;
use crate::git::query::QueryError;
use crate::git::repo::Repo;
use crate::invocation::Invocation;
use crate::judge::Doubt;

/// Complaints that do not depend on the remote, so the real push would end in the same one.
const FAILS_ANYWAY: &[&str] = &[
    "src refspec",
    "invalid refspec",
    "upstream",
    "not currently on a branch",
    "No configured push destination",
    "No refs in common",
    "push.default",
    "can't be combined",
    "cannot be used together",
    "incompatible",
    "doesn't make sense",
    "only accepts plain target",
    "more than one",
    "bad repository",
    "tag shorthand",
    "cannot be resolved to branch",
    "bad boolean config",
    "bad config",
];

/// One URL that a push goes to.
#[derive(Debug)]
pub(super) struct Destination {
    /// The remote's name or, if it has none, what was typed.
    pub remote: String,
    /// After `insteadOf` and `pushurl`.
    pub url: String,
    pub updates: Vec<Update>,
}

#[derive(Debug)]
pub(super) struct Update {
    /// Empty for a deletion.
    pub source: String,
    pub target: String,
    /// By a `+` in a refspec.
    pub is_forced: bool,
}

pub(super) fn plan(
    repo: &Repo,
    invocation: &Invocation,
    policy: &Policy,
) -> Result<Vec<Destination>, Doubt> {
    if invocation.on("stdin") {
        return Err(Doubt::Unknowable(
            "it takes its refs from stdin; use git push",
        ));
    }
    let config = repo.config_before_refs()?;
    let mut operands = invocation.operands.clone();
    if invocation.command != "push" {
        let Some(url) = operands.first_mut() else {
            return Ok(Vec::new());
        };
        *url = diverted(url);
        // With no refs, the plumbing pushes the branches that both sides have.
        operands.extend(
            (operands.len() == 1 && !invocation.any_on(&["all", "mirror"])).then(|| ":".into()),
        );
    } else {
        operands.extend(
            invocation
                .value("repo")
                .filter(|_| operands.is_empty())
                .map(OsStr::to_owned),
        );
        let is_rewritten = |url: &&mut OsString| {
            let url = url.to_string_lossy();
            !is_named(config, &url) && rewritten(config, &url) != url
        };
        if let Some(url) = operands.first_mut().filter(is_rewritten) {
            *url = diverted(rewritten(config, &url.to_string_lossy()).as_ref());
        }
    }
    let flags = ["all", "branches", "tags", "mirror", "delete"]
        .into_iter()
        .filter(|flag| invocation.on(flag));
    let settings = diversions(config, operands.first());
    let mut globals = vec![
        "push.negotiate=false",
        "push.gpgSign=false",
        "core.hooksPath=/dev/null",
    ];
    // The plumbing sends a bare name to the same name, whatever its upstream.
    globals.extend((invocation.command != "push").then_some("push.default=current"));
    globals.extend(settings.iter().map(String::as_str));
    let offer = offer(repo, invocation, policy)?;
    let query = repo
        .faithful("push", &globals)?
        .args([
            "--dry-run",
            "--quiet",
            "--no-verify",
            "--no-follow-tags",
            "--recurse-submodules=no",
        ])
        .args(flags.map(|flag| format!("--{flag}")))
        .arg("--")
        .args(operands)
        .with(|command| {
            command
                .env("GIT_ALLOW_PROTOCOL", PROTOCOL)
                .env(OFFER, offer)
        });
    let report = match query.start()?.finish() {
        Err(QueryError::Failed { said, .. }) if fails_anyway(&said) => said,
        report => report?,
    };
    Ok(read_report(config, &report).ok_or(QueryError::Garbled("push"))?)
}

fn fails_anyway(said: &str) -> bool {
    let complaints = || {
        said.lines().filter(|line| {
            ["fatal: ", "error: ", "No refs"]
                .iter()
                .any(|start| line.starts_with(start))
        })
    };
    // A name in a complaint about our own diversion could look like anything.
    let is_ours = |line: &str| {
        line.contains("not allowed")
            || line.contains("remote helper")
            || line.contains("config format")
    };
    !complaints().any(is_ours)
        && complaints().any(|line| FAILS_ANYWAY.iter().any(|known| line.contains(known)))
}

fn diverted(url: &OsStr) -> OsString {
    let mut diverted = OsString::from(format!("{PROTOCOL}::"));
    diverted.push(url);
    diverted
}

fn is_named(config: &Config, remote: &str) -> bool {
    config
        .each("remote", "url")
        .chain(config.each("remote", "pushurl"))
        .any(|(name, _)| name == remote)
}

/// Settings that lead each remote that the push could choose to the helper. For one that is missed,
/// `GIT_ALLOW_PROTOCOL` still keeps git off the network.
fn diversions(config: &Config, operand: Option<&OsString>) -> BTreeSet<String> {
    let named = config
        .each("remote", "url")
        .chain(config.each("remote", "pushurl"));
    let configured = config
        .each("branch", "remote")
        .chain(config.each("branch", "pushremote"))
        .map(|(_, remote)| remote);
    let operand = operand.map(|operand| operand.to_string_lossy());
    let chosen = configured
        .chain(config.get("remote.pushdefault"))
        .chain(operand.as_deref());
    let urls = chosen
        .filter(|url| !is_named(config, url) && !url.starts_with(PROTOCOL) && !url.is_empty());
    // The whole URL is the longest prefix, and so beats the user's own rules. `-c` would cut a key at `=`.
    let rewrites = urls
        .filter_map(|url| url.split('=').next())
        .flat_map(|url| {
            ["insteadOf", "pushInsteadOf"]
                .map(|key| format!("url.{PROTOCOL}::{UNWRITTEN}{url}.{key}={url}"))
        });
    named
        .filter(|(name, _)| !name.contains('='))
        .map(|(name, _)| format!("remote.{name}.vcs={PROTOCOL}"))
        .chain(rewrites)
        .collect()
}

/// Marks a URL that our rule took before the user's rules could rewrite it.
const UNWRITTEN: &str = "unwritten::";

/// A URL after `pushInsteadOf` or else `insteadOf`; the longest prefix wins, and the first of those.
pub(crate) fn rewritten(config: &Config, url: &str) -> String {
    let by = |key| {
        let (base, prefix) = config
            .each("url", key)
            .rev()
            .filter(|(_, prefix)| url.starts_with(prefix))
            .max_by_key(|(_, prefix)| prefix.len())?;
        Some(format!("{base}{}", &url[prefix.len()..]))
    };
    by("pushinsteadof")
        .or_else(|| by("insteadof"))
        .unwrap_or_else(|| url.to_owned())
}

/// The refs that the remote is assumed to have: those that matter if it does.
fn offer(repo: &Repo, invocation: &Invocation, policy: &Policy) -> Result<String, QueryError> {
    let defaults = super::default_branches(repo, None)?;
    let mut branches: BTreeSet<String> = DEFAULT_PROTECTED
        .map(str::to_owned)
        .into_iter()
        .chain(defaults)
        .collect();
    let local = repo
        .refs()?
        .iter()
        .filter_map(|found| Some((found, found.name.strip_prefix("refs/heads/")?)));
    branches.extend(
        local
            .filter(|(found, name)| found.is_checked_out || policy.protects(name))
            .map(|(_, name)| name.to_owned()),
    );
    let mut names: BTreeSet<String> = branches
        .iter()
        .map(|branch| format!("refs/heads/{branch}"))
        .collect();

    // A short target means whichever ref of that name the remote has.
    let typed = invocation
        .operands
        .iter()
        .skip(1)
        .map(|refspec| refspec.to_string_lossy().into_owned());
    for refspec in typed.chain(
        repo.config()?
            .each("remote", "push")
            .map(|(_, refspec)| refspec.to_owned()),
    ) {
        let target = refspec
            .rsplit_once(':')
            .map(|(_, target)| target)
            .or(invocation.on("delete").then_some(&refspec));
        match target.filter(|target| {
            !target.is_empty() && !target.starts_with("refs/") && !target.contains(['*', ' ', '\n'])
        }) {
            Some(target) if target.starts_with("heads/") || target.starts_with("tags/") => {
                names.insert(format!("refs/{target}"))
            }
            Some(target)
                if !policy.protects(target)
                    && !branches.contains(target)
                    && repo.find_ref(&format!("refs/tags/{target}"))?.is_some() =>
            {
                names.insert(format!("refs/tags/{target}"))
            }
            Some(target) => names.insert(format!("refs/heads/{target}")),
            None => false,
        };
    }
    Ok(names.into_iter().map(|name| name + "\n").collect())
}

fn read_report(config: &Config, report: &str) -> Option<Vec<Destination>> {
    let mut destinations = Vec::<Destination>::new();
    for line in report.lines() {
        if let Some(names) = line.strip_prefix(REMOTE) {
            let names: Vec<String> = serde_json::from_str(names).ok()?;
            let prefix = format!("{PROTOCOL}::");
            let plain = |name: &String| name.strip_prefix(&prefix).unwrap_or(name).to_owned();
            let (remote, url) = (plain(names.first()?), plain(names.last()?));
            let url = url
                .strip_prefix(UNWRITTEN)
                .map_or(url.clone(), |url| rewritten(config, url));
            destinations.push(Destination {
                remote,
                url,
                updates: Vec::new(),
            });
        } else if let Some(update) = line.strip_prefix(UPDATE) {
            let (source, target) = update.trim_start_matches('+').rsplit_once(':')?;
            let update = Update {
                source: source.to_owned(),
                target: target.to_owned(),
                is_forced: update.starts_with('+'),
            };
            destinations.last_mut()?.updates.push(update);
        }
    }
    Some(destinations)
}
