//! The rules that appear in the log although the denylist does not have them.

/// The gateway's decisions on a host.
pub const DENIED_HOST: &str = "network.denied";
pub const ALLOWED_HOST: &str = "network.allowed";
pub const PRIVATE_HOST: &str = "network.private";
/// A client has given the gateway a wrong login.
pub const WRONG_LOGIN: &str = "gateway.login";
/// The gateway has sent a placeholder on as it was.
pub const UNFILLED: &str = "gateway.placeholder";
/// The writes that the gateway has let through.
pub const PUSH: &str = "git.push";
pub const PULL_REQUEST: &str = "pull-request.create";
pub const API_WRITE: &str = "api.write";
/// A push that the gateway is about to send. Its refs appear again under [`PUSH`] or [`PUSH_REJECTED`] once their fate is known.
pub const PUSH_SENT: &str = "git.push.sent";
pub const PUSH_REJECTED: &str = "git.push.rejected";
/// The gateway has left entries out of its log.
pub const DROPPED: &str = "log.dropped";

/// A rule by which the gate protects itself. A gateway logs each of these for a shim, and approves none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GateRule {
    /// An operation cannot be read, and so could be anything.
    Unreadable,
    /// `ai-sandbox approve` is run behind a gate.
    Approve,
    /// `ai-sandbox network allow` is run behind a gate.
    Network,
    /// `ai-sandbox undo` or `prune` is run behind a gate.
    Undo,
    Prune,
}

impl GateRule {
    pub const ALL: [Self; 5] = [
        Self::Unreadable,
        Self::Approve,
        Self::Network,
        Self::Undo,
        Self::Prune,
    ];

    pub fn id(self) -> &'static str {
        match self {
            Self::Unreadable => ai_sandbox_evaluate::MatchedRule::Unreadable.id(),
            Self::Approve => "gate.approve",
            Self::Network => "gate.network",
            Self::Undo => "gate.undo",
            Self::Prune => "gate.prune",
        }
    }
}
