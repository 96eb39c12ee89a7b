//! An undo takes back a run's changes and loses none of a person's later ones, and undoing it gives back the same bytes.

#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use ai_sandbox_checkpoints::{Checkpoint, Kind, Label, Limits, Reversal, Store, Undoing};
use ai_sandbox_denylist::policy::Policy;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use tempfile::TempDir;

/// Few enough paths that the run and the person often meet, also as a file and a folder of one name.
const PATHS: [&str; 8] = ["a", "b", "d", "d/a", "d/b", "d/e", "d/e/a", "new/a"];
const FIRST_FILES: [&str; 4] = ["a", "b", "d/a", "d/e/a"];

#[derive(Clone, Debug, PartialEq)]
enum Node {
    File { mode: u32, text: String },
    Link(PathBuf),
    Folder,
}

type Tree = BTreeMap<PathBuf, Node>;

/// One thing that the run or the person does at a path. A number picks a line.
#[derive(Clone, Copy, Debug)]
enum Edit {
    Insert(usize),
    Replace(usize),
    RemoveLine(usize),
    Overwrite,
    WriteBinary,
    Delete,
    ToggleMode,
    Link,
}

fn edits() -> impl Strategy<Value = Vec<(&'static str, Edit)>> {
    let edit = prop_oneof![
        4 => (0..13_usize).prop_map(Edit::Insert),
        4 => (0..12_usize).prop_map(Edit::Replace),
        2 => (0..12_usize).prop_map(Edit::RemoveLine),
        5 => select(vec![Edit::Overwrite, Edit::WriteBinary, Edit::Delete, Edit::ToggleMode, Edit::Link]),
    ];
    vec((select(&PATHS[..]), edit), 0..7)
}

/// Makes edits, each of which writes a line that starts with `author` and that no other has.
fn apply(folder: &Path, edits: &[(&str, Edit)], author: &str) {
    for (number, (name, edit)) in edits.iter().enumerate() {
        let (path, own) = (folder.join(name), format!("{author} {number}\n"));
        let is_file = path.symlink_metadata().is_ok_and(|it| it.is_file());
        let has_room = || {
            Path::new(name).ancestors().skip(1).all(|above| {
                folder
                    .join(above)
                    .symlink_metadata()
                    .ok()
                    .is_none_or(|it| it.is_dir())
            })
        };
        if !has_room() {
            continue;
        }
        let text = if is_file {
            fs::read_to_string(&path).unwrap()
        } else {
            String::new()
        };
        let mut lines = Vec::from_iter(text.split_inclusive('\n'));
        match *edit {
            Edit::Insert(at) => lines.insert(at.min(lines.len()), &own),
            Edit::Replace(at) if at < lines.len() => lines[at] = &own,
            Edit::RemoveLine(at) if at < lines.len() => _ = lines.remove(at),
            Edit::Overwrite => lines = vec![&own],
            Edit::WriteBinary => lines = vec!["\0\n", &own],
            Edit::ToggleMode if is_file => {
                let mode = path.metadata().unwrap().permissions().mode() ^ 0o111;
                fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
            }
            Edit::Delete | Edit::Link => {}
            _ => continue,
        }
        if !is_file || matches!(edit, Edit::Delete | Edit::Link) {
            let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        }
        if !matches!(edit, Edit::Delete) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
        }
        match edit {
            Edit::Delete => {}
            Edit::Link => symlink(own.trim(), &path).unwrap(),
            _ => fs::write(&path, lines.concat()).unwrap(),
        }
    }
}

fn read(folder: &Path) -> Tree {
    let (mut tree, mut pending) = (Tree::new(), vec![folder.to_owned()]);
    while let Some(inner) = pending.pop() {
        for entry in fs::read_dir(inner).unwrap().flatten() {
            let (path, about) = (entry.path(), entry.metadata().unwrap());
            let node = if about.is_symlink() {
                Node::Link(fs::read_link(&path).unwrap())
            } else if about.is_dir() {
                pending.push(path.clone());
                Node::Folder
            } else {
                let (mode, text) = (
                    about.permissions().mode(),
                    fs::read_to_string(&path).unwrap(),
                );
                Node::File { mode, text }
            };
            tree.insert(path.strip_prefix(folder).unwrap().to_owned(), node);
        }
    }
    tree
}

