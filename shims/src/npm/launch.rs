//! The programs that `npm exec` and `npm explore` would start.

use std::path::Path;

use once_cell::unsync::OnceCell;

use super::config::Config;
use super::files::manifest;
use crate::invocation::Invocation;
use crate::judge::Doubt;

const MAX_SHELL_COMMANDS: usize = 256;
/// Shell words after which the real command follows.
const PREAMBLE: &[&str] = &[
    "!", "{", "if", "then", "else", "elif", "do", "while", "until", "exec", "command", "env",
    "time",
];

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Launch {
    /// A package's name without its version, or a program's without its directory.
    pub program: String,
    pub args: Vec<String>,
}

impl Launch {
    pub fn of(words: &[String]) -> Result<Option<Self>, Doubt> {
        for (at, word) in words.iter().enumerate() {
            let is_assignment = word
                .split_once('=')
                .is_some_and(|(name, _)| !name.contains(['/', '-', ':']));
            if is_assignment {
                continue;
            }
            let program = package_name(word)?;
            // These only start the command that follows them.
            if !["cross-env", "corepack", "pnpx"].contains(&program.as_str()) {
                return Ok(Some(Self {
                    program,
                    args: words[at + 1..].to_vec(),
                }));
            }
        }
        Ok(None)
    }
}

/// Where the first operand may be, for a program whose options we have no table of.
pub(super) fn possible_verbs(args: &[String]) -> impl Iterator<Item = usize> {
    let may_take_value = |word: &String| word.starts_with('-') && !word.contains('=');
    let mut operands = (0..args.len()).filter(|&at| !args[at].starts_with('-'));
    let certain = operands
        .clone()
        .find(|&at| at == 0 || !may_take_value(&args[at - 1]));
    std::iter::from_fn(move || operands.next())
        .take_while(move |&at| certain.is_none_or(|certain| at <= certain))
}

pub(super) fn launches(invocation: &Invocation, config: &Config) -> Result<Vec<Launch>, Doubt> {
    let words = || {
        invocation
            .operands
            .iter()
            .map(|word| word.to_string_lossy().into_owned())
    };
    match invocation.command {
        "exec" if !invocation.operands.is_empty() => {
            Ok(Vec::from_iter(Launch::of(&words().collect::<Vec<_>>())?))
        }
        "exec" => in_shell_text(&config.text("call")?.unwrap_or_default(), config),
        "explore" => in_shell_text(&words().skip(1).collect::<Vec<_>>().join(" "), config),
        _ => Ok(Vec::new()),
    }
}

/// The plain commands in a shell line. Whatever else it does meets the shims on the PATH, and so does
/// its `npm`, unless a package puts another first.
fn in_shell_text(text: &str, config: &Config) -> Result<Vec<Launch>, Doubt> {
    let mut commands = split_commands(text);
    commands.retain(|command| !command.trim().is_empty());
    if commands.len() > MAX_SHELL_COMMANDS {
        return Err(Doubt::Unknowable("its shell text has over 256 commands"));
    }
    let (mut launches, has_own_npm) = (Vec::new(), OnceCell::new());
    for command in commands {
        let mut words = shlex::split(command).ok_or(Doubt::Unknowable(
            "its shell text has a quote that is not closed",
        ))?;
        let is_preamble = |word: &&String| word.contains('=') || PREAMBLE.contains(&word.as_str());
        words.drain(..words.iter().take_while(is_preamble).count());
        let Some(launch) = Launch::of(&words)? else {
            continue;
        };
        let is_npm = matches!(launch.program.as_str(), "npm" | "npx");
        if !is_npm || *has_own_npm.get_or_try_init(|| config.may_bring_its_own_npm())? {
            launches.push(launch);
        }
    }
    Ok(launches)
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

/// The package that a spec names: `npm` for `npm@11`, `alias@npm:npm@11`, `./npm-11.0.0.tgz` or `npm/cli`.
pub(super) fn package_name(spec: &str) -> Result<String, Doubt> {
    let spec = spec.split_once("npm:").map_or(spec, |(_, aliased)| aliased);
    Ok(name_in_folder(spec)?.unwrap_or_else(|| name_in_spec(spec)))
}

fn name_in_spec(spec: &str) -> String {
    let unversioned = |spec: &str| match spec.char_indices().skip(1).find(|(_, c)| *c == '@') {
        Some((at, _)) => spec[..at].to_owned(),
        None => spec.to_owned(),
    };
    if spec.starts_with('@') {
        return unversioned(spec);
    }
    let location = spec
        .split('#')
        .next()
        .unwrap_or(spec)
        .trim_end_matches('/')
        .trim_end_matches(".git");
    let file = location.rsplit('/').next().unwrap_or(location);
    if file == "cli"
        && (location == "npm/cli"
            || location.ends_with("/npm/cli")
            || location.ends_with(":npm/cli"))
    {
        return "npm".to_owned();
    }
    let Some(archive) = file
        .strip_suffix(".tgz")
        .or_else(|| file.strip_suffix(".tar.gz"))
    else {
        return unversioned(file.strip_suffix("-cli.js").unwrap_or(file));
    };
    let version = archive
        .match_indices('-')
        .find(|(at, _)| archive[at + 1..].starts_with(|c: char| c.is_ascii_digit()));
    archive[..version.map_or(archive.len(), |(at, _)| at)].to_owned()
}

fn name_in_folder(spec: &str) -> Result<Option<String>, Doubt> {
    let folder = spec
        .strip_prefix("file:")
        .or(spec.starts_with(['.', '/']).then_some(spec));
    let manifest = folder
        .map(|folder| manifest(Path::new(folder)))
        .transpose()?
        .flatten();
    Ok(manifest.and_then(|manifest| Some(manifest.get("name")?.as_str()?.to_owned())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spec_names_its_package() {
        for spec in [
            "npm",
            "npm@11",
            "x@npm:npm@9",
            "./npm-11.0.0.tgz",
            "github:npm/cli#latest",
            "/usr/bin/npm",
        ] {
            assert_eq!(package_name(spec).unwrap(), "npm", "{spec}");
        }
        assert_eq!(
            package_name("@changesets/cli@2").unwrap(),
            "@changesets/cli"
        );
        assert_eq!(package_name("./npm-check-1.0.0.tgz").unwrap(), "npm-check");
    }

    #[test]
    fn quoted_operators_do_not_split() {
        assert_eq!(
            split_commands(r#"echo "a; b" \; c&&d"#),
            [r#"echo "a; b" \; c"#, "", "d"]
        );
    }
}
