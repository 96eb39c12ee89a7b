//! Reads a git command's arguments as git's parse-options does.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::slice;

use ai_sandbox_denylist::Tool;
use ai_sandbox_denylist::grammar::{Command, Grammar, Opt, Takes};
use ai_sandbox_evaluate::{Invocation, Unknown};

use crate::readings::{self, Guesses, Readings, Stop, split_value};

/// Commands whose first operand ends their options.
const OPTIONS_FIRST: &[&str] = &[
    "config",
    "config get",
    "config set",
    "config unset",
    "for-each-repo",
];

/// After 2.47, git accepts the negation of an option that names a file, and ignores it.
/// These are the ones that a verdict depends on.
const FILE_OPTIONS: &[&str] = &["pathspec-from-file"];
const NEGATES_FILE_OPTIONS: &[&str] = &["2.39.", "2.47."];

/// Every reading of `git NAME ARGS`; none if it only prints help or a usage error.
pub fn readings(name: &str, args: &[OsString]) -> Result<Vec<Invocation>, Unknown> {
    Ok(read(name, args)?.invocations)
}

pub(crate) fn read(name: &str, args: &[OsString]) -> Result<Readings, Unknown> {
    readings::read(Tool::Git, |grammar, guesses| {
        let command = grammar.command(name).ok_or(Stop::UnknownCommand)?;
        parse(grammar, command, args, guesses)
    })
}

fn parse(
    grammar: &'static Grammar,
    command: &'static Command,
    args: &[OsString],
    guesses: &mut Guesses,
) -> Result<Invocation, Stop> {
    let subcommand = |word: &OsString| {
        let mut below = grammar.subcommands(command.name);
        Some(below.find(|(name, _)| word == name)?.1)
    };
    match args {
        [first, ..] if first == "--help" => return Err(Stop::Usage),
        [only] if only == "-h" || only.as_bytes().starts_with(b"--git-completion-helper") => {
            return Err(Stop::Usage);
        }
        _ => {}
    }
    let mut walk = Walk {
        version: grammar.version,
        options: command.options,
        rest: args.iter(),
        guesses,
        invocation: Invocation::new(Tool::Git, command.name),
    };
    while let Some(word) = walk.rest.next() {
        match word.as_bytes() {
            _ if command.opaque && subcommand(word).is_none() => return Ok(walk.finish_from(word)),
            b"--" => {
                walk.invocation.separate(walk.rest.as_slice());
                break;
            }
            b"--end-of-options" => return Ok(walk.finish()),
            b"--help" | b"--help-all" => return Err(Stop::Usage),
            [b'-', b'-', long @ ..] => walk.long(long)?,
            [b'-', bundle @ ..] if !bundle.is_empty() => walk.shorts(bundle)?,
            _ => match subcommand(word) {
                Some(below) if walk.invocation.operands.is_empty() => {
                    return parse(grammar, below, walk.rest.as_slice(), walk.guesses);
                }
                _ if OPTIONS_FIRST.contains(&command.name) => return Ok(walk.finish_from(word)),
                _ => walk.invocation.operands.push(word.clone()),
            },
        }
    }
    Ok(walk.invocation)
}

struct Walk<'a> {
    version: &'static str,
    options: &'static [Opt],
    rest: slice::Iter<'a, OsString>,
    guesses: &'a mut Guesses,
    invocation: Invocation,
}

