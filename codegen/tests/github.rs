//! The gh rules are complete for the grammar, and name only what GitHub has.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use ai_sandbox_codegen::Grammars;
use ai_sandbox_denylist::endpoint::{Call, Check, Endpoint, STORES_NOTHING, path_fits};
use ai_sandbox_denylist::gh_commands::{ALLOWED_WRITES, READS, names};
use ai_sandbox_denylist::probe::{GhProbe, Probe};
use ai_sandbox_denylist::{Class, Tool, rules};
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
        .flat_map(|trigger| trigger.commands)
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

fn endpoints() -> impl Iterator<Item = &'static Endpoint> {
    rules()
        .flat_map(|rule| rule.triggers)
        .flat_map(|trigger| match trigger.probe {
            Some(Probe::Gh(GhProbe::Calls(endpoints))) => endpoints,
            _ => &[],
        })
}

/// A file of GitHub's published description, from its own npm packages.
fn published(file: &str) -> Value {
    let tools =
        std::env::var_os("AI_SANDBOX_TEST_TOOLS").unwrap_or("/var/tmp/ai-sandbox-tools".into());
    let path = PathBuf::from(tools)
        .join("github-api/lib/node_modules/@octokit")
        .join(file);
    serde_json::from_slice(&fs::read(path).expect("run .ci/install-tools")).expect("JSON")
}

#[test]
#[ignore = "needs .ci/install-tools"]
fn every_route_is_in_the_rest_description() {
    let description = published("openapi/generated/api.github.com.json");
    let mut routes = Vec::new();
    for (path, operations) in description["paths"].as_object().unwrap() {
        // A ref is one parameter there, and several segments on the wire.
        for path in [
            path.replace("{ref}", "heads/topic"),
            path.replace("{ref}", "tags/v1"),
        ] {
            let methods = operations
                .as_object()
                .unwrap()
                .keys()
                .filter(|method| *method != "get");
            routes.extend(methods.map(|method| {
                (
                    method.to_uppercase(),
                    path[1..].split('/').map(str::to_owned).collect::<Vec<_>>(),
                )
            }));
        }
    }
    let rest = endpoints().filter_map(|endpoint| match endpoint.call {
        Call::Rest { methods, path } => Some((methods, path)),
        Call::Mutations(_) => None,
    });
    for (methods, pattern) in rest.chain(STORES_NOTHING.iter().map(|path| (&[][..], *path))) {
        let fits = |(method, path): &(String, Vec<String>)| {
            (methods.is_empty() || methods.contains(&method.as_str())) && path_fits(pattern, path)
        };
        assert!(
            routes.iter().any(fits),
            "GitHub has no {methods:?} {pattern}"
        );
    }
}

#[test]
#[ignore = "needs .ci/install-tools"]
fn every_mutation_and_input_field_is_in_the_schema() {
    let schema = published("graphql-schema/schema.json");
    let types = schema.get("data").unwrap_or(&schema)["__schema"]["types"]
        .as_array()
        .unwrap();
    let named =
        |list: &'_ [Value], name: &str| list.iter().find(|item| item["name"] == name).cloned();
    let type_of = |field: &Value| {
        let wrapped = std::iter::successors(Some(&field["type"]), |outer| {
            Some(&outer["ofType"]).filter(|inner| !inner.is_null())
        });
        named(types, wrapped.last().unwrap()["name"].as_str().unwrap()).unwrap()
    };
    let mutations = named(types, "Mutation").unwrap();
    for endpoint in endpoints() {
        let Call::Mutations(names) = endpoint.call else {
            continue;
        };
        for name in names {
            let mutation = named(mutations["fields"].as_array().unwrap(), name)
                .unwrap_or_else(|| panic!("GitHub has no {name}"));
            let (Check::Equals(path, _)
            | Check::Set(path)
            | Check::NullId(path)
            | Check::Protected(path)
            | Check::ProtectedOrAbsent(path)) = endpoint.check
            else {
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
