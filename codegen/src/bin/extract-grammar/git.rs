//! git: names come from `--help-all`, and what each option takes from the parser's own complaints.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use ai_sandbox_denylist::grammar::{Command, Grammar, Opt, Takes};
use ai_sandbox_support::At;

use crate::tool::IsolatedTool;
use crate::{Error, Result, grammar, leak, opaque};

/// No command has these options. Ending a probe with one stops git before it does any work.
const UNKNOWN: &str = "--zz1";
const SECOND_UNKNOWN: &str = "--zz2";
/// Only git's table-driven parser words the complaint exactly so.
const UNKNOWN_COMPLAINT: &str = "unknown option `zz1'";

/// Part of git, though some distributions package them apart.
const OPTIONAL_PROGRAMS: [&str; 2] = ["filter-branch", "subtree"];

/// Has a table for some subcommands, but reads `good`, `bad` and the user's own terms by hand.
const HAND_PARSED: &str = "bisect";

/// Commands that show their own options only when called in another way.
const STAND_INS: [(&str, &str); 2] = [("config", "config --null"), ("stash", "stash push")];

/// Programs that parse by hand, so that there is no table to ask for.
const HTTP_PUSH: &str = "-d, -D, --all, --dry-run, --force, --helper-status, --verbose";
const SUBMODULE: &str = "-q --quiet, --cached";

/// The `submodule` script's subcommands, with the options of any version where they matter.
const SUBMODULE_SUBCOMMANDS: [(&str, Option<&str>); 11] = [
    ("absorbgitdirs", None),
    ("add", None),
    ("deinit", Some("-f --force, -q --quiet, --all")),
    ("foreach", None),
    ("init", None),
    ("set-branch", None),
    ("set-url", None),
    ("status", None),
    ("summary", None),
    ("sync", None),
    (
        "update",
        Some(
            "-q --quiet, -v --verbose, -v, --progress, -i --init, --require-init, --remote, \
             -N --no-fetch, -f --force, -r --rebase, --ref-format=, --reference=, --dissociate, \
             -m --merge, --recursive, --checkout, --[no-]recommend-shallow, --depth=, -j --jobs=, \
             --[no-]single-branch, --filter=",
        ),
    ),
];

pub fn extract(git: &IsolatedTool) -> Result<Grammar> {
    let version = git.version("git")?;
    // Some commands look for a commit or a sparse checkout before they read their arguments.
    for step in [
        "init",
        "config user.name scratch",
        "config user.email scratch@example.invalid",
        "commit --allow-empty --message scratch",
        "sparse-checkout set --cone",
    ] {
        git.read(step, &[])?;
    }

    let builtins = git.read("--list-cmds=builtins", &[])?;
    let mut commands = Vec::new();
    for name in builtins.lines() {
        commands.push(builtin(git, name)?);
        for word in completions(git, name)? {
            if !word.starts_with('-') {
                commands.push(builtin(git, &format!("{name} {word}"))?);
            }
        }
    }

    let all = git.read("--list-cmds=main", &[])?;
    let programs: BTreeSet<_> = all.lines().chain(OPTIONAL_PROGRAMS).collect();
    for &name in programs.difference(&builtins.lines().collect()) {
        let options = match name {
            "http-push" => Some(listed(HTTP_PUSH)?),
            "submodule" => Some(listed(SUBMODULE)?),
            _ => None,
        };
        commands.push(external(name, options));
    }
    commands.extend(submodule_subcommands(git)?);
    Ok(grammar(&version, commands))
}

/// The subcommands and long options that git offers to shell completion.
fn completions(git: &IsolatedTool, name: &str) -> Result<Vec<String>> {
    let reply = git.probe(name, &["--git-completion-helper-all"])?;
    if !reply.succeeded || reply.text.lines().count() != 1 {
        return Ok(Vec::new());
    }
    Ok(reply.text.split_whitespace().map(str::to_owned).collect())
}

fn builtin(git: &IsolatedTool, name: &str) -> Result<Command> {
    let stand_in = STAND_INS.iter().find(|(command, _)| *command == name);
    let call = stand_in.map_or(name, |(_, call)| call);
    if name == HAND_PARSED || !finds_unknown(git, call, &[UNKNOWN])? {
        return Ok(opaque(name));
    }
    let help = git.probe(call, &["--help-all"])?.text;
    // A table cannot say that any number is an option, and 2.39's `receive-pack` shows no help.
    if help.contains("\n    -NUM") || help.is_empty() {
        return Ok(opaque(name));
    }

    let declared: Vec<_> = help.lines().filter_map(declaration).collect();
    let offered = completions(git, call)?;
    let mut options: Vec<Opt> = Vec::new();
    for &option in &declared {
        let option = Opt {
            takes: takes(git, call, option, &offered)?,
            negatable: is_negatable(git, call, option, &declared)?,
            ..option
        };
        options.extend(unshadowed(option, &options));
    }
    check_complete(name, &options, &offered)?;
    Ok(Command {
        opaque: false,
        options: options.leak(),
        ..opaque(name)
    })
}

/// Whether git's table-driven parser stops at [`UNKNOWN`] among `args`.
fn finds_unknown(git: &IsolatedTool, call: &str, args: &[&str]) -> Result<bool> {
    Ok(git.probe(call, args)?.text.contains(UNKNOWN_COMPLAINT))
}

