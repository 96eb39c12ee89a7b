//! The gh rules are complete for gh's grammar and for GitHub's API, and name only what GitHub has.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ai_sandbox_codegen::Grammars;
use ai_sandbox_denylist::endpoint::{ApiPattern, ApiWrite, Check, Endpoint, path_fits};
use ai_sandbox_denylist::gh_commands::{ALLOWED_WRITES, READS, names};
use ai_sandbox_denylist::harmless_writes::{HARMLESS_WRITES, STORES_NOTHING};
use ai_sandbox_denylist::{Class, Rule, Tool, rules};
use serde_json::Value;

#[test]
fn every_gh_command_is_classified() {
    let grammars = Grammars::load().unwrap();
    let known: BTreeSet<_> = grammars
        .of(Tool::Gh)
        .flat_map(|grammar| grammar.commands)
        .map(|command| command.name)
        .collect();
    let (reads, writes): (BTreeSet<_>, BTreeSet<_>) =
        (names(READS).collect(), names(ALLOWED_WRITES).collect());
    assert_eq!(reads.intersection(&writes).next(), None);
    for listed in reads.union(&writes) {
        assert!(
            known.contains(listed.as_str()),
            "gh has no command `{listed}`"
        );
    }
    // The rules about every write classify nothing.
    let ruled: BTreeSet<_> = rules()
        .filter(|rule| !matches!(rule.class, Class::RemoteWrite | Class::Policy))
        .flat_map(|rule| rule.triggers)
        .flat_map(|trigger| trigger.commands())
        // It is judged by the request that it sends.
        .chain(&["gh api"])
        .collect();
    for name in &known {
        let is_group = grammars
            .of(Tool::Gh)
            .any(|grammar| grammar.subcommands(name).next().is_some());
        let is_classified = reads.contains(*name)
            || writes.contains(*name)
            || ruled.contains(&format!("gh {name}").as_str());
        assert!(
            is_group || is_classified,
            "`gh {name}` is not a read, an allowed write, or in a rule"
        );
    }
}

fn refused() -> impl Iterator<Item = &'static Endpoint> {
    rules().flat_map(Rule::endpoints)
}

/// Whether a rule refuses this write in a shim, whatever its input.
fn is_refused(write: ApiWrite) -> bool {
    refused().any(|endpoint| {
        matches!(
            endpoint.check,
            Check::Always | Check::Unlisted | Check::MayResolveUnder(..)
        ) && endpoint.covers(write)
    })
}

/// A part of GitHub's published descriptions, from its own npm packages.
fn published(path: &str) -> PathBuf {
    crate::tools_folder()
        .join("github-api/lib/node_modules/@octokit")
        .join(path)
}

fn json(file: &Path) -> Value {
    serde_json::from_slice(&fs::read(file).expect("run .ci/install-tools")).expect("JSON")
}

fn segments(path: &str) -> Vec<String> {
    path.trim_start_matches('/')
        .split('/')
        .map(str::to_owned)
        .collect()
}

/// The method and path of each write in any edition of GitHub.
static ROUTES: LazyLock<BTreeSet<(String, Vec<String>)>> = LazyLock::new(|| {
    let folder = fs::read_dir(published("openapi/generated")).expect("run .ci/install-tools");
    let mut files: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    // A `.deref` file has the same routes as its twin.
    files.retain(|file| {
        file.to_str()
            .unwrap()
            .strip_suffix(".json")
            .is_some_and(|stem| !stem.ends_with(".deref"))
    });
    assert!(files.len() >= 3, "api.github.com, ghec and ghes: {files:?}");
    let mut routes = BTreeSet::new();
    for file in files {
        for (path, operations) in json(&file)["paths"].as_object().unwrap() {
            let path = path.replace("{ghsa_id}", "GHSA-1");
            // The gate reads an organisation that is given by number like any other.
            let path = match path.strip_prefix("/organizations/") {
                Some(rest) => format!("/orgs/{rest}"),
                None => path,
            };
            // A ref is one parameter there, and several segments on the wire.
            for name in ["heads/topic", "tags/v1", "ai-sandbox/saved/1"] {
                let writes = ["post", "put", "patch", "delete"]
                    .into_iter()
                    .filter(|method| operations.get(method).is_some());
                routes.extend(writes.map(|method| {
                    (
                        method.to_uppercase(),
                        segments(&path.replace("{ref}", name)),
                    )
                }));
            }
        }
    }
    routes
});

fn rest_writes() -> impl Iterator<Item = ApiWrite<'static>> {
    ROUTES
        .iter()
        .map(|(method, path)| ApiWrite::Rest { method, path })
}

