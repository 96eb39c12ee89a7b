//! Has git itself resolve a push (refspecs, `push.default`, `remote.*.push` and the rest) against the helper.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};

use ai_sandbox_denylist::policy::{DEFAULT_PROTECTED, Policy};
use ai_sandbox_evaluate::{Invocation, Rejection, Unknown};
use ai_sandbox_git::config::Config;
use ai_sandbox_git::repo::{HEADS, REMOTES, TAGS};
use ai_sandbox_git::{GitError, Repo};

use super::advertised::noted_default_branches;
use super::helper::{OFFER_SIZE, PROTOCOL, REMOTE, UPDATE};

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

/// The options that choose the refs of a push, whatever the remote has.
const FLAGS: &[&str] = &["all", "branches", "tags", "mirror", "delete"];

/// One URL that a push goes to.
#[derive(Debug)]
pub(super) struct Destination {
    /// The remote's name or, if it has none, what was typed.
    pub remote: String,
    /// The URL after `insteadOf` and `pushurl`.
    pub url: String,
    pub updates: Vec<Update>,
    /// The tags that `--follow-tags` would add, if the remote lacks them.
    pub followed_tags: Vec<Update>,
}

#[derive(Debug)]
pub(super) struct Update {
    /// What is pushed. It is empty for a deletion.
    pub source: String,
    pub target: String,
    /// Whether a `+` in a refspec forces the update.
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
    if invocation.command != "push" && invocation.operands.is_empty() {
        return Ok(Vec::new());
    }
    let assumed = assumed_refs(repo, invocation, policy)?;
    let mut destinations = resolve(repo, invocation, &assumed, FLAGS)?;
    let typed = invocation.last("follow-tags").map(|given| given.on);
    let follows_tags = typed.or(config.flag("push.followtags")) == Some(true);
    if follows_tags {
        for destination in &mut destinations {
            destination.followed_tags = followed_tags(repo, destination)?;
        }
    }
    Ok(destinations)
}

/// The refs that the push would delete from a remote that has these, those that a prune or a mirror finds included.
pub(super) fn deletions<'a>(
    repo: &Repo,
    invocation: &Invocation,
    refs: impl Iterator<Item = &'a String>,
) -> Result<Vec<Destination>, Unknown> {
    let refs = refs.map(|name| name.clone().into_bytes()).collect();
    let mut destinations = resolve(repo, invocation, &refs, &[FLAGS, &["prune"]].concat())?;
    for destination in &mut destinations {
        destination
            .updates
            .retain(|update| update.source.is_empty());
    }
    Ok(destinations)
}

/// What the push would send to a remote that has `refs`. Of its options, those in `flags` count.
fn resolve(
    repo: &Repo,
    invocation: &Invocation,
    refs: &BTreeSet<Vec<u8>>,
    flags: &[&str],
) -> Result<Vec<Destination>, Unknown> {
    let report = dry_run(repo, invocation, refs, flags).map_err(explained)?;
    Ok(read_report(repo.config()?, &report).ok_or_else(|| GitError::garbled("push"))?)
}

/// Runs the push against the helper, and returns the helper's report.
fn dry_run(
    repo: &Repo,
    invocation: &Invocation,
    refs: &BTreeSet<Vec<u8>>,
    flags: &[&str],
) -> Result<String, GitError> {
    let config = repo.config()?;
    let operands = diverted_operands(config, invocation);
    let diversions = diversions(config, operands.first());
    let mut settings = vec![
        "push.negotiate=false",
        "push.gpgSign=false",
        "core.hooksPath=/dev/null",
    ];
    if invocation.command != "push" {
        // The plumbing sends a bare name to the same name, whatever its upstream.
        settings.push("push.default=current");
    }
    settings.extend(diversions.iter().map(String::as_str));
    let words = "push --dry-run --quiet --no-verify --no-follow-tags --recurse-submodules=no";
    let mut query = repo.git_with(&settings, words);
    for flag in flags {
        if invocation.on(flag) {
            query = query.arg(format!("--{flag}"));
        }
    }
    // With no value for a ref, git cannot leave it out as up to date or as rejected.
    let lines = refs.iter().flat_map(|name| [b"? ", &name[..], b"\n"]);
    let offer = bstr::concat(lines.chain([&b"\n"[..]]));
    let size = offer.len().to_string();
    query = query.with(|it| it.envs([("GIT_ALLOW_PROTOCOL", PROTOCOL), (OFFER_SIZE, &size)]));
    query = query.arg("--").args(operands).with_attachment(offer);
    query.start()?.finish()
}

/// The operands for the dry run. A URL that no setting would lead to the helper is replaced.
fn diverted_operands(config: &Config, invocation: &Invocation) -> Vec<OsString> {
    let mut operands = invocation.operands.clone();
    if operands.is_empty() {
        operands.extend(invocation.value("repo").map(OsStr::to_owned));
    }
    let Some(url) = operands.first_mut() else {
        return operands;
    };
    let typed = url.to_string_lossy();
    if invocation.command != "push" {
        *url = diverted(url);
        // With no refs, the plumbing pushes the branches that both sides have.
        if operands.len() == 1 && !invocation.any_on(&["all", "mirror"]) {
            operands.push(":".into());
        }
    } else if !is_named(config, &typed) && rewritten(config, &typed) != typed {
        *url = diverted(rewritten(config, &typed).as_ref());
    }
    operands
}

