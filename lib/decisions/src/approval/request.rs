//! A refused operation, as a person is asked to approve it.

use std::collections::BTreeSet;
use std::fmt;

use ai_sandbox_denylist::{Target, find_rule};
use ai_sandbox_evaluate::{Act, Verdict};
use ai_sandbox_support::quote::{escape, quote};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::rules::DENIED_HOST;
use crate::targets::{Refusal, describe, shorten};

/// The size up to which the words of a request, and its refusals, are kept in full, in bytes.
const MAX_IN_FULL: usize = 256 << 10;
/// The most bytes that the way to retry a request may take.
const MAX_RETRY: usize = 16 << 10;
/// The number of words that are kept of a longer command.
const MAX_WORDS: usize = 200;

/// A refused operation. It holds all that the person is shown, and a grant is for nothing else.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Request {
    pub source: Source,
    /// The command line, or the method, the URL and the body. Only the values of secrets are left out.
    pub words: Vec<String>,
    pub refusals: Vec<Refusal>,
    /// The kinds of write that it sends.
    #[serde(default = "only_changes")]
    pub(super) acts: BTreeSet<Act>,
    /// A hash of the whole operation and of every target, which also covers what the words leave out.
    pub(super) digest: String,
    /// What it takes, besides the words, to carry it out later. `None` if the words leave out a part of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
}

/// How a refused operation is made again.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Retry {
    /// The words are a command line, which was started in this directory.
    Command { directory: String },
    /// The targets are the refs of a push to the repository at this URL.
    Push { url: String },
    /// The first word is the method of a request. If that has a body, it is the last word.
    Http {
        url: String,
        content_type: Option<String>,
        has_body: bool,
    },
}

/// The layer that has refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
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
        retry: Option<Retry>,
    ) -> Self {
        let refusals = Refusal::all_of(verdict);
        let mut hasher = Sha256::new_with_prefix(serde_json::to_vec(&refusals).unwrap_or_default());
        for part in exact {
            hasher.update(Sha256::digest(part));
        }
        let acts = verdict.refusals().flat_map(|refusal| &refusal.matched.acts);
        let request = Self {
            source,
            words,
            refusals,
            acts: acts.copied().collect(),
            digest: hex::encode(hasher.finalize()),
            retry,
        };
        request.bounded()
    }

    /// The request to reach a host, which is `NAME:PORT`.
    pub fn for_host(host: &str) -> Self {
        let target = Target {
            host: Some(host.to_owned()),
            ..Target::default()
        };
        Self {
            source: Source::Gateway,
            words: vec![host.to_owned()],
            refusals: vec![Refusal::new(DENIED_HOST, vec![target])],
            acts: only_changes(),
            digest: String::new(),
            retry: None,
        }
    }

    /// A request that has come from inside a sandbox, and so cannot be the gateway's.
    pub fn from_shim(mut sent: Self) -> Self {
        sent.source = Source::Shim;
        if !matches!(sent.retry, Some(Retry::Command { .. })) {
            sent.retry = None;
        }
        sent.bounded()
    }

    /// The host, if that is what the request is for. Only the gateway can make such a request.
    pub fn host(&self) -> Option<&str> {
        let refusal = self.refusals.first()?;
        if self.source != Source::Gateway || refusal.rule != DENIED_HOST {
            return None;
        }
        refusal.targets.first()?.host.as_deref()
    }

    /// Whether this is the same operation again. The digest alone would not do, since a shim can send any.
    pub fn repeats(&self, earlier: &Self) -> bool {
        self.source == earlier.source
            && self.digest == earlier.digest
            && self.words == earlier.words
            && self.refusals == earlier.refusals
    }

    /// All the targets of all its refusals.
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.refusals.iter().flat_map(|refusal| &refusal.targets)
    }

    /// Cuts the words or the targets short if they are too large to store. Each cut is marked.
    fn bounded(mut self) -> Self {
        if json_size(&self.words) > MAX_IN_FULL {
            let left_out = self.words.len().saturating_sub(MAX_WORDS);
            self.retry = None;
            self.words.truncate(MAX_WORDS);
            self.words = self.words.into_iter().map(shorten).collect();
            if left_out > 0 {
                self.words.push(format!("({left_out} more)"));
            }
        }
        if json_size(&self.refusals) > MAX_IN_FULL {
            self.retry = None;
            self.refusals = Refusal::bounded(self.refusals);
        }
        if json_size(&self.retry) > MAX_RETRY {
            self.retry = None;
        }
        self.digest = shorten(self.digest);
        self
    }

    /// Writes one refusal. What its rule would do comes from the denylist, and not from the request.
    fn write_refusal(&self, f: &mut fmt::Formatter, refusal: &Refusal) -> fmt::Result {
        let harm = match find_rule(&refusal.rule) {
            Some(rule) => rule.harm,
            None if self.host().is_some() => "reach a host that is not on the allowlist",
            None => "break one of the policy's own rules",
        };
        write!(f, "\n  It would {harm} [{}]", escape(&refusal.rule))?;
        for target in &refusal.targets {
            write!(f, "\n    {}", describe(target))?;
        }
        if refusal.targets.is_empty() {
            f.write_str("\n    Its targets are not known, so a gateway will ask again.")?;
        } else if refusal.unlisted > 0 {
            write!(f, "\n    and {} more", refusal.unlisted)?;
        }
        Ok(())
    }
}

/// What the person is asked to allow.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words: Vec<_> = self.words.iter().map(quote).collect();
        f.write_str(&words.join(" "))?;
        for refusal in &self.refusals {
            self.write_refusal(f, refusal)?;
        }
        if self.source == Source::Gateway {
            return Ok(());
        }
        if self.acts.contains(&Act::Delete) {
            f.write_str("\n  It sends a deletion, which a gateway will let through.")?;
        }
        if self.targets().any(is_broad) {
            f.write_str("\n  A gateway cannot see the command, so it will let through any one request under that rule to that target.")?;
        }
        Ok(())
    }
}

/// Whether a target is a whole repository or package.
fn is_broad(target: &Target) -> bool {
    target.path.is_none()
        && target.reference.is_none()
        && target.number.is_none()
        && target.head.is_none()
}

fn only_changes() -> BTreeSet<Act> {
    [Act::Change].into()
}

pub(super) fn json_size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}
