//! Answers the rules' questions about one reading of a git command.

use std::cell::OnceCell;
use std::path::Path;

use ai_sandbox_denylist::known::{FILTER_REPO, GIT_STEP, KnownTool};
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::probe::{GitProbe, Probe, Refs};
use ai_sandbox_denylist::{Action, Class, Rule, Target};
use ai_sandbox_evaluate::loss::Loss;
use ai_sandbox_evaluate::{Answer, Extent, Facts, Harm, Invocation, RefUpdate, Response, Unknown};
use ai_sandbox_git::Repo;

use super::children::{self, Origin};
use super::line::Line;
use super::loss::{self, Paths, RefChanges};
use super::push::Push;
use super::{driver, hooks, recovery, scratch};
use crate::ancestry;
use crate::call::{Call, Purpose};

pub(super) struct GitFacts<'a> {
    call: Call<'a>,
    policy: &'a Policy,
    repo: &'a Repo<'a>,
    line: &'a Line<'a>,
    invocation: &'a Invocation,
    origin: Origin,
    push: Push<'a>,
    paths: Paths<'a>,
    refs: RefChanges<'a>,
    known_tool: OnceCell<Option<&'static KnownTool>>,
}

impl<'a> GitFacts<'a> {
    pub fn new(
        call: Call<'a>,
        policy: &'a Policy,
        repo: &'a Repo<'a>,
        line: &'a Line<'a>,
        invocation: &'a Invocation,
        origin: Origin,
    ) -> Self {
        Self {
            call,
            policy,
            repo,
            line,
            invocation,
            origin,
            push: Push::new(repo, invocation, policy),
            paths: Paths::new(repo, policy, invocation),
            refs: RefChanges::new(repo, invocation),
            known_tool: OnceCell::new(),
        }
    }

    /// Whether the verdict under the rule with this id is for the sandbox's gateway to give.
    pub fn leaves_to_gateway(&self, rule: &str) -> bool {
        rule == Rule::PUSH_DELETE && self.push.leaves_deletions_to_gateway()
    }

    /// The program that drives git, if it is one that has to be allowed to finish.
    fn known_tool(&self) -> Option<&'static KnownTool> {
        *self.known_tool.get_or_init(|| match self.origin {
            Origin::GitStep => Some(&GIT_STEP),
            _ => driver::find(self.call.shim?, self.call.args, &self.repo.directory()),
        })
    }

    /// Where there is no repository, queries fail and nothing is at stake. The real git then says so itself.
    fn unless_absent<T: Default>(&self, answer: Result<T, Unknown>) -> Result<T, Unknown> {
        match answer {
            Err(Unknown::Query(_)) if self.repo.is_absent() => Ok(T::default()),
            answer => answer,
        }
    }

    fn answer(&self, probe: GitProbe) -> Answer {
        let (policy, repo, invocation) = (self.policy, self.repo, self.invocation);
        let (shim, push, paths, refs) = (self.call.shim, &self.push, &self.paths, &self.refs);
        let skipped_hooks = || self.known_tool().map_or(&[][..], |tool| tool.skipped_hooks);
        let is_step_of_filter_repo = || shim.is_some_and(driver::is_step_of_filter_repo);
        match probe {
            GitProbe::ForeignExecPath => {
                let mirror = shim.map(|shim| shim.slot());
                let mut paths = self.line.values("--exec-path");
                Harm::when(paths.any(|path| Some(Path::new(path)) != mirror))
            }
            GitProbe::PushForces => {
                push.forces(|| self.known_tool().is_some_and(|tool| tool.checks_its_leases))
            }
            GitProbe::PushDeletes => push.deletes(),
            GitProbe::PushMirrors => push.mirrors(),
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
            GitProbe::LosesAllStashes => loss::all_stashes(repo, invocation, refs),
            GitProbe::LosesOneStash => loss::one_stash(repo, invocation),
            GitProbe::LosesBranch => refs.lost_branches(),
            GitProbe::LosesTag => refs.lost_tags(),
            GitProbe::ReplacesBranch => refs.replaced_branch(),
            GitProbe::DeletesSavedWork if push.is_push() => push.deletes_saved_work(),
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
            GitProbe::SwitchesHookOff => {
                hooks::switched_off(repo, invocation, self.call.gate, skipped_hooks)
            }
            GitProbe::OverridesHook => hooks::overridden(repo, invocation, skipped_hooks),
            GitProbe::TurnsHooksOff => hooks::turned_off(repo, invocation),
            GitProbe::ShowsCredential => {
                Harm::when(!ancestry::feeds_a_consumer(&children::enclosing_command()))
            }
        }
    }
}

impl Facts for GitFacts<'_> {
    fn probe(&self, probe: Probe) -> Answer {
        let Probe::Git(probe) = probe else {
            return Err(Unknown::FOREIGN_PROBE);
        };
        let mut answer = self.unless_absent(self.answer(probe))?;
        // A known tool has to finish, so what it would lose is saved.
        if let Some(harm) = &mut answer
            && harm.loss.is_some()
            && harm.response == Response::AsRuled
            && self.known_tool().is_some()
        {
            harm.response = Response::Save;
        }
        Ok(answer)
    }

    fn ref_updates(&self, _: Refs) -> Result<Vec<RefUpdate>, Unknown> {
        self.unless_absent(self.push.ref_updates())
    }

    fn default_branches(&self, remote: Option<&str>) -> Result<Vec<String>, Unknown> {
        self.unless_absent(self.push.default_branches(remote))
    }

    fn has_branch(&self, remote: Option<&str>, name: &str) -> Result<bool, Unknown> {
        self.push.has_branch(remote, name)
    }

    fn harm_of(&self, updates: &[RefUpdate]) -> Answer {
        self.push.changes_protected(updates)
    }

    fn targets(&self) -> Vec<Target> {
        self.push.all_targets()
    }

    fn refine(&self, rule: &Rule, mut harm: Harm) -> Harm {
        // A rewrite that gets only a warning is saved first, as far as the remote can be asked.
        if rule.class == Class::RemoteRewrite
            && self.policy.action(rule) == Action::Warn
            && self.call.purpose == Purpose::Run
            && self.push.is_push()
        {
            harm.loss = self.push.fetch_dropped_tips().unwrap_or_default();
        }
        self.push.refine(rule, harm, self)
    }

    fn extent(&self, losses: &[&Loss]) -> Extent {
        match hooks::shared_config(self.repo, self.invocation) {
            Some(file) => Extent::Within(vec![file]),
            None if self.call.purpose == Purpose::Run && self.repo.is_absent() => {
                Extent::Within(Vec::new())
            }
            None => scratch::places(self.policy, self.repo, &self.push, losses)
                .map_or(Extent::Unbounded, Extent::Within),
        }
    }
}
