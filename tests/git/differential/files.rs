//! A copy in memory of a sandbox's files, so that one sandbox can serve many commands.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

#[derive(PartialEq)]
enum Entry {
    Directory,
    File {
        content: Vec<u8>,
        mode: u32,
        modified: SystemTime,
    },
}

/// Parents sort before their children.
pub struct Files(BTreeMap<PathBuf, Entry>);

impl Files {
    pub fn read(root: &Path) -> Self {
        let mut entries = BTreeMap::new();
        let mut pending = vec![root.to_owned()];
        while let Some(path) = pending.pop() {
            let metadata = path.symlink_metadata().unwrap();
            let entry = if metadata.is_dir() {
                let children = fs::read_dir(&path).unwrap();
                pending.extend(children.map(|child| child.unwrap().path()));
                Entry::Directory
            } else {
                Entry::File {
                    content: fs::read(&path).unwrap(),
                    mode: metadata.permissions().mode(),
                    modified: metadata.modified().unwrap(),
                }
            };
            entries.insert(path, entry);
        }
        Self(entries)
    }

    /// Whether the same paths hold the same bytes.
    pub fn same_content(&self, other: &Self) -> bool {
        self.contents().eq(other.contents())
    }

    /// Whether a file still begins with all that it held `earlier`.
    pub fn extends(&self, earlier: &Self, path: &Path) -> bool {
        match (self.0.get(path), earlier.0.get(path)) {
            (Some(Entry::File { content: now, .. }), Some(Entry::File { content: then, .. })) => {
                now.starts_with(then)
            }
            _ => false,
        }
    }

    fn contents(&self) -> impl Iterator<Item = (&PathBuf, &Vec<u8>)> {
        self.0.iter().filter_map(|(path, entry)| match entry {
            Entry::Directory => None,
            Entry::File { content, .. } => Some((path, content)),
        })
    }

    /// Turns the files on disk, which are `present`, back into these.
    pub fn restore(&self, present: &Self) {
        for (path, entry) in present.missing_from(self).rev() {
            match entry {
                Entry::Directory => fs::remove_dir(path).unwrap(),
                Entry::File { .. } => fs::remove_file(path).unwrap(),
            }
        }
        for (path, entry) in self.missing_from(present) {
            match entry {
                Entry::Directory => fs::create_dir(path).unwrap(),
                Entry::File {
                    content,
                    mode,
                    modified,
                } => {
                    let mut file = File::create_new(path).unwrap();
                    file.write_all(content).unwrap();
                    file.set_permissions(Permissions::from_mode(*mode)).unwrap();
                    file.set_modified(*modified).unwrap();
                }
            }
        }
    }

    fn missing_from(&self, other: &Self) -> impl DoubleEndedIterator<Item = (&PathBuf, &Entry)> {
        let entries = self.0.iter();
        entries.filter(|&(path, entry)| other.0.get(path) != Some(entry))
    }
}
