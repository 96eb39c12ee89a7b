//! Subscriptions: what a sandbox needs so that one sign-in serves all of a user's projects.

use std::path::{Path, PathBuf};

use ai_sandbox_denylist::known::SIGN_INS;
use ai_sandbox_denylist::{Agent, SharedBy};
use ai_sandbox_gateway::access::chatgpt::{Keeper, NEVER, Placeholders};
use ai_sandbox_gateway::access::{Preset, SecretName};
use ai_sandbox_support::host::is_real_root;
use rustix::process::geteuid;
use serde_json::{Value, json};

use super::mount::Mount;
use super::values::User;
use super::{Options, places};
use crate::Result;
use crate::link::messages::Seed;

/// The time of a refresh that Codex takes for a recent one.
const FAR_AHEAD: &str = "2099-01-01T00:00:00Z";

/// The agents that a sandbox is meant for: that of its command, and those of its presets.
pub(super) fn agents(options: &Options, of_command: Option<Agent>) -> Vec<Agent> {
    let is_meant = |agent: &Agent| {
        of_command == Some(*agent) || options.access.preset.contains(&Preset::Agent(*agent))
    };
    Agent::ALL.into_iter().filter(is_meant).collect()
}

/// The place of the user's ChatGPT sign-in, if one of these agents can use it and has no key of OpenAI's.
pub(super) fn chatgpt_keeper(agents: &[Agent], secrets: &[SecretName]) -> Result<Option<Keeper>> {
    let can_use_it = |agent: &Agent| agent.sign_in().shared_by == SharedBy::Gateway;
    if !agents.iter().any(can_use_it)
        || placeholder(secrets, Agent::Codex.login_variables()).is_some()
    {
        return Ok(None);
    }
    Ok(Some(Keeper::in_folder(&folder()?)))
}

/// The folder that all projects share for a sign-in which its agent keeps, or `None` if `user` could not write to it.
pub(super) fn shared_folder(agent: Agent, User(user, _): User) -> Result<Option<Mount>> {
    let is_writable = is_real_root() || user == geteuid().as_raw();
    if agent.sign_in().shared_by == SharedBy::Gateway || !is_writable {
        return Ok(None);
    }
    let source = folder()?.join(format!("{}-{user}", agent.name()));
    Ok(Some(Mount::bind(
        source,
        Path::new(SIGN_INS).join(agent.name()),
    )))
}

/// Whether an agent has left a sign-in in its shared folder.
pub(super) fn is_in(folder: &Mount, agent: Agent) -> bool {
    let name = Path::new(agent.sign_in().file).file_name();
    // The agent writes to this folder, so no link in it is followed.
    let found = folder
        .source
        .join(name.unwrap_or_default())
        .symlink_metadata();
    found.is_ok_and(|it| it.is_file())
}

/// The placeholder of the first secret that has one of these names.
pub(super) fn placeholder(secrets: &[SecretName], names: &[&str]) -> Option<String> {
    let mut exported = secrets.iter().filter(|secret| secret.is_exported);
    let secret = exported.find(|secret| names.contains(&&*secret.name))?;
    Some(secret.placeholder())
}

/// The login in the file of an agent that can use ChatGPT. A key of OpenAI's comes before the sign-in.
pub(super) fn seed(
    agent: Agent,
    secrets: &[SecretName],
    chatgpt: Option<&Placeholders>,
) -> Option<Seed> {
    let key = placeholder(secrets, Agent::Codex.login_variables());
    let (field, login) = match (agent, key) {
        (Agent::Codex, Some(key)) => (
            None,
            Some(json!({ "auth_mode": "apikey", "OPENAI_API_KEY": key })),
        ),
        (Agent::Codex, None) => (None, chatgpt.map(for_codex)),
        (Agent::OpenCode, _) => (Some("openai"), chatgpt.map(for_opencode)),
        _ => return None,
    };
    Some(Seed::Login {
        path: agent.sign_in().file.into(),
        field: field.map(str::to_owned),
        json: login.map(|login| login.to_string()),
    })
}

fn for_codex(
    Placeholders {
        token,
        refresh_token,
        account_id,
    }: &Placeholders,
) -> Value {
    let tokens = json!({ "id_token": token, "access_token": token, "refresh_token": refresh_token, "account_id": account_id });
    json!({ "auth_mode": "chatgpt", "tokens": tokens, "last_refresh": FAR_AHEAD })
}

fn for_opencode(
    Placeholders {
        token,
        refresh_token,
        account_id,
    }: &Placeholders,
) -> Value {
    let mut login = json!({ "type": "oauth", "access": token, "refresh": refresh_token, "expires": NEVER * 1000 });
    if account_id.is_string() {
        login["accountId"] = account_id.clone();
    }
    login
}

fn folder() -> Result<PathBuf> {
    Ok(places::state()?.join("sign-ins"))
}
