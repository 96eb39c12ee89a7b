//! What the questions to a remote share. They are a shim's only use of the network.

use std::env;
use std::time::Duration;

use ai_sandbox_git::GitCommand;

/// The time that the questions about one push may take together.
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(20);

/// Lets a query use the network as the user's own command would, but without asking for a password.
pub(super) fn online(query: GitCommand) -> GitCommand {
    query.with(|command| {
        match env::var_os("GIT_ALLOW_PROTOCOL") {
            Some(allowed) => command.env("GIT_ALLOW_PROTOCOL", allowed),
            None => command.env_remove("GIT_ALLOW_PROTOCOL"),
        };
        // Credential helpers and transports wait for each other's answers.
        command.env_remove("GIT_FLUSH");
        command.env("GIT_TERMINAL_PROMPT", "0")
    })
}

/// Whether a URL names a folder on this machine.
pub(super) fn is_local(url: &str) -> bool {
    let path = url.strip_prefix("file://").unwrap_or(url);
    !path.split('/').next().unwrap_or(path).contains(':')
}
