//! The shape of a rule.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::endpoint::{Endpoint, RegistryRoute};
use crate::forge_api::Api;
use crate::probe::{GhProbe, GitProbe, Probe};
use crate::{Example, Tool};

/// One kind of harm, the commands that do it, and what to tell whoever tried.
#[derive(Debug)]
pub struct Rule {
    /// Stable: policies, logs and scripts refer to it.
    pub id: &'static str,
    pub class: Class,
    /// What the standard profile does. The strict profile turns `Allow` into `Block`.
    pub action: Action,
    /// Completes the sentence "this command would ...".
    pub harm: &'static str,
    pub instead: &'static str,
    /// The rule matches if any of these does.
    pub triggers: &'static [Trigger],
    pub matches: &'static [Example],
    pub allows: &'static [Example],
}

/// One way to do a rule's harm.
#[derive(Clone, Copy, Debug)]
pub struct Trigger {
    pub subject: Subject,
    /// Tests on a command's arguments. All must hold.
    pub when: &'static [Condition<'static>],
    /// Asked last, when the arguments alone do not decide.
    pub probe: Option<Probe>,
}

/// The operations that a trigger is tried on.
#[derive(Clone, Copy, Debug)]
pub enum Subject {
    /// Canonical commands, such as `git stash drop`.
    Commands(&'static [&'static str]),
    /// One update in a push, as the gateway sees it.
    Ref,
    /// A request to one of these endpoints of GitHub's API.
    GitHub(&'static [Endpoint]),
    /// Any request to GitHub's API that changes something.
    GitHubWrite,
    /// A request to one of these routes of an npm registry.
    Registry(&'static [RegistryRoute]),
    /// A write to a package registry that no other rule refuses by default.
    OtherRegistryWrite,
    /// A request to a host that is neither GitHub nor a registry.
    Service {
        routes: &'static [Endpoint],
        except: &'static [Endpoint],
    },
    /// A call of one of these endpoints of GitLab's or Gitea's API.
    Forge(Api, &'static [Endpoint]),
    /// A write to one of these routes of a service, unless it is listed as harmless or is left to a rule of its own.
    UnlistedWrite(&'static [Endpoint]),
    /// A text for GitLab with one of these commands, by its API or in a push option. A second word is an argument.
    QuickActions(&'static [&'static str]),
    /// A push with an option whose name starts in one of these ways.
    PushOptions(&'static [&'static str]),
}

/// A test on parsed arguments. Options go by [`Opt::name`](crate::grammar::Opt::name).
#[derive(Clone, Copy, Debug)]
pub enum Condition<'a> {
    /// One of these options is given, and not negated later.
    On(&'a [&'a str]),
    /// This option is absent, or negated.
    NotOn(&'a str),
    /// This option is negated, as `verify` is by `--no-verify`.
    Off(&'a str),
    NotOff(&'a str),
    /// This option is on, and comes after its rivals for the same setting.
    Wins(&'a str, &'a [&'a str]),
    /// A value given to this option fits.
    Value(&'a str, Word<'a>),
    /// The operand at this position fits.
    Operand(usize, Word<'a>),
    AnyOperand(Word<'a>),
    /// An operand or any option's value fits.
    AnyArgument(Word<'a>),
}

/// A test on one argument.
#[derive(Clone, Copy, Debug)]
pub enum Word<'a> {
    Any,
    OneOf(&'a [&'a str]),
    /// Starts with this, and goes on.
    Prefixed(&'a str),
    /// Has one of these in it, in any letter case. They are written in lower case.
    Containing(&'a [&'a str]),
    Regex(&'a regex::bytes::Regex),
}

/// What happens to a command that a rule matches. Ordered, so that the strictest match wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Allow,
    Warn,
    /// Save the work that would be lost, then run.
    Save,
    /// Only a setting: it blocks, but the agents' configs leave it to the gate, which can ask a person.
    Ask,
    Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Class {
    RemoteRewrite,
    ProtectedBranch,
    WorkLoss,
    RecoveryLoss,
    HookSkip,
    Credentials,
    Merge,
    RepoAdmin,
    Publish,
    Account,
    Guard,
    /// Any write to a remote; refused only by the strict profile.
    RemoteWrite,
    /// Rules that come from the policy file.
    Policy,
}

impl Rule {
    /// The endpoints of GitHub's API that it names.
    pub fn endpoints(&self) -> impl Iterator<Item = &'static Endpoint> + use<> {
        self.triggers
            .iter()
            .flat_map(|trigger| match trigger.subject {
                Subject::GitHub(endpoints) => endpoints,
                _ => &[],
            })
    }

    /// Whether only the gateway can meet it, since no command's arguments show it.
    pub fn is_wire_only(&self) -> bool {
        !self
            .triggers
            .iter()
            .any(|trigger| matches!(trigger.subject, Subject::Commands(_) | Subject::GitHub(_)))
    }

    /// Whether a scratch repository is exempt from this rule, when `tool` runs there. Only git acts on a
    /// local repository, and credentials and the gate itself matter wherever a command runs.
    pub fn yields_to_scratch(&self, tool: Tool) -> bool {
        tool == Tool::Git && !matches!(self.class, Class::Credentials | Class::Guard)
    }
}

impl Trigger {
    /// Stands for every gh command that is not a read, and that no other trigger of the rule names.
    pub const GH_WRITES: &str = "gh <write>";
    /// Stands for a gh command that no grammar has: an extension, or a newer command.
    pub const GH_UNKNOWN: &str = "gh <unknown>";

    pub(crate) const fn of(subject: Subject) -> Self {
        Self {
            subject,
            when: &[],
            probe: None,
        }
    }

    pub(crate) const fn on(commands: &'static [&'static str]) -> Self {
        Self::of(Subject::Commands(commands))
    }

    /// The commands that it is tried on; none, if its subject is a request.
    pub fn commands(&self) -> &'static [&'static str] {
        match self.subject {
            Subject::Commands(commands) => commands,
            _ => &[],
        }
    }

    pub(crate) const fn when(self, when: &'static [Condition<'static>]) -> Self {
        Self { when, ..self }
    }

    pub(crate) const fn api(endpoints: &'static [Endpoint]) -> Self {
        Self::of(Subject::GitHub(endpoints))
    }

    /// Asks about each update in a push that reaches the gateway.
    pub(crate) const fn on_ref(probe: Probe) -> Self {
        Self::of(Subject::Ref).ask(probe)
    }

    pub(crate) const fn ask_gh(self, probe: GhProbe) -> Self {
        self.ask(Probe::Gh(probe))
    }

    pub(crate) const fn ask_git(self, probe: GitProbe) -> Self {
        self.ask(Probe::Git(probe))
    }

    pub(crate) const fn ask(self, probe: Probe) -> Self {
        Self {
            probe: Some(probe),
            ..self
        }
    }
}

impl Condition<'_> {
    /// The options that this condition names.
    pub fn options(&self) -> Vec<&str> {
        match *self {
            Self::On(names) => names.to_vec(),
            Self::NotOn(name) | Self::Off(name) | Self::NotOff(name) | Self::Value(name, _) => {
                vec![name]
            }
            Self::Wins(name, rivals) => [&[name], rivals].concat(),
            Self::Operand(..) | Self::AnyOperand(_) | Self::AnyArgument(_) => Vec::new(),
        }
    }
}

impl Word<'_> {
    pub fn fits(&self, word: &[u8]) -> bool {
        match self {
            Self::Any => true,
            Self::OneOf(choices) => choices.iter().any(|choice| choice.as_bytes() == word),
            Self::Prefixed(start) => word.len() > start.len() && word.starts_with(start.as_bytes()),
            Self::Containing(parts) => {
                let text = String::from_utf8_lossy(word).to_lowercase();
                parts.iter().any(|part| text.contains(part))
            }
            Self::Regex(regex) => regex.is_match(word),
        }
    }
}

