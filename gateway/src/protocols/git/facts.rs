//! Answers the rules' questions about one ref in a push.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use ai_sandbox_denylist::Rule;
use ai_sandbox_denylist::known::SAVED_WORK;
use ai_sandbox_denylist::probe::{GitProbe, Probe, Refs, WireProbe};
use ai_sandbox_evaluate::loss::{CommitKind, Loss, LostCommit};
use ai_sandbox_evaluate::{Answer, Facts, Harm, RefUpdate, Response, Target, Unknown};
use ai_sandbox_git::saved::names::pod_prefix;
use ai_sandbox_support::message::{line, word};

use super::dropped::Push;
use super::remote::RemoteRef;
use super::request::Command;
use crate::project::unlisted;
use crate::questions::unanswered;

/// What all refs of a push share.
pub(super) struct PushFacts<'a> {
    push: &'a Push<'a>,
    repository: &'a str,
    /// The sandbox, if it is one of a fleet.
    member: Option<&'a str>,
    /// HEAD and the pushed refs, as the remote has them.
    refs: OnceCell<Result<BTreeMap<String, RemoteRef>, Unknown>>,
    branches: OnceCell<Result<BTreeMap<String, RemoteRef>, Unknown>>,
}

pub(super) struct RefFacts<'a> {
    shared: &'a PushFacts<'a>,
    command: &'a Command,
    pub update: RefUpdate,
}

impl<'a> PushFacts<'a> {
    pub fn new(push: &'a Push<'a>, repository: &'a str, member: Option<&'a str>) -> Self {
        Self {
            push,
            repository,
            member,
            refs: OnceCell::new(),
            branches: OnceCell::new(),
        }
    }

    pub fn about(&'a self, command: &'a Command) -> RefFacts<'a> {
        let update = RefUpdate {
            name: Some(command.name.clone()),
            remote: None,
            repository: Some(self.repository.to_owned()),
        };
        RefFacts {
            shared: self,
            command,
            update,
        }
    }

    fn remote_ref(&self, name: &str) -> Result<Option<&RemoteRef>, Unknown> {
        let list = || {
            let names = self
                .push
                .request
                .commands
                .iter()
                .map(|command| command.name.as_str());
            self.push
                .remote
                .refs(&Vec::from_iter(names.chain(["HEAD"])))
                .map_err(unanswered)
        };
        Ok(self
            .refs
            .get_or_init(list)
            .as_ref()
            .map_err(Unknown::clone)?
            .get(name))
    }

    /// Whether the ref is where the command says. git does not check that for every deletion.
    pub fn has_old_id(&self, command: &Command) -> Result<bool, Unknown> {
        Ok(match self.remote_ref(&command.name)? {
            Some(found) => found.target.is_none() && found.id == command.old,
            None => command.old.is_none(),
        })
    }

    /// Whether the remote has no branch and no tag, so that nothing on it can be harmed.
    fn is_empty(&self) -> Result<bool, Unknown> {
        if self
            .remote_ref("HEAD")?
            .is_some_and(|head| head.id.is_some())
        {
            return Ok(false);
        }
        Ok(self
            .push
            .remote
            .refs(&["refs/heads/", "refs/tags/"])
            .map_err(unanswered)?
            .is_empty())
    }
}

impl RefFacts<'_> {
    /// Whether the ref is a branch that only this sandbox has written, and that it may therefore delete.
    fn is_own_to_delete(&self) -> bool {
        let push = self.shared.push;
        self.update
            .may_be_deleted_by_its_maker(&push.attempt.gateway.policy)
            && push.record.is_own_ref(self.command)
            && self.shared.has_old_id(self.command).unwrap_or(false)
    }

    /// The harm of dropping other people's commits. If it cannot be told what is dropped, the old tip counts as lost, and so is saved.
    fn dropped_commits(&self) -> Option<Harm> {
        let Command { old, name, .. } = self.command;
        let effect = match self
            .shared
            .push
            .others_commits(self.command)
            .map(|ids| ids.len())
        {
            Ok(0) => return None,
            Ok(1) => format!(
                "drop 1 commit from {} that this sandbox did not push",
                word(name)
            ),
            Ok(count) => format!(
                "drop {count} commits from {} that this sandbox did not push",
                word(name)
            ),
            Err(why) => format!(
                "perhaps drop commits from {}; the gateway cannot tell, because {}",
                word(name),
                line(why.to_string())
            ),
        };
        let tip = LostCommit {
            id: (*old)?,
            kind: CommitKind::Branch,
            label: name.as_str().into(),
        };
        Some(Harm {
            loss: Some(Loss::of_commits(vec![tip])),
            // Whether a ref may be deleted is for its own rule to say.
            response: if self.command.new.is_none() {
                Response::Save
            } else {
                Response::AsRuled
            },
            ..Harm::would(effect)
        })
    }
}

