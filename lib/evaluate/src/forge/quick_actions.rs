//! GitLab's quick actions: a line of a comment or a description that starts with `/` is a command.

use crate::harm::Harm;

/// The harm, if a line of one of `texts` is one of `commands`.
///
/// GitLab skips blocks of code, but its versions differ on where one ends. So here a line in such a block counts too.
pub(crate) fn find(commands: &[&str], texts: Vec<impl AsRef<str>>) -> Option<Harm> {
    for text in texts {
        // GitLab drops every carriage return first, even one within a word.
        let text = text.as_ref().replace('\r', "");
        for line in text.lines() {
            let line = line.trim_start_matches(|c: char| c.is_whitespace() || c == '\0');
            let Some(line) = line.strip_prefix('/') else {
                continue;
            };
            let line = line.to_lowercase();
            if let Some(command) = commands.iter().find(|command| is_command(&line, command)) {
                let instead = format!("take out the line with /{command}, or put it in backticks");
                return Some(Harm::default().advising(instead));
            }
        }
    }
    None
}

fn is_command(line: &str, command: &str) -> bool {
    let (name, argument) = command.split_once(' ').unwrap_or((command, ""));
    let Some(rest) = line.strip_prefix(name) else {
        return false;
    };
    let ends_there = rest
        .chars()
        .next()
        .is_none_or(|c| c.is_whitespace() || c == '\0');
    ends_there && rest.contains(argument)
}
