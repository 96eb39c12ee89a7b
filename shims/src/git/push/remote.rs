//! Asks a remote what a push would change, before refusing that push.
//!
//! Each question is a dry run of a push, since a fetch may be shown other refs. Its leases make git
//! reject any change before sending it, so not even a remote helper that ignores `dry-run` does harm.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::time::Instant;

use ai_sandbox_evaluate::Invocation;
use ai_sandbox_git::repo::HEADS;
use ai_sandbox_git::{ObjectId, Repo};
use bstr::ByteSlice;

use super::network::{TIME_LIMIT, online};
use super::plan::Destination;

/// The most refs in one question. git compares each refspec and each lease with every ref.
const REFS_PER_QUESTION: usize = 200;

/// The receiving end of a push. Each answer is "no" if the remote does not give one.
pub(super) struct Receiver<'a> {
    repo: &'a Repo<'a>,
    url: &'a str,
    /// A name that no remote and no ref has.
    unused: String,
    deadline: Instant,
}

impl<'a> Receiver<'a> {
    /// The receiver of a push; `None` if the repository that would answer may be another than the one that is pushed to.
    pub fn of(
        repo: &'a Repo<'a>,
        invocation: &Invocation,
        destination: &'a Destination,
    ) -> Option<Self> {
        let mut rules = repo.config().ok()?.each("url", "insteadof");
        let would_be_rewritten =
            rules.any(|(base, prefix)| destination.url.starts_with(prefix) && base != prefix);
        (!would_be_rewritten && !has_own_receiver(repo, invocation, destination)).then(|| Self {
            repo,
            url: &destination.url,
            unused: format!("ai-sandbox-{:016x}", RandomState::new().hash_one(())),
            deadline: Instant::now() + TIME_LIMIT,
        })
    }

    /// The refs that may not have the id that is given with them.
    pub fn lacking<'r>(&self, refs: &[(&'r str, ObjectId)]) -> BTreeSet<&'r str> {
        match refs {
            _ if self.has_all(refs) => BTreeSet::new(),
            [(name, _)] => BTreeSet::from([*name]),
            _ => {
                let (first, second) = refs.split_at(refs.len() / 2);
                &self.lacking(first) | &self.lacking(second)
            }
        }
    }

    /// Whether each ref has the id that is given with it.
    pub fn has_all(&self, refs: &[(&str, ObjectId)]) -> bool {
        refs.chunks(REFS_PER_QUESTION).all(|refs| {
            let leases = refs
                .iter()
                .map(|(name, id)| format!("--force-with-lease={name}:{id}"));
            let refspecs = refs.iter().map(|(name, id)| format!("{id}:{name}"));
            self.flags(leases, refspecs) == Some(vec![b'='; refs.len()])
        })
    }

    /// Whether the remote lacks a ref. A lease with an empty value expects none.
    pub fn lacks(&self, name: &str) -> bool {
        let lease = format!("--force-with-lease={name}:");
        self.flags([lease], [format!(":{name}")]).is_some()
    }

    /// Whether the remote has no refs.
    ///
    /// A prune against no local refs names every ref that the remote has. git fails with nothing to
    /// push, so one ref that does not exist is deleted too.
    pub fn is_empty(&self) -> bool {
        let unused = &self.unused;
        let options = ["--prune", "--force-with-lease"].map(String::from);
        let refspecs = [
            format!("refs/{unused}/*:refs/*"),
            format!(":{HEADS}{unused}"),
        ];
        self.flags(options, refspecs)
            .is_some_and(|flags| flags == b"-")
    }

    /// The status flag of each ref in a dry run. `None` if it fails, as when a ref is rejected.
    fn flags(
        &self,
        options: impl IntoIterator<Item = String>,
        refspecs: impl IntoIterator<Item = String>,
    ) -> Option<Vec<u8>> {
        // As an operand, the URL could be read as a remote's name. This remote has no tracking refs,
        // so a lease without a value expects no ref.
        let [url, push_url] =
            ["url", "pushurl"].map(|key| format!("remote.{}.{key}={}", self.unused, self.url));
        let settings = [
            &url,
            &push_url,
            "push.negotiate=false",
            "push.gpgSign=false",
            "core.fsmonitor=false",
            "core.hooksPath=/dev/null",
        ];
        let left = self.deadline.checked_duration_since(Instant::now())?;
        let words =
            "push --dry-run --porcelain --no-verify --no-follow-tags --recurse-submodules=no";
        let query = self.repo.git_with(&settings, words).args(options);
        let query = query.args(["--", &self.unused]).args(refspecs);
        let report = online(query).start().ok()?.output_within(left).ok()?;
        let flag = |line: &[u8]| match line {
            [flag, b'\t', ..] => Some(*flag),
            _ => None,
        };
        Some(report.lines().filter_map(flag).collect())
    }
}

/// Whether a program of the user's choice takes the push, so that the URL does not say where it goes.
pub(super) fn has_own_receiver(
    repo: &Repo,
    invocation: &Invocation,
    destination: &Destination,
) -> bool {
    let Ok(config) = repo.config() else {
        return true;
    };
    let remote = &destination.remote;
    let is_set = |key| config.last(&format!("remote.{remote}.{key}")).is_some();
    invocation.any_on(&["receive-pack", "exec"]) || is_set("receivepack") || is_set("vcs")
}
