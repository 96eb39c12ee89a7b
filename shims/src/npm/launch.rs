//! The programs that `npm exec` and `npm explore` would start.

use ai_sandbox_engine::{Invocation, Unknown};
use once_cell::unsync::OnceCell;

use super::config::Config;
use super::shell;
use super::spec::package_name;

/// A program that npm would start.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Launch {
    /// A package's name without its version, or a program's without its directory.
    pub program: String,
    pub args: Vec<String>,
}

impl Launch {
    pub fn of(words: &[String]) -> Result<Option<Self>, Unknown> {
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

pub(super) fn launches(invocation: &Invocation, config: &Config) -> Result<Vec<Launch>, Unknown> {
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
fn in_shell_text(text: &str, config: &Config) -> Result<Vec<Launch>, Unknown> {
    let (mut launches, has_own_npm) = (Vec::new(), OnceCell::new());
    for words in shell::commands(text)? {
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
