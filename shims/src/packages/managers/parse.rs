//! Reads a command line by its tool's grammar and dialect.

use ai_sandbox_denylist::Program;
use ai_sandbox_denylist::grammar::{Grammar, Opt, Takes};
use ai_sandbox_evaluate::{Invocation, Unknown, tables};

use super::dialect::{Dialect, implied_command};
use crate::readings::{Guesses, Readings, Stop, read, split_text_value};

const DRY_RUN: &str = "dry-run";

pub(in crate::packages) fn readings(
    program: Program,
    args: &[String],
) -> Result<Readings, Unknown> {
    read(program.tool(), |grammar, guesses| {
        Parser {
            grammar,
            dialect: Dialect::of(program.tool()),
            guesses,
            rest: args,
            unlisted: Vec::new(),
            invocation: Invocation::new(program.tool(), implied_command(program)),
        }
        .parse()
    })
}

struct Parser<'a> {
    grammar: &'static Grammar,
    dialect: Dialect,
    guesses: &'a mut Guesses,
    rest: &'a [String],
    /// The options of a command that has no table. They become its last operands, for an operator's rule to find.
    unlisted: Vec<&'a str>,
    invocation: Invocation,
}

impl<'a> Parser<'a> {
    fn parse(mut self) -> Result<Invocation, Stop> {
        let (mut has_options, mut to_skip) = (true, 0);
        while let Some(word) = self.rest.split_off_first() {
            if has_options && word == "--" {
                has_options = false;
            } else if has_options && word.len() > 1 && word.starts_with('-') {
                self.option(word)?;
            } else if to_skip > 0 {
                to_skip -= 1;
            } else if let Some(command) = self.subcommand(word) {
                self.invocation.command = command;
            } else if let Some(operands) = self.prefix(word) {
                // Most prefixes choose other packages than the one here.
                self.invocation.give("recursive", true, None);
                to_skip = operands;
            } else {
                self.operand(word)?;
            }
        }
        if self.invocation.on("help") {
            return Err(Stop::Usage);
        }
        let unlisted = self.unlisted.iter().map(Into::into);
        self.invocation.operands.extend(unlisted);
        Ok(self.invocation)
    }

    fn subcommand(&self, word: &str) -> Option<&'static str> {
        if !self.invocation.operands.is_empty() {
            return None;
        }
        let mut below = self.grammar.subcommands(self.invocation.command);
        let (_, command) =
            below.find(|(name, command)| *name == word || command.aliases.contains(&word))?;
        Some(command.name)
    }

    /// How many operands belong to this word, if the command is still to come.
    fn prefix(&self, word: &str) -> Option<usize> {
        if !self.invocation.command.is_empty() {
            return None;
        }
        let mut prefixes = self.dialect.prefixes.iter();
        match prefixes.find(|(prefix, _)| *prefix == word) {
            Some((_, operands)) => Some(*operands),
            None if (self.dialect.is_context)(word) => Some(0),
            None => None,
        }
    }

    fn operand(&mut self, word: &str) -> Result<(), Stop> {
        if self.invocation.command.is_empty() {
            self.invocation.command = self.dialect.fallback.ok_or(Stop::UnknownCommand)?;
        }
        self.invocation.operands.push(word.into());
        if self.dialect.launchers.contains(&self.invocation.command) {
            let theirs = std::mem::take(&mut self.rest);
            // `yarn tool -- ARGS` drops the separator.
            let theirs = theirs.strip_prefix(&["--".to_owned()]).unwrap_or(theirs);
            self.invocation
                .operands
                .extend(theirs.iter().map(Into::into));
        }
        Ok(())
    }

    fn option(&mut self, word: &'a str) -> Result<(), Stop> {
        if let Some(long) = word.strip_prefix("--") {
            let (name, value) = split_text_value(long);
            let Some((option, on)) = self.long(name) else {
                return self.unknown(word, value.is_some());
            };
            self.give(option, on, value);
            return Ok(());
        }
        let mut letters = &word[1..];
        while let Some(first) = letters.chars().next() {
            let (letter, rest) = letters.split_at(first.len_utf8());
            let Some(option) = self.options().find(|option| option.short == letter) else {
                return self.unknown(word, !rest.is_empty());
            };
            if option.takes != Takes::Nothing {
                let value = (!rest.is_empty()).then(|| rest.strip_prefix('=').unwrap_or(rest));
                self.give(option, !option.is_negative(), value);
                break;
            }
            self.give(option, !option.is_negative(), None);
            letters = rest;
        }
        Ok(())
    }

    /// The command's own options, and then those that may stand anywhere.
    fn options(&self) -> impl Iterator<Item = &'static Opt> + use<> {
        let commands = [self.invocation.command, ""].map(|name| self.grammar.command(name));
        let commands = commands.into_iter().flatten();
        commands.flat_map(|command| command.options)
    }

    /// The option with this name, and whether the name turns it on.
    fn long(&self, name: &str) -> Option<(&'static Opt, bool)> {
        let positive = name.strip_prefix("no-").unwrap_or(name);
        let on = positive == name;
        let is_abbreviation =
            self.dialect.has_npm_switches && positive.len() > 1 && DRY_RUN.starts_with(positive);
        let positive = if is_abbreviation { DRY_RUN } else { positive };
        let fits =
            |option: &&Opt| option.long == name || (option.negatable && option.long == positive);
        Some((self.options().find(fits)?, on))
    }

    fn give(&mut self, option: &'static Opt, on: bool, attached: Option<&'a str>) {
        let is_switch_value = |next: &String| {
            self.dialect.has_npm_switches
                && option.long == DRY_RUN
                && (next == "true" || next == "false")
        };
        let takes_next = attached.is_none()
            && (option.takes == Takes::Value || self.rest.first().is_some_and(is_switch_value));
        let value = if takes_next {
            self.next_as_value()
        } else {
            attached
        };
        let (on, value) = match (option.takes, value) {
            (Takes::Nothing, Some(value)) => (on && value == "true", None),
            _ => (on, value.map(str::as_bytes)),
        };
        self.invocation.give(option.name(), on, value);
    }

    fn unknown(&mut self, word: &'a str, has_value: bool) -> Result<(), Stop> {
        let Invocation { tool, command, .. } = self.invocation;
        if !command.is_empty() && !tables::has_rules(tool, command) {
            self.unlisted.push(word);
            return Ok(());
        }
        // It may be another way to turn a dry run off, such as `--config.dryRun=false`.
        if word.contains("dry") {
            self.invocation.give(DRY_RUN, false, None);
        }
        // Any number of options with attached values need no guess.
        if has_value {
            self.guesses.note_unknown()?;
        } else if self.guesses.takes_value()? {
            self.next_as_value();
        }
        Ok(())
    }

    fn next_as_value(&mut self) -> Option<&'a str> {
        let is_command = self.dialect.picks_command_first
            && self.invocation.command.is_empty()
            && !self.rest.first()?.starts_with('-');
        if is_command {
            return None;
        }
        self.rest.split_off_first().map(String::as_str)
    }
}
