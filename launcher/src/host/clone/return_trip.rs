//! Brings a clone's branches back, under names that no other clone has.

use ai_sandbox_git::Git;
use ai_sandbox_image::own_binary;
use ai_sandbox_support::message::{some_of, word};

use crate::config::checkout::Checkout;
use crate::config::clones::{CloneFolder, Returned};
use crate::config::{Spec, Value};
use crate::git::fetching_git;
use crate::host::guard::ownership;
use crate::host::runs::RunRecord;
use crate::host::runs::record::{MovedRef, Refs};
use crate::host::runs::wording::{short_id, short_ref};
use crate::inside::CloneState;
use crate::{LaunchError, Result, say};

const ACTION: &str = "bring the clone's branches back; they are still in the clone";
/// The folder of the refs that keep what a returning branch has replaced.
const REPLACED: &str = "refs/before-clone";

/// Fetches the clone's branches, and adds those that have moved to the run's record.
pub(in crate::host) fn bring_back(
    spec: &Spec,
    state: &CloneState,
    record: Option<&mut RunRecord>,
) -> Result<()> {
    let (Some(clone), Some(checkout)) = (&spec.clone, &spec.checkout) else {
        return Ok(());
    };
    let (git, before) = (fetching_git(&checkout.top), Refs::read(&checkout.top)?);
    let prefix = fetch(&git, spec, clone)?;
    let after = Refs::read(&checkout.top)?;
    let mut moved = before.moved(&after, |name| name.starts_with(&prefix));
    if clone.maker().is_none() {
        // Another clone's branches may have come back meanwhile, below the same prefix.
        moved.retain(|it| !is_of_another_clone(&it.name[prefix.len()..], clone));
    }
    let at_start = record
        .as_ref()
        .and_then(|it| it.refs_at_start.clone())
        .unwrap_or(before);
    let has_checkpoints = record.as_ref().is_some_and(|it| !it.checkpoints.is_empty());
    let branch = state.branch.as_ref().filter(|_| has_checkpoints);
    let checked_out = branch.map(|name| format!("{prefix}{name}"));
    at_start.describe(&checkout.top, &mut moved, checked_out.as_deref());
    keep_replaced(&git, &moved)?;
    let unused = take_unused(&at_start, &mut moved);
    if clone.maker().is_some() {
        delete(&git, &unused)?;
    }
    ownership::return_to_owner(&checkout.common)?;
    if state.is_committed {
        note_return(clone, checkout, &prefix)?;
    }
    announce(clone, state, &moved);
    if let Some(record) = record {
        record.refs = moved;
    }
    Ok(())
}

/// Returns how the names of the fetched branches begin.
///
/// git's server runs in the sandbox, so the user's git treats the clone as any other remote that it does not trust, and
/// reads none of its config.
fn fetch(git: &Git, spec: &Spec, clone: &CloneFolder) -> Result<String> {
    let (binary, name) = (own_binary()?.text(), spec.config.name.text());
    let server = [
        &binary,
        "pipe",
        &format!("--name={name}"),
        "--",
        "git",
        "upload-pack",
    ];
    let server = shlex::try_join(server).unwrap_or_default();
    let fetch_to = |prefix: String| {
        let words = "fetch --quiet --no-tags --no-prune --no-recurse-submodules --no-write-fetch-head --no-auto-gc";
        let refspec = format!("+refs/heads/*:{prefix}*");
        let command = git
            .command(words)
            .args(["--upload-pack", &server, ".", &refspec]);
        command.run().map(|()| prefix)
    };
    let usual = match clone.maker() {
        Some(sandbox) => format!("refs/remotes/sandbox/{sandbox}/"),
        None => "refs/remotes/sandbox/".to_owned(),
    };
    // git cannot have both `a` and `a/b`, and an earlier branch may have the name in the way.
    let spare = format!("refs/remotes/sandbox-{name}/");
    let fetched = fetch_to(usual).or_else(|error| fetch_to(spare).map_err(|_| error));
    fetched.map_err(LaunchError::git(ACTION))
}

/// Whether a name below the prefix of the project's clone starts with that of a sandbox which has a clone of its own.
fn is_of_another_clone(name: &str, projects: &CloneFolder) -> bool {
    let sandbox = name
        .split_once('/')
        .and_then(|(first, _)| Value::parse(first).ok());
    sandbox.is_some_and(|sandbox| projects.own_of(&sandbox).is_ok_and(|it| it.path.exists()))
}

/// Gives a ref to each earlier tip that has lost its last one. It may be the work of a clone that is gone.
fn keep_replaced(git: &Git, moved: &[MovedRef]) -> Result<()> {
    for MovedRef { name, old, .. } in moved {
        let Some(old) = old else { continue };
        let unheld = git
            .command("rev-list --max-count=1")
            .args([old, "--not", "--all"]);
        if unheld.output().is_ok_and(|commits| commits.is_empty()) {
            continue;
        }
        let kept = format!("{REPLACED}/{}", short_id(old));
        let update = git.command("update-ref").args([&kept, old]);
        update
            .run()
            .map_err(LaunchError::git("keep a replaced commit"))?;
        say(format_args!(
            "what {} was before is kept as {kept}",
            word(short_ref(name))
        ));
    }
    Ok(())
}

/// Takes out each new ref that has only what the user has had all along, as the branch on which the clone has started may.
fn take_unused(at_start: &Refs, moved: &mut Vec<MovedRef>) -> Vec<MovedRef> {
    let is_known = |id: &String| {
        let mut users = at_start
            .ids
            .iter()
            .filter(|(name, _)| !name.starts_with("refs/remotes/sandbox"));
        at_start.head.commit.as_ref() == Some(id) || users.any(|(_, known)| known == id)
    };
    let unused = moved.extract_if(.., |it| {
        it.old.is_none() && it.new.as_ref().is_some_and(is_known)
    });
    unused.collect()
}

fn delete(git: &Git, refs: &[MovedRef]) -> Result<()> {
    let commands = String::from_iter(refs.iter().map(|it| format!("delete {}\n", it.name)));
    if commands.is_empty() {
        return Ok(());
    }
    // Many clones may end at once, and each deletion needs the same lock.
    let patient = git.clone().settings(["core.packedRefsTimeout=30000"]);
    let deletion = patient.command("update-ref --stdin").input(commands);
    deletion.run().map_err(LaunchError::git(ACTION))
}

/// Notes for `prune` that the clone holds nothing but these branches.
fn note_return(clone: &CloneFolder, checkout: &Checkout, prefix: &str) -> Result<()> {
    let mut refs = Refs::read(&checkout.top)?.ids;
    refs.retain(|name, _| name.starts_with(prefix));
    let tips = refs.into_values().collect();
    Ok(clone.returned().store(&Returned { tips })?)
}

fn announce(clone: &CloneFolder, state: &CloneState, moved: &[MovedRef]) {
    if !moved.is_empty() {
        say(format_args!(
            "the clone's work is on {}",
            some_of(moved.iter().map(|it| short_ref(&it.name)))
        ));
    }
    if !state.is_committed {
        say(format_args!(
            "what is on no branch stays in the clone; continue there with: ai-sandbox run {}",
            clone.way_back()
        ));
    }
}
