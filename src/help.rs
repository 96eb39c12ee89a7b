//! The layout of `--help`: the commands by the manual's tasks, and a sandbox's options with the common ones first.
//! Also the advice on a word that the command line does not know.

use std::ffi::OsString;
use std::fmt::Write;

use ai_sandbox_denylist::Agent;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, ArgAction, Command};

/// A heading, and the names that are listed under it.
type Group = (&'static str, &'static [&'static str]);

const TASKS: [Group; 6] = [
    ("Start", &["run", "status"]),
    ("Work in the sandbox", &["network", "checkpoint", "saved"]),
    (
        "Leave it overnight",
        &["review", "approve", "undo", "prune"],
    ),
    (
        "Roll it out to a team",
        &["init", "log", "config", "gateway"],
    ),
    (
        "Bake it into an image",
        &["install", "verify", "uninstall", "exec"],
    ),
    ("Reference", &["check", "rules", "hook"]),
];

/// The options of `run` and `init`, by their long names. Each command shows those that it has.
#[rustfmt::skip]
const OPTIONS: [Group; 9] = [
    ("Common options", &["clone", "detach", "timeout", "allow-host", "publish", "host-port", "env", "secret", "volume", "dry-run"]),
    ("Unattended runs", &["list", "json", "attach", "stop", "repeat", "until", "notify"]),
    ("Files and secrets", &["show", "hide", "env-file", "no-checkpoints"]),
    ("Network", &["allow-registries", "registry", "preset", "network", "add-host", "ca-cert", "upstream-proxy"]),
    ("Containers", &["package", "image", "base", "docker", "runtime", "update", "engine"]),
    ("Limits", &["memory", "cpus", "pids", "tmp-size"]),
    ("Project and sandbox", &["policy", "trust", "agent", "user", "name", "remove"]),
    ("Files to write", &["devcontainer", "force"]),
    ("Kubernetes", &["kubernetes", "repository", "count", "allow-open-network"]),
];

/// What other tools call an option of `run`, and its name here. By spelling alone, clap would suggest another or none.
const OTHER_NAMES: [(&str, &str); 9] = [
    ("--background", "--detach"),
    ("--expose", "--publish"),
    ("--host", "--allow-host"),
    ("--keep", "--name"),
    ("--mount", "--volume"),
    ("--port", "--publish"),
    ("--proxy", "--upstream-proxy"),
    ("--token", "--secret"),
    ("--worktree", "--clone"),
];

const EXAMPLES: &str = "\
Examples:
  ai-sandbox run -- claude                            run an agent in a sandbox, with your own tools
  ai-sandbox run --detach --clone -- claude -p TASK   leave it to work in a clone of its own
  ai-sandbox review                                   see what it did, and what needs you
  ai-sandbox undo                                     take that back

Exit status: 126 if a command is refused, 125 if ai-sandbox cannot do its own part.";

pub fn laid_out(command: Command) -> Command {
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}{{options}}{{after-help}}",
        list_of_commands(&command)
    );
    command
        .help_template(template)
        .after_help(EXAMPLES)
        .mut_subcommand("run", group_options)
        .mut_subcommand("init", group_options)
}

/// The commands under their tasks, and the heading of the options. clap itself can show only one list of commands.
fn list_of_commands(command: &Command) -> String {
    let styles = command.get_styles();
    let (header, literal) = (styles.get_header(), styles.get_literal());
    let mut text = String::new();
    for (task, names) in TASKS {
        _ = writeln!(text, "{header}{task}:{header:#}");
        for subcommand in names
            .iter()
            .filter_map(|name| command.find_subcommand(name))
        {
            let name = subcommand.get_name();
            let about = subcommand.get_about().unwrap_or_default();
            _ = writeln!(text, "  {literal}{name:<10}{literal:#}  {about}");
        }
        text.push('\n');
    }
    _ = writeln!(text, "{header}Options:{header:#}");
    text
}

/// clap shows the headings in the order of the arguments, and `mut_arg` moves an argument to the end.
fn group_options(mut command: Command) -> Command {
    for (heading, names) in OPTIONS {
        for (position, name) in names.iter().enumerate() {
            let id = name.replace('-', "_");
            if command.get_arguments().any(|arg| arg.get_id() == &id) {
                command =
                    command.mut_arg(id, |arg| arg.help_heading(heading).display_order(position));
            }
        }
    }
    // The long form would take three lines for each option.
    let help = Arg::new("help").short('h').long("help").help("Print help");
    let help = help.action(ArgAction::HelpShort).help_heading("Help");
    command.disable_help_flag(true).arg(help)
}

/// Replaces clap's tips where they would mislead someone who wants to run an agent.
pub fn advise(error: &mut clap::Error, argv: &[OsString]) {
    let unknown = |kind| error.get(kind).map(ToString::to_string);
    let (option, subcommand) = (
        unknown(ContextKind::InvalidArg),
        unknown(ContextKind::InvalidSubcommand),
    );
    if let Some(agent) = subcommand
        && Agent::ALL.iter().any(|known| known.name() == agent)
    {
        error.remove(ContextKind::SuggestedSubcommand);
        set_tip(
            error,
            format!("to start it in a sandbox, use 'ai-sandbox run -- {agent}'"),
        );
    }
    if let Some(option) = option
        && error.kind() == ErrorKind::UnknownArgument
        && argv.get(1).is_some_and(|word| word == "run")
    {
        error.remove(ContextKind::Suggested);
        if let Some((_, own)) = OTHER_NAMES.iter().find(|(other, _)| *other == option) {
            error.insert(
                ContextKind::SuggestedArg,
                ContextValue::String((*own).into()),
            );
        } else if ["--rm", "-i", "-t"].contains(&option.as_str()) {
            error.remove(ContextKind::SuggestedArg);
            set_tip(
                error,
                "leave it out: a sandbox has your terminal, and ends with its command".into(),
            );
        } else if error.get(ContextKind::SuggestedArg).is_none() {
            set_tip(error, "an agent's own options go after its name, as in 'ai-sandbox run -- claude --continue'".into());
        }
    }
}

fn set_tip(error: &mut clap::Error, tip: String) {
    error.insert(
        ContextKind::Suggested,
        ContextValue::StyledStrs(vec![tip.into()]),
    );
}
