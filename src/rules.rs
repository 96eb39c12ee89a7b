//! `ai-sandbox rules`

use ai_sandbox_decisions::{describe_exception, today};
use ai_sandbox_denylist::policy::{OwnRule, Policy};
use ai_sandbox_denylist::{Action, Class, Example, Rule, nearest, rules};
use ai_sandbox_support::message::{line, word};
use serde::Serialize;

use crate::cli::{Outcome, PolicyArg, print, print_json};

#[derive(clap::Args)]
pub struct Args {
    /// A rule to explain, such as git.push.force, or a class to list, such as work-loss
    id: Option<String>,
    /// Print JSON: a list, or one object if ID is a rule
    #[arg(long)]
    json: bool,
    /// Print the rule reference as Markdown
    #[arg(long, conflicts_with_all = ["id", "json"])]
    markdown: bool,
    #[command(flatten)]
    policy: PolicyArg,
}

/// A built-in rule or one of the policy's own, as this command shows it.
#[derive(Serialize)]
struct Entry {
    id: String,
    class: Class,
    action: Action,
    reason: String,
    instead: String,
    matches: Vec<String>,
    allows: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    exceptions: Vec<String>,
    /// The file that gives it its action, unless that is the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    set_by: Option<String>,
    /// Completes "a match would ...".
    #[serde(skip)]
    summary: String,
}

#[derive(Debug, thiserror::Error)]
enum UnknownRule {
    #[error("there is no rule or class {id}; the nearest is {nearest}")]
    Misspelled { id: String, nearest: String },
    #[error("there is no rule or class {0}; `ai-sandbox rules` lists them")]
    Other(String),
}

pub fn run(args: Args) -> Outcome {
    let policy = args.policy.load()?;
    if args.markdown {
        print(ai_sandbox_codegen::reference().trim_end())?;
        return Ok(0);
    }
    let mut entries: Vec<_> = rules().map(|rule| Entry::built_in(rule, &policy)).collect();
    for rule in &policy.own_rules {
        entries.push(Entry::own(rule, &policy));
    }
    match args.id.as_deref() {
        None => {}
        Some(name) if Class::ALL.map(Class::name).contains(&name) => {
            entries.retain(|entry| entry.class.name() == name);
        }
        Some(id) => {
            match look_up(id, &entries)? {
                entry if args.json => print_json(entry)?,
                entry => print(entry.explain())?,
            }
            return Ok(0);
        }
    }
    if args.json {
        print_json(&entries)?;
    } else {
        print(table(entries))?;
    }
    Ok(0)
}

fn look_up<'a>(id: &str, entries: &'a [Entry]) -> Result<&'a Entry, UnknownRule> {
    entries.iter().find(|entry| entry.id == id).ok_or_else(|| {
        let ids = entries.iter().map(|entry| entry.id.as_str());
        match nearest(id, ids.chain(Class::ALL.map(Class::name))) {
            Some(nearest) => UnknownRule::Misspelled {
                id: word(id),
                nearest: nearest.to_owned(),
            },
            None => UnknownRule::Other(word(id)),
        }
    })
}

fn table(mut entries: Vec<Entry>) -> String {
    entries.sort_by_key(|entry| entry.class);
    let row = |id, class, action, harm| format!("{id:<23} {class:<17} {action:<7} {harm}");
    let mut lines = vec![row("RULE", "CLASS", "ACTION", "A MATCH WOULD")];
    for entry in &entries {
        let (class, action) = (entry.class.name(), entry.action.name());
        lines.push(row(&entry.id, class, action, &entry.summary));
        for exception in &entry.exceptions {
            lines.push(format!("    except for {exception}"));
        }
    }
    lines.join("\n")
}

fn shown(action: Action, asks: bool) -> Action {
    if asks && action == Action::Block {
        Action::Ask
    } else {
        action
    }
}

fn exceptions(policy: &Policy, id: &str, class: Class) -> Vec<String> {
    let mut lines = Vec::new();
    for exception in policy.exceptions_to(id, class, &[]) {
        let is_current = exception.holds_on(today());
        let mark = if is_current { "" } else { "expired: " };
        lines.push(format!("{mark}{}", describe_exception(exception)));
    }
    lines
}

impl Entry {
    fn built_in(rule: &Rule, policy: &Policy) -> Self {
        let lines = |examples: &[Example]| examples.iter().map(Example::to_string).collect();
        Self {
            id: rule.id.to_owned(),
            class: rule.class,
            action: shown(policy.action(rule), policy.asks(rule.id, rule.class)),
            exceptions: exceptions(policy, rule.id, rule.class),
            reason: format!("It would {}.", rule.harm),
            instead: rule.instead.to_owned(),
            matches: lines(rule.matches),
            allows: lines(rule.allows),
            set_by: policy.set_by(rule.id, rule.class).map(word),
            summary: rule.harm.to_owned(),
        }
    }

    fn own(rule: &OwnRule, policy: &Policy) -> Self {
        let command = Vec::from_iter(rule.command.value.iter().map(word)).join(" ");
        let limit = |joint| match &rule.args {
            Some(args) => format!("{joint}with an argument that matches {}", line(&args.value)),
            None => String::new(),
        };
        let asks = policy.asks(&rule.id, Class::Policy);
        Self {
            id: rule.id.clone(),
            class: Class::Policy,
            action: shown(policy.own_action(rule), asks),
            exceptions: exceptions(policy, &rule.id, Class::Policy),
            reason: line(&rule.reason),
            instead: line(rule.advice()),
            matches: vec![format!("{command}{}", limit("    # "))],
            allows: Vec::new(),
            set_by: policy.set_by(&rule.id, Class::Policy).map(word),
            summary: format!("run {command}{}", limit(" ")),
        }
    }

    fn explain(&self) -> String {
        let mut text = format!("{} ({}): {}\n", self.id, self.class, self.action);
        let instead = self.instead.trim_end_matches('.');
        text += &format!("{}\nInstead: {instead}.", self.reason);
        text.extend(self.set_by.iter().map(|file| format!("\nSet by: {file}")));
        for (heading, examples) in [
            ("Exceptions", &self.exceptions),
            ("Matches", &self.matches),
            ("Does not match", &self.allows),
        ] {
            if !examples.is_empty() {
                text += &format!("\n\n{heading}:\n  {}", examples.join("\n  "));
            }
        }
        text
    }
}
