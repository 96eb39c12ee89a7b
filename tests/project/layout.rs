//! The source's own structure: imports point one way, and evaluation does no input or output.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};

/// A module or an item, as the names that lead to it from its crate's root.
type ItemPath = Vec<String>;

/// The paths that one file mentions, outside its tests.
#[derive(Default)]
struct Mentions {
    paths: Vec<ItemPath>,
    /// What each name that a `use` brings in stands for.
    imports: BTreeMap<String, ItemPath>,
}

impl Mentions {
    fn import(&mut self, mut path: ItemPath, tree: &syn::UseTree) {
        let (ident, name) = match tree {
            syn::UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(path, &step.tree);
            }
            syn::UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|item| self.import(path.clone(), item));
            }
            syn::UseTree::Glob(_) => return self.paths.push(path),
            syn::UseTree::Name(name) => (&name.ident, &name.ident),
            syn::UseTree::Rename(rename) => (&rename.ident, &rename.rename),
        };
        path.extend((ident != "self").then(|| ident.to_string()));
        self.imports.insert(name.to_string(), path.clone());
        self.paths.push(path);
    }
}

impl Visit<'_> for Mentions {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(Vec::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.push(
            path.segments
                .iter()
                .map(|segment| segment.ident.to_string())
                .collect(),
        );
        visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if item.ident != "tests" {
            visit::visit_item_mod(self, item);
        }
    }
}

/// The modules of one crate.
struct Crate(BTreeMap<ItemPath, Mentions>);

impl Crate {
    fn read(source: &Path) -> Self {
        let (mut modules, mut folders) = (BTreeMap::new(), vec![source.to_owned()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).expect("a folder") {
                let file = entry.expect("an entry").path();
                if file.is_dir() && !file.ends_with("bin") {
                    folders.push(file);
                } else if file.extension().is_some_and(|ending| ending == "rs") {
                    let name = file
                        .strip_prefix(source)
                        .expect("a source file")
                        .with_extension("");
                    let names = name.iter().map(|part| part.to_string_lossy().into_owned());
                    let mut mentions = Mentions::default();
                    mentions.visit_file(
                        &syn::parse_file(&fs::read_to_string(&file).expect("text")).expect("Rust"),
                    );
                    modules.insert(
                        names
                            .filter(|part| !["mod", "lib", "main"].contains(&part.as_str()))
                            .collect(),
                        mentions,
                    );
                }
            }
        }
        Self(modules)
    }

    /// The module that defines what `path` names in `module`, with re-exports followed.
    fn home(&self, module: &[String], path: &[String]) -> ItemPath {
        let Some((first, rest)) = path.split_first() else {
            return module.to_vec();
        };
        let child = [module, &path[..1]].concat();
        match first.as_str() {
            "crate" => self.home(&[], rest),
            "self" => self.home(module, rest),
            "super" => self.home(&module[..module.len() - 1], rest),
            _ if self.0.contains_key(&child) => self.home(&child, rest),
            _ => match self.0[module].imports.get(first) {
                Some(imported) if imported[0] != *first => {
                    self.home(module, &[imported, rest].concat())
                }
                _ => module.to_vec(),
            },
        }
    }

    /// The imports between siblings that are part of a circle. A child's imports count for its parent.
    fn circular_imports(&self) -> Vec<String> {
        let mut edges = BTreeMap::new();
        for (module, mentions) in &self.0 {
            for path in &mentions.paths {
                let home = self.home(module, path);
                if let Some(fork) = module
                    .iter()
                    .zip(&home)
                    .position(|(ours, theirs)| ours != theirs)
                {
                    let cause = format!("{} uses {}", module.join("::"), path.join("::"));
                    edges.insert((module[..=fork].to_vec(), home[..=fork].to_vec()), cause);
                }
            }
        }
        let leads = |from: &ItemPath, to: &ItemPath| {
            let (mut seen, mut pending) = (BTreeSet::new(), vec![from]);
            while let Some(module) = pending.pop() {
                let next = edges
                    .keys()
                    .filter(|(user, _)| user == module)
                    .map(|(_, used)| used);
                pending.extend(next.filter(|used| seen.insert(*used)));
            }
            seen.contains(to)
        };
        edges
            .iter()
            .filter(|((user, used), _)| leads(used, user))
            .map(|(_, cause)| cause.clone())
            .collect()
    }
}

fn root() -> PathBuf {
    env!("CARGO_MANIFEST_DIR").into()
}

#[test]
fn no_modules_import_each_other() {
    let members = [root(), root().join("lib")]
        .into_iter()
        .flat_map(|folder| fs::read_dir(folder).unwrap())
        .map(|entry| entry.unwrap().path());
    let mut circles = Vec::new();
    for folder in members
        .chain([root()])
        .filter(|folder| folder.join("Cargo.toml").exists())
    {
        let found = Crate::read(&folder.join("src")).circular_imports();
        circles.extend(
            found
                .iter()
                .map(|cause| format!("{}: {cause}", folder.display())),
        );
    }
    assert!(
        circles.is_empty(),
        "these imports form circles:\n{}",
        circles.join("\n")
    );
}

#[test]
fn a_circle_is_found_through_children_and_re_exports() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("a")).unwrap();
    for (file, text) in [
        ("lib.rs", "pub use b::B;"),
        ("a/mod.rs", "pub struct A;"),
        ("a/inner.rs", "use super::A; use crate::B;"),
        ("b.rs", "fn f(_: crate::a::A) {}"),
        ("c.rs", "use crate::{a, b};"),
    ] {
        fs::write(folder.path().join(file), text).unwrap();
    }
    assert_eq!(
        Crate::read(folder.path()).circular_imports(),
        ["a::inner uses crate::B", "b uses crate::a::A"]
    );
}

/// `lib/evaluate/clippy.toml` names single items. This covers the rest of those modules.
#[test]
fn evaluation_names_no_module_that_reaches_the_system() {
    for (module, mentions) in Crate::read(&root().join("lib/evaluate/src")).0 {
        for path in mentions.paths {
            let is_impure = matches!(&path[..], [std, part, ..] if std == "std" && ["env", "fs", "io", "net", "process", "thread", "time"].contains(&part.as_str()));
            assert!(!is_impure, "{module:?} uses {path:?}");
        }
    }
}
