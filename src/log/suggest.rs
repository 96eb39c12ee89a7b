//! Turns logged refusals into the narrowest exceptions and hosts that would have let them through.
//!
//! The agent chose what is in the log, so none of its text may become TOML, a glob or an option by itself.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use ai_sandbox_decisions::log::Entry;
use ai_sandbox_decisions::rules::DENIED_HOST;
use ai_sandbox_decisions::targets::MAX_LISTED;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::{Action, Target, find_rule};
use ai_sandbox_gateway::access::Host;
use ai_sandbox_support::message::word;

/// The most suggestions that are kept. This bounds the memory that a log takes.
const MAX_SUGGESTIONS: usize = 10_000;

#[derive(Default)]
pub struct Suggestions {
    /// The keys of each `[[allow]]`, and how many refusals it answers.
    exceptions: BTreeMap<String, usize>,
    hosts: BTreeSet<String>,
    /// The rules with a refusal that no exception can answer.
    others: BTreeSet<String>,
}

impl Suggestions {
    pub fn add(&mut self, entry: &Entry) {
        let is_full =
            self.exceptions.len() + self.hosts.len() + self.others.len() >= MAX_SUGGESTIONS;
        if is_full || !(entry.is(Action::Block) || entry.is(Action::Warn)) {
            return;
        }
        if entry.rule == DENIED_HOST {
            let host = Host::parse(&entry.argv.concat()).filter(|host| !host.pattern.contains('*'));
            return self.hosts.extend(host.map(|host| host.to_string()));
        }
        let others = entry.also.iter().map(|also| (&also.rule, &also.targets));
        for (rule, targets) in [(&entry.rule, &entry.targets)].into_iter().chain(others) {
            let keys = targets.iter().map(|target| exception(rule, target));
            let keys: Option<BTreeSet<_>> = keys.collect();
            match keys {
                Some(keys) if (1..MAX_LISTED).contains(&targets.len()) => {
                    for keys in keys {
                        *self.exceptions.entry(keys).or_default() += 1;
                    }
                }
                _ => _ = self.others.insert(word(rule)),
            }
        }
    }
}

/// The keys of an `[[allow]]` for this target alone. `None` if a policy would not take them.
fn exception(rule: &str, target: &Target) -> Option<String> {
    let reference = target.reference.as_deref().map(|name| {
        name.strip_prefix("refs/heads/")
            .filter(|short| !short.starts_with("refs/"))
            .unwrap_or(name)
    });
    let path = match (&target.root, &target.path) {
        (Some(root), Some(path)) => Some(format!("{root}/{}", path.trim_end_matches('/'))),
        _ => None,
    };
    let parts = [
        ("repository", target.repository.as_deref()),
        ("ref", reference),
        ("path", path.as_deref()),
        ("package", target.package.as_deref()),
    ];
    let line = |key: &str, text: String| format!("{key} = {}\n", toml::Value::from(text));
    let patterns: String = parts
        .into_iter()
        .filter_map(|(key, text)| Some(line(key, literally(text?))))
        .collect();
    // One of the policy's own rules is not known here, so a built-in one stands in for it.
    let known = find_rule(rule).map_or("policy.repositories", |rule| rule.id);
    let table = format!("[[allow]]\n{}{patterns}", line("rule", known.to_owned()));
    Policy::parse("".as_ref(), &table).ok()?;
    Some(line("rule", rule.to_owned()) + &patterns)
}

/// A glob that matches only this text. In brackets, a policy takes any character as meant.
fn literally(text: &str) -> String {
    let literal = |c: char| match c {
        c if c.is_alphanumeric() || "/._-@ !".contains(c) => c.to_string(),
        c => format!("[{c}]"),
    };
    text.chars().map(literal).collect()
}

/// The suggestions are printed as a valid policy.
impl fmt::Display for Suggestions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.exceptions.is_empty() && self.hosts.is_empty() && self.others.is_empty() {
            return writeln!(f, "# The log has no refusals.");
        }
        writeln!(
            f,
            "# Review each of these before you use it. The agent chose what it tried."
        )?;
        for (keys, count) in &self.exceptions {
            let times = match count {
                1 => "once".to_owned(),
                _ => format!("{count} times"),
            };
            write!(
                f,
                "\n[[allow]]\n{keys}reason = \"Suggested from the log, where it was refused {times}.\"\n"
            )?;
        }
        if !self.hosts.is_empty() {
            writeln!(f, "\n# Options for `run`, for the hosts that were refused:")?;
            for host in &self.hosts {
                writeln!(f, "# --allow-host {host}")?;
            }
        }
        if !self.others.is_empty() {
            writeln!(f, "\n# No exception fits a refusal under these rules:")?;
            for rule in &self.others {
                writeln!(f, "# {rule}")?;
            }
        }
        Ok(())
    }
}
