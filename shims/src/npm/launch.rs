//! The programs that `npm exec` and `npm explore` would start.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use ai_sandbox_denylist::release_tools::RELEASE_TOOLS;

use super::config::Config;
use crate::invocation::Invocation;

const HELP: &[&str] = &["--help", "-h", "--version", "-v", "-V"];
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
    pub fn of(words: &[String]) -> Option<Self> {
        // These only start the command that follows them.
        let is_preamble = |word: &&String| {
            ["cross-env", "corepack", "pnpx"].contains(&package_name(word).as_str())
                || word
                    .split_once('=')
                    .is_some_and(|(name, _)| !name.contains(['/', '-', ':']))
        };
        let (spec, args) = words[words.iter().take_while(is_preamble).count()..].split_first()?;
        Some(Self {
            program: package_name(spec),
            args: args.to_vec(),
        })
    }

    /// Whether this is a known release tool, asked to publish.
    pub fn publishes(&self) -> bool {
        let Some(tool) = RELEASE_TOOLS
            .iter()
            .find(|tool| tool.names.contains(&self.program.as_str()))
        else {
            return false;
        };
        let is_harmless = |(at, arg): (usize, &String)| {
            let undone = self.args.get(at + 1).is_some_and(|next| next == "false");
            HELP.iter()
                .chain(tool.harmless)
                .any(|harmless| arg == harmless)
                && !undone
                && (arg.starts_with('-')
                    || at
                        .checked_sub(1)
                        .is_some_and(|before| tool.verbs.contains(&self.args[before].as_str())))
        };
        let has_verb =
            || possible_verbs(&self.args).any(|at| tool.verbs.contains(&self.args[at].as_str()));
        !self.args.iter().enumerate().any(is_harmless) && (tool.verbs.is_empty() || has_verb())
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

pub(super) fn launches(invocation: &Invocation, config: &Config) -> Vec<Launch> {
    let words = || {
        invocation
            .operands
            .iter()
            .map(|word| word.to_string_lossy().into_owned())
    };
    match invocation.command {
        "exec" if !invocation.operands.is_empty() => Launch::of(&words().collect::<Vec<_>>())
            .into_iter()
            .collect(),
        "exec" => in_shell_text(&config.text("call").unwrap_or_default(), config),
        "explore" => in_shell_text(&words().skip(1).collect::<Vec<_>>().join(" "), config),
        _ => Vec::new(),
    }
}

/// The plain commands in a shell line. Whatever else it does meets the shims on the PATH, and so does
/// its `npm`, unless a package puts another first.
fn in_shell_text(text: &str, config: &Config) -> Vec<Launch> {
    let commands = split_commands(text).into_iter().filter_map(|command| {
        let words = shlex::split(command)?;
        let start = words
            .iter()
            .position(|word| !word.contains('=') && !PREAMBLE.contains(&word.as_str()))?;
        Launch::of(&words[start..])
    });
    let meets_a_shim = |launch: &Launch| {
        matches!(launch.program.as_str(), "npm" | "npx") && !config.brings_its_own_npm()
    };
    commands.filter(|launch| !meets_a_shim(launch)).collect()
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
pub(super) fn package_name(spec: &str) -> String {
    let spec = spec.split_once("npm:").map_or(spec, |(_, aliased)| aliased);
    let unversioned = |spec: &str| match spec.char_indices().skip(1).find(|(_, c)| *c == '@') {
        Some((at, _)) => spec[..at].to_owned(),
        None => spec.to_owned(),
    };
    if spec.starts_with('@') {
        return unversioned(spec);
    }
    if let Some(name) = name_in_folder(spec) {
        return name;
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

fn name_in_folder(spec: &str) -> Option<String> {
    let folder = spec
        .strip_prefix("file:")
        .or(spec.starts_with(['.', '/']).then_some(spec))?;
    Some(
        manifest(Path::new(folder))?
            .get("name")?
            .as_str()?
            .to_owned(),
    )
}

/// The `package.json` in a folder.
pub(super) fn manifest(folder: &Path) -> Option<serde_json::Value> {
    let text = read_small(&folder.join("package.json"))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()
}

/// A config file's text. Anything but a regular file could block, or be used up by the reading.
pub(super) fn read_small(path: &Path) -> Option<String> {
    const LIMIT: u64 = 16 << 20;
    let mut bytes = Vec::new();
    path.is_file()
        .then(|| File::open(path))?
        .ok()?
        .take(LIMIT)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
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
            assert_eq!(package_name(spec), "npm", "{spec}");
        }
        assert_eq!(package_name("@changesets/cli@2"), "@changesets/cli");
        assert_eq!(package_name("./npm-check-1.0.0.tgz"), "npm-check");
    }

    #[test]
    fn quoted_operators_do_not_split() {
        assert_eq!(
            split_commands(r#"echo "a; b" \; c&&d"#),
            [r#"echo "a; b" \; c"#, "", "d"]
        );
    }
}
