//! Answers the rules' questions about one reading of a gh command.

use std::env;

use ai_sandbox_decisions::unlisted;
use ai_sandbox_denylist::Rule;
use ai_sandbox_denylist::forge::GITHUB;
use ai_sandbox_denylist::known::PLACEHOLDER;
use ai_sandbox_denylist::probe::{GhProbe, Probe, Refs};
use ai_sandbox_evaluate::github::Message;
use ai_sandbox_evaluate::{Answer, Facts, Harm, Invocation, RefUpdate, Target, Unknown};

use super::api::ApiCall;
use super::checkout::Checkout;
use super::target;
use crate::ancestry;
use crate::git::children::enclosing_command;

pub(super) struct GhFacts<'a> {
    pub invocation: &'a Invocation,
    pub checkout: &'a Checkout<'a>,
    /// The request, if the command is `gh api`.
    pub api: Option<&'a ApiCall<'a>>,
}

impl GhFacts<'_> {
    /// Whether gh's token for the host is a placeholder, so that only a gateway can make the request succeed.
    fn passes_a_gateway(&self) -> bool {
        let repositories = self.repositories().unwrap_or_default();
        let host = match repositories.first() {
            Some(name) => name.split('/').next().unwrap_or(name).to_owned(),
            None => target::default_host().unwrap_or_default(),
        };
        let variables = if GITHUB.is_cloud_site(&host) {
            GITHUB.cloud_tokens
        } else {
            GITHUB.server_tokens
        };
        let mut tokens = variables.iter().filter_map(|name| env::var(name).ok());
        let token = tokens.find(|token| !token.is_empty());
        token.is_some_and(|token| token.contains(PLACEHOLDER))
    }

    fn repositories(&self) -> Result<Vec<String>, Unknown> {
        match self.api {
            Some(api) => target::of_request(self.invocation, api.route()?, self.checkout),
            None => target::of_command(self.invocation, self.checkout),
        }
    }
}

impl Facts for GhFacts<'_> {
    fn refine(&self, rule: &Rule, harm: Harm) -> Harm {
        if rule.id != "gh.ref.rewrite" {
            return harm;
        }
        let deleted = if self.invocation.on("delete-branch") {
            let branch = target::head_branch(self.invocation).ok();
            branch.map(|branch| format!("refs/heads/{branch}"))
        } else if self.invocation.on("cleanup-tag") {
            let tag = self.invocation.operand(0);
            tag.map(|tag| format!("refs/tags/{}", tag.to_string_lossy()))
        } else {
            None
        };
        harm.to(deleted.map(|name| Target {
            reference: Some(name),
            ..Target::default()
        }))
    }

    fn targets(&self) -> Vec<Target> {
        let target = |name| Target {
            repository: Some(name),
            number: target::number(self.invocation),
            head: target::named_head(self.invocation, self.checkout),
            ..Target::default()
        };
        self.repositories()
            .into_iter()
            .flatten()
            .map(target)
            .collect()
    }

    fn probe(&self, probe: Probe) -> Answer {
        match probe {
            Probe::Gh(GhProbe::WritesUnlisted) => {
                Ok(unlisted(self.checkout.policy, &self.repositories()?))
            }
            Probe::Gh(GhProbe::RewritesBranch) => Harm::when(!self.passes_a_gateway()),
            Probe::Gh(GhProbe::ShowsCredential) => {
                Harm::when(!ancestry::feeds_a_consumer(&enclosing_command()))
            }
            _ => Err(Unknown::FOREIGN_PROBE),
        }
    }

    fn ref_updates(&self, refs: Refs) -> Result<Vec<RefUpdate>, Unknown> {
        Ok(match refs {
            Refs::Option(option) => match self.invocation.value(option) {
                // `repo sync` takes an empty name for the default branch.
                Some(name) if name.is_empty() && option == "branch" => RefUpdate::on_github(None),
                Some(name) => RefUpdate::on_github(Some(&name.to_string_lossy())),
                None => Vec::new(),
            },
            Refs::Tag => Vec::from_iter(
                self.invocation
                    .operand(0)
                    .map(|tag| RefUpdate::of_tag(&tag.to_string_lossy())),
            ),
            Refs::PullRequestHead => {
                RefUpdate::on_github(Some(&target::head_branch(self.invocation)?))
            }
            Refs::Pushed => return Err(Unknown::FOREIGN_PROBE),
        })
    }

    fn default_branches(&self, _: Option<&str>) -> Result<Vec<String>, Unknown> {
        self.checkout
            .default_branches(&self.repositories().unwrap_or_default())
    }

    fn has_branch(&self, _: Option<&str>, name: &str) -> Result<bool, Unknown> {
        self.checkout.has_branch(name)
    }
}