impl Action {
    pub const ALL: [Self; 5] = [Self::Block, Self::Ask, Self::Save, Self::Warn, Self::Allow];

    pub fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Warn => "warn",
            Self::Save => "save",
            Self::Ask => "ask",
            Self::Block => "block",
        }
    }
}

impl Class {
    pub const ALL: [Self; 13] = [
        Self::RemoteRewrite,
        Self::ProtectedBranch,
        Self::WorkLoss,
        Self::RecoveryLoss,
        Self::HookSkip,
        Self::Credentials,
        Self::Merge,
        Self::RepoAdmin,
        Self::Publish,
        Self::Account,
        Self::Guard,
        Self::RemoteWrite,
        Self::Policy,
    ];

    /// Whether an exception or an approval can lift its rules.
    pub fn can_be_lifted(self) -> bool {
        !matches!(self, Self::Credentials | Self::Guard)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::RemoteRewrite => "remote-rewrite",
            Self::ProtectedBranch => "protected-branch",
            Self::WorkLoss => "work-loss",
            Self::RecoveryLoss => "recovery-loss",
            Self::HookSkip => "hook-skip",
            Self::Credentials => "credentials",
            Self::Merge => "merge",
            Self::RepoAdmin => "repo-admin",
            Self::Publish => "publish",
            Self::Account => "account",
            Self::Guard => "guard",
            Self::RemoteWrite => "remote-write",
            Self::Policy => "policy",
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
