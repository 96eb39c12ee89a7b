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
    pub(crate) fn new(tool: Tool, command: &'static str) -> Self {
        Self {
            tool,
            command,
            options: Vec::new(),
            operands: Vec::new(),
            separator: None,
        }
    }

    pub(crate) fn give(&mut self, name: &'static str, on: bool, value: Option<&[u8]>) {
        let value = value.map(|value| OsStr::from_bytes(value).to_owned());
        self.options.push(Given { name, on, value });
    }

    /// Ends the options with `--`, and takes all that follows as operands.
    pub(crate) fn separate(&mut self, rest: &[OsString]) {
        self.separator = Some(self.operands.len());
        self.operands.extend_from_slice(rest);
    }

    /// The use of an option that counts: in all three tools, the last.
    pub(crate) fn last(&self, name: &str) -> Option<&Given> {
        self.options.iter().rfind(|given| given.name == name)
    }

    pub fn on(&self, name: &str) -> bool {
        self.last(name).is_some_and(|given| given.on)
    }

    pub(crate) fn any_on(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.on(name))
    }

    pub(crate) fn off(&self, name: &str) -> bool {
        self.last(name).is_some_and(|given| !given.on)
    }

    pub fn value(&self, name: &str) -> Option<&OsStr> {
        self.last(name)?.value.as_deref()
    }

    /// Every value of an option that may be repeated.
    pub(crate) fn values(&self, name: &str) -> impl Iterator<Item = &OsStr> {
        let uses = self.options.iter().filter(move |given| given.name == name);
        uses.filter_map(|given| given.value.as_deref())
    }

    pub(crate) fn operand(&self, position: usize) -> Option<&OsStr> {
        self.operands.get(position).map(OsString::as_os_str)
    }

    /// The one matcher, for built-in rules and operators' own.
    pub(crate) fn meets(&self, conditions: &[Condition]) -> bool {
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
                let values = self
                    .options
                    .iter()
                    .filter_map(|given| given.value.as_deref());
                operands()
                    .chain(values.map(OsStr::as_bytes))
                    .any(|text| word.fits(text))
            }
        })
    }

    /// The command with the arguments that made it meet `conditions`, such as `git push --force`.
    pub(crate) fn describe(&self, conditions: &[Condition]) -> String {
        let flag = |name: &str| format!("{}{name}", if name.len() == 1 { "-" } else { "--" });
        let causes = conditions.iter().filter_map(|condition| match *condition {
            Condition::On(names) => names.iter().copied().find(|name| self.on(name)).map(flag),
            Condition::Wins(name, _) => Some(flag(name)),
            Condition::Off(name) => Some(format!("--no-{name}")),
            Condition::Operand(at, _) => self.operand(at).map(crate::text::word),
            Condition::AnyOperand(word) => self
                .operands
                .iter()
                .find(|text| word.fits(text.as_bytes()))
                .map(crate::text::word),
            _ => None,
        });
        let words = [self.tool.name(), self.command]
            .map(str::to_owned)
            .into_iter()
            .chain(causes);
        words
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join(" ")
    }
}
