//! The checked-in grammars are well formed, and are what the real tools give.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, process};

use ai_sandbox_denylist::grammar::{FILES, Grammar};

const GIT: [&str; 3] = ["git-2.39", "git-2.47", "git-2.56"];
const GH: [&str; 2] = ["gh-2.23", "gh-2.102"];
const NPM: [&str; 3] = ["npm-9", "npm-10", "npm-11"];

fn checked_in(name: &str) -> String {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../denylist/grammars");
    fs::read_to_string(directory.join(format!("{name}.toml"))).expect(name)
}

fn grammar(name: &str) -> Grammar {
    toml::from_str(&checked_in(name)).expect(name)
}

fn all_grammars() -> impl Iterator<Item = (&'static str, Grammar)> {
    FILES.iter().map(|(_, name, _)| (*name, grammar(name)))
}

#[test]
fn names_are_sorted_and_unique() {
    for (file, grammar) in all_grammars() {
        let (commands, settings) = (grammar.commands, grammar.settings);
        assert!(!commands.is_empty(), "{file}");
        assert!(commands.is_sorted_by(|a, b| a.name < b.name), "{file}");
        assert!(settings.is_sorted_by(|a, b| a.name < b.name), "{file}");
        let shorthands = grammar.shorthands;
        assert!(shorthands.is_sorted_by(|a, b| a.name < b.name), "{file}");
    }
}

#[test]
fn no_command_has_an_option_twice() {
    for (file, grammar) in all_grammars() {
        for command in grammar.commands {
            let mut seen = BTreeSet::new();
            for option in command.options {
                for spelling in [("-", option.short), ("--", option.long)] {
                    let is_new = spelling.1.is_empty() || seen.insert(spelling);
                    assert!(is_new, "{file}: {} repeats {option}", command.name);
                }
            }
        }
    }
}

/// One option of each kind that help text alone would get wrong or leave out.
#[test]
fn awkward_options_are_recorded() {
    let git: &[_] = &[
        ("branch", "--contains=?"),
        ("commit", "-n --[no-]no-verify"),
        ("commit", "-u --[no-]untracked-files[=]"),
        ("config", "-f --[no-]file="),
        ("merge", "-F --file="),
        ("reflog expire", "--[no-]single-worktree"),
        ("stash", "-a --[no-]all"),
        ("submodule update", "-f --force"),
    ];
    let gh: &[_] = &[
        ("auth login", "--help"),
        ("pr merge", "-h --help"),
        ("pr merge", "-R --repo="),
        ("repo delete", "--confirm"),
    ];
    for (files, cases) in [(&GIT[..], git), (&GH[..], gh)] {
        for file in files {
            let grammar = grammar(file);
            for (name, usage) in cases {
                let options = grammar.command(name).unwrap().options;
                let found = options.contains(&usage.parse().unwrap());
                assert!(found, "{file}: {name} lacks {usage}");
            }
        }
    }
}

/// The extractor takes a command that fails early for one without a table, which would hide its
/// options from the rules.
#[test]
fn destructive_git_commands_have_tables() {
    let guarded = "am,branch,checkout,checkout-index,clean,commit,config,config set,config unset,\
        credential-cache,credential-store,fetch,gc,history drop,http-push,maintenance run,merge,mv,\
        prune,pull,push,read-tree,rebase,reflog delete,reflog drop,reflog expire,refs delete,\
        refs migrate,refs update,repack,reset,restore,rm,send-pack,sparse-checkout clean,stash drop,\
        submodule--helper deinit,submodule--helper update,switch,symbolic-ref,update-ref,\
        worktree add,worktree remove";
    let grammars = GIT.map(grammar);
    for name in guarded.split(',') {
        let versions = Vec::from_iter(grammars.iter().filter_map(|git| git.command(name)));
        assert!(!versions.is_empty(), "no version has {name}");
        let has_tables = versions.iter().all(|command| !command.options.is_empty());
        assert!(has_tables, "{name} has no table in some version");
    }
}

fn assert_reproduced(tool: &str, names: &[&str]) {
    let tools = crate::tools_folder();
    for name in names {
        let output = process::Command::new("unshare")
            .args(["--net", env!("CARGO_BIN_EXE_extract-grammar"), tool])
            .arg(tools.join(name).join("bin").join(tool))
            .output()
            .expect("unshare runs");
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{name}: {errors}");
        assert!(
            output.stdout == checked_in(name).as_bytes(),
            "denylist/grammars/{name}.toml is not what `extract-grammar {tool}` prints"
        );
    }
}

#[test]
#[ignore = "needs root and the git versions from .ci/install-tools"]
fn slow_git_gives_the_checked_in_grammars() {
    assert_reproduced("git", &GIT);
}

#[test]
#[ignore = "needs root and the gh versions from .ci/install-tools"]
fn slow_gh_gives_the_checked_in_grammars() {
    assert_reproduced("gh", &GH);
}

#[test]
#[ignore = "needs root and the npm versions from .ci/install-tools"]
fn npm_gives_the_checked_in_grammars() {
    assert_reproduced("npm", &NPM);
}
