//! The tables that `build.rs` generates from the denylist.

use ai_sandbox_denylist::grammar::{Command, Grammar, Opt, Setting, Shorthand, Takes};
use ai_sandbox_denylist::{GROUPS, Rule, Tool, Trigger};

/// A trigger to try when `command` is run.
pub(crate) struct CommandTrigger {
    pub command: &'static str,
    pub rule: &'static Rule,
    pub trigger: &'static Trigger,
}

include!(concat!(env!("OUT_DIR"), "/tables.rs"));

/// Every supported version of a tool, oldest first.
pub fn grammars(tool: Tool) -> &'static [Grammar] {
    generated_grammars(tool)
}

/// Whether every supported git has this command built in.
pub fn is_git_builtin(name: &[u8]) -> bool {
    GIT_BUILTINS
        .split(|&byte| byte == b' ')
        .any(|builtin| builtin == name)
}

/// The triggers of exactly this command, in the denylist's order.
pub(crate) fn command_triggers(
    tool: Tool,
    command: &str,
) -> impl Iterator<Item = &'static CommandTrigger> {
    from(tool, command).take_while(move |entry| entry.command == command)
}

/// Whether any rule names this command or one below it. If none does, its arguments need no parsing.
pub fn has_rules(tool: Tool, command: &str) -> bool {
    let rest = from(tool, command)
        .next()
        .and_then(|entry| entry.command.strip_prefix(command));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
}

fn from(tool: Tool, command: &str) -> impl Iterator<Item = &'static CommandTrigger> + use<> {
    let all = generated_triggers(tool);
    all[all.partition_point(|entry| entry.command < command)..].iter()
}