/// Reads a line of help such as `    -S, --[no-]gpg-sign[=<key-id>]`.
fn declaration(line: &str) -> Option<Opt> {
    let line = line.strip_prefix("    ")?;
    if !line.starts_with('-') || line.contains(" opposite of --no-") {
        return None;
    }
    let (short, rest) = if line.starts_with("--") {
        ("", line)
    } else {
        (line.get(1..2)?, line.get(2..)?.trim_start_matches(", "))
    };
    let (long, rest) = match rest.strip_prefix("--") {
        Some(rest) => {
            let rest = rest.trim_start_matches("[no-]");
            rest.split_at(rest.find([' ', '[']).unwrap_or(rest.len()))
        }
        None => ("", rest),
    };
    Some(Opt {
        long: leak(long),
        // git 2.39 declares `reflog expire --single-worktree` with a control character.
        short: leak(short.trim_matches(char::is_control)),
        takes: match rest.starts_with('[') {
            true => Takes::AttachedValue,
            false => Takes::Nothing,
        },
        negatable: false,
    })
}

fn spelling(option: Opt) -> String {
    match option.long {
        "" => format!("-{}", option.short),
        long => format!("--{long}"),
    }
}

fn takes(git: &IsolatedTool, call: &str, option: Opt, offered: &[String]) -> Result<Takes> {
    let spelling = spelling(option);
    if !option.long.is_empty() && refuses_value(git, call, &spelling)? {
        return Ok(Takes::Nothing);
    }
    if finds_unknown(git, call, &[&spelling, UNKNOWN, SECOND_UNKNOWN])? {
        return Ok(option.takes);
    }
    if option.takes == Takes::AttachedValue {
        let problem = "has an optional value, yet seems to take the next word";
        return Err(Error::unexpected(format!("git {call} {spelling}"), problem));
    }
    // Completion adds `=` to nearly every option that cannot do without a value. This probe can
    // run the command, so it is kept for the others.
    let may_be_last = offered.contains(&spelling)
        && !(git.probe(call, &[&spelling])?.text).contains("requires a value");
    Ok(match may_be_last {
        true => Takes::ValueUnlessLast,
        false => Takes::Value,
    })
}

fn is_negatable(git: &IsolatedTool, call: &str, option: Opt, declared: &[Opt]) -> Result<bool> {
    let negation = format!("no-{}", option.long);
    if option.long.is_empty() || declared.iter().any(|other| other.long == negation) {
        return Ok(false);
    }
    refuses_value(git, call, &format!("--{negation}"))
}

/// True only of an option that exists and is a plain switch.
fn refuses_value(git: &IsolatedTool, call: &str, spelling: &str) -> Result<bool> {
    let reply = git.probe(call, &[&format!("{spelling}=x"), UNKNOWN])?;
    let error_message = reply.text.lines().next();
    Ok(error_message.is_some_and(|line| line.ends_with("takes no value")))
}

/// What is left of an option whose names may be taken already: git uses the first declaration.
fn unshadowed(mut option: Opt, earlier: &[Opt]) -> Option<Opt> {
    if earlier.iter().any(|other| other.short == option.short) {
        option.short = "";
    }
    if earlier.iter().any(|other| other.long == option.long) {
        (option.long, option.negatable) = ("", false);
    }
    (!option.name().is_empty()).then_some(option)
}

/// Completion is a second witness: each name that it offers must be an option or a negation.
fn check_complete(name: &str, options: &[Opt], offered: &[String]) -> Result<()> {
    let accepts = |option: &Opt, long: &str| {
        let negates = long.strip_prefix("no-") == Some(option.long) || long == option.name();
        long == option.long || (option.negatable && negates)
    };
    let missing = offered
        .iter()
        .filter_map(|word| word.trim_end_matches('=').strip_prefix("--"))
        .find(|long| !long.is_empty() && !options.iter().any(|option| accepts(option, long)));
    missing.map_or(Ok(()), |long| {
        let problem = format!("offers --{long} to completion, but its help does not show it");
        Err(Error::unexpected(format!("git {name}"), problem))
    })
}

/// Keeps the listed options that this version of the script mentions in the subcommand's function.
fn submodule_subcommands(git: &IsolatedTool) -> Result<Vec<Command>> {
    let path = Path::new(git.read("--exec-path", &[])?.trim_end()).join("git-submodule");
    let script = fs::read_to_string(&path).at("read", &path)?;
    let subcommand = |&(word, list): &(&str, Option<&str>)| {
        let name = format!("submodule {word}");
        let Some(list) = list else {
            return Ok(external(&name, None));
        };
        let patterns = case_patterns(&script, word);
        let mut options = Vec::new();
        for option in listed(list)? {
            if patterns.contains(&*spelling(option)) {
                options.extend(unshadowed(option, &options));
            }
        }
        let longs = patterns.iter().map(|&word| word.to_owned());
        check_complete(&name, &options, &longs.collect::<Vec<_>>())?;
        Ok(external(&name, Some(options)))
    };
    SUBMODULE_SUBCOMMANDS.iter().map(subcommand).collect()
}

/// The options that the shell function `cmd_WORD` matches in lines such as `-f|--force)`.
fn case_patterns<'a>(script: &'a str, word: &str) -> BTreeSet<&'a str> {
    let start = format!("cmd_{word}()");
    script
        .lines()
        .skip_while(|line| !line.starts_with(&start))
        .take_while(|line| *line != "}")
        .filter_map(|line| line.trim().strip_suffix(')'))
        .flat_map(|patterns| patterns.split('|'))
        .map(|pattern| pattern.trim().trim_end_matches(['=', '*']))
        .filter(|pattern| pattern.starts_with('-'))
        .collect()
}

fn external(name: &str, options: Option<Vec<Opt>>) -> Command {
    Command {
        external: true,
        opaque: options.is_none(),
        options: options.unwrap_or_default().leak(),
        ..opaque(name)
    }
}

fn listed(list: &str) -> Result<Vec<Opt>> {
    list.split(", ").map(|text| Ok(text.parse()?)).collect()
}
