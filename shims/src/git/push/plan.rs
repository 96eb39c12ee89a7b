//! Has git itself resolve a push (refspecs, `push.default`, `remote.*.push` and the rest) against the helper.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};

use ai_sandbox_denylist::policy::{DEFAULT_PROTECTED, Policy};
use ai_sandbox_evaluate::{Invocation, Rejection, Unknown};

use super::helper::{OFFER_SIZE, PROTOCOL, REMOTE, UPDATE};
use crate::git::config::Config;
use crate::git::query::QueryError;
use crate::git::repo::{HEADS, Repo, TAGS};

/// Complaints that do not depend on the remote. The push runs after no failure of its dry run, so these
/// only choose whether the user sees git's own words or a refusal.
const MISTAKES: &[&str] = &[
    "src refspec",
    "invalid refspec",
    "upstream",
    "not currently on a branch",
    "No configured push destination",
    "push.default",
    "can't be combined",
    "cannot be used together",
    "incompatible",
    "doesn't make sense",
    "only accepts plain target",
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
    /// The protected tags that `--follow-tags` would add, if the remote lacks them.
    pub followed_tags: Vec<Update>,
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
) -> Result<Vec<Destination>, Unknown> {
    if invocation.on("stdin") {
        return Err(Unknown::Unknowable(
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
        .git_with(
            &globals,
            "push --dry-run --quiet --no-verify --no-follow-tags --recurse-submodules=no",
        )?
        .args(flags.map(|flag| format!("--{flag}")))
        .arg("--")
        .args(operands)
        .with(|command| {
            command
                .env("GIT_ALLOW_PROTOCOL", PROTOCOL)
                .env(OFFER_SIZE, offer.len().to_string())
        })
        .with_attachment(offer);
    match query.start()?.finish() {
        Ok(report) => {
            let mut destinations =
                read_report(config, &report).ok_or(QueryError::Garbled("push"))?;
            let follows = invocation
                .last("follow-tags")
                .map_or(config.flag("push.followtags") == Some(true), |given| {
                    given.on
                });
            for destination in destinations
                .iter_mut()
                .filter(|_| follows && !policy.protected_tags.is_empty())
            {
                destination.followed_tags = followed_tags(repo, policy, destination)?;
            }
            Ok(destinations)
        }
        Err(QueryError::Failed {
            command,
            status,
            said,
        }) => {
            let lines = said
                .split_inclusive('\n')
                .filter(|line| !line.starts_with(REMOTE) && !line.starts_with(UPDATE));
            let said = lines
                .collect::<String>()
                .replace(&format!("{PROTOCOL}::"), "")
                .replace(UNWRITTEN, "");
            Err(
                match status
                    .code()
                    .and_then(|code| u8::try_from(code).ok())
                    .filter(|_| is_a_mistake(&said))
                {
                    Some(status) => Unknown::Rejected(Rejection { said, status }),
                    None => QueryError::Failed {
                        command,
                        status,
                        said,
                    }
                    .into(),
                },
            )
        }
        Err(error) => Err(error.into()),
    }
}

/// git follows each annotated tag that a pushed ref leads to, or one that the remote has already.
fn followed_tags(
    repo: &Repo,
    policy: &Policy,
    destination: &Destination,
) -> Result<Vec<Update>, QueryError> {
    let tracking = format!("refs/remotes/{}/", destination.remote);
    let tracked = repo
        .refs()?
        .iter()
        .filter(|found| found.is_in(&tracking))
        .map(|found| &found.id);
    let sources = destination
        .updates
        .iter()
        .map(|update| &update.source)
        .filter(|source| !source.is_empty());
    let tips: BTreeSet<_> = sources
        .chain(tracked)
        .map(|tip| format!("--merged={tip}"))
        .collect();
    let lines = repo
        .git("for-each-ref --format=%(objecttype):%(refname)")?
        .args(tips)
        .arg(TAGS)
        .lines()?;
    let names = lines.iter().filter_map(|line| line.strip_prefix("tag:"));
    let protected = names.filter(|name| {
        name.strip_prefix(TAGS)
            .is_some_and(|tag| policy.protects_tag(tag))
    });
    Ok(protected
        .map(|name| Update {
            source: name.to_owned(),
            target: name.to_owned(),
            is_forced: false,
        })
        .collect())
}

fn is_a_mistake(said: &str) -> bool {
    let first = said
        .lines()
        .find(|line| line.starts_with("fatal: ") || line.starts_with("error: "));
    first.is_some_and(|line| MISTAKES.iter().any(|mistake| line.contains(mistake)))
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
fn rewritten(config: &Config, url: &str) -> String {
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

/// The helper's list of the refs that the remote is assumed to have: those that matter if it does.
fn offer(repo: &Repo, invocation: &Invocation, policy: &Policy) -> Result<Vec<u8>, QueryError> {
    let config = repo.config()?;
    let typed = invocation
        .operands
        .iter()
        .skip(1)
        .map(|refspec| refspec.to_string_lossy().into_owned());
    let refspecs: Vec<_> = typed
        .chain(
            config
                .each("remote", "push")
                .map(|(_, refspec)| refspec.to_owned()),
        )
        .collect();
    let defaults = super::default_branches(repo, None)?;
    let mut names: BTreeSet<_> = DEFAULT_PROTECTED
        .into_iter()
        .chain(defaults.iter().map(String::as_str))
        .map(|branch| format!("{HEADS}{branch}").into_bytes())
        .collect();

    // A push of "matching" branches takes each one that both sides have.
    let is_matching = refspecs
        .iter()
        .any(|refspec| refspec.trim_start_matches('+') == ":")
        || config.get("push.default") == Some("matching")
        || invocation.command != "push";
    let local = repo
        .refs()?
        .iter()
        .filter(|found| found.is_checked_out || (is_matching && found.is_in(HEADS)));
    names.extend(local.map(|found| found.name.to_vec()));

    // A short target means whichever ref of that name the remote has.
    for refspec in &refspecs {
        let target = refspec
            .rsplit_once(':')
            .map(|(_, target)| target)
            .or(invocation.on("delete").then_some(refspec));
        let Some(target) = target.filter(|target| {
            !target.is_empty() && !target.starts_with("refs/") && !target.contains(['*', ' ', '\n'])
        }) else {
            continue;
        };
        let (branch, tag) = (format!("{HEADS}{target}"), format!("{TAGS}{target}"));
        let name = if target.starts_with("heads/") || target.starts_with("tags/") {
            format!("refs/{target}")
        } else if !policy.protects(target)
            && !names.contains(branch.as_bytes())
            && (policy.protects_tag(target) || repo.find_ref(&tag)?.is_some())
        {
            tag
        } else {
            branch
        };
        names.insert(name.into_bytes());
    }
    // With no value for a ref, git cannot leave it out as up to date or as rejected.
    let lines = names.iter().flat_map(|name| [b"? ", &name[..], b"\n"]);
    Ok(bstr::concat(lines.chain([&b"\n"[..]])))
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
                followed_tags: Vec::new(),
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
