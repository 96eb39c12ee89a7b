//! What a generated command means, apart from how it is spelled.

use ai_sandbox_denylist::grammar::{Command, Grammar, Opt, Takes};
use fastrand::Rng;

use super::forms::{BARRED, OUTLINES, POOLS, VALUES};
use super::state::State;

/// An option as it is declared or, if `negated`, its opposite.
#[derive(Clone)]
pub struct Choice {
    pub option: &'static Opt,
    pub negated: bool,
    pub value: Option<String>,
}

pub struct Plan {
    pub command: &'static Command,
    /// Each is `KEY=VALUE`.
    pub config: Vec<String>,
    pub options: Vec<Choice>,
    /// With the `--`, if there is one.
    pub operands: Vec<String>,
    pub input: Option<String>,
}

impl Plan {
    pub fn random(grammar: &Grammar, state: &State, rng: &mut Rng) -> Self {
        let outlines: Vec<_> = OUTLINES
            .iter()
            .filter(|(needs, _)| needs.is_empty() || state.has_any(needs) || rng.u8(..4) == 0)
            .flat_map(|(_, outlines)| *outlines)
            .collect();
        loop {
            let outline = fill(rng.choice(&outlines).unwrap(), rng);
            if let Some(mut plan) = Self::read(grammar, &outline) {
                for _ in 0..rng.choice([0, 0, 1, 1, 2]).unwrap() {
                    plan.add_option(rng);
                }
                return plan;
            }
        }
    }

    /// `None` if this version of git lacks the command or an option.
    fn read(grammar: &Grammar, outline: &str) -> Option<Self> {
        let (line, input) = match outline.split_once(" <<< ") {
            Some((line, input)) => (line, Some(input.to_owned())),
            None => (outline, None),
        };
        let words: Vec<_> = line.split(' ').collect();
        let (config, words) = words.split_at(words.iter().position(|word| !word.contains('='))?);
        let below = words.get(..2).map(|two| two.join(" "));
        let command = match below.and_then(|name| grammar.command(&name)) {
            Some(command) => command,
            None => grammar
                .command(words[0])
                .filter(|found| !found.opaque || found.name == "cherry-pick")?,
        };
        let mut plan = Self {
            command,
            config: config.iter().map(|&entry| entry.to_owned()).collect(),
            options: Vec::new(),
            operands: Vec::new(),
            input,
        };
        for &word in &words[command.name.split(' ').count()..] {
            if command.opaque || word == "--" || !word.starts_with('-') {
                plan.operands.push(word.to_owned());
            } else {
                plan.options.push(Choice::read(command, word)?);
            }
        }
        Some(plan)
    }

    /// Adds any option of the command or, more often than chance would, one that bears on harm.
    fn add_option(&mut self, rng: &mut Rng) {
        let bears_on_harm = |option: &&Opt| {
            ["force", "dry-run", "verify"].contains(&option.name())
                || self.options.iter().any(|given| given.option == *option)
        };
        let all = self.command.options.iter();
        let candidates: Vec<_> = match rng.u8(..3) {
            0 => all.filter(bears_on_harm).collect(),
            _ => all.collect(),
        };
        let Some(option) = rng.choice(candidates) else {
            return;
        };
        let tool = self.command.name.split(' ').next().unwrap();
        if BARRED.contains(&(tool, option.name())) {
            return;
        }
        let negated = option.negatable && rng.u8(..4) == 0;
        let known = VALUES
            .iter()
            .find(|(_, names)| names.contains(&option.name()));
        let value = match (option.takes, known) {
            _ if negated => None,
            (Takes::Nothing, _) | (Takes::AttachedValue, None) => None,
            (Takes::AttachedValue, _) if rng.bool() => None,
            (_, Some((value, _))) => Some(fill(value, rng)),
            (_, None) => return,
        };
        let choice = Choice {
            option,
            negated,
            value,
        };
        self.options
            .insert(rng.usize(..=self.options.len()), choice);
    }

    pub fn is(&self, commands: &[&str]) -> bool {
        commands.contains(&self.command.name)
    }

    /// Whether the last mention of an option turns it on, by its name without `no-`.
    pub fn setting(&self, name: &str) -> Option<bool> {
        let mut choices = self.options.iter();
        let last = choices.rfind(|choice| choice.option.name() == name)?;
        Some(last.negated == last.option.is_negative())
    }

    pub fn has(&self, name: &str) -> bool {
        self.setting(name) == Some(true)
    }

    /// Whether `test` holds for an operand, or the value of an option or of a config entry.
    pub fn mentions(&self, test: impl Fn(&str) -> bool) -> bool {
        let values = self.options.iter().filter_map(|it| it.value.as_deref());
        let config = self.config.iter().filter_map(|it| it.split_once('='));
        let operands = self.operands.iter().map(String::as_str);
        let mut words = operands.chain(values).chain(config.map(|(_, value)| value));
        words.any(test)
    }

    pub fn configures(&self, key: &str) -> bool {
        let mut entries = self.config.iter();
        entries.any(|entry| entry.to_lowercase().starts_with(&key.to_lowercase()))
    }
}

impl Choice {
    fn read(command: &'static Command, word: &str) -> Option<Self> {
        let (name, value) = match word.split_once('=') {
            Some((name, value)) => (name, Some(value.to_owned())),
            None => (word, None),
        };
        let name = name.trim_start_matches('-');
        let find = |name: &str| {
            let mut options = command.options.iter();
            options.find(|option| option.long == name || option.short == name)
        };
        let (option, negated) = match find(name) {
            Some(option) => (option, false),
            None => (find(name.strip_prefix("no-")?)?, true),
        };
        Some(Self {
            option,
            negated,
            value,
        })
    }
}

/// Replaces each `<pool>` with one of its entries.
fn fill(outline: &str, rng: &mut Rng) -> String {
    let mut text = outline.to_owned();
    while let Some(end) = text.find('>') {
        let start = text[..end].rfind('<').unwrap();
        let name = &text[start + 1..end];
        let (_, pool) = POOLS.iter().find(|(known, _)| *known == name).unwrap();
        let entries: Vec<_> = pool.split('|').collect();
        text.replace_range(start..=end, rng.choice(entries).unwrap());
    }
    text
}
