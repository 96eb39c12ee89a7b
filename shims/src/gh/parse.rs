//! Reads gh's arguments as cobra does: one pass to find the command, and one for its flags.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::slice;

use ai_sandbox_denylist::Tool;
use ai_sandbox_denylist::grammar::{Command, Grammar, Opt, Takes};
use ai_sandbox_evaluate::{Invocation, Unknown};

use crate::readings::{self, Guesses, Readings, Stop, split_value};

/// How far the first pass got.
pub(crate) struct Found {
    pub command: &'static Command,
    /// The arguments without the words that named `command`.
    pub args: Vec<OsString>,
    /// Where in `args` a group's subcommand should be, if it has none of that name.
    pub unknown_subcommand: Option<usize>,
}

/// Every reading of `gh ARGS`; none if it only prints help or a usage error.
pub fn readings(args: &[OsString]) -> Result<Vec<Invocation>, Unknown> {
    Ok(read(args)?.invocations)
}

pub(crate) fn read(args: &[OsString]) -> Result<Readings, Unknown> {
    readings::read(Tool::Gh, |grammar, guesses| match find(grammar, args) {
        Some(Found {
            command,
            args,
            unknown_subcommand: None,
        }) => parse_flags(command, &args, guesses),
        _ => Err(Stop::UnknownCommand),
    })
}

pub(crate) fn find(grammar: &Grammar, args: &[OsString]) -> Option<Found> {
    let mut found = Found {
        command: grammar.command("")?,
        args: args.to_vec(),
        unknown_subcommand: None,
    };
    while let Some(at) = next_command_word(found.command, &found.args) {
        let word = &found.args[at];
        let mut below = grammar.subcommands(found.command.name).peekable();
        if below.peek().is_none() {
            break;
        }
        let Some((_, command)) = below.find(|(name, command)| {
            word == name || command.aliases.iter().any(|alias| word == alias)
        }) else {
            found.unknown_subcommand = Some(at);
            break;
        };
        found.command = command;
        found.args.remove(at);
    }
    Some(found)
}

/// The first pass knows only the flags of the level that it has reached, and assumes
/// that any other takes the next word.
fn next_command_word(level: &Command, args: &[OsString]) -> Option<usize> {
    let stands_alone =
        |option: Option<&Opt>| option.is_some_and(|option| option.takes != Takes::Value);
    let mut words = args.iter().map(|word| word.as_bytes()).enumerate();
    while let Some((at, word)) = words.next() {
        let skips_next = match word {
            b"--" => return None,
            b"" => false,
            [b'-', ..] if word.contains(&b'=') => false,
            // `-h` is not declared anywhere: the second pass makes help of it.
            b"-h" => true,
            [b'-', b'-', long @ ..] => !stands_alone(by_long(level, long)),
            [b'-', letter] => !stands_alone(by_letter(level, *letter)),
            [b'-', ..] => false,
            _ => return Some(at),
        };
        if skips_next {
            words.next();
        }
    }
    None
}

fn parse_flags(
    command: &'static Command,
    args: &[OsString],
    guesses: &mut Guesses,
) -> Result<Invocation, Stop> {
    let mut invocation = Invocation::new(Tool::Gh, command.name);
    let mut rest = args.iter();
    while let Some(word) = rest.next() {
        match word.as_bytes() {
            _ if command.opaque => invocation.operands.push(word.clone()),
            b"--" => {
                invocation.separate(rest.as_slice());
                break;
            }
            [b'-', b'-', b'-' | b'=', ..] => return Err(Stop::Usage),
            [b'-', b'-', long @ ..] => {
                let (name, attached) = split_value(long);
                let option = known_or_guessed(by_long(command, name), guesses)?;
                give(&mut invocation, &option, attached, &mut rest)?;
            }
            [b'-', bundle @ ..] if !bundle.is_empty() => {
                let mut bundle = bundle;
                while let Some(&letter) = bundle.split_off_first() {
                    let option = by_letter(command, letter);
                    if letter == b'h' && option.is_none_or(|option| option.long == "help") {
                        return Err(Stop::Usage);
                    }
                    let option = known_or_guessed(option, guesses)?;
                    let attached = match bundle {
                        [b'=', value @ ..] if !value.is_empty() => Some(value),
                        [_, ..] if option.takes == Takes::Value => Some(bundle),
                        _ => None,
                    };
                    give(&mut invocation, &option, attached, &mut rest)?;
                    if attached.is_some() {
                        break;
                    }
                }
            }
            _ => invocation.operands.push(word.clone()),
        }
    }
    if invocation.on("help") {
        return Err(Stop::Usage);
    }
    Ok(invocation)
}

fn known_or_guessed(option: Option<&Opt>, guesses: &mut Guesses) -> Result<Opt, Stop> {
    Ok(match option {
        Some(option) => *option,
        None if guesses.takes_value()? => Opt::taking(Takes::Value),
        None => Opt::taking(Takes::AttachedValue),
    })
}

fn give(
    invocation: &mut Invocation,
    option: &Opt,
    attached: Option<&[u8]>,
    rest: &mut slice::Iter<OsString>,
) -> Result<(), Stop> {
    let (on, value) = match (option.takes, attached) {
        (Takes::Nothing, Some(b"1" | b"t" | b"T" | b"true" | b"True" | b"TRUE")) => (true, None),
        (Takes::Nothing, Some(b"0" | b"f" | b"F" | b"false" | b"False" | b"FALSE")) => {
            (false, None)
        }
        (Takes::Nothing, Some(_)) => return Err(Stop::Usage),
        (Takes::Value, None) => (true, Some(rest.next().ok_or(Stop::Usage)?.as_bytes())),
        _ => (true, attached),
    };
    invocation.give(option.name(), on != option.is_negative(), value);
    Ok(())
}

fn by_long(command: &Command, name: &[u8]) -> Option<&'static Opt> {
    let mut options = command.options.iter();
    options.find(|option| option.long.as_bytes() == name)
}

fn by_letter(command: &Command, letter: u8) -> Option<&'static Opt> {
    let mut options = command.options.iter();
    options.find(|option| option.short.as_bytes() == [letter])
}