impl Walk<'_> {
    fn finish_from(mut self, word: &OsString) -> Invocation {
        self.invocation.operands.push(word.clone());
        self.finish()
    }

    /// Takes the rest as operands. A `--` among them still parts revisions from paths.
    fn finish(mut self) -> Invocation {
        while let Some(word) = self.rest.next() {
            if word == "--" {
                self.invocation.separate(self.rest.as_slice());
                break;
            }
            self.invocation.operands.push(word.clone());
        }
        self.invocation
    }

    fn long(&mut self, word: &[u8]) -> Result<(), Stop> {
        let (name, attached) = split_value(word);
        match find_long(self.options, name)? {
            Some((option, false)) => self.give(option, attached),
            Some((_, true)) if attached.is_some() => Err(Stop::Usage),
            Some((option, true)) if self.ignores_negating(option) => Ok(()),
            Some((option, true)) => {
                self.invocation
                    .give(option.name(), option.is_negative(), None);
                Ok(())
            }
            None => {
                if self.guesses.takes_value()? && attached.is_none() {
                    self.rest.next();
                }
                Ok(())
            }
        }
    }

    fn ignores_negating(&self, option: &Opt) -> bool {
        FILE_OPTIONS.contains(&option.long)
            && !NEGATES_FILE_OPTIONS
                .iter()
                .any(|old| self.version.starts_with(old))
    }

    fn shorts(&mut self, bundle: &[u8]) -> Result<(), Stop> {
        for (at, letter) in bundle.iter().enumerate() {
            let attached = Some(&bundle[at + 1..]).filter(|rest| !rest.is_empty());
            let is_this = |option: &&Opt| option.short.as_bytes() == [*letter];
            match self.options.iter().find(is_this) {
                Some(option) if option.takes != Takes::Nothing => {
                    return self.give(option, attached);
                }
                _ if at == 0 && self.lacks_a_dash(bundle) => return Err(Stop::Usage),
                Some(option) => self.give(option, None)?,
                None if *letter == b'h' => return Err(Stop::Usage),
                None if self.guesses.takes_value()? => {
                    if attached.is_none() {
                        self.rest.next();
                    }
                    break;
                }
                None => {}
            }
        }
        Ok(())
    }

    /// git takes `-force` for a mistyped `--force`, and not for a bundle.
    fn lacks_a_dash(&self, bundle: &[u8]) -> bool {
        let begins_a_name = |option: &Opt| option.long.as_bytes().starts_with(bundle);
        bundle.len() >= 3 && (bundle.starts_with(b"no-") || self.options.iter().any(begins_a_name))
    }

    fn give(&mut self, option: &Opt, attached: Option<&[u8]>) -> Result<(), Stop> {
        let mut next = || self.rest.next().map(|word| word.as_bytes());
        let value = match (option.takes, attached) {
            (Takes::Nothing, Some(_)) => return Err(Stop::Usage),
            (Takes::Value, None) => Some(next().ok_or(Stop::Usage)?),
            (Takes::ValueUnlessLast, None) => next(),
            _ => attached,
        };
        self.invocation
            .give(option.name(), !option.is_negative(), value);
        Ok(())
    }
}

/// The option that `name` spells or abbreviates, and whether it negates it.
fn find_long(options: &'static [Opt], name: &[u8]) -> Result<Option<(&'static Opt, bool)>, Stop> {
    let mut abbreviated = Vec::new();
    let mut negated_exactly = None;
    for option in options.iter().filter(|option| !option.long.is_empty()) {
        let long = option.long.as_bytes();
        if long == name {
            return Ok(Some((option, false)));
        }
        // `--no-x` negates `--x`, and `--x` negates `--no-x`.
        let mut negations = [None; 2];
        if option.negatable {
            negations[0] = name.strip_prefix(b"no-").map(|typed| (typed, long));
            negations[1] = long.strip_prefix(b"no-").map(|full| (name, full));
        }
        let negations = || negations.iter().flatten();
        if negations().any(|(typed, full)| typed == full) {
            negated_exactly = negated_exactly.or(Some((option, true)));
        } else if long.starts_with(name) {
            abbreviated.push((option, false));
        } else if negations().any(|(typed, full)| full.starts_with(typed))
            || (option.negatable && b"no-".starts_with(name))
        {
            abbreviated.push((option, true));
        }
    }
    match abbreviated[..] {
        _ if negated_exactly.is_some() => Ok(negated_exactly),
        [] => Ok(None),
        [only] => Ok(Some(only)),
        _ => Err(Stop::Usage),
    }
}