fn schema_types() -> Vec<Value> {
    let schema = json(&published("graphql-schema/schema.json"));
    schema.get("data").unwrap_or(&schema)["__schema"]["types"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
#[ignore = "needs .ci/install-tools"]
fn every_published_write_is_refused_or_listed_as_harmless() {
    let types = schema_types();
    let root = types.iter().find(|it| it["name"] == "Mutation").unwrap();
    let fields = root["fields"].as_array().unwrap().iter();
    let mutations: Vec<_> = fields
        .map(|field| ApiWrite::Mutation(field["name"].as_str().unwrap()))
        .collect();
    for (kind, writes) in [
        ("REST writes", rest_writes().collect()),
        ("mutations", mutations),
    ] {
        let (refused, allowed): (Vec<_>, Vec<_>) =
            writes.into_iter().partition(|write| is_refused(*write));
        println!(
            "{kind}: {} refused, {} harmless",
            refused.len(),
            allowed.len()
        );
        assert!(refused.len() > 100 && allowed.len() > 100, "too few {kind}");
        let unlisted: Vec<_> = allowed
            .iter()
            .filter(|write| !write.is_listed_as_harmless())
            .collect();
        assert!(
            unlisted.is_empty(),
            "neither refused nor listed as harmless: {unlisted:?}"
        );
        // Only the name of the ref tells moving a tag or saved work from a harmless write.
        let is_special = |write: &&ApiWrite| matches!(write, ApiWrite::Rest { path, .. } if ["tags/*", "ai-sandbox/**"].iter().any(|name| path_fits(&format!("repos/*/*/git/refs/{name}"), path)));
        let both: Vec<_> = refused
            .iter()
            .filter(|write| write.is_listed_as_harmless() && !is_special(write))
            .collect();
        assert!(
            both.is_empty(),
            "both refused and listed as harmless: {both:?}"
        );
    }
}

#[test]
fn a_new_write_is_never_listed_and_is_refused_where_it_could_administer() {
    for (parent, is_administration) in [
        ("orgs/o", true),
        ("orgs/o/teams/t", true),
        ("orgs/o/projectsV2/1", true),
        ("enterprises/e", true),
        ("teams/1", true),
        ("app", true),
        ("admin", true),
        ("user", true),
        ("repos/o/r", true),
        ("repos/o/r/actions", true),
        ("repos/o/r/issues/7", false),
        ("repos/o/r/pulls/7", false),
        ("notifications", false),
    ] {
        let path = &segments(&format!("{parent}/next-year"));
        for method in ["POST", "PUT", "PATCH", "DELETE"] {
            let write = ApiWrite::Rest { method, path };
            assert!(!write.is_listed_as_harmless(), "{write:?}");
            assert_eq!(is_refused(write), is_administration, "{write:?}");
        }
    }
    for (name, is_administration) in [
        ("paintEnterprise", true),
        ("paintRepositories", true),
        ("paintIssue", false),
    ] {
        let write = ApiWrite::Mutation(name);
        assert!(!write.is_listed_as_harmless(), "{write:?}");
        assert_eq!(is_refused(write), is_administration, "{write:?}");
    }
}

#[test]
#[ignore = "needs .ci/install-tools"]
fn every_route_is_in_a_rest_description() {
    // An area is there for the routes that no description has.
    let named = refused().filter(|endpoint| !matches!(endpoint.check, Check::Unlisted));
    let reads = STORES_NOTHING.iter().map(|path| ApiPattern::Rest {
        methods: &["POST"],
        path,
    });
    for call in named
        .chain(HARMLESS_WRITES)
        .map(|endpoint| endpoint.call)
        .chain(reads)
    {
        let is_rest = matches!(call, ApiPattern::Rest { path, .. } if path != "graphql");
        assert!(
            !is_rest || rest_writes().any(|write| call.fits(write)),
            "GitHub has no {call:?}"
        );
    }
}

#[test]
#[ignore = "needs .ci/install-tools"]
fn every_mutation_and_input_field_is_in_the_schema() {
    let types = &schema_types();
    let named =
        |list: &'_ [Value], name: &str| list.iter().find(|item| item["name"] == name).cloned();
    let type_of = |field: &Value| {
        let wrapped = std::iter::successors(Some(&field["type"]), |outer| {
            Some(&outer["ofType"]).filter(|inner| !inner.is_null())
        });
        named(types, wrapped.last().unwrap()["name"].as_str().unwrap()).unwrap()
    };
    let mutations = named(types, "Mutation").unwrap();
    for endpoint in refused().chain(HARMLESS_WRITES) {
        let ApiPattern::Mutations(names) = endpoint.call else {
            continue;
        };
        for name in names {
            let mutation = named(mutations["fields"].as_array().unwrap(), name)
                .unwrap_or_else(|| panic!("GitHub has no {name}"));
            let Some(path) = endpoint.check.field() else {
                continue;
            };
            let input = named(mutation["args"].as_array().unwrap(), "input");
            let field = path.split('.').fold(input, |above, key| {
                named(type_of(&above?)["inputFields"].as_array()?, key)
            });
            assert!(field.is_some(), "the input of {name} has no {path}");
        }
    }
}
