//! Whether a known release tool is asked to publish.

use ai_sandbox_denylist::release_tools::{Harmless, RELEASE_TOOLS, ReleaseTool, Spellings};
use ai_sandbox_evaluate::Harm;
use ai_sandbox_support::message::word;

use super::launch::Launch;
use crate::readings::split_text_value;

/// The harm of the first of these that publishes.
pub(super) fn harm(launches: &[Launch]) -> Option<Harm> {
    let publisher = launches.iter().find(|launch| publishes(launch))?;
    let program = word(&publisher.program);
    Some(Harm::would(format!("start {program}, which publishes")))
}

fn publishes(Launch { program, args }: &Launch) -> bool {
    let is_started = |tool: &&ReleaseTool| tool.names.contains(&program.as_str());
    let Some(tool) = RELEASE_TOOLS.iter().find(is_started) else {
        return false;
    };
    let has_verb = || possible_verbs(args).any(|at| tool.verbs.contains(&args[at].as_str()));
    // What follows `--` is no option of the tool's.
    let own = args.split(|arg| arg == "--").next().unwrap_or_default();
    let applies = |harmless| holds(harmless, tool, own);
    (tool.verbs.is_empty() || has_verb()) && !tool.harmless.iter().any(applies)
}

/// Where the first operand may be, for a program whose options we have no table of.
fn possible_verbs(args: &[String]) -> impl Iterator<Item = usize> {
    let may_take_value = |word: &String| word.starts_with('-') && !word.contains('=');
    let operands = (0..args.len()).filter(|&at| !args[at].starts_with('-'));
    let is_certain = |&at: &usize| at == 0 || !may_take_value(&args[at - 1]);
    let last = operands.clone().find(is_certain).unwrap_or(args.len());
    operands.take_while(move |&at| at <= last)
}

fn holds(harmless: &Harmless, tool: &ReleaseTool, args: &[String]) -> bool {
    match *harmless {
        Harmless::Flag(spellings) => is_given(spellings, args),
        Harmless::Alone(spellings) => matches!(args, [only] if spellings.contains(&only.as_str())),
        Harmless::Subcommand(words) => args.windows(2).any(|pair| {
            tool.verbs.contains(&pair[0].as_str()) && words.contains(&pair[1].as_str())
        }),
        Harmless::Together { flags, unless } => {
            let publishes = |arg: &String| match arg.split_once('=') {
                Some((option, value)) => unless.contains(&option) && value != "false",
                None => unless.contains(&arg.as_str()),
            };
            flags.iter().all(|spellings| is_given(spellings, args)) && !args.iter().any(publishes)
        }
    }
}

/// Whether an option is there, and no other argument sets the same thing or a part of it.
fn is_given(spellings: Spellings, args: &[String]) -> bool {
    let is_spelling = |arg: &String| spellings.contains(&arg.as_str());
    let Some(given) = args.iter().find(|arg| is_spelling(arg)) else {
        return false;
    };
    let settings: Vec<_> = spellings.iter().map(|spelling| setting(spelling)).collect();
    let part = setting(given) + ".";
    let takes_back = |(at, arg): (usize, &String)| {
        if is_spelling(arg) {
            return args.get(at + 1).is_some_and(|next| next == "false");
        }
        let other = setting(arg);
        arg.starts_with('-') && (settings.contains(&other) || other.starts_with(&part))
    };
    !args.iter().enumerate().any(takes_back)
}

/// What an option sets: the same for `--dry-run`, `--no-dry-run` and `--dryRun=false`.
fn setting(option: &str) -> String {
    let (name, _) = split_text_value(option.trim_start_matches('-'));
    let name = name.trim_start_matches("no-").replace('-', "");
    // `-v` and `-V` are two options.
    if name.len() == 1 {
        name
    } else {
        name.to_lowercase()
    }
}
