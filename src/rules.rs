//! `ai-sandbox rules`

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::{Action, Class, Example, Rule, find_rule, nearest, rules};
use ai_sandbox_shims::text::word;
use serde::Serialize;

use crate::cli::{Outcome, PolicyArg, print, print_json};

#[derive(clap::Args)]
pub struct Args {
    /// A rule to explain, such as git.push.force
    id: Option<String>,
    /// Print JSON: a list, or one object if ID is given
    #[arg(long)]
    json: bool,
    /// Print the rule reference as Markdown
    #[arg(long, conflicts_with_all = ["id", "json"])]
    markdown: bool,
    #[command(flatten)]
    policy: PolicyArg,
}

#[derive(Serialize)]
struct Entry {
    id: &'static str,
    class: Class,
    action: Action,
    reason: String,
    instead: &'static str,
    matches: Vec<String>,
    allows: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("there is no rule {id}; the nearest is {nearest}")]
struct UnknownRule {
    id: String,
    nearest: &'static str,
}

pub fn run(args: Args) -> Outcome {
    let policy = args.policy.load()?;
    let entry = |rule| Entry::of(rule, &policy);
    match args.id.as_deref().map(look_up).transpose()? {
        Some(rule) if args.json => print_json(&entry(rule))?,
        Some(rule) => print(entry(rule).explain())?,
        None if args.json => print_json(&rules().map(entry).collect::<Vec<_>>())?,
        None if args.markdown => print(ai_sandbox_codegen::reference().trim_end())?,
        None => print(table(&policy))?,
    }
    Ok(0)
}

fn look_up(id: &str) -> Result<&'static Rule, UnknownRule> {
    let nearest = || nearest(id, rules().map(|rule| rule.id)).unwrap_or_default();
    find_rule(id).ok_or_else(|| UnknownRule {
        id: word(id),
        nearest: nearest(),
    })
}

fn table(policy: &Policy) -> String {
    let mut sorted: Vec<_> = rules().collect();
    sorted.sort_by_key(|rule| rule.class);
    let row = |id, class, action, harm| format!("{id:<23} {class:<17} {action:<7} {harm}");
    let rows = sorted.iter().map(|rule| {
        row(
            rule.id,
            rule.class.name(),
            policy.action(rule).name(),
            rule.harm,
        )
    });
    [row("RULE", "CLASS", "ACTION", "A MATCH WOULD")]
        .into_iter()
        .chain(rows)
        .collect::<Vec<_>>()
        .join("\n")
}

impl Entry {
    fn of(rule: &Rule, policy: &Policy) -> Self {
        let lines = |examples: &[Example]| examples.iter().map(Example::to_string).collect();
        Self {
            id: rule.id,
            class: rule.class,
            action: policy.action(rule),
            reason: format!("It would {}.", rule.harm),
            instead: rule.instead,
            matches: lines(rule.matches),
            allows: lines(rule.allows),
        }
    }

    fn explain(&self) -> String {
        let Self {
            id,
            class,
            action,
            reason,
            instead,
            ..
        } = self;
        let (matches, allows) = (self.matches.join("\n  "), self.allows.join("\n  "));
        format!(
            "{id} ({class}): {action}\n{reason}\nInstead: {instead}.\n\nMatches:\n  {matches}\n\nDoes not match:\n  {allows}"
        )
    }
}
