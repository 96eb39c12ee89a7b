//! Whether a command would get past a hook that could veto it.

mod config_write;
pub(crate) mod switches;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use ai_sandbox_evaluate::{Answer, Harm, Invocation, Response};
use ai_sandbox_git::{Repo, Result};
use ai_sandbox_support::host::is_executable;

pub(super) use self::config_write::{shared_config, turned_off};
use super::{alias, parse};

/// The hooks that `--no-verify` leaves alone, so that only config can turn them off.
const PREPARE: &str = "prepare-commit-msg";
const TRANSACTION: &str = "reference-transaction";

/// One hook that git would run.
#[derive(PartialEq, Eq)]
enum Hook {
    File(PathBuf),
    /// A command that is defined in the config, as newer versions of git allow.
    Command(String),
}

/// Judges `--no-verify`. `always_skipped` gives the hooks that the program which started git always skips.
pub(super) fn skipped(
    repo: &Repo,
    invocation: &Invocation,
    always_skipped: impl Fn() -> &'static [&'static str],
) -> Answer {
    Ok(harm(&skipped_events(repo, invocation)?, "", always_skipped))
}

/// Judges the variables by which hook runners are switched off. They skip what `--no-verify` would.
pub(super) fn switched_off(
    repo: &Repo,
    invocation: &Invocation,
    gate: Option<&Path>,
    always_skipped: impl Fn() -> &'static [&'static str],
) -> Answer {
    for switch in switches::set_behind(gate) {
        let mut missed = Vec::new();
        for event in skipped_events(repo, invocation)? {
            if hooks(repo, event)?
                .iter()
                .any(|hook| switches::obeys(hook, switch))
            {
                missed.push(event);
            }
        }
        if !missed.is_empty() {
            let means = format!(", through the variable {}", switch.variable);
            return Ok(harm(&missed, &means, always_skipped));
        }
    }
    Ok(None)
}

/// Judges the config that the command line or the environment adds.
pub(super) fn overridden(
    repo: &Repo,
    invocation: &Invocation,
    always_skipped: impl Fn() -> &'static [&'static str],
) -> Answer {
    let mut missed = Vec::new();
    if invocation.command == "merge" && !invocation.off("verify") {
        for configured in with_merge_options(repo, invocation)? {
            if configured.off("verify") {
                missed.extend(skipped_events(repo, &configured)?);
            }
        }
    }
    if let Some(plain) = repo.without_overrides() {
        let mut events = events(invocation).to_vec();
        if updates_refs(invocation) {
            events.push(TRANSACTION);
        }
        for event in events {
            let usual = hooks(&plain, event)?;
            if usual.is_empty() {
                continue;
            }
            let present = hooks(repo, event)?;
            if usual.iter().any(|hook| !present.contains(hook))
                && (event == TRANSACTION || runs_hooks(repo, invocation)?)
            {
                missed.push(event);
            }
        }
    }
    let means = ", through the config that it is given";
    Ok(harm(&missed, means, always_skipped))
}

fn skipped_events(repo: &Repo, invocation: &Invocation) -> Result<Vec<&'static str>> {
    let mut skipped = Vec::new();
    for &event in events(invocation).iter().filter(|event| **event != PREPARE) {
        if !hooks(repo, event)?.is_empty() && runs_hooks(repo, invocation)? {
            skipped.push(event);
        }
    }
    Ok(skipped)
}

fn harm(
    missed: &[&str],
    means: &str,
    always_skipped: impl Fn() -> &'static [&'static str],
) -> Option<Harm> {
    let first = missed.first()?;
    let is_unusual = |event: &&&str| !always_skipped().contains(*event);
    let (event, response) = match missed.iter().find(is_unusual) {
        Some(event) => (event, Response::AsRuled),
        None => (first, Response::Warn),
    };
    Some(Harm::would(format!("skip the {event} hook{means}")).answered_by(response))
}

/// Whether the command changes a local ref, which the reference-transaction hook could veto.
fn updates_refs(invocation: &Invocation) -> bool {
    const LISTS: &[&str] = &[
        "list",
        "n",
        "verify",
        "contains",
        "merged",
        "points-at",
        "set-upstream-to",
        "unset-upstream",
    ];
    let has_operand = !invocation.operands.is_empty();
    match invocation.command {
        "branch" | "tag" => {
            has_operand && !LISTS.iter().any(|option| invocation.last(option).is_some())
        }
        "checkout" | "switch" => {
            invocation.any_on(&["b", "B", "create", "force-create", "track", "detach"])
        }
        "reset" => invocation.separator.unwrap_or(1) == invocation.operands.len() && has_operand,
        "symbolic-ref" => invocation.operands.len() > 1 || invocation.on("delete"),
        "push" => false,
        _ => true,
    }
}

