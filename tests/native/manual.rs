//! The manual's examples, in a small project. A script stands in for the agent, and each page starts afresh.

use std::fs;

use regex::Regex;

use crate::common::manual::{Block, blocks, pages};
use crate::project::Project;

/// It commits on a new branch, and is refused `main`.
const AGENT: &str = "git switch -qc fix-$(date +%N); echo fix >>src/app.js; git commit -qam Fix
    git push -q origin HEAD:main || echo refused";
const SET_UP: &str = r#"mkdir src tasks notes; echo 'export const a = 1' >src/app.js; echo Read >README.md
    echo One >tasks/1.md; echo Two >tasks/2.md; echo Mine >notes/today; echo notes >.gitignore
    git add .; git commit -qm Start
    git clone -q --bare . ~/forge/app.git; git remote add origin ~/forge/app.git; git fetch -q; git branch -qu origin/main"#;
/// The ids in the manual, and shell text that gives a real one of each kind.
const IDS: [(&str, &str); 4] = [
    (
        "3f9a1c07",
        "$(after_runs; ai-sandbox approve | grep -m1 'by a shim' | cut -c-8)",
    ),
    (
        "5d1c0a9b",
        r"$(ai-sandbox review --since 1d | sed -n 's/^Run \(\w*\) .*/\1/p' | head -n1)",
    ),
    (
        "7be2c41d90",
        "$(ai-sandbox checkpoint list | head -n1 | cut -d' ' -f1)",
    ),
    (
        "20261225-061502118-3fa91c",
        "$(ai-sandbox saved list | head -n1 | cut -d' ' -f1)",
    ),
];
const PRELUDE: &str = r#"after_runs() { while ai-sandbox run --list | grep -q running; do sleep 0.2; done; }
    trap 'test -z "$!" || kill $!' EXIT"#;

fn project() -> Project {
    let mut project = Project::new();
    project.hide_engines();
    project.host(SET_UP);
    project.write_script("~/agent/bin/claude", AGENT);
    project.put_on_path("agent/bin");
    let forge = project.home.join("forge");
    let mount = format!("volume = ['{0}:{0}']\n", forge.display());
    project.write("~/.config/ai-sandbox/sandbox.toml", &mount);
    for name in [
        "ANTHROPIC_API_KEY",
        "GH_ENTERPRISE_TOKEN",
        "GH_TOKEN",
        "SENTRY_TOKEN",
    ] {
        project.set(name, &format!("made-up-value-of-{name}"));
    }
    project
}

fn with_real_ids(text: &str) -> String {
    let mut text = text.to_owned();
    for (sample, real) in IDS {
        text = text.replace(sample, real);
    }
    format!("{PRELUDE}\n{text}")
}

/// The text without what differs from one run to the next.
fn generalised(text: &str) -> String {
    let changing = Regex::new(r"\b(\d{8}-\d{9}-\w{6}|[0-9a-f]{8,}|\d+s)\b").unwrap();
    changing.replace_all(text, "…").into_owned()
}

fn follow_transcript(project: &Project, block: &Block) {
    let mut transcript = String::new();
    for command in block
        .text
        .lines()
        .filter_map(|line| line.strip_prefix("$ "))
    {
        let ran = project.try_on_host(&with_real_ids(&format!("exec 2>&1; {command}")));
        transcript += &format!("$ {command}\n{}", ran.stdout);
    }
    let transcript = transcript.replace(project.home.to_str().unwrap(), "/home/me");
    assert!(
        generalised(&transcript) == generalised(&block.text),
        "it printed:\n{transcript}"
    );
}

/// The first block of the policy's page is the file that its commands name.
fn accept_settings(project: &Project, page: &str, block: &Block) {
    if page == "docs/policy.md" {
        project.write("policy.toml", &block.text);
        project.host("ai-sandbox check --policy policy.toml -- git status");
    } else {
        project.write("~/.config/ai-sandbox/sandbox.toml", &block.text);
        project.host("ai-sandbox run -- true");
    }
}

#[test]
#[ignore = "needs root, for a network of its own"]
fn each_example_works() {
    let mut count = 0;
    for page in pages().into_iter().filter(|page| page != "docs/rules.md") {
        let project = project();
        let authority = ai_sandbox_verify::Identity::new(&["git.example.com"])
            .unwrap()
            .authority;
        if page == "docs/gateway.md" {
            fs::write(project.folder.join("company.pem"), authority).unwrap();
        }
        for block in blocks(&page) {
            println!("{page}:\n{}", block.text);
            match block.kind.as_str() {
                "sh" => _ = project.host(&with_real_ids(&block.script())),
                "console" => follow_transcript(&project, &block),
                "toml" => accept_settings(&project, &page, &block),
                _ => continue,
            }
            count += 1;
        }
    }
    assert!(count > 30, "only {count} blocks were found");
}
