//! Questions that a rule can ask when the arguments alone do not decide. The shims and the gateway answer them.

/// A question about the world. A rule matches if the answer is yes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    Git(GitProbe),
    Gh(GhProbe),
    Npm(NpmProbe),
    Wire(WireProbe),
    /// Is one of these refs protected? The tool's module names the refs, and evaluation answers.
    Protected(Refs),
}

/// Where a command names the refs that it writes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refs {
    /// In its refspecs, or in the config that stands in for them.
    Pushed,
    /// In this option's value.
    Option(&'static str),
    /// Its first operand is a tag.
    Tag,
    /// It is the head of the pull request that the command names.
    PullRequestHead,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GitProbe {
    /// Does `--exec-path` name a directory other than the gate's own?
    ForeignExecPath,

    /// Would the push force a ref, for a reason that is not in its options?
    PushForces,
    PushDeletes,
    /// Does the remote's config make this push a mirror?
    PushMirrors,
    PushesSavedWork,
    /// Does it go to a repository that the policy's `repositories` leaves out?
    PushesUnlisted,

    /// Would it lose uncommitted work anywhere in the working tree?
    LosesWorkingTree,
    /// Would it lose uncommitted work in a file that it reaches by a directory or a pattern?
    LosesSweptFiles,
    /// Would it lose uncommitted work, and only in files that it names?
    LosesNamedFiles,
    /// Would it lose uncommitted work, however it reaches it?
    LosesFiles,
    /// Could it write over or remove, as a side effect, a file that git does not check, such as an ignored one?
    LosesIgnoredFiles,
    /// Could the stash that it makes miss an edit to an assume-unchanged file?
    LosesHiddenEdits,
    LosesOtherWorktree,
    /// Would it forget a worktree whose folder is missing, and which alone holds commits or staged files?
    LosesMissingWorktree,
    LosesSubmoduleWork,
    LosesAllStashes,
    LosesOneStash,
    /// Would it delete or move a branch whose commits no other ref holds?
    LosesBranch,
    /// The same, for a tag.
    LosesTag,
    /// The same, by a rename or copy, which takes the branch's reflog too.
    ReplacesBranch,

    /// Would it expire reflog entries that are less than a day old?
    ExpiresRecentReflog,
    /// Would it delete unreachable objects that are less than a day old?
    PrunesRecentObjects,
    DeletesSavedWork,
    /// Is it `git filter-repo`, or one of its steps?
    FiltersHistory,

    /// Is there a hook that could veto the command, and that it would not run?
    SkipsHook,
    /// Does a variable switch such a hook off, unless the person had set it?
    SwitchesHookOff,
    /// Does config from the command line or the environment turn off such a hook?
    OverridesHook,
    /// Does this write to the config turn hooks off?
    TurnsHooksOff,

    /// Was it started by something other than a known consumer of credentials?
    ShowsCredential,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GhProbe {
    /// Does it write to a repository that the policy's `repositories` leaves out?
    WritesUnlisted,
    /// Would GitHub rewrite a branch? A shim leaves that to a gateway, which can save the branch first.
    RewritesBranch,
    /// Was it started by something other than git, or another known consumer of credentials?
    ShowsCredential,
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

/// A question about a push that only the gateway can answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WireProbe {
    /// Would it drop commits that this sandbox did not bring to the remote?
    DropsOthersCommits,
}