/// The lines of the file at a path, or a link's target.
fn lines<'a>(tree: &'a Tree, path: &Path) -> BTreeSet<&'a str> {
    match tree.get(path) {
        Some(Node::File { text, .. }) => text.lines().filter(|line| *line != "\0").collect(),
        Some(Node::Link(target)) => [target.to_str().unwrap()].into(),
        _ => BTreeSet::new(),
    }
}

fn mode(tree: &Tree, path: &Path) -> Option<u32> {
    match tree.get(path)? {
        Node::File { mode, .. } => Some(*mode),
        _ => None,
    }
}

fn label(kind: Kind) -> Label {
    Label {
        clone: None,
        kind,
        message: String::new(),
        is_checked: true,
    }
}

/// Returns what it has done, with its own first and last checkpoint.
fn undo(
    store: &mut Store,
    start: &Checkpoint,
    end: &Checkpoint,
) -> (Reversal, Checkpoint, Checkpoint) {
    let undoing = Undoing {
        start,
        end,
        paths: &[],
        git_folder: None,
    };
    let preview = store.preview(&undoing).unwrap();
    let before = store
        .save_before(start, &[], label(Kind::BeforeRestore), None)
        .unwrap();
    let (reversal, restored) = store.undo(&before, &undoing).unwrap();
    assert!(restored.moved_aside.is_empty() && restored.failures.is_empty());
    assert_eq!(
        (&preview.files, &preview.conflicts),
        (&reversal.files, &reversal.conflicts)
    );
    let after = store
        .save_like(&before.checkpoint, label(Kind::Manual))
        .unwrap();
    (reversal, before.checkpoint, after.checkpoint)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    #[ignore = "takes over five seconds"]
    fn an_undo_keeps_later_work_and_can_be_undone(by_run in edits(), by_person in edits()) {
        let (root, policy) = (TempDir::new().unwrap(), Policy::default());
        let folder = root.path().join("work");
        fs::create_dir_all(folder.join("d/e")).unwrap();
        for name in FIRST_FILES {
            fs::write(folder.join(name), String::from_iter((0..12).map(|line| format!("first {name} {line}\n")))).unwrap();
        }
        let mut store = Store::open(root.path().join("store"), &folder, &policy, Limits::default()).unwrap();
        let (at_start, start) = (read(&folder), store.save(label(Kind::Start), None, None).unwrap().checkpoint);
        apply(&folder, &by_run, "run");
        let (at_end, end) = (read(&folder), store.save(label(Kind::End), None, None).unwrap().checkpoint);
        apply(&folder, &by_person, "person");
        let later = read(&folder);

        let (reversal, before, after) = undo(&mut store, &start, &end);
        let undone = read(&folder);
        for path in PATHS.map(Path::new) {
            let [first, runs, persons, now] = [&at_start, &at_end, &later, &undone].map(|tree| lines(tree, path));
            prop_assert!((&persons - &runs).is_subset(&now), "a later line of {path:?} is lost");
            prop_assert!((&runs - &persons).is_disjoint(&now), "a line of {path:?} that was removed later is back");
            if let (Some(runs), Some(persons)) = (mode(&at_end, path), mode(&later, path)) && runs != persons {
                prop_assert_eq!(mode(&undone, path), Some(persons));
            }
            if reversal.conflicts.iter().any(|it| path.starts_with(it)) {
                prop_assert_eq!(undone.get(path), later.get(path));
                let is_touched = |named: &PathBuf| later.iter().filter(|it| it.0.starts_with(named)).ne(at_end.iter().filter(|it| it.0.starts_with(named)));
                prop_assert!(reversal.conflicts.iter().all(is_touched), "a conflict needs a later change");
            } else {
                prop_assert!((&runs - &first).is_disjoint(&now), "a line of the run's is left in {path:?}");
                prop_assert!((&first - &runs).is_subset(&now), "a line that the run took from {path:?} is not back");
            }
        }
        if later == at_end {
            prop_assert_eq!(&undone, &at_start);
        }

        undo(&mut store, &before, &after);
        prop_assert_eq!(read(&folder), later);
    }
}
