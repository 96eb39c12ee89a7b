//! Renders `docs/rules.md`.

use ai_sandbox_denylist::{Action, Class, Example, Rule, rules};

const HEAD: &str = "# Rules

<!-- Generated from denylist/ by `ai-sandbox rules --markdown`. Do not edit. -->

Each rule has an id and a class, and the [policy](policy.md) can change the action for either.
Help is always allowed. Every example below is run as a test.
";

pub fn reference() -> String {
    let mut page = HEAD.to_owned();
    for class in Class::ALL {
        let in_class = rules().filter(|rule| rule.class == class);
        let sections: String = in_class.map(section).collect();
        if !sections.is_empty() {
            page += &format!("\n## {class}\n{sections}");
        }
    }
    page
}

fn section(rule: &Rule) -> String {
    let (id, harm, instead) = (rule.id, rule.harm, rule.instead);
    let does = match rule.action {
        Action::Block | Action::Ask => "Refuses",
        Action::Save => "Saves the work, then runs",
        Action::Warn => "Warns of",
        Action::Allow => "Under the strict profile, refuses",
    };
    if rule.is_wire_only() {
        return format!(
            "\n### `{id}`\n\n{does} a request that would {harm}. Instead: {instead}. \
             Only [the gateway](gateway.md) applies this rule.\n"
        );
    }
    let (matches, allows) = (examples(rule.matches), examples(rule.allows));
    format!(
        "\n### `{id}`\n\n{does} a command that would {harm}. Instead: {instead}.\n\n\
         ```sh\n# matches\n{matches}# does not match\n{allows}```\n"
    )
}

fn examples(examples: &[Example]) -> String {
    let line = |example| format!("{example}\n");
    examples.iter().map(line).collect()
}
