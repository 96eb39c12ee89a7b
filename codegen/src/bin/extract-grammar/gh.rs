//! gh: visible commands and flags come from its help. Hidden ones cannot be listed, so tables name
//! those of any version, and a probe keeps the ones that this version has.

use std::collections::BTreeSet;
use std::thread;

use ai_sandbox_denylist::grammar::{Command, Grammar, Opt, Takes};

use crate::tool::IsolatedTool;
use crate::{Error, Result, grammar, leak, opaque};

const HIDDEN_COMMANDS: &[&str] = &[
    "accessibility",
    "actions",
    "attestation inspect",
    "auth git-credential",
    "codespace select",
    "credits",
    "help",
    "repo credits",
    "repo garden",
    "send-telemetry",
    "version",
];

/// Commands that hand their arguments on unparsed.
const UNPARSED: &[&str] = &["copilot", "extension exec"];

/// Shell completion's entry points, which exist only while they run and so have no help.
const COMPLETION: [&str; 2] = ["__complete", "__completeNoDesc"];

/// Each is tried on the commands whose name starts with the given text.
const HIDDEN_FLAGS: &[(&str, &str)] = &[
    ("auth login", "--secure-storage"),
    ("auth refresh", "--secure-storage"),
    ("auth token", "--secure-storage"),
    ("codespace ", "-r --repo-deprecated="),
    ("codespace ssh", "--stdio"),
    ("gpg-key delete", "-y --confirm"),
    ("issue delete", "--confirm"),
    ("issue develop", "-i --issue-repo="),
    ("label delete", "--confirm"),
    ("repo archive", "-y --confirm"),
    ("repo create", "-y --confirm"),
    ("repo create", "--enable-issues"),
    ("repo create", "--enable-wiki"),
    ("repo delete", "--confirm"),
    ("repo list", "--private"),
    ("repo list", "--public"),
    ("repo rename", "-y --confirm"),
    ("repo unarchive", "-y --confirm"),
    ("ssh-key delete", "-y --confirm"),
];

/// Last words and their possible aliases, for versions whose help does not show aliases.
const UNLISTED_ALIASES: &[(&str, &str)] = &[
    ("checkout", "co"),
    ("codespace", "cs"),
    ("create", "new"),
    ("delete", "remove"),
    ("extension", "ext"),
    ("extension", "extensions"),
    ("list", "ls"),
];

/// Labels that the flag library derives from a flag's type. Any other is free text, which a
/// switch can have too.
const TYPE_LABELS: &[&str] = &[
    "duration",
    "float",
    "int",
    "string",
    "stringArray",
    "strings",
];

/// Whether this version of gh shows aliases in its help.
#[derive(Clone, Copy)]
enum Aliases {
    Listed,
    Unlisted,
}

pub fn extract(gh: &IsolatedTool) -> Result<Grammar> {
    let version = gh.version("gh")?;
    let reference = gh.read("help reference", &[])?;
    let aliases = if reference.lines().any(|line| line == "Aliases") {
        Aliases::Listed
    } else {
        Aliases::Unlisted
    };
    let mut names: BTreeSet<_> = reference.lines().filter_map(heading).collect();
    // A user alias that the default configuration defines.
    names.remove("co");
    names.insert(String::new());
    names.extend(HIDDEN_COMMANDS.iter().map(|&name| name.to_owned()));

    let names = Vec::from_iter(names);
    let describe = |names: &[String]| -> Result<Vec<Option<Command>>> {
        let commands = names.iter().map(|name| command(gh, name, aliases));
        commands.collect()
    };
    // gh is slow to start, and this takes several hundred runs.
    let workers = thread::available_parallelism().map_or(1, usize::from);
    let share = names.len().div_ceil(workers);
    let mut commands = Vec::from(COMPLETION.map(opaque));
    thread::scope(|scope| {
        let spawn = |names| scope.spawn(move || describe(names));
        for worker in names.chunks(share).map(spawn).collect::<Vec<_>>() {
            let found = worker.join();
            let found = found.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            commands.extend(found.into_iter().flatten());
        }
        Ok(grammar(&version, commands))
    })
}

/// The command in a heading of the reference, such as `### gh pr merge [<number>] [flags]`.
fn heading(line: &str) -> Option<String> {
    let usage = line.strip_prefix("##")?.trim_start_matches(['#', ' ']);
    command_words(usage.trim_matches('`'))
}

fn command_words(usage: &str) -> Option<String> {
    let mut words = usage.split_whitespace();
    if words.next()? != "gh" {
        return None;
    }
    let is_name = |word: &&str| word.starts_with(|c: char| c.is_ascii_lowercase());
    Some(words.take_while(is_name).collect::<Vec<_>>().join(" "))
}

/// The lines under one heading of a help page.
fn section<'a>(help: &'a str, title: &'a str) -> impl Iterator<Item = &'a str> {
    let body = help.lines().skip_while(move |line| *line != title).skip(1);
    body.take_while(|line| !line.starts_with(|c: char| c.is_ascii_uppercase()))
}

/// The help page that `words` lead to, if it is that of the command `name`.
fn help_page(gh: &IsolatedTool, words: &str, name: &str) -> Result<Option<String>> {
    let help = gh.probe(&format!("help {words}"), &[])?.text;
    let subject = section(&help, "USAGE").next().and_then(command_words);
    Ok((subject.as_deref() == Some(name)).then_some(help))
}

