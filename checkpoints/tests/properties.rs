//! Whatever a folder holds and however it changes, a restore brings it back exactly, and can itself be undone.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ai_sandbox_checkpoints::{Checkpoint, Kind, Label, Limits, Store};
use ai_sandbox_denylist::policy::Policy;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use tempfile::TempDir;

type Tree = BTreeMap<OsString, Node>;

#[derive(Clone, Debug, PartialEq)]
enum Node {
    File(u32, Vec<u8>),
    Link(PathBuf),
    Folder(u32, Tree),
}

/// Few enough names that two trees share some, and often as different kinds.
fn tree() -> impl Strategy<Value = Tree> {
    let names: Vec<&[u8]> = vec![
        b"a",
        b"A",
        b"a.b",
        b"a0",
        b".git",
        b".GIT",
        b"%644%a",
        b"%",
        b"\xff\n ",
        b"-",
        b"build",
        &[b'x'; 255],
    ];
    let name = select(names).prop_map(|name| OsString::from_vec(name.to_vec()));
    let leaf = prop_oneof![
        3 => (select(vec![0o644, 0o755, 0o600, 0o444, 0o671]), prop_oneof![vec(0..2_u8, 0..2), vec(any::<u8>(), 5000)]).prop_map(|(mode, bytes)| Node::File(mode, bytes)),
        1 => select(vec!["a", "..", "../..", "missing"]).prop_map(|target| Node::Link(target.into())),
    ];
    let inner_name = name.clone();
    let folder = move |inner| {
        (
            select(vec![0o755, 0o700, 0o555, 0o1777]),
            btree_map(inner_name.clone(), inner, 0..5),
        )
            .prop_map(|(mode, tree)| Node::Folder(mode, tree))
    };
    btree_map(name, leaf.prop_recursive(3, 30, 4, folder), 0..7)
}

fn write(folder: &Path, tree: &Tree) {
    for (name, node) in tree {
        let path = folder.join(name);
        match node {
            Node::File(_, bytes) => fs::write(&path, bytes).unwrap(),
            Node::Link(target) => symlink(target, &path).unwrap(),
            Node::Folder(_, tree) => fs::create_dir(&path).map(|()| write(&path, tree)).unwrap(),
        }
        if let Node::File(mode, _) | Node::Folder(mode, _) = node {
            fs::set_permissions(&path, Permissions::from_mode(*mode)).unwrap();
        }
    }
}

fn read(folder: &Path) -> Tree {
    let node = |path: &Path| {
        let about = path.symlink_metadata().unwrap();
        match about.permissions().mode() & 0o7777 {
            _ if about.is_symlink() => Node::Link(fs::read_link(path).unwrap()),
            mode if about.is_dir() => Node::Folder(mode, read(path)),
            mode => Node::File(mode, fs::read(path).unwrap()),
        }
    };
    fs::read_dir(folder)
        .unwrap()
        .flatten()
        .map(|entry| (entry.file_name(), node(&entry.path())))
        .collect()
}

fn replace(folder: &Path, tree: &Tree) {
    Command::new("chmod")
        .args(["-R", "u+rwx"])
        .arg(folder)
        .output()
        .unwrap();
    let _ = fs::remove_dir_all(folder);
    fs::create_dir(folder)
        .map(|()| write(folder, tree))
        .unwrap();
}

fn label(kind: Kind) -> Label {
    Label {
        clone: None,
        kind,
        message: String::new(),
        is_checked: true,
    }
}

/// Returns the checkpoint that undoes it.
fn restore(store: &mut Store, target: &Checkpoint, paths: &[PathBuf]) -> Checkpoint {
    let before = store
        .save_before(target, paths, label(Kind::BeforeRestore), None)
        .unwrap();
    let restored = store.restore(&before, target, paths).unwrap();
    assert!(restored.moved_aside.is_empty() && restored.failures.is_empty());
    before.checkpoint
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    #[ignore = "takes over five seconds"]
    fn a_restore_is_exact(first in tree(), second in tree()) {
        let (root, policy) = (TempDir::new().unwrap(), Policy::default());
        let folder = root.path().join("work");
        let mut store = Store::open(root.path().join("store"), &folder, &policy, Limits::default()).unwrap();
        replace(&folder, &first);
        let saved = store.save(label(Kind::Manual), None, None).unwrap().checkpoint;
        replace(&folder, &second);

        let undo = restore(&mut store, &saved, &[]);
        prop_assert_eq!(&read(&folder), &first);
        prop_assert!(store.changes_since(&saved).unwrap().files.is_empty());
        restore(&mut store, &undo, &[]);
        prop_assert_eq!(&read(&folder), &second);

        if let Some((name, node)) = first.first_key_value() {
            restore(&mut store, &saved, &[name.into()]);
            prop_assert_eq!(read(&folder), second.into_iter().chain([(name.clone(), node.clone())]).collect::<Tree>());
        }
        let fsck = Command::new("git").env_clear().env("PATH", std::env::var_os("PATH").unwrap()).arg("--git-dir").arg(root.path().join("store")).args(["fsck", "--strict"]).output().unwrap();
        prop_assert!(fsck.status.success(), "{fsck:?}");
        replace(&folder, &Tree::new());
    }
}

#[test]
fn the_store_stays_within_its_limits_and_a_runs_start_goes_last() {
    let (root, policy) = (TempDir::new().unwrap(), Policy::default());
    let (folder, path) = (root.path().join("work"), root.path().join("store"));
    let save = |limits, kind, number: u32| {
        replace(
            &folder,
            &(0..40)
                .map(|file| {
                    (
                        file.to_string().into(),
                        Node::File(0o644, format!("{number} {file}").into()),
                    )
                })
                .collect(),
        );
        let mut store = Store::open(path.clone(), &folder, &policy, limits).unwrap();
        assert!(
            store
                .save(label(kind), None, None)
                .unwrap()
                .pruning_error
                .is_none()
        );
        store
            .list()
            .unwrap()
            .iter()
            .map(|checkpoint| checkpoint.label.kind)
            .collect::<Vec<_>>()
    };
    let small = Limits {
        size: 1 << 20,
        ..Limits::default()
    };
    let first = [Kind::Start, Kind::End, Kind::Manual, Kind::Start];
    (0..)
        .zip(first)
        .for_each(|(number, kind)| drop(save(small, kind, number)));
    let kinds = (10..30).fold(Vec::new(), |_, number| save(small, Kind::Periodic, number));
    assert!(kinds.starts_with(&first) && kinds.len() <= 6, "{kinds:?}");
    let objects = fs::read_dir(path.join("objects"))
        .unwrap()
        .flatten()
        .flat_map(|group| fs::read_dir(group.path()).unwrap());
    assert!(objects.count() as u64 * 4096 <= small.size);

    assert_eq!(
        save(
            Limits {
                age: Duration::ZERO,
                ..small
            },
            Kind::End,
            99
        ),
        [Kind::Start, Kind::End]
    );
    let mut store = Store::open(path.clone(), &folder, &policy, small).unwrap();
    let start = store.find(None).unwrap();
    restore(&mut store, &start, &[]);
    assert_eq!(fs::read_to_string(folder.join("7")).unwrap(), "3 7");
}
