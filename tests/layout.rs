//! The source's own structure: imports point one way, and the engine does no input or output.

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
    let members = fs::read_dir(root())
        .unwrap()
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

/// `engine/clippy.toml` names single items. This covers the rest of those modules.
#[test]
fn the_engine_names_no_module_that_reaches_the_system() {
    for (module, mentions) in Crate::read(&root().join("engine/src")).0 {
        for path in mentions.paths {
            let is_impure = matches!(&path[..], [std, part, ..] if std == "std" && ["env", "fs", "io", "net", "process", "thread", "time"].contains(&part.as_str()));
            assert!(!is_impure, "{module:?} uses {path:?}");
        }
    }
}

/// The names in a mangled symbol, such as `_ZN4core3fmt5write17h*`.
fn segments(mut symbol: &str) -> Vec<&str> {
    let mut names = Vec::new();
    while let Some((digits, rest)) = symbol
        .find(|c: char| !c.is_ascii_digit())
        .map(|end| symbol.split_at(end))
        && let Some((name, rest)) = digits
            .parse()
            .ok()
            .and_then(|length| rest.split_at_checked(length))
    {
        names.push(name);
        symbol = rest;
    }
    names
}

/// A function that has moved or been renamed drops out of the start-up order, and costs each shim a page fault.
#[test]
fn the_start_up_order_names_only_items_that_exist() {
    let symbols = include_str!("../src/startup.ld")
        .lines()
        .filter_map(|line| Some(segments(line.split_once("._ZN")?.1)));
    let mut checked = 0;
    for symbol in symbols {
        let Some((name, items)) = symbol
            .split_first()
            .and_then(|(first, items)| Some((first.strip_prefix("ai_sandbox_")?, items)))
        else {
            continue;
        };
        let (mut folder, mut file) = (
            Path::new(name).join("src"),
            Path::new(name).join("src/lib.rs"),
        );
        // A name with `$` is the compiler's, and the generated tables are in no file.
        for item in items
            .iter()
            .take_while(|item| !item.contains('$') && **item != "tables")
        {
            let module = [
                folder.join(format!("{item}.rs")),
                folder.join(item).join("mod.rs"),
            ]
            .into_iter()
            .find(|file| file.exists());
            let is_named = || {
                fs::read_to_string(&file).is_ok_and(|text| {
                    text.split(|c: char| !c.is_alphanumeric() && c != '_')
                        .any(|word| word == *item)
                })
            };
            assert!(
                module.is_some() || is_named(),
                "src/startup.ld is stale, since {symbol:?} is gone: run scripts/order-startup"
            );
            (folder, file) = module.map_or((folder.clone(), file.clone()), |module| {
                (folder.join(item), module)
            });
        }
        checked += 1;
    }
    assert!(
        checked > 20,
        "src/startup.ld has lost its symbols: run scripts/order-startup"
    );
}
