//! Reads yarn's and pnpm's commands as the npm commands that they amount to.
//!
//! There is no grammar for either, so every word that could be the command counts as one.

use ai_sandbox_denylist::Tool;
use ai_sandbox_denylist::release_tools::RELEASE_TOOLS;
use ai_sandbox_engine::{Invocation, Unknown};

use super::launch::{Launch, possible_verbs};

/// Their word, and npm's.
const COMMANDS: &[(&str, &str)] = &[
    ("publish", "publish"),
    ("unpublish", "unpublish"),
    ("deprecate", "deprecate"),
    ("undeprecate", "undeprecate"),
    ("stage", "stage"),
    ("tag", "dist-tag"),
    ("dist-tag", "dist-tag"),
    ("dist-tags", "dist-tag"),
    ("owner", "owner"),
    ("access", "access"),
    ("team", "team"),
    ("token", "token"),
    ("profile", "profile"),
    ("login", "login"),
    ("adduser", "adduser"),
    ("logout", "logout"),
    ("exec", "exec"),
    ("dlx", "exec"),
];
/// Words that another command follows, and how many operands come between.
const PREFIXES: &[(&str, usize)] = &[
    ("npm", 0),
    ("workspace", 1),
    ("workspaces", 0),
    ("foreach", 0),
    ("recursive", 0),
    ("multi", 0),
    ("m", 0),
];
const MAX_GUESSES: usize = 64;

pub(super) fn as_npm(launch: &Launch) -> Result<Vec<Invocation>, Unknown> {
    let is_pnpm = matches!(launch.program.as_str(), "pnpm" | "@pnpm/exe");
    if !is_pnpm
        && !matches!(
            launch.program.as_str(),
            "yarn" | "yarnpkg" | "@yarnpkg/cli-dist"
        )
    {
        return Ok(Vec::new());
    }
    let (mut found, mut guesses) = (Vec::new(), 0..MAX_GUESSES);
    let mut guess = || {
        guesses.next().ok_or(Unknown::Unknowable(
            "over 64 of its words could be the command",
        ))
    };
    // Classic yarn ignores `--dry-run`, and publishes.
    let mut pending = vec![(&launch.args[..], is_pnpm)];
    while let Some((args, honours_dry_run)) = pending.pop() {
        for at in possible_verbs(args) {
            let (word, rest) = (args[at].as_str(), &args[at + 1..]);
            if let Some((_, command)) = COMMANDS.iter().find(|(theirs, _)| *theirs == word) {
                for start in possible_verbs(rest).chain([rest.len()]) {
                    guess()?;
                    found.extend(invocation(command, args, &rest[start..], honours_dry_run));
                }
            } else if RELEASE_TOOLS.iter().any(|tool| tool.names.contains(&word)) {
                // Both run a project's programs by their bare name.
                guess()?;
                found.extend(invocation("exec", args, &args[at..], honours_dry_run));
            } else if let Some((_, between)) = PREFIXES.iter().find(|(prefix, _)| *prefix == word) {
                guess()?;
                pending.push((
                    rest.get(*between..).unwrap_or_default(),
                    honours_dry_run || word == "npm",
                ));
            }
        }
    }
    Ok(found)
}

fn invocation(
    command: &'static str,
    all: &[String],
    operands: &[String],
    honours_dry_run: bool,
) -> Option<Invocation> {
    let mut invocation = Invocation::new(Tool::Npm, command);
    invocation.operands = operands.iter().map(Into::into).collect();
    if command == "exec" {
        return Some(invocation);
    }
    if all.iter().any(|word| word == "--help" || word == "-h") {
        return None;
    }
    let last_mention = all.iter().rposition(|word| word.contains("dry-run"));
    let is_dry = last_mention.is_some_and(|at| {
        all[at] == "--dry-run" && all.get(at + 1).is_none_or(|next| next != "false")
    });
    invocation.give("dry-run", is_dry && honours_dry_run, None);
    Some(invocation)
}
