//! The agents' configs refuse only what the shim would, and keep an operator's text as text.

use std::path::Path;

use ai_sandbox_codegen::agents::{Configs, Prefix};
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::{Action, Agent, Program, rules};
use ai_sandbox_evaluate::grammars;
use ai_sandbox_shims::{Call, Purpose, judge};
use ai_sandbox_verify::{Label, cases};
use serde_json::Value;

use crate::common::{Shell, repository};

/// The stated over-block: help, a dry run, or a flag that cancels the harm.
const OVER_BLOCK: &[&str] = &[
    "--help",
    "-h",
    "--dry-run",
    "-n",
    "-qn",
    "--disable-auto",
    "--no-store",
    "--no-delete",
    "--no-force",
    "--approve=false",
];

fn policy(text: &str) -> Policy {
    Policy::parse(Path::new("test"), text).expect("a policy")
}

fn prefixes(policy: &Policy) -> Vec<Prefix> {
    Configs::new(policy, grammars).prefixes
}

/// The simple commands in shell text, as an agent that splits it would see them.
fn commands(text: &str) -> Vec<Vec<String>> {
    let parts = text.split(['\n', ';', '|', '&', '(', ')']);
    parts
        .map(|part| {
            shlex::split(part).unwrap_or_else(|| part.split_whitespace().map(Into::into).collect())
        })
        .collect()
}

#[test]
fn no_pattern_matches_an_allowed_example_or_an_everyday_case() {
    let examples = rules()
        .flat_map(|rule| rule.allows)
        .map(|example| (example.scene.policy, example.command.to_owned()));
    let everyday = cases()
        .unwrap()
        .into_iter()
        .filter(|case| case.label == Label::Everyday)
        .map(|case| ("", case.run));
    let (standard, mut over_blocked) = (prefixes(&Policy::default()), 0);
    for (text, shell) in examples.chain(everyday) {
        let special = (!text.is_empty()).then(|| prefixes(&policy(text)));
        for words in commands(&shell) {
            if let Some(prefix) = special
                .as_ref()
                .unwrap_or(&standard)
                .iter()
                .find(|prefix| words.starts_with(&prefix.words))
            {
                assert!(
                    words.iter().any(|word| OVER_BLOCK.contains(&word.as_str())),
                    "{:?} matches `{shell}`",
                    prefix.words
                );
                over_blocked += 1;
            }
        }
    }
    assert!(over_blocked > 0, "the comparison finds nothing at all");
}

#[test]
fn the_shim_refuses_each_pattern_and_its_continuations() {
    for policy in [Policy::default(), policy(r#"profile = "strict""#)] {
        for prefix in prefixes(&policy) {
            for more in [&[][..], &["one", "two"]] {
                let words = prefix
                    .words
                    .iter()
                    .map(String::as_str)
                    .chain(more.iter().copied());
                let argv: Vec<std::ffi::OsString> = words.map(Into::into).collect();
                let program = Program::named(&argv[0]).unwrap();
                let call = Call {
                    program,
                    argv0: &argv[0],
                    args: &argv[1..],
                    shim: None,
                    gate: None,
                    purpose: Purpose::Explain,
                };
                assert_eq!(
                    judge(call, &policy).unwrap().action(),
                    Action::Block,
                    "{argv:?}"
                );
            }
        }
    }
}

#[test]
fn patterns_follow_the_policy() {
    let has = |text: &str, words: &str| {
        prefixes(&policy(text))
            .iter()
            .any(|prefix| prefix.words.join(" ") == words)
    };
    assert!(
        [
            "git push --force",
            "git push -f",
            "gh pr merge",
            "npm publish"
        ]
        .iter()
        .all(|words| has("", words))
    );
    assert!(!has("", "git reset --hard") && !has("", "git push"));
    assert!(has("profile = 'strict'", "git push") && has("profile = 'strict'", "gh pr comment"));
    assert!(
        !has("rules.merge = 'warn'", "gh pr merge") && !has("scratch = '/tmp/**'", "git push -f")
    );
    assert_eq!(prefixes(&policy("mode = 'warn'")), []);
    assert!(
        !Configs::new(&policy("mode = 'warn'"), grammars)
            .codex()
            .contains("prefix_rules")
    );
}

#[test]
fn an_operators_text_stays_text() {
    let policy = policy(
        r#"deny = [
          { id = "a", command = "npm run seed", reason = "\"quoted\" \\ '''\n[rules]\n\u001b é @/etc/passwd <!--" },
          { id = "b", command = "npm run 'a*) {env:X}'", reason = "odd" },
        ]"#,
    );
    let configs = Configs::new(&policy, grammars);
    let codex: toml::Table = configs.codex().parse().unwrap();
    let last = codex["rules"]["prefix_rules"]
        .as_array()
        .unwrap()
        .last()
        .unwrap();
    assert_eq!(
        last["justification"].as_str(),
        Some(r#"The sandbox refuses this [a]: "quoted" \ ''' [rules] é @/etc/passwd <!--"#)
    );
    assert_eq!(
        codex["additional_developer_instructions"].as_str(),
        Some(&*configs.instructions())
    );
    assert!(
        configs
            .instructions()
            .contains(r"[rules] é \@/etc/passwd \<!--")
    );
    let claude: Value = serde_json::from_str(&configs.claude()).unwrap();
    assert_eq!(
        claude["permissions"]["deny"]
            .as_array()
            .unwrap()
            .last()
            .unwrap(),
        "Bash(npm run seed *)"
    );
    assert!(!configs.opencode().contains("{env:") && !configs.opencode().contains("allow"));
}

#[test]
fn the_output_is_the_same_each_time() {
    let sandbox = repository();
    for target in ["claude", "codex", "codex-rules", "opencode", "instructions"] {
        let print = || {
            sandbox
                .bare(&format!(r#""$AI_SANDBOX" config {target}"#))
                .succeeded()
        };
        assert!(print() == print() && print().contains("merge"), "{target}");
    }
}

#[test]
fn the_image_files_name_every_agent() {
    for file in [
        "image/agent.Containerfile",
        "image/feature/install.sh",
        "image/feature/devcontainer-feature.json",
    ] {
        let text = std::fs::read_to_string(file).unwrap();
        for agent in Agent::ALL {
            assert!(text.contains(agent.name()), "{file} lacks {agent:?}");
        }
    }
}
