//! Files are changed, renamed and deleted at random during saves and restores, and no version is lost in silence.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use crate::Folder;

const FOLDERS: u32 = 6;

/// A person who works in the folder. Each version that they write is a line that occurs nowhere else.
struct Editor {
    root: PathBuf,
    random: Rng,
    /// The versions that have been written, and that the person has not deleted.
    versions: Vec<String>,
    count: u32,
}

impl Editor {
    fn folder(&mut self) -> PathBuf {
        self.root
            .join(format!("folder{}", self.random.u32(..FOLDERS)))
    }

    fn file(&mut self) -> PathBuf {
        self.folder().join(format!("file{}", self.random.u32(..8)))
    }

    /// Makes one change. A step may fail, as when a restore has just deleted its folder, and it has then written nothing.
    fn step(&mut self) {
        self.count += 1;
        let (file, version) = (self.file(), format!("version-{}-", self.count));
        let _ = fs::create_dir(file.with_file_name(""));
        let append = |path: &Path| {
            let mut file = File::options().create(true).append(true).open(path)?;
            file.write_all(format!("{version}\n").as_bytes())
        };
        match self.random.u32(..8) {
            0 => self.delete(&file),
            1 => _ = fs::rename(self.folder(), self.folder()),
            2 => _ = fs::rename(&file, self.folder().join(format!("moved{}", self.count))),
            choice => {
                if choice == 3 {
                    self.delete(&file);
                }
                if append(&file).is_ok() {
                    self.versions.push(version);
                }
            }
        }
    }

    /// Deletes a file by way of a place outside, which tells exactly what the person has given up.
    fn delete(&mut self, file: &Path) {
        let bin = self.root.with_file_name("deleted");
        if fs::rename(file, &bin).is_ok() {
            let text = fs::read_to_string(&bin).unwrap();
            self.versions.retain(|version| !text.contains(version));
        }
    }

    /// Works in bursts for as long as the shell text runs, and returns what that printed.
    fn during(&mut self, folder: &Folder, text: &str) -> String {
        thread::scope(|scope| {
            let command = scope.spawn(|| folder.sh(text));
            while !command.is_finished() {
                (0..self.random.u32(1..4)).for_each(|_| self.step());
                let longest = if self.random.bool() { 2_000 } else { 40_000 };
                thread::sleep(Duration::from_micros(self.random.u64(..longest)));
            }
            let ran = command.join().unwrap();
            ran.stdout + &ran.stderr
        })
    }

    fn new(folder: &Folder, seed: u64) -> Self {
        folder.sh("true").succeeded();
        let mut editor = Self {
            root: folder.0.path().join("work"),
            random: Rng::with_seed(seed),
            versions: Vec::new(),
            count: 0,
        };
        (0..100).for_each(|_| editor.step());
        editor
    }
}

#[test]
fn a_save_holds_every_version_that_outlasts_it_or_says_what_changed() {
    for seed in 0..3 {
        let folder = Folder::new();
        let mut editor = Editor::new(&folder, seed);
        for _ in 0..5 {
            let mut outlasting = editor.versions.clone();
            let said = editor.during(&folder, "checkpoint save >../id");
            outlasting.retain(|version| editor.versions.contains(version));
            let show = r#"git --git-dir="$(store)" grep -h version checkpoints/$(cat ../id)"#;
            let held = folder.sh(show).succeeded();
            outlasting.retain(|version| !held.contains(version));
            assert!(
                outlasting.is_empty() || said.contains("kept changing"),
                "seed {seed} lost {outlasting:?}: {said}"
            );
        }
    }
}

#[test]
fn after_saves_and_restores_every_version_is_on_disk_or_in_a_checkpoint() {
    for seed in 0..3 {
        let folder = Folder::new();
        let mut editor = Editor::new(&folder, seed);
        let mut ids = vec![folder.sh("checkpoint save").succeeded()];
        let mut said = String::new();
        for _ in 0..5 {
            ids.push(editor.during(&folder, "checkpoint save 2>/dev/null"));
            let id = &ids[editor.random.usize(..ids.len())];
            said += &editor.during(&folder, &format!("checkpoint restore {id}"));
        }
        assert_eq!(said.matches("to undo this restore").count(), 5, "{said}");
        let show = r#"git() { command git --git-dir="$(store)" "$@"; }
            find . -type f -exec cat {} +; git grep -h version $(git for-each-ref --format='%(refname)')"#;
        let kept = folder.sh(show).succeeded();
        editor.versions.retain(|version| !kept.contains(version));
        assert_eq!(editor.versions, [""; 0], "seed {seed}: {said}");
    }
}
