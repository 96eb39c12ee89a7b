//! The variables that switch a hook runner off, such as `HUSKY=0`, and whether the person or the agent has set them.

use std::env;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use ai_sandbox_denylist::known::{HOOK_SWITCHES, HookSwitch};
use bstr::ByteSlice;

use super::Hook;
use crate::ancestry::Process;
use crate::gate::SWITCHES;

/// How much of a hook is searched for the runner that it starts, in bytes.
const MAX_HOOK: u64 = 64 << 10;

/// The switches that the person had set, in the form of a gate's file [`SWITCHES`]: each `NAME=VALUE` and a NUL.
///
/// With no gate in force, those are the ones of this process.
pub fn persons_switches(gate: Option<&Path>) -> Vec<u8> {
    let Some(gate) = gate else {
        let setting = |switch: &HookSwitch| {
            let value = env::var(switch.variable).ok()?;
            Some(format!("{}={value}\0", switch.variable))
        };
        return String::from_iter(HOOK_SWITCHES.iter().filter_map(setting)).into();
    };
    // An installed gate has no such file. It is in force from the first process of a container or a login.
    let environment =
        fs::read(gate.join(SWITCHES)).unwrap_or_else(|_| Process::first_environment());
    let settings = environment
        .split_inclusive(|byte| *byte == 0)
        .filter(|setting| {
            let name = setting.split(|byte| *byte == b'=').next();
            HOOK_SWITCHES
                .iter()
                .any(|switch| name == Some(switch.variable.as_bytes()))
        });
    bstr::concat(settings)
}

/// The switches that skip more now than they did when the gate started.
pub(super) fn set_behind(gate: Option<&Path>) -> Vec<&'static HookSwitch> {
    let mut switches = Vec::new();
    for switch in HOOK_SWITCHES {
        let value = env::var_os(switch.variable).unwrap_or_default();
        let value = value.to_string_lossy();
        if skipped(switch, &value).is_empty() {
            continue;
        }
        let (persons, start) = (persons_switches(gate), format!("{}=", switch.variable));
        let earlier = persons
            .split_str("\0")
            .find_map(|it| it.strip_prefix(start.as_bytes()));
        let earlier = earlier.unwrap_or_default().to_str_lossy();
        let allowed = skipped(switch, &earlier);
        if !skipped(switch, &value)
            .iter()
            .all(|check| allowed.contains(check))
        {
            switches.push(switch);
        }
    }
    switches
}

/// The checks that a value of the switch skips. `*` stands for all.
fn skipped<'a>(switch: &HookSwitch, value: &'a str) -> Vec<&'a str> {
    if switch.values.is_empty() {
        let checks = value.split(',').map(str::trim);
        checks.filter(|check| !check.is_empty()).collect()
    } else if switch.values.contains(&value) {
        vec!["*"]
    } else {
        Vec::new()
    }
}

/// Whether a hook starts the runner that the switch is for, or reads the variable itself.
pub(super) fn obeys(hook: &Hook, switch: &HookSwitch) -> bool {
    let text = match hook {
        Hook::Command(command) => command.clone(),
        Hook::File(file) => scripts(file),
    };
    let reads = |start: &str| {
        let start = format!("{start}{}", switch.variable);
        let mut afters = text.split(&start).skip(1);
        afters.any(|after| !after.starts_with(|c: char| c.is_alphanumeric() || c == '_'))
    };
    reads("$") || reads("${") || switch.signs.iter().any(|sign| text.contains(sign))
}

/// The text of a hook, with that of the scripts through which husky runs it.
///
/// husky has a stub in `.husky/_` for every event. The stub reads `h`, which starts the project's own hook if there is one.
fn scripts(hook: &Path) -> String {
    let mut text = start_of(hook);
    if let (Some(folder), Some(event)) = (hook.parent(), hook.file_name())
        && folder.ends_with("_")
        && folder.with_file_name(event).is_file()
    {
        text += &start_of(&folder.join("h"));
        text += &start_of(&folder.with_file_name(event));
    }
    text
}

fn start_of(file: &Path) -> String {
    let mut bytes = Vec::new();
    if file.is_file() {
        let _ = File::open(file).and_then(|file| file.take(MAX_HOOK).read_to_end(&mut bytes));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
