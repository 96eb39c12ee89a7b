//! The tables that `build.rs` generates from the denylist.

use ai_sandbox_denylist::grammar::{Command, Grammar, Opt, Setting, Shorthand, Takes};
use ai_sandbox_denylist::{GROUPS, Rule, Tool, Trigger};

/// A trigger to try when `command` is run.
pub(crate) struct Watch {
    pub command: &'static str,
    pub rule: &'static Rule,
    pub trigger: &'static Trigger,
}

include!(concat!(env!("OUT_DIR"), "/tables.rs"));

/// Every supported version of a tool, oldest first.
pub fn grammars(tool: Tool) -> &'static [Grammar] {
    match tool {
        Tool::Git => GIT_GRAMMARS,
        Tool::Gh => GH_GRAMMARS,
        Tool::Npm => NPM_GRAMMARS,
    }
}

/// Whether every supported git has this command built in.
pub(crate) fn is_git_builtin(name: &[u8]) -> bool {
    GIT_BUILTINS
        .split(|&byte| byte == b' ')
        .any(|builtin| builtin == name)
}

/// The triggers of exactly this command, in the denylist's order.
pub(crate) fn watches(tool: Tool, command: &str) -> impl Iterator<Item = &'static Watch> {
    from(tool, command).take_while(move |watch| watch.command == command)
}

/// Whether any rule names this command or one below it.
pub(crate) fn is_watched(tool: Tool, command: &str) -> bool {
    let rest = from(tool, command)
        .next()
        .and_then(|watch| watch.command.strip_prefix(command));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
}

fn from(tool: Tool, command: &str) -> impl Iterator<Item = &'static Watch> + use<> {
    let all = match tool {
        Tool::Git => GIT_WATCHES,
        Tool::Gh => GH_WATCHES,
        Tool::Npm => NPM_WATCHES,
    };
    all[all.partition_point(|watch| watch.command < command)..].iter()
}