fn command(gh: &IsolatedTool, name: &str, aliases: Aliases) -> Result<Option<Command>> {
    let Some(help) = help_page(gh, name, name)? else {
        if HIDDEN_COMMANDS.contains(&name) {
            return Ok(None);
        }
        return Err(Error::unexpected(format!("gh {name}"), "has no help page"));
    };
    let aliases = match aliases {
        Aliases::Listed => listed_aliases(name, &help),
        Aliases::Unlisted => unlisted_aliases(gh, name)?,
    };
    let mut command = Command {
        aliases: Vec::from_iter(aliases).leak(),
        ..opaque(name)
    };
    if !UNPARSED.contains(&name) {
        command.opaque = false;
        command.options = flags(gh, name, &help)?.leak();
    }
    Ok(Some(command))
}

/// Help spells out each combination with the parents' aliases: `gh cs ls, gh codespace ls`.
fn listed_aliases(name: &str, help: &str) -> BTreeSet<&'static str> {
    section(help, "ALIASES")
        .flat_map(|line| line.split(','))
        .filter_map(|alias| alias.split_whitespace().last())
        .filter(|&word| Some(word) != name.split(' ').next_back())
        .map(leak)
        .collect()
}

fn unlisted_aliases(gh: &IsolatedTool, name: &str) -> Result<BTreeSet<&'static str>> {
    let (parent, last) = name.rsplit_once(' ').unwrap_or(("", name));
    let mut aliases = BTreeSet::new();
    for &(word, alias) in UNLISTED_ALIASES {
        if word == last && help_page(gh, &format!("{parent} {alias}"), name)?.is_some() {
            aliases.insert(alias);
        }
    }
    Ok(aliases)
}

fn flags(gh: &IsolatedTool, name: &str, help: &str) -> Result<Vec<Opt>> {
    let lines = section(help, "FLAGS").chain(section(help, "INHERITED FLAGS"));
    let (mut flags, mut doubtful) = (Vec::new(), Vec::new());
    for (flag, label) in lines.filter_map(declaration) {
        if flag.takes == Takes::Value && !TYPE_LABELS.contains(&label) {
            doubtful.push(flag.long);
        }
        flags.push(flag);
    }
    let switches = switches_among(gh, name, &doubtful)?;
    for flag in &mut flags {
        if switches.contains(&flag.long) {
            flag.takes = Takes::Nothing;
        }
    }

    for (_, text) in HIDDEN_FLAGS.iter().filter(|(at, _)| name.starts_with(at)) {
        let hidden = hidden_flag(gh, name, text.parse()?, &flags)?;
        flags.extend(hidden);
    }

    // The flag library takes `-h` for a request for help wherever no flag owns it.
    let h_is_free = flags.iter().all(|flag| flag.short != "h");
    for flag in &mut flags {
        if flag.long == "help" && h_is_free {
            flag.short = "h";
        }
    }
    flags.sort_by_key(|flag| flag.long);
    Ok(flags)
}

/// Reads a line such as `  -b, --body text   Body text`, giving the flag and its value's label.
fn declaration(line: &str) -> Option<(Opt, &str)> {
    // Deeper lines continue a description.
    if line.starts_with("       ") {
        return None;
    }
    let usage = line.trim_start().split("   ").next()?;
    let (short, rest) = match usage.strip_prefix("--") {
        Some(rest) => ("", rest),
        None => usage.strip_prefix('-')?.split_once(", --")?,
    };
    let (long, label) = rest.split_once(' ').unwrap_or((rest, ""));
    let takes = match label {
        "" => Takes::Nothing,
        _ if label.contains("[=") && label.ends_with(']') => Takes::AttachedValue,
        _ => Takes::Value,
    };
    let flag = Opt {
        long: leak(long),
        short: leak(short),
        takes,
        negatable: false,
    };
    Some((flag, label))
}

/// Gives each flag an unknown flag as its next word, all in one run. gh stops at the first word
/// that is left over or is a bad value, and the probe resumes after it.
fn switches_among<'a>(
    gh: &IsolatedTool,
    name: &str,
    mut longs: &[&'a str],
) -> Result<Vec<&'a str>> {
    let mut switches = Vec::new();
    while !longs.is_empty() {
        let pairs = longs.iter().map(|long| format!("--{long} --zz-{long}-zz "));
        let error_message = error_message(gh, name, &pairs.collect::<String>())?;
        if error_message == "unknown flag: --zz" {
            break;
        }
        let stopped_at = |long: &&str| error_message.contains(&format!("--zz-{long}-zz"));
        let at = longs.iter().position(stopped_at).ok_or_else(|| {
            Error::unexpected(format!("gh {name}"), format!("answers {error_message:?}"))
        })?;
        if error_message.starts_with("unknown flag") {
            switches.push(longs[at]);
        }
        longs = &longs[at + 1..];
    }
    Ok(switches)
}

fn hidden_flag(
    gh: &IsolatedTool,
    name: &str,
    mut flag: Opt,
    visible: &[Opt],
) -> Result<Option<Opt>> {
    let value = if flag.takes == Takes::Value { "x" } else { "" };
    let accepts = |spelling: String| -> Result<bool> {
        Ok(error_message(gh, name, &format!("{spelling} {value}"))? == "unknown flag: --zz")
    };
    if visible.iter().any(|other| other.long == flag.long) || !accepts(format!("--{}", flag.long))?
    {
        return Ok(None);
    }
    if !flag.short.is_empty()
        && (visible.iter().any(|other| other.short == flag.short)
            || !accepts(format!("-{}", flag.short))?)
    {
        flag.short = "";
    }
    Ok(Some(flag))
}

/// What gh objects to in `words`. The final unknown flag keeps the command from running.
fn error_message(gh: &IsolatedTool, name: &str, words: &str) -> Result<String> {
    let reply = gh.probe(&format!("{name} --help {words} --zz"), &[])?;
    let mut lines = reply.text.lines();
    let first = lines.find(|line| !line.contains("has been deprecated"));
    Ok(first.unwrap_or_default().to_owned())
}
