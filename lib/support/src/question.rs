//! A question for the user that takes a yes or a no.

use std::io::{self, IsTerminal, Write};

/// The answer that Enter alone gives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usual {
    Yes,
    No,
}

/// Whether there is a terminal to ask on.
pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks on standard error, and reads a line of standard input. An error or the end of the input is a no.
/// The caller decides whether there is a terminal to ask on.
pub fn confirm(question: &str, usual: Usual) -> bool {
    let choices = match usual {
        Usual::Yes => "[Y/n]",
        Usual::No => "[y/N]",
    };
    if write!(io::stderr(), "{question} {choices} ").is_err() {
        return false;
    }
    let mut line = String::new();
    io::stdin().read_line(&mut line).is_ok() && is_yes(&line, usual)
}

fn is_yes(line: &str, usual: Usual) -> bool {
    match line.trim().to_lowercase().as_str() {
        "" => usual == Usual::Yes && line.ends_with('\n'),
        answer => matches!(answer, "y" | "yes"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn enter_gives_the_usual_answer_and_the_end_of_the_input_does_not() {
        assert!(is_yes("\n", Usual::Yes));
        assert!(!is_yes("\n", Usual::No));
        assert!(!is_yes("", Usual::Yes));
        assert!(is_yes(" YES\r\n", Usual::No));
        assert!(!is_yes("yesterday\n", Usual::Yes));
    }
}
