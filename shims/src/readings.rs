//! Every way in which a supported version of a tool could read one command line.
//!
//! The gate does not ask which version is installed. It judges each reading, and refuses if any is harmful.

use ai_sandbox_denylist::Tool;
use ai_sandbox_denylist::grammar::Grammar;
use ai_sandbox_evaluate::{Invocation, Unknown, grammars};

/// Each unknown option doubles the readings, so there is a limit.
pub(crate) const MAX_UNKNOWN_OPTIONS: u32 = 8;

/// Why one version would not run the command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// It prints help or a usage error.
    Usage,
    UnknownCommand,
    UnknownOption,
}

/// Tells a parser what to assume of each option that its grammar lacks.
#[derive(Default)]
pub(crate) struct Guesses {
    /// Bit N is set if the Nth unknown option takes a value. `None` stops at the first.
    valued: Option<u32>,
    asked: u32,
}

impl Guesses {
    /// For an unknown option whose value is attached.
    pub fn note_unknown(&self) -> Result<(), Stop> {
        self.valued.map(drop).ok_or(Stop::UnknownOption)
    }

    pub fn takes_value(&mut self) -> Result<bool, Stop> {
        let valued = self.valued.ok_or(Stop::UnknownOption)?;
        let answer = valued
            .checked_shr(self.asked)
            .is_some_and(|bits| bits & 1 == 1);
        self.asked += 1;
        Ok(answer)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Readings {
    /// Without repeats.
    pub invocations: Vec<Invocation>,
    /// How many versions lack the command.
    pub unknown_to: usize,
    /// There is an option that no version knows.
    pub is_guessed: bool,
}

pub(crate) fn read(
    tool: Tool,
    parse: impl Fn(&'static Grammar, &mut Guesses) -> Result<Invocation, Stop>,
) -> Result<Readings, Unknown> {
    let mut readings = Readings::default();
    let mut lacking_an_option = Vec::new();
    let mut understood = false;
    for grammar in grammars(tool) {
        match parse(grammar, &mut Guesses::default()) {
            Ok(invocation) => {
                understood = true;
                readings.add(invocation);
            }
            Err(Stop::Usage) => understood = true,
            Err(Stop::UnknownCommand) => readings.unknown_to += 1,
            Err(Stop::UnknownOption) => lacking_an_option.push(grammar),
        }
    }
    // A version that lacks an option known to another simply fails. Only if none knows it
    // might the installed tool be one that we have no table for.
    if !understood && let Some(grammar) = lacking_an_option.last() {
        readings.is_guessed = true;
        let (mut valued, mut unknown) = (0, 0);
        while valued < 1 << unknown {
            let mut guesses = Guesses {
                valued: Some(valued),
                asked: 0,
            };
            if let Ok(invocation) = parse(grammar, &mut guesses) {
                readings.add(invocation);
            }
            unknown = unknown.max(guesses.asked);
            if unknown > MAX_UNKNOWN_OPTIONS {
                return Err(Unknown::Unknowable(
                    "it has more than 8 options that no supported version knows",
                ));
            }
            valued += 1;
        }
    }
    Ok(readings)
}

impl Readings {
    fn add(&mut self, invocation: Invocation) {
        if !self.invocations.contains(&invocation) {
            self.invocations.push(invocation);
        }
    }
}

/// Like [`split_value`], for text.
pub(crate) fn split_text_value(word: &str) -> (&str, Option<&str>) {
    match word.split_once('=') {
        Some((name, value)) => (name, Some(value)),
        None => (word, None),
    }
}

/// Splits an option at the first `=`, into its name and its value.
pub(crate) fn split_value(word: &[u8]) -> (&[u8], Option<&[u8]>) {
    match word.iter().position(|&byte| byte == b'=') {
        Some(at) => (&word[..at], Some(&word[at + 1..])),
        None => (word, None),
    }
}
