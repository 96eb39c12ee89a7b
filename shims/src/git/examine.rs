//! Applies the rules to one reading of a git command, and routes each probe to the code that answers it.

use std::path::Path;

use ai_sandbox_denylist::probe::{GitProbe, Probe};
use ai_sandbox_denylist::{Class, find_rule};

use super::line::Line;
use super::loss::{self, Paths, RefChanges};
use super::push::Push;
use super::query::QueryError;
use super::repo::Repo;
use super::{children, hooks, recovery, scratch};
use crate::ancestry;
use crate::invocation::Invocation;
use crate::judge::{Answer, Doubt, Harm, Hearing, Purpose};
use crate::verdict::{Finding, Verdict};

pub(super) fn examine(hearing: &mut Hearing, repo: &Repo, line: &Line, invocation: &Invocation) {
    let (call, policy) = (hearing.call, hearing.policy);
    let push = Push::new(repo, invocation, policy);
    let paths = Paths::new(repo, invocation);
    let refs = RefChanges::new(repo, invocation);
    let answer = |probe| match probe {
        GitProbe::ForeignExecPath => {
            let mirror = call.shim.map(|shim| shim.slot());
            Harm::when(
                line.values("--exec-path")
                    .any(|path| Some(Path::new(path)) != mirror),
            )
        }
        GitProbe::PushForces => push.forces(),
        GitProbe::PushDeletes => push.deletes(),
        GitProbe::PushMirrors => push.mirrors(),
        GitProbe::PushesProtectedBranch => push.writes_protected_branch(),
        GitProbe::PushesSavedWork => push.carries_saved_work(),
        GitProbe::PushesUnlisted => push.goes_to_unlisted(),
        GitProbe::LosesWorkingTree => paths.whole_tree(),
        GitProbe::LosesSweptFiles => paths.swept(),
        GitProbe::LosesNamedFiles => paths.named(),
        GitProbe::LosesHiddenEdits => loss::hidden_edits(repo, invocation),
        GitProbe::LosesUntrackedFiles => loss::clean(repo, invocation),
        GitProbe::LosesOtherWorktree => loss::worktree(repo, invocation),
        GitProbe::LosesSubmoduleWork => loss::submodules(repo, invocation),
        GitProbe::LosesAllStashes => loss::all_stashes(repo, invocation, &refs),
        GitProbe::LosesOneStash => loss::one_stash(repo, invocation),
        GitProbe::LosesBranch => refs.lost_branches(),
        GitProbe::ReplacesBranch => refs.replaced_branch(),
        GitProbe::DeletesSavedWork => refs.deleted_saves(),
        GitProbe::ExpiresRecentReflog => recovery::expires_recent_reflog(repo, invocation),
        GitProbe::PrunesRecentObjects => recovery::prunes_recent_objects(repo, invocation),
        GitProbe::SkipsHook => hooks::skipped(repo, invocation),
        GitProbe::OverridesHook => hooks::overridden(repo, invocation),
        GitProbe::TurnsHooksOff => hooks::turned_off(repo, invocation),
        GitProbe::ShowsCredential => {
            Harm::when(!ancestry::feeds_a_consumer(&children::enclosing_command()))
        }
    };
    let earlier = hearing.verdict.findings.len();
    let is_known_discarder = || {
        let directory = repo.directory();
        let texts = || {
            call.args
                .iter()
                .map(|arg| arg.to_string_lossy())
                .chain([directory.to_string_lossy()])
        };
        ancestry::is_known_discarder(|sign| texts().any(|text| text.contains(sign)))
    };
    hearing.apply(invocation, |probe| {
        let Probe::Git(probe) = probe else {
            return Ok(None);
        };
        let harm = unless_outside_a_repository(repo, answer(probe))?;
        Ok(harm.map(|harm| Harm {
            is_routine: harm.loss.is_some() && is_known_discarder(),
            ..harm
        }))
    });
    excuse_by_place(hearing, earlier, repo, &push);
}

/// Drops the findings since `earlier` if there is no repository to harm, or only a scratch one.
fn excuse_by_place(hearing: &mut Hearing, earlier: usize, repo: &Repo, push: &Push) {
    let (call, policy) = (hearing.call, hearing.policy);
    let Verdict {
        findings,
        precautions,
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
    if (call.purpose == Purpose::Run && repo.is_plainly_absent())
        || scratch::covers(policy, repo, push, losses)
    {
        return precautions.clear();
    }
    let hint = scratch::might_help(policy, repo).then_some(scratch::HINT);
    findings.extend(found.into_iter().map(|finding| Finding { hint, ..finding }));
}

/// Where there is no repository, the real git fails in its own words.
fn unless_outside_a_repository(repo: &Repo, answer: Answer) -> Answer {
    match answer {
        Err(Doubt::Git(QueryError::Failed { .. })) if matches!(repo.git_dir(), Ok(None)) => {
            Ok(None)
        }
        answer => answer,
    }
}
