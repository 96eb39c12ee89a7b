//! What git makes of a name that is not one of its commands: an alias, or a typo to correct.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use ai_sandbox_evaluate::tables::is_git_builtin;
use ai_sandbox_git::{GitError, Repo, Result};
use ai_sandbox_support::host::is_executable;

pub(super) enum Meaning {
    /// The words of a plain alias.
    Alias(Vec<OsString>),
    /// The command that autocorrect would run, in the same process and so unseen by any shim.
    Guess(String),
    /// A shell alias, whose commands meet the gate by themselves, or a name that git will reject.
    Other,
}

/// Whether this git has the command. One that only some versions have may be an alias in the others.
pub(super) fn is_command(name: &OsStr, mirror: &Path) -> bool {
    if is_git_builtin(name.as_encoded_bytes()) {
        return true;
    }
    let mut program = OsString::from("git-");
    program.push(name);
    let path = env::var_os("PATH").unwrap_or_default();
    let mut folders = [mirror.to_owned()]
        .into_iter()
        .chain(env::split_paths(&path));
    folders.any(|folder| is_executable(&folder.join(&program)))
}

pub(super) fn meaning(repo: &Repo, name: &OsStr) -> Result<Meaning> {
    let (config, text) = (repo.config()?, name.to_string_lossy());
    let defines = |key: &str| {
        let alias = key.strip_prefix("alias.").unwrap_or_default();
        !alias.is_empty()
            && (alias.eq_ignore_ascii_case(&text) || alias.strip_suffix(".command") == Some(&text))
    };
    if let Some(entry) = config.entries().rfind(|entry| defines(&entry.key)) {
        let plain = entry.value.as_deref().filter(|it| !it.starts_with('!'));
        return Ok(match plain.and_then(split) {
            Some(words) => Meaning::Alias(words.into_iter().map(Into::into).collect()),
            None => Meaning::Other,
        });
    }
    let corrects = config.last("help.autocorrect").is_some()
        && config.flag("help.autocorrect") != Some(false)
        && !matches!(config.get("help.autocorrect"), Some("never" | "show"));
    if corrects && let Some(command) = guess(repo, name)? {
        return Ok(Meaning::Guess(command));
    }
    Ok(Meaning::Other)
}

fn guess(repo: &Repo, name: &OsStr) -> Result<Option<String>> {
    // A stand-in for each byte that a query's words cannot hold leaves the likeness to any command as it is.
    let bytes = name.as_encoded_bytes().iter();
    let name: String = bytes
        .map(|&byte| {
            if byte.is_ascii_graphic() {
                byte as char
            } else {
                '?'
            }
        })
        .collect();
    // A git newer than the grammars may have the command after all, and asking would then run it.
    if repo.git("--list-cmds=main,others").lines()?.contains(&name) {
        return Ok(None);
    }
    // git gives its guess only as part of this complaint. Any other failure is no answer.
    match repo.git_with(&["help.autocorrect=0"], &name).output() {
        Err(GitError::Failed { said, .. }) if said.contains("is not a git command") => Ok(said
            .split_once("The most similar command is")
            .map(|(_, guess)| guess.trim().to_owned())),
        other => other.map(|_| None),
    }
}

/// Splits an alias as git does. Unlike in a shell, a backslash escapes anything inside double
/// quotes, and `#` is no comment. `None` for an open quote or a last backslash.
pub fn split(text: &str) -> Option<Vec<String>> {
    let is_space = |letter: &char| matches!(letter, ' ' | '\t' | '\n' | '\r');
    let (mut words, mut word) = (Vec::new(), String::new());
    let mut quote = None;
    let mut letters = text.chars().peekable();
    while let Some(letter) = letters.next() {
        match (letter, quote) {
            (_, None) if is_space(&letter) => {
                words.push(std::mem::take(&mut word));
                while letters.next_if(is_space).is_some() {}
            }
            ('\'' | '"', None) => quote = Some(letter),
            (_, Some(open)) if letter == open => quote = None,
            ('\\', None | Some('"')) => word.push(letters.next()?),
            _ => word.push(letter),
        }
    }
    words.push(word);
    quote.is_none().then_some(words)
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn splits_as_git_does() {
        assert_eq!(
            split(r#"push  "--f\orce" 'a\ b' #c"#).unwrap(),
            ["push", "--force", r"a\ b", "#c"]
        );
        assert_eq!(split("push 'open"), None);
        assert_eq!(split("push \\"), None);
    }
}