/// A dry run's error without the helper's traces. A mistake in the command is left for git's own words.
fn explained(mut error: GitError) -> Unknown {
    if let GitError::Failed { status, said, .. } = &mut error {
        let lines = said.split_inclusive('\n');
        let own = lines.filter(|line| !line.starts_with(REMOTE) && !line.starts_with(UPDATE));
        let own = String::from_iter(own).replace(&format!("{PROTOCOL}::"), "");
        *said = own.replace(UNWRITTEN, "");
        if is_a_mistake(said)
            && let Some(Ok(status)) = status.code().map(u8::try_from)
        {
            let said = said.clone();
            return Unknown::Rejected(Rejection { said, status });
        }
    }
    error.into()
}

/// The tags that git would follow: each annotated one that a pushed ref leads to, or that the remote has.
fn followed_tags(repo: &Repo, destination: &Destination) -> Result<Vec<Update>, GitError> {
    let tracking = format!("{REMOTES}{}/", destination.remote);
    let tracked = repo.refs()?.iter().filter(|found| found.is_in(&tracking));
    let mut tips: BTreeSet<_> = tracked.map(|found| found.id.to_string()).collect();
    tips.extend(destination.updates.iter().map(|it| it.source.clone()));
    tips.remove("");
    let query = repo.git("for-each-ref --format=%(objecttype):%(refname)");
    let query = query.args(tips.iter().map(|tip| format!("--merged={tip}")));
    let lines = query.arg(TAGS).lines()?;
    let names = lines.iter().filter_map(|line| line.strip_prefix("tag:"));
    Ok(names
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
    OsString::from_iter([PROTOCOL.as_ref(), "::".as_ref(), url])
}

fn is_named(config: &Config, remote: &str) -> bool {
    config.remotes().any(|name| name == remote)
}

/// Settings that lead each remote that the push could choose to the helper. For one that is missed,
/// `GIT_ALLOW_PROTOCOL` still keeps git off the network.
fn diversions(config: &Config, operand: Option<&OsString>) -> BTreeSet<String> {
    let named = config.remotes().filter(|name| !name.contains('='));
    let mut settings =
        BTreeSet::from_iter(named.map(|name| format!("remote.{name}.vcs={PROTOCOL}")));
    let operand = operand.map(|operand| operand.to_string_lossy());
    let mut chosen = Vec::from_iter(operand.as_deref());
    chosen.extend(config.get("remote.pushdefault"));
    for key in ["remote", "pushremote"] {
        chosen.extend(config.each("branch", key).map(|(_, remote)| remote));
    }
    chosen.retain(|url| !is_named(config, url) && !url.starts_with(PROTOCOL) && !url.is_empty());
    // The whole URL is the longest prefix, and so beats the user's own rules. `-c` would cut a key at `=`.
    for url in chosen.into_iter().filter_map(|url| url.split('=').next()) {
        for key in ["insteadOf", "pushInsteadOf"] {
            settings.insert(format!("url.{PROTOCOL}::{UNWRITTEN}{url}.{key}={url}"));
        }
    }
    settings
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

/// The refs that the remote is assumed to have: those that matter if it does.
fn assumed_refs(
    repo: &Repo,
    invocation: &Invocation,
    policy: &Policy,
) -> Result<BTreeSet<Vec<u8>>, GitError> {
    let config = repo.config()?;
    let typed = invocation.operands.iter().skip(1);
    let mut refspecs: Vec<_> = typed.map(|refspec| refspec.to_string_lossy()).collect();
    refspecs.extend(config.each("remote", "push").map(|(_, it)| it.into()));
    let mut defaults = noted_default_branches(repo, None)?;
    defaults.extend(DEFAULT_PROTECTED.map(String::from));
    let full_name = |branch| format!("{HEADS}{branch}").into_bytes();
    let mut names: BTreeSet<_> = defaults.iter().map(full_name).collect();

    // A push of "matching" branches takes each one that both sides have.
    let is_matching = refspecs
        .iter()
        .any(|refspec| refspec.trim_start_matches('+') == ":")
        || config.get("push.default") == Some("matching")
        || invocation.command != "push";
    for found in repo.refs()? {
        if found.is_checked_out || (is_matching && found.is_in(HEADS)) {
            names.insert(found.name.to_vec());
        }
    }

    // A short target means whichever ref of that name the remote has.
    for refspec in &refspecs {
        let target = match refspec.rsplit_once(':') {
            Some((_, target)) => target,
            None if invocation.on("delete") => refspec,
            None => continue,
        };
        if target.is_empty() || target.starts_with("refs/") || target.contains(['*', ' ', '\n']) {
            continue;
        }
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
    Ok(names)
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
