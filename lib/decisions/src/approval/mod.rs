//! Requests for a person's approval, and the grants that answer them.

mod pass;
mod store;

use std::fmt;

use ai_sandbox_denylist::{Target, find_rule};
use ai_sandbox_evaluate::Verdict;
use ai_sandbox_support::message::{line, word};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use self::store::{Answer, GRANT_TIME, Store, StoreError, Waiting};
use crate::log::DENIED_HOST;
use crate::targets::{Refusal, describe, tidy};

const MAX_WORDS: usize = 70;

/// A refused operation.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Request {
    pub source: Source,
    /// The command line, or the method and the URL.
    pub words: Vec<String>,
    pub refusals: Vec<Refusal>,
    /// A hash of the whole operation and of every target, since the fields above are masked and cut short.
    digest: String,
}

/// The layer that has refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Shim,
    Gateway,
}

impl Request {
    /// `exact` has whatever else must be the same in a retry, such as the directory or the body.
    pub fn new<T: AsRef<[u8]>>(
        source: Source,
        verdict: &Verdict,
        words: Vec<String>,
        exact: impl IntoIterator<Item = T>,
    ) -> Self {
        let refusals = Refusal::all_of(verdict);
        let mut hasher = Sha256::new_with_prefix(serde_json::to_vec(&refusals).unwrap_or_default());
        exact
            .into_iter()
            .for_each(|part| hasher.update(Sha256::digest(part)));
        Self {
            source,
            words,
            refusals,
            digest: hex::encode(hasher.finalize()),
        }
        .bounded()
    }

    /// The request to reach a host, which is `NAME:PORT`.
    pub fn for_host(host: &str) -> Self {
        let target = Target {
            host: Some(host.to_owned()),
            ..Target::default()
        };
        let refusals = vec![Refusal {
            rule: DENIED_HOST.to_owned(),
            targets: vec![target],
            unlisted: 0,
        }];
        Self {
            source: Source::Gateway,
            words: vec![host.to_owned()],
            refusals,
            digest: String::new(),
        }
    }

    /// The host, if that is what it asks for. Only the gateway can.
    pub fn host(&self) -> Option<&str> {
        let is_for_host =
            |refusal: &&Refusal| self.source == Source::Gateway && refusal.rule == DENIED_HOST;
        self.refusals
            .first()
            .filter(is_for_host)?
            .targets
            .first()?
            .host
            .as_deref()
    }

    /// A request that has come from inside a sandbox, and so cannot be the gateway's.
    pub fn from_shim(sent: Self) -> Self {
        Self {
            source: Source::Shim,
            ..sent
        }
        .bounded()
    }

    /// The same request, safe to store and to show whoever wrote it.
    fn bounded(mut self) -> Self {
        self.words.truncate(MAX_WORDS);
        self.refusals = Refusal::bounded(self.refusals);
        self.words
            .iter_mut()
            .chain([&mut self.digest])
            .for_each(|text| *text = tidy(text));
        self
    }
}

/// What the person is asked to allow. What a rule would do comes from the denylist, and not from the request.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}",
            self.words.iter().map(word).collect::<Vec<_>>().join(" ")
        )?;
        for Refusal {
            rule,
            targets,
            unlisted,
        } in &self.refusals
        {
            let harm = match find_rule(rule) {
                Some(rule) => rule.harm,
                None if self.host().is_some() => "reach a host that is not on the allowlist",
                None => "break one of the policy's own rules",
            };
            write!(f, "\n  It would {harm} [{}]", line(rule))?;
            targets
                .iter()
                .try_for_each(|target| write!(f, "\n    {}", describe(target)))?;
            match (targets.len(), unlisted) {
                (0, _) => write!(
                    f,
                    "\n    Its targets are not known, so a gateway will ask again."
                )?,
                (_, 1..) => write!(f, "\n    and {unlisted} more")?,
                _ => {}
            }
        }
        let is_broad = |target: &Target| {
            target.path.is_none() && target.reference.is_none() && target.number.is_none()
        };
        if self.source == Source::Shim
            && self
                .refusals
                .iter()
                .flat_map(|refusal| &refusal.targets)
                .any(is_broad)
        {
            write!(
                f,
                "\n  A gateway cannot see the command, so it will let through any one request under that rule to that target."
            )?;
        }
        Ok(())
    }
}
