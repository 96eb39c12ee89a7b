//! Finds the plain commands in a line of shell text.

use ai_sandbox_evaluate::Unknown;

const MAX_SHELL_COMMANDS: usize = 256;
/// Shell words after which the real command follows.
const PREAMBLE: &[&str] = &[
    "!", "{", "if", "then", "else", "elif", "do", "while", "until", "exec", "command", "env",
    "time",
];

/// The words of each command, without the assignments and keywords before it.
pub fn commands(text: &str) -> Result<Vec<Vec<String>>, Unknown> {
    let mut commands = split_commands(text);
    commands.retain(|command| !command.trim().is_empty());
    if commands.len() > MAX_SHELL_COMMANDS {
        return Err(Unknown::Unknowable("its shell text has over 256 commands"));
    }
    let words_of = |command| {
        let words = shlex::split(command).ok_or(Unknown::Unknowable(
            "its shell text has a quote that is not closed",
        ))?;
        let is_preamble = |word: &String| word.contains('=') || PREAMBLE.contains(&word.as_str());
        Ok(words.into_iter().skip_while(is_preamble).collect())
    };
    commands.into_iter().map(words_of).collect()
}

/// Cuts at each operator that is not quoted.
fn split_commands(text: &str) -> Vec<&str> {
    let (mut quote, mut escaped) = (None, false);
    text.split(|c| {
        match (c, quote) {
            _ if escaped => escaped = false,
            ('\\', None | Some('"')) => escaped = true,
            ('\'' | '"', None) => quote = Some(c),
            (_, Some(open)) if c == open => quote = None,
            (';' | '&' | '|' | '(' | ')' | '`' | '\n', None) => return true,
            _ => {}
        }
        false
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_operators_do_not_split() {
        assert_eq!(
            split_commands(r#"echo "a; b" \; c&&d"#),
            [r#"echo "a; b" \; c"#, "", "d"]
        );
    }
}