impl Facts for RefFacts<'_> {
    fn probe(&self, probe: Probe) -> Answer {
        let Command { old, new, name, .. } = self.command;
        let (is_saved_work, creates) =
            (name.starts_with(SAVED_WORK), old.is_none() && new.is_some());
        match probe {
            Probe::Git(GitProbe::PushDeletes) => {
                Harm::when(new.is_none() && !is_saved_work && !self.is_own_to_delete())
            }
            Probe::Git(GitProbe::PushForces) => {
                let moves_tag =
                    name.starts_with("refs/tags/") && old.is_some() && new.is_some() && old != new;
                Ok(moves_tag.then(|| {
                    Harm::would(format!("move the tag {}", word(name)))
                        .advising("make a tag with a new name")
                }))
            }
            // A ref of this name would keep the gateway from making any below it.
            Probe::Git(GitProbe::PushesSavedWork) => {
                let is_own = self
                    .shared
                    .member
                    .is_some_and(|member| name.starts_with(&pod_prefix(member)));
                Harm::when(creates && !is_own && format!("{name}/").starts_with(SAVED_WORK))
            }
            Probe::Git(GitProbe::DeletesSavedWork) => Harm::when(is_saved_work && !creates),
            Probe::Git(GitProbe::PushesUnlisted) => Ok(unlisted(
                self.shared.push.attempt,
                &[self.shared.repository.to_owned()],
                || false,
            )),
            Probe::Wire(WireProbe::DropsOthersCommits) => Ok(self.dropped_commits()),
            _ => Err(Unknown::FOREIGN_PROBE),
        }
    }

    fn push_options(&self) -> &[String] {
        &self.shared.push.request.options
    }

    /// A push to a symbolic ref moves the ref that it points to.
    fn ref_updates(&self, _: Refs) -> Result<Vec<RefUpdate>, Unknown> {
        let target = self
            .shared
            .remote_ref(&self.command.name)?
            .and_then(|found| found.target.clone());
        let target = target.map(|name| RefUpdate {
            name: Some(name),
            ..self.update.clone()
        });
        Ok([self.update.clone()].into_iter().chain(target).collect())
    }

    fn default_branches(&self, _: Option<&str>) -> Result<Vec<String>, Unknown> {
        match self.shared.remote_ref("HEAD")? {
            Some(RemoteRef { target: None, .. }) => Err(Unknown::Unknowable(
                "the forge does not say which branch is the default",
            )),
            head => Ok(head
                .and_then(|head| head.target.as_ref()?.strip_prefix("refs/heads/"))
                .map(str::to_owned)
                .into_iter()
                .collect()),
        }
    }

    fn has_branch(&self, _: Option<&str>, name: &str) -> Result<bool, Unknown> {
        let name = format!("refs/heads/{name}");
        let branches = self.shared.branches.get_or_init(|| {
            let listed = self.shared.push.remote.refs(&["refs/heads/"]);
            listed.map_err(unanswered)
        });
        Ok(branches
            .as_ref()
            .map_err(Unknown::clone)?
            .contains_key(&name))
    }

    fn harm_of(&self, updates: &[RefUpdate]) -> Answer {
        let Command { old, new, .. } = self.command;
        let is_harmless = new.is_some()
            && (old == new
                || (old.is_none()
                    && self.command.name.starts_with("refs/heads/")
                    && self.shared.is_empty()?));
        Ok((!is_harmless).then(|| Harm::default().to(updates.iter().map(RefUpdate::target))))
    }

    fn refine(&self, rule: &Rule, harm: Harm) -> Harm {
        let own = self.command.target(self.shared.repository);
        // Behind a symbolic ref, the target is another.
        let mut names: Vec<_> = harm
            .targets
            .iter()
            .map(|target| target.reference.clone())
            .collect();
        if names.is_empty() {
            names.push(None);
        }
        let effect = harm
            .effect
            .unwrap_or_else(|| format!("{} ({})", rule.harm, word(&self.command.name)));
        Harm {
            effect: Some(effect),
            targets: Vec::from_iter(names.into_iter().map(|reference| Target {
                reference: reference.or(own.reference.clone()),
                ..own.clone()
            })),
            ..harm
        }
    }
}
