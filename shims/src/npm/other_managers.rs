//! Reads yarn's and pnpm's commands as the npm commands that they amount to.
//!
//! There is no grammar for either, so every word that could be the command counts as one.

use ai_sandbox_denylist::Tool;

use super::launch::{Launch, possible_verbs};
use crate::invocation::Invocation;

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
const MAX_PREFIXES: usize = 4;
/// Keeps the work small for a very long line; no real one has this many candidates.
const MAX_CANDIDATES: usize = 16;

pub(super) fn as_npm(launch: &Launch) -> Vec<Invocation> {
    let is_pnpm = matches!(launch.program.as_str(), "pnpm" | "@pnpm/exe");
    if !is_pnpm
        && !matches!(
            launch.program.as_str(),
            "yarn" | "yarnpkg" | "@yarnpkg/cli-dist"
        )
    {
        return Vec::new();
    }
    let mut found = Vec::new();
    collect(&launch.args, is_pnpm, MAX_PREFIXES, &mut found);
    found
}

/// `honours_dry_run` is false for classic yarn, which ignores the flag and publishes.
fn collect(
    args: &[String],
    honours_dry_run: bool,
    prefixes_left: usize,
    found: &mut Vec<Invocation>,
) {
    let known = |word: &str| {
        COMMANDS.iter().any(|(theirs, _)| *theirs == word)
            || PREFIXES.iter().any(|(prefix, _)| *prefix == word)
    };
    for at in possible_verbs(args)
        .filter(|&at| known(&args[at]))
        .take(MAX_CANDIDATES)
    {
        let (word, rest) = (args[at].as_str(), &args[at + 1..]);
        if let Some((_, command)) = COMMANDS.iter().find(|(theirs, _)| *theirs == word) {
            found.extend(invocation(command, args, rest, honours_dry_run));
        } else if let Some((_, between)) = PREFIXES
            .iter()
            .find(|(prefix, _)| *prefix == word && prefixes_left > 0)
        {
            collect(
                rest.get(*between..).unwrap_or_default(),
                honours_dry_run || word == "npm",
                prefixes_left - 1,
                found,
            );
        }
    }
}

fn invocation(
    command: &'static str,
    all: &[String],
    rest: &[String],
    honours_dry_run: bool,
) -> Option<Invocation> {
    let mut invocation = Invocation::new(Tool::Npm, command);
    invocation.operands = rest
        .iter()
        .skip_while(|word| word.starts_with('-'))
        .map(Into::into)
        .collect();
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
