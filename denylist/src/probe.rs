//! Questions that a rule can ask when the arguments alone do not decide. The shims answer them.

/// A question about the world. A rule matches if the answer is yes.
#[derive(Clone, Copy, Debug)]
pub enum Probe {
    Git(GitProbe),
    Npm(NpmProbe),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GitProbe {
    /// Does `--exec-path` name a directory other than the gate's own?
    ForeignExecPath,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NpmProbe {
    /// Is this no dry run? Versions of npm before `since` ignore the setting for this command.
    NotDryRun { since: (u32, u32) },
    /// Does it start a known release tool in a way that publishes?
    RunsReleaseTool,
    /// Does it replace or remove the global npm?
    ReplacesNpm,
}
