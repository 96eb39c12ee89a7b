//! What an agent is told before it starts: what is refused, and what to do instead.

use ai_sandbox_denylist::policy::{DEFAULT_PROTECTED, Mode, Policy};
use ai_sandbox_denylist::{Action, Class, rules};

use super::one_line;

const HEADING: &str = "# ai-sandbox\n\n";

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
    // The one rule of the policy class means nothing without its list, which follows.
    for rule in rules().filter(|rule| {
        policy.action(rule) == refusal && rule.class != Class::Policy && !rule.is_wire_only()
    }) {
        let example = rule
            .matches
            .first()
            .map(|example| example.command)
            .unwrap_or_default();
        text += &format!(
            "- {} (`{example}`). Instead: {}.\n",
            rule.harm, rule.instead
        );
    }
    let protected = DEFAULT_PROTECTED.into_iter().chain(
        policy
            .protected_branches
            .iter()
            .map(|pattern| pattern.as_str()),
    );
    text += &format!(
        "\nProtected branches: {}, and the remote's default branch.\n",
        list(protected)
    );
    if !policy.protected_tags.is_empty() {
        text += &format!(
            "Protected tags: {}.\n",
            list(policy.protected_tags.iter().map(|pattern| pattern.as_str()))
        );
    }
    for exception in &policy.exceptions {
        let limits: Vec<_> = exception
            .patterns()
            .map(|(key, pattern)| format!("{key} {}", code(pattern)))
            .collect();
        let until = exception
            .until
            .map(|day| format!(", until {day}"))
            .unwrap_or_default();
        text += &format!(
            "As an exception, {} does not apply to {}{until}.\n",
            code(&exception.rule),
            limits.join(" with ")
        );
    }
    if policy.mode == Mode::Enforce {
        text += "If a refusal names an `ai-sandbox approve` command, pass it on to the user. Once they have run it, try again.\n";
    }
    if let Some(repositories) = &policy.repositories {
        let listed = list(repositories.iter().map(|pattern| pattern.as_str()));
        text += &format!(
            "Pushes and gh writes may go only to: {}.\n",
            if listed.is_empty() {
                "nowhere"
            } else {
                &listed
            }
        );
    }
    if rules().any(|rule| policy.action(rule) == Action::Save && !rule.is_wire_only()) {
        text += "Discarding a named file, stash or branch saves it first; see `ai-sandbox saved list`.\n";
    }
    for rule in policy
        .own_rules
        .iter()
        .filter(|rule| policy.own_action(rule) == refusal)
    {
        let limit = rule
            .args
            .as_ref()
            .map(|args| format!(" with an argument that matches {}", code(&args.value)))
            .unwrap_or_default();
        let advice = [Some(&rule.reason), rule.instead.as_ref()]
            .into_iter()
            .flatten()
            .map(|text| prose(text))
            .collect::<Vec<_>>()
            .join(" ");
        text += &format!(
            "Do not run {}{limit}: {advice}\n",
            code(&rule.command.value.join(" "))
        );
    }
    text + "`ai-sandbox check -- COMMAND` gives the verdict without running anything.\n"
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