/// The hooks that could veto a command.
fn events(invocation: &Invocation) -> &'static [&'static str] {
    const PAUSED: &[&str] = &["abort", "quit", "show-current-patch"];
    let ends_it = |word: &OsString| word == "--abort" || word == "--quit";
    match invocation.command {
        _ if invocation.any_on(PAUSED) => &[],
        // Each of these implies a dry run.
        "commit" if invocation.any_on(&["short", "porcelain", "long", "null"]) => &[],
        "commit" => &["pre-commit", "commit-msg", PREPARE],
        "merge" if invocation.on("continue") => &["pre-commit", "commit-msg", PREPARE],
        "merge" | "pull" => &["pre-merge-commit", "commit-msg", PREPARE],
        "rebase" if invocation.any_on(&["continue", "skip", "edit-todo"]) => &[],
        "rebase" => &["pre-rebase"],
        "am" => &["applypatch-msg", "pre-applypatch"],
        "push" | "send-pack" | "http-push" => &["pre-push"],
        "cherry-pick" | "revert" if invocation.operands.iter().any(ends_it) => &[],
        "cherry-pick" | "revert" => &[PREPARE],
        "history fixup" => &["pre-commit"],
        "history reword" | "history split" => &["commit-msg"],
        _ => &[],
    }
}

/// A merge that makes no commit runs no hook.
fn runs_hooks(repo: &Repo, invocation: &Invocation) -> Result<bool> {
    if !matches!(invocation.command, "merge" | "pull") {
        return Ok(true);
    }
    let choice = invocation
        .options
        .iter()
        .rfind(|given| given.name == "ff" || given.name == "ff-only");
    if invocation.on("squash")
        || invocation.off("commit")
        || choice.is_some_and(|given| given.name == "ff-only")
    {
        return Ok(false);
    }
    if invocation.command == "pull" {
        // What it will fetch is not known yet. Unless it insists on a commit, its child `git merge` is judged.
        return Ok(invocation.off("ff") && !invocation.on("rebase"));
    }
    let is_ancestor = |older: &OsStr, newer: &OsStr| {
        let excluded = OsString::from_iter(["^".as_ref(), newer]);
        let query = repo.git("rev-list -n1 --end-of-options");
        // If git cannot tell, the merge is taken to make a commit.
        let beyond = query.args([older, &excluded]).arg("--").output();
        beyond.is_ok_and(|commits| commits.is_empty())
    };
    let other = match &invocation.operands[..] {
        [] if !invocation.on("continue") => OsStr::new("@{upstream}"),
        [only] if only != "-" => only,
        _ => return Ok(true),
    };
    let may_fast_forward = match choice {
        Some(given) => given.on,
        None => repo.config()?.flag("merge.ff") != Some(false),
    };
    let head = OsStr::new("HEAD");
    Ok(!(is_ancestor(other, head) || (may_fast_forward && is_ancestor(head, other))))
}

/// The merge as it reads with `branch.NAME.mergeOptions` before its arguments.
fn with_merge_options(repo: &Repo, invocation: &Invocation) -> Result<Vec<Invocation>> {
    let config = repo.config()?;
    if config.each("branch", "mergeoptions").next().is_none() {
        return Ok(Vec::new());
    }
    let branch = repo.git("branch --show-current").text()?;
    let options = config.get(&format!("branch.{branch}.mergeoptions"));
    let words = options.and_then(alias::split).unwrap_or_default();
    let words: Vec<_> = words.into_iter().map(Into::into).collect();
    let merged = |first: Invocation| Invocation {
        options: [first.options, invocation.options.clone()].concat(),
        ..invocation.clone()
    };
    let readings = parse::readings("merge", &words).unwrap_or_default();
    Ok(readings.into_iter().map(merged).collect())
}

fn hooks(repo: &Repo, event: &str) -> Result<Vec<Hook>> {
    let (file, mut hooks) = (repo.git_path(&format!("hooks/{event}"))?, Vec::new());
    if is_executable(&file) {
        hooks.push(Hook::File(file));
    }
    let config = repo.config()?;
    if !config.entries().any(|entry| entry.key.starts_with("hook.")) || !has_config_hooks(repo)? {
        return Ok(hooks);
    }
    let is_enabled = |name: &str| config.flag(&format!("hook.{name}.enabled")) != Some(false);
    let mut names = Vec::new();
    for (name, value) in config.each("hook", "event") {
        match value {
            "" => names.retain(|earlier| *earlier != name),
            _ if value == event => names.push(name),
            _ => {}
        }
    }
    for name in names {
        if is_enabled(name)
            && is_enabled(event)
            && let Some(command) = config.get(&format!("hook.{name}.command"))
        {
            hooks.push(Hook::Command(command.to_owned()));
        }
    }
    Ok(hooks)
}

/// Whether this git runs hooks from its config. They came with `git hook list`.
fn has_config_hooks(repo: &Repo) -> Result<bool> {
    let subcommands = repo.git("hook --git-completion-helper").text()?;
    Ok(subcommands.split(' ').any(|name| name == "list"))
}
