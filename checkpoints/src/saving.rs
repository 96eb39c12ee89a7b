//! Takes a consistent copy of a folder: it makes one pass after another, until nothing has changed during one.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_git::ObjectId;
use ai_sandbox_support::At;

use crate::Result;
use crate::folder::Folder;
use crate::limits::Limits;
use crate::snapshot::{Means, Snapshot, TICK};
use crate::survey::{Held, LeftOut, Survey};
use crate::tree::Entry;

/// The pause before each pass from the third on. A pass reads only what has changed since the one before.
const PAUSES: [Duration; 4] = [
    TICK,
    Duration::from_millis(30),
    Duration::from_millis(70),
    Duration::from_millis(150),
];

/// A folder whose files and trees are stored, but not yet published.
pub(crate) struct Copied {
    pub files: ObjectId,
    pub left_out: Vec<LeftOut>,
    /// The paths that still changed during the last pass.
    pub unsettled: Vec<PathBuf>,
    pub may_be_linked: Vec<PathBuf>,
    /// How long to wait after the last pass, if the folder has stopped changing.
    time_to_settle: Duration,
}

pub(crate) struct Saving<'a> {
    pub means: Means<'a>,
    pub workspace: &'a Path,
    pub policy: &'a Policy,
    pub limits: Limits,
    /// The tree of an earlier checkpoint, whose folders are included even if they have become rebuildable.
    pub compared: Option<ObjectId>,
}

impl Saving<'_> {
    pub fn copy(&self) -> Result<Copied> {
        let mut copied = self.pass()?;
        if copied.unsettled.is_empty() {
            return Ok(copied);
        }
        // Most often a command has just ended, so the second pass starts as soon as it can succeed.
        for pause in [copied.time_to_settle].into_iter().chain(PAUSES) {
            thread::sleep(pause);
            copied = self.pass()?;
            if copied.unsettled.is_empty() {
                break;
            }
        }
        let objects = self.means.objects;
        objects.discard_all_but(&objects.reachable(copied.files, &HashSet::new())?);
        Ok(copied)
    }

    fn held_earlier(&self, path: &Path) -> Held {
        let objects = self.means.objects;
        let entry = match self.compared.map(|old| objects.find(old, path)) {
            None | Some(Ok(None | Some(Entry::LeftOut))) => return Held::Nothing,
            Some(found) => found.unwrap_or_default(),
        };
        let children = Vec::from_iter(objects.children(entry).unwrap_or_default().into_values());
        let is_no_file = |child: &Entry| matches!(child, Entry::Folder { .. } | Entry::LeftOut);
        if children.contains(&Entry::LeftOut) && children.iter().all(is_no_file) {
            Held::Parts
        } else {
            Held::All
        }
    }

    fn pass(&self) -> Result<Copied> {
        let (objects, workspace) = (self.means.objects, self.workspace);
        let (found, may_be_linked) = mpsc::channel();
        let note =
            |path: &Path| _ = found.send(path.strip_prefix(workspace).unwrap_or(path).to_owned());
        let survey = Survey {
            workspace,
            policy: self.policy,
            limits: self.limits,
            scope: self.means.scope,
            workers: self.means.workers,
            earlier: &|path| self.held_earlier(path),
            may_be_linked: &note,
        };
        let snapshot = Snapshot::begin(&self.means);
        let surveyed = survey.run().at("read", workspace)?;
        let root = Folder::at(workspace).at("open", workspace)?;
        let (files, findings) = snapshot.take(&root, surveyed)?;
        objects.check_room()?;
        let time_to_settle = findings.time_to_settle();
        let left_out = findings.left_out.into_iter();
        let named = |path: PathBuf| match path.as_os_str().is_empty() {
            true => ".".into(),
            false => path,
        };
        // A file's name says more than a folder's, so the files come first.
        let mut unsettled = Vec::from_iter(findings.unsettled);
        unsettled.sort_by_key(|path| {
            workspace
                .join(path)
                .symlink_metadata()
                .is_ok_and(|it| it.is_dir())
        });
        Ok(Copied {
            files,
            left_out: left_out
                .map(|(path, reason)| LeftOut { path, reason })
                .collect(),
            unsettled: unsettled.into_iter().map(named).collect(),
            may_be_linked: may_be_linked.try_iter().collect(),
            time_to_settle,
        })
    }
}
