//! The changes that an overwrite undoes without losing anything, such as a deletion.

use std::collections::HashSet;

use ai_sandbox_evaluate::loss::{AlsoUndone, LostFiles};
use ai_sandbox_git::copies::Version;
use ai_sandbox_git::disk;
use ai_sandbox_git::porcelain::{ABSENT, Change};

use super::changes::Changes;
use super::{Overwrite, Source, holds_a_file, is_submodule};

impl Overwrite {
    /// What a restore needs beside the `lost` files to leave each changed path as it was.
    pub(super) fn also_undone(&self, changes: &Changes, lost: &LostFiles) -> AlsoUndone {
        let mut undone = AlsoUndone::default();
        let mut versions = Vec::new();
        for change in &changes.listed {
            let Change::Tracked {
                path,
                head,
                index,
                disk_mode,
                is_edited,
            } = change
            else {
                continue;
            };
            let is_unknown_to_source = index.mode == ABSENT && self.source == Source::Index;
            if is_submodule(change)
                || !self.touches(changes, path)
                || (*is_edited && self.keeps_edits)
                || (is_unknown_to_source && !self.takes_untracked)
            {
                continue;
            }
            versions.extend(self.tracked_versions(&lost.root, changes, change));
            if holds_a_file(index.mode) && self.stages_something_new() {
                versions.push(Version::staged(path.clone(), *index));
            }
            if holds_a_file(head.mode) && index.mode == ABSENT && !self.keeps_index {
                undone.deletions.staged.insert(path.clone());
            }
            let was_a_file = holds_a_file(head.mode) || holds_a_file(index.mode);
            if was_a_file && *disk_mode == ABSENT && !disk::has_file(&lost.root, path) {
                undone.deletions.on_disk.insert(path.clone());
            }
        }
        let lost = lost.files.iter();
        let mut seen: HashSet<_> = lost
            .map(|it| (it.path.clone(), it.staged.is_some()))
            .collect();
        undone.versions = versions.into_iter().map(|version| version.file).collect();
        undone
            .versions
            .retain(|it| seen.insert((it.path.clone(), it.staged.is_some())));
        undone
    }

    /// Whether the index is left with something other than HEAD's version of each path that the command is given.
    fn stages_something_new(&self) -> bool {
        let is_other_tree = matches!(self.source, Source::Tree(_) | Source::Unknown);
        !self.keeps_index
            && !self.takes_untracked
            && !self.pathspec.is_empty()
            && (self.removes || is_other_tree)
    }
}
