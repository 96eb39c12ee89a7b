//! Applies the rules to one reading of a git command, and routes each probe to the code that answers it.

use std::path::Path;

use ai_sandbox_denylist::known::{FILTER_REPO, GIT_STEP};
use ai_sandbox_denylist::probe::{GitProbe, Probe};
use ai_sandbox_denylist::{Class, find_rule};
use once_cell::unsync::Lazy;

use super::children::{self, Origin};
use super::line::Line;
use super::loss::{self, Paths, RefChanges};
use super::push::Push;
use super::repo::Repo;
use super::{driver, hooks, recovery, scratch};
use crate::ancestry;
use crate::invocation::Invocation;
use crate::judge::{Doubt, Harm, Hearing, Purpose, Response};
use crate::verdict::{Finding, Note, Verdict};

const FORCE: &str = "git.push.force";

pub(super) fn examine(
    hearing: &mut Hearing,
    repo: &Repo,
    line: &Line,
    invocation: &Invocation,
    origin: Origin,
) {
    let (call, policy) = (hearing.call, hearing.policy);
    let push = Push::new(repo, invocation, policy);
    let paths = Paths::new(repo, policy, invocation);
    let refs = RefChanges::new(repo, invocation);
    let known_tool = Lazy::new(|| match origin {
        Origin::GitStep => Some(&GIT_STEP),
        _ => driver::find(call.shim?, call.args, &repo.directory()),
    });
    let skipped_hooks = || known_tool.map_or(&[][..], |tool| tool.skipped_hooks);
    let is_step_of_filter_repo = || call.shim.is_some_and(driver::is_step_of_filter_repo);
    let answer = |probe| match probe {
        GitProbe::ForeignExecPath => {
            let mirror = call.shim.map(|shim| shim.slot());
            Harm::when(
                line.values("--exec-path")
                    .any(|path| Some(Path::new(path)) != mirror),
            )
        }
        GitProbe::PushForces => {
            push.forces(|| known_tool.is_some_and(|tool| tool.checks_its_leases))
        }
        GitProbe::PushDeletes => push.deletes(),
        GitProbe::PushMirrors => push.mirrors(),
        GitProbe::PushesProtectedBranch => push.writes_protected_branch(),
        GitProbe::PushesSavedWork => push.carries_saved_work(),
        GitProbe::PushesUnlisted => push.goes_to_unlisted(),
        GitProbe::LosesWorkingTree => paths.whole_tree(),
        GitProbe::LosesSweptFiles => paths.swept(),
        GitProbe::LosesNamedFiles => paths.named(),
        GitProbe::LosesFiles => paths.any(),
        GitProbe::LosesIgnoredFiles => paths.side_effects(),
        GitProbe::LosesHiddenEdits => loss::hidden_edits(repo, policy, invocation),
        GitProbe::LosesOtherWorktree => loss::removed_worktree(repo, policy, invocation),
        GitProbe::LosesMissingWorktree => loss::pruned_worktrees(repo, invocation),
        GitProbe::LosesSubmoduleWork => loss::submodules(repo, policy, invocation),
        GitProbe::LosesAllStashes => loss::all_stashes(repo, invocation, &refs),
        GitProbe::LosesOneStash => loss::one_stash(repo, invocation),
        GitProbe::LosesBranch => refs.lost_branches(),
        GitProbe::LosesTag => refs.lost_tags(),
        GitProbe::ReplacesBranch => refs.replaced_branch(),
        GitProbe::DeletesSavedWork => refs.deleted_saves(),
        GitProbe::FiltersHistory if invocation.command == FILTER_REPO => {
            Harm::when(driver::filter_repo_rewrites(&invocation.operands))
        }
        GitProbe::FiltersHistory => Harm::when(is_step_of_filter_repo()),
        // These are its last steps. Where its own rule lets it start, it has to finish.
        GitProbe::ExpiresRecentReflog | GitProbe::PrunesRecentObjects
            if is_step_of_filter_repo() =>
        {
            Ok(None)
        }
        GitProbe::ExpiresRecentReflog => recovery::expires_recent_reflog(repo, invocation),
        GitProbe::PrunesRecentObjects => recovery::prunes_recent_objects(repo, invocation),
        GitProbe::SkipsHook => hooks::skipped(repo, invocation, skipped_hooks),
        GitProbe::OverridesHook => hooks::overridden(repo, invocation, skipped_hooks),
        GitProbe::TurnsHooksOff => hooks::turned_off(repo, invocation),
        GitProbe::ShowsCredential => {
            Harm::when(!ancestry::feeds_a_consumer(&children::enclosing_command()))
        }
    };
    let earlier = hearing.verdict.findings.len();
    hearing.apply(invocation, |probe| {
        let Probe::Git(probe) = probe else {
            return Ok(None);
        };
        match answer(probe) {
            // Where there is no repository, the real git fails in its own words.
            Err(Doubt::Git(_)) if repo.is_absent() => Ok(None),
            Ok(Some(harm))
                if harm.loss.is_some()
                    && harm.response == Response::AsRuled
                    && known_tool.is_some() =>
            {
                Ok(Some(harm.answered_by(Response::Save)))
            }
            answer => answer,
        }
    });
    excuse_by_place(hearing, earlier, repo, invocation, &push);
    let is_force = |finding: &&mut Finding| finding.rule == FORCE && finding.note != Note::Fault;
    if let Some(finding) = hearing
        .verdict
        .findings
        .iter_mut()
        .skip(earlier)
        .find(is_force)
        && let Ok(Some(advice)) = push.instead_of_force()
    {
        finding.instead = advice.into();
    }
}

/// Drops the findings since `earlier` if there is no repository to harm, or only a scratch one.
fn excuse_by_place(
    hearing: &mut Hearing,
    earlier: usize,
    repo: &Repo,
    invocation: &Invocation,
    push: &Push,
) {
    let (call, policy) = (hearing.call, hearing.policy);
    let Verdict {
        findings,
        precautions,
        ..
    } = &mut hearing.verdict;
    // Credentials, the gate and an operator's rules matter wherever the command is run.
    let is_about_the_repository = |finding: &mut Finding| {
        !matches!(finding.class, Class::Credentials | Class::Guard)
            && find_rule(&finding.rule).is_some()
    };
    let found: Vec<_> = findings
        .extract_if(earlier.., is_about_the_repository)
        .collect();
    if found.is_empty() && precautions.is_empty() {
        return;
    }
    let losses = found.iter().filter_map(|finding| finding.loss.as_ref());
    let is_excused = match hooks::shared_config(repo, invocation) {
        Some(file) => policy.is_scratch(&file),
        None => {
            (call.purpose == Purpose::Run && repo.is_absent())
                || scratch::covers(policy, repo, push, losses)
        }
    };
    if is_excused {
        return precautions.clear();
    }
    let note = if scratch::might_help(policy, repo) {
        Note::PolicyInTemporaryFolder
    } else {
        Note::Policy
    };
    findings.extend(found.into_iter().map(|finding| {
        if finding.note == Note::Policy {
            Finding { note, ..finding }
        } else {
            finding
        }
    }));
}
