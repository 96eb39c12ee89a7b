//! A command line as the real tool would understand it, with spelling taken out.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use ai_sandbox_denylist::{Condition, Tool};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invocation {
    pub tool: Tool,
    /// The grammar's name for the command, such as `stash drop`.
    pub command: &'static str,
    /// In the order given.
    pub options: Vec<Given>,
    pub operands: Vec<OsString>,
    /// How many operands came before `--`, if there was one.
    pub separator: Option<usize>,
}

/// One use of an option.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Given {
    pub name: &'static str,
    /// False if negated, as by `--no-force` or `--force=false`.
    pub on: bool,
    pub value: Option<OsString>,
}

impl Invocation {
    pub fn new(tool: Tool, command: &'static str) -> Self {
        Self {
            tool,
            command,
            options: Vec::new(),
            operands: Vec::new(),
            separator: None,
        }
    }

    pub fn give(&mut self, name: &'static str, on: bool, value: Option<&[u8]>) {
        let value = value.map(|value| OsStr::from_bytes(value).to_owned());
        self.options.push(Given { name, on, value });
    }

    /// Ends the options with `--`, and takes all that follows as operands.
    pub fn separate(&mut self, rest: &[OsString]) {
        self.separator = Some(self.operands.len());
        self.operands.extend_from_slice(rest);
    }

    /// The use of an option that counts: in every tool, the last.
    pub fn last(&self, name: &str) -> Option<&Given> {
        self.options.iter().rfind(|given| given.name == name)
    }

    pub fn on(&self, name: &str) -> bool {
        self.last(name).is_some_and(|given| given.on)
    }

    pub fn any_on(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.on(name))
    }

    pub fn off(&self, name: &str) -> bool {
        self.last(name).is_some_and(|given| !given.on)
    }

    pub fn value(&self, name: &str) -> Option<&OsStr> {
        self.last(name)?.value.as_deref()
    }

    /// Every value of an option that may be repeated.
    pub fn values(&self, name: &str) -> impl Iterator<Item = &OsStr> {
        let uses = self.options.iter().filter(move |given| given.name == name);
        uses.filter_map(|given| given.value.as_deref())
    }

    pub fn operand(&self, position: usize) -> Option<&OsStr> {
        self.operands.get(position).map(OsString::as_os_str)
    }

    /// The operands as text, in which bytes that are not UTF-8 are replaced.
    pub fn operand_texts(&self) -> Vec<String> {
        let text = |operand: &OsString| operand.to_string_lossy().into_owned();
        self.operands.iter().map(text).collect()
    }

    /// The one matcher, for built-in rules and operators' own.
    pub fn meets(&self, conditions: &[Condition]) -> bool {
        let operands = || self.operands.iter().map(|operand| operand.as_bytes());
        conditions.iter().all(|condition| match *condition {
            Condition::On(names) => self.any_on(names),
            Condition::NotOn(name) => !self.on(name),
            Condition::Off(name) => self.off(name),
            Condition::NotOff(name) => !self.off(name),
            Condition::Wins(name, rivals) => {
                let contends = |given: &&Given| given.name == name || rivals.contains(&given.name);
                let winner = self.options.iter().rfind(contends);
                winner.is_some_and(|given| given.name == name && given.on)
            }
            Condition::Value(name, word) => {
                self.values(name).any(|value| word.fits(value.as_bytes()))
            }
            Condition::Operand(at, word) => operands().nth(at).is_some_and(|text| word.fits(text)),
            Condition::AnyOperand(word) => operands().any(|text| word.fits(text)),
            Condition::AnyArgument(word) => {
                let values = self.options.iter().filter_map(|given| given.value.as_ref());
                let mut arguments = self.operands.iter().chain(values);
                arguments.any(|text| word.fits(text.as_bytes()))
            }
        })
    }

    /// The command with the arguments that made it meet `conditions`, such as `git push --force`.
    pub(crate) fn describe(&self, conditions: &[Condition]) -> Description {
        let flag = |name: &str| format!(" {}{name}", if name.len() == 1 { "-" } else { "--" });
        let mut name = [self.tool.name(), self.command]
            .join(" ")
            .trim_end()
            .to_owned();
        let mut operands = Vec::new();
        for condition in conditions {
            match *condition {
                Condition::On(options) => name.extend(
                    options
                        .iter()
                        .copied()
                        .find(|option| self.on(option))
                        .map(flag),
                ),
                Condition::Wins(option, _) => name += &flag(option),
                Condition::Off(option) => name += &format!(" --no-{option}"),
                Condition::Operand(at, _) => operands.extend(self.operands.get(at).cloned()),
                Condition::AnyOperand(word) => {
                    let fitting = self.operands.iter().find(|text| word.fits(text.as_bytes()));
                    operands.extend(fitting.cloned());
                }
                _ => {}
            }
        }
        Description { name, operands }
    }
}

/// How a message names an operation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Description {
    /// In the grammar's words, such as `git push --force`.
    pub name: String,
    /// The user's own text, which has to be quoted and masked before it is shown.
    pub operands: Vec<OsString>,
}

impl Description {
    pub(crate) fn of(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            operands: Vec::new(),
        }
    }
}
