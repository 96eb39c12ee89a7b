//! A line of JSON for each refusal, warning and save, and for what the gateway allows. `docs/formats.md` has the format.

mod origin;
mod read;
mod write;

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::{Action, Target};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

pub use self::origin::{Origin, RUN_VARIABLE, current_run, new_run};
pub use self::read::Reader;
use crate::finding::Finding;
use crate::targets::{self, MAX_LISTED, Refusal, tidy};

const FORMAT: u32 = 1;
/// The size at which the log of a user's shims is rotated, in bytes.
pub const USUAL_SIZE: u64 = 5 << 20;
const MAX_WORDS: usize = 70;

/// One line of the log.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Entry {
    pub version: u32,
    pub time: String,
    pub action: String,
    pub rule: String,
    pub class: String,
    pub reason: String,
    pub argv: Vec<String>,
    pub directory: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub saved: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<Target>,
    /// The other rules that refused the same operation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<Refusal>,
    /// The id of the request for approval that it made or used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// The pull requests and issues that a write has opened. Only the gateway's own entries have any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub opened: Vec<Opened>,
    #[serde(flatten)]
    pub origin: Origin,
}

/// A pull request or an issue, as the forge has described it in its answer.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Opened {
    pub kind: OpenedKind,
    /// The repository, as the policy's `repositories` would name it.
    pub repository: String,
    pub number: u64,
    /// The page at which a person sees it.
    pub url: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum OpenedKind {
    PullRequest,
    Issue,
}

impl Entry {
    /// `argv` and `directory` say what was tried, and where.
    pub fn new(
        finding: &Finding,
        argv: Vec<String>,
        directory: String,
        saved: Vec<String>,
    ) -> Self {
        let entry = Self {
            version: FORMAT,
            time: String::new(),
            action: finding.action.to_string(),
            rule: finding.rule.clone(),
            class: finding.class.to_string(),
            reason: finding.reason.clone(),
            argv,
            directory,
            saved,
            sandbox: None,
            targets: finding.targets.iter().take(MAX_LISTED).cloned().collect(),
            also: finding.also.clone(),
            request: finding.offer.id().map(str::to_owned),
            opened: Vec::new(),
            origin: Origin::default(),
        };
        entry.stamped()
    }

    /// The same entry as of now, with all its text masked, escaped and bounded.
    pub fn stamped(mut self) -> Self {
        self.argv.truncate(MAX_WORDS);
        self.saved.truncate(MAX_WORDS);
        let texts = [&mut self.class, &mut self.reason, &mut self.directory].into_iter();
        let lists = self.argv.iter_mut().chain(&mut self.saved);
        for text in texts.chain(lists).chain(&mut self.request) {
            *text = tidy(text);
        }
        Self {
            version: FORMAT,
            time: format!("{:.3}", jiff::Timestamp::now()),
            targets: targets::listed(&self.targets),
            also: Refusal::bounded(self.also),
            ..self
        }
    }

    pub fn is(&self, action: Action) -> bool {
        self.action == action.name()
    }

    /// Adds the entry to a log. A log that cannot be written changes no verdict, so this cannot fail.
    ///
    /// At `max_size` bytes, the log becomes `NAME.1`, in place of the one before.
    pub fn append_to(&self, path: &Path, max_size: u64) {
        if let Ok(json) = serde_json::to_string(self) {
            let _ = write::append(path, json + "\n", max_size);
        }
    }
}

/// Opens a log without waiting, even if the path is a pipe.
fn open(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    options
        .custom_flags(OFlags::NONBLOCK.bits() as i32)
        .open(path)
}

/// Where a log goes when it is full.
pub fn older(path: &Path) -> PathBuf {
    path.with_added_extension("1")
}
