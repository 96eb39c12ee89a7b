//! What an agent is told before it starts: what is refused, and what to do instead.

use ai_sandbox_denylist::policy::{DEFAULT_PROTECTED, Exception, Mode, OwnRule, Policy};
use ai_sandbox_denylist::{Action, Class, rules};

use super::one_line;

const HEADING: &str = "# ai-sandbox\n\n";
const SANDBOX: &str = "\nIf the variable `AI_SANDBOX_NETWORK` is set, this is also a sandbox. It has the project and read-only tools, but no sudo, \
    ssh, signing keys or other files of the user's. Only allowed hosts answer. A folder that is a mount, as `node_modules` may be, can be emptied but not removed. \
    A file with secrets, such as `.env`, is a mount of a copy without them. Write to it in place: `sed -i`, `rm` and a `git checkout` that would replace it \
    fail with \"Device or resource busy\". Your version is kept beside the user's. To get what you lack, ask the user to run one of these outside:\n\n\
    - `ai-sandbox network allow HOST` for a host.\n\
    - `ai-sandbox network host-port PORT` for a service on their machine, such as a database.\n\
    - `ai-sandbox network publish PORT` for them to see a server of yours.\n\
    - `ai-sandbox run` again, with `-e NAME` for a variable or `-v SOURCE:TARGET` for a folder.\n";

pub(super) fn instructions(policy: &Policy) -> String {
    let refusal = policy.refusal();
    let mut text = HEADING.to_owned();
    text += match policy.mode {
        Mode::Enforce => {
            "git, gh, npm, pnpm, yarn, bun, cargo and uv run behind a gate here. A refusal starts with `ai-sandbox: blocked:` and exits 126. \
             It is the sandbox's policy, not a fault. Do not work around it by another spelling, tool or API: tell the user.\n\n\
             It refuses a command that would:\n\n"
        }
        Mode::Warn => {
            "git, gh, npm, pnpm, yarn, bun, cargo and uv run behind a gate here. For now it only warns, with `ai-sandbox: warning:`. \
             Unless the user asks for it, avoid a command that would:\n\n"
        }
    };
    for rule in rules() {
        // The one rule of the policy class means nothing without its list, which follows.
        if policy.action(rule) == refusal && rule.class != Class::Policy && !rule.is_wire_only() {
            let example = rule.matches.first().map_or("", |example| example.command);
            let (harm, instead) = (rule.harm, rule.instead);
            text += &format!("- {harm} (`{example}`). Instead: {instead}.\n");
        }
    }
    let branches = policy.protected_branches.iter().map(|glob| glob.as_str());
    let branches = list(DEFAULT_PROTECTED.into_iter().chain(branches));
    text += &format!("\nProtected branches: {branches}, and the remote's default branch.\n");
    if !policy.protected_tags.is_empty() {
        let tags = list(policy.protected_tags.iter().map(|glob| glob.as_str()));
        text += &format!("Protected tags: {tags}.\n");
    }
    text.extend(policy.exceptions.iter().map(exception));
    if policy.mode == Mode::Enforce {
        text += "If a refusal names an `ai-sandbox approve` command, pass it on to the user. Once they have run it, try again.\n";
    }
    if let Some(repositories) = &policy.repositories {
        let listed = match &repositories[..] {
            [] => "nowhere".to_owned(),
            globs => list(globs.iter().map(|glob| glob.as_str())),
        };
        text += &format!("Pushes and gh writes may go only to: {listed}.\n");
    }
    if rules().any(|rule| policy.action(rule) == Action::Save && !rule.is_wire_only()) {
        text += "Discarding a named file, stash or branch saves it first; see `ai-sandbox saved list`.\n";
    }
    for rule in &policy.own_rules {
        if policy.own_action(rule) == refusal {
            text += &own_rule(rule);
        }
    }
    text + "`ai-sandbox check -- COMMAND` gives the verdict without running anything.\n" + SANDBOX
}

fn exception(exception: &Exception) -> String {
    let limit = |(key, pattern)| format!("{key} {}", code(pattern));
    let mut limits = Vec::from_iter(exception.patterns().map(limit)).join(" with ");
    let rule = code(&exception.rule);
    if let Some(day) = exception.until {
        limits += &format!(", until {day}");
    }
    format!("As an exception, {rule} does not apply to {limits}.\n")
}

fn own_rule(rule: &OwnRule) -> String {
    let mut text = format!("Do not run {}", code(&rule.command.value.join(" ")));
    if let Some(args) = &rule.args {
        text += &format!(" with an argument that matches {}", code(&args.value));
    }
    text += &format!(": {}", prose(&rule.reason));
    if let Some(instead) = &rule.instead {
        text += &format!(" {}", prose(instead));
    }
    text + "\n"
}

fn list<'a>(items: impl Iterator<Item = &'a str>) -> String {
    items.map(code).collect::<Vec<_>>().join(", ")
}

/// A Markdown code span that no backtick in `text` can end.
fn code(text: &str) -> String {
    let text = one_line(text);
    match text.split(|c| c != '`').map(str::len).max().unwrap_or(0) {
        0 => format!("`{text}`"),
        longest => format!("{0} {text} {0}", "`".repeat(longest + 1)),
    }
}

/// Escapes an operator's text for Markdown. To Claude Code `@path` imports a file, and `<!--` hides what follows.
fn prose(text: &str) -> String {
    one_line(text)
        .replace('\\', r"\\")
        .replace('@', r"\@")
        .replace('<', r"\<")
        .replace('`', r"\`")
}
