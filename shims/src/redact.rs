//! A command line as the log may hold it. `mask` hides what looks like a secret; this also hides what stands where one would.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use ai_sandbox_denylist::Tool;
use ai_sandbox_denylist::known::SECRET_BEARING_RULES;
use ai_sandbox_evaluate::grammars;
use ai_sandbox_support::mask::{MASK, names_a_secret};
use ai_sandbox_support::message::line;

const MAX_ARGUMENTS: usize = 64;

/// The program's name and its first arguments, for an entry about `rule`.
pub(crate) fn command_line(program: &OsStr, args: &[OsString], rule: &str) -> Vec<String> {
    let (kept, left_out) = args.split_at(args.len().min(MAX_ARGUMENTS));
    let program = line(Path::new(program).file_name().unwrap_or_default());
    let more = (!left_out.is_empty()).then(|| format!("({} more)", left_out.len()));
    [program]
        .into_iter()
        .chain(arguments(kept, rule))
        .chain(more)
        .collect()
}

fn arguments(args: &[OsString], rule: &str) -> Vec<String> {
    let args: Vec<String> = args.iter().map(line).collect();
    let bears_secrets = SECRET_BEARING_RULES.contains(&rule)
        || args
            .iter()
            .any(|arg| arg == "secret" || arg.contains("/secrets/"));
    let redact = |(at, arg): (usize, &String)| {
        let before = at.checked_sub(1).map_or("", |before| args[before].as_str());
        match () {
            () if announces_a_secret(before) => MASK.to_owned(),
            () if !bears_secrets => arg.clone(),
            // Whatever follows an option may be its value, even if it looks like an option too.
            () if before.starts_with('-') && !before.contains('=') => MASK.to_owned(),
            () => without_value(arg),
        }
    };
    args.iter().enumerate().map(redact).collect()
}

/// Whether a word names a setting whose value follows: `--otp`, `oauth_token` or `github.token`, but not
/// the commands `secret` and `token`.
fn announces_a_secret(word: &str) -> bool {
    let key = word.rsplit_once('.').map(|(_, key)| key);
    let is_setting = word.starts_with('-') || word.contains('_');
    !word.contains(['=', ' '])
        && !word.ends_with(MASK)
        && (key.is_some_and(names_a_secret) || (is_setting && names_a_secret(word)))
}

/// Keeps a command's own word or an option's name, since a secret of no known shape could be anything else.
fn without_value(arg: &str) -> String {
    let mut commands = Tool::ALL
        .into_iter()
        .flat_map(grammars)
        .flat_map(|grammar| grammar.commands);
    match arg.split_once('=') {
        Some((name, _)) if name.starts_with("--") => format!("{name}={MASK}"),
        None if arg.starts_with("--") || (arg.starts_with('-') && arg.len() == 2) => arg.to_owned(),
        None if commands.any(|command| command.name.rsplit(' ').next() == Some(arg)) => {
            arg.to_owned()
        }
        _ => MASK.to_owned(),
    }
}
