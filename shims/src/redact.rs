//! A command line without its secrets. Masking hides what looks like one; this also hides what stands where one would.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use ai_sandbox_denylist::Tool;
use ai_sandbox_denylist::known::SECRET_BEARING_RULES;
use ai_sandbox_evaluate::grammars;
use ai_sandbox_support::mask::{MASK, mask_values, names_a_secret};
use ai_sandbox_support::message::line;

/// The most arguments that an entry of the log has.
const MAX_ARGUMENTS: usize = 64;
/// The long options by which gh takes the value of a secret.
const VALUE_OPTIONS: [&str; 3] = ["--body", "--field", "--raw-field"];
/// The rules whose commands may take a password as an operand.
const LOGIN_RULES: [&str; 2] = ["gh.auth.login", "npm.account"];

/// The program's name and its first arguments, for an entry about `rule`. In doubt, an argument is hidden.
pub(crate) fn for_log(program: &OsStr, args: &[OsString], rule: &str) -> Vec<String> {
    let (kept, left_out) = args.split_at(args.len().min(MAX_ARGUMENTS));
    let kept: Vec<String> = kept.iter().map(line).collect();
    let bears_secrets = bears_secrets(&kept, &[rule]);
    let mut words = redacted(program, &kept, |before, arg| {
        if !bears_secrets {
            arg.to_owned()
        } else if takes_a_value(before) {
            MASK.to_owned()
        } else {
            without_value(arg)
        }
    });
    if !left_out.is_empty() {
        words.push(format!("({} more)", left_out.len()));
    }
    words
}

/// The whole command line, for a person to approve. Only what may be the value of a secret is hidden.
pub(crate) fn for_approval(program: &OsStr, args: &[OsString], rules: &[&str]) -> Vec<String> {
    let args: Vec<String> = args.iter().map(|arg| mask_values(arg)).collect();
    let bears_secrets = bears_secrets(&args, rules);
    let logs_in = rules.iter().any(|rule| LOGIN_RULES.contains(rule));
    let may_carry_one = |option: &str| match option.split('=').next() {
        Some(name) if name.starts_with("--") => VALUE_OPTIONS.contains(&name),
        _ => option.starts_with('-'),
    };
    redacted(program, &args, |before, arg| {
        if !bears_secrets {
            arg.to_owned()
        } else if takes_a_value(before) && may_carry_one(before) {
            MASK.to_owned()
        } else if logs_in || may_carry_one(arg) {
            without_value(arg)
        } else {
            arg.to_owned()
        }
    })
}

/// The program's name, and each argument as `show` gives it, which also gets the argument before.
fn redacted(program: &OsStr, args: &[String], show: impl Fn(&str, &str) -> String) -> Vec<String> {
    let mut words = vec![line(Path::new(program).file_name().unwrap_or_default())];
    let mut before = "";
    for arg in args {
        if announces_a_secret(before) {
            words.push(MASK.to_owned());
        } else {
            words.push(show(before, arg));
        }
        before = arg;
    }
    words
}

/// Whether a command may have a secret of any shape among its arguments.
fn bears_secrets(args: &[String], rules: &[&str]) -> bool {
    let is_about_secrets = |arg: &String| arg == "secret" || arg.contains("/secrets/");
    rules.iter().any(|rule| SECRET_BEARING_RULES.contains(rule))
        || args.iter().any(is_about_secrets)
}

/// Whether the next argument may be this one's value, even if it looks like an option too.
fn takes_a_value(arg: &str) -> bool {
    arg.starts_with('-') && !arg.contains('=')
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
