//! Deletes again the files that had been deleted when the work was saved.

use std::path::Path;
use std::{env, fs};

use ai_sandbox_support::files;
use ai_sandbox_support::message::word;

use super::Restore;
use crate::disk;
use crate::saved::Result;

impl Restore<'_> {
    /// The deleted files that are on disk again. A folder that has taken a file's place is not among them.
    pub fn files_to_delete(&self) -> impl Iterator<Item = &Path> {
        let paths = self.contents.manifest.deletions.on_disk.iter();
        let present = paths.filter(|path| disk::has_file(&self.root, path));
        present.map(|path| path.as_path())
    }

    /// Deletes those files, and returns their paths.
    pub fn delete_files(&self) -> Result<Vec<&Path>> {
        let paths = Vec::from_iter(self.files_to_delete());
        for path in &paths {
            files::remove(&self.root.join(path))?;
            (self.say)(format!("deleted {}", word(path)));
        }
        Ok(paths)
    }

    /// Removes the folders that the `deleted` files have left empty. Like git, it spares the current directory.
    pub fn remove_emptied_folders(&self, deleted: &[&Path]) {
        let here = env::current_dir().unwrap_or_default();
        for path in deleted {
            for folder in path.ancestors().skip(1) {
                let full = self.root.join(folder);
                if folder.file_name().is_none() || full == here || fs::remove_dir(full).is_err() {
                    break;
                }
            }
        }
    }
}
