//! The tokens that become secrets with no `--secret`: the agent's own key, and those in an `--env-file`.

use std::env;
use std::ffi::OsString;

use ai_sandbox_denylist::Agent;
use ai_sandbox_denylist::forge::GITHUB;
use ai_sandbox_gateway::access::{
    Access, Purpose, Variables, base_url_variable, is_ordinary_word, provider_keys,
};

use crate::config::values::Network;
use crate::config::{Inputs, Options};
use crate::{LaunchError, Result, say};

/// How GitHub's tokens begin, under whatever name they are kept.
const GITHUB_STARTS: [&str; 3] = ["ghp_", "gho_", "github_pat_"];
const COPILOT_TOKEN: &str = "COPILOT_GITHUB_TOKEN";

/// Makes a secret of each known token that only an `--env-file` has given. One that no host could get is left out.
pub(super) fn withhold_from_env_files(options: &mut Options, inputs: &mut Inputs) -> Result<()> {
    for (name, value) in inputs.variables.clone() {
        let is_githubs = GITHUB_STARTS.iter().any(|start| value.starts_with(start));
        let secret = match Purpose::of(&name) {
            _ if is_named(options, &name) || value.is_empty() || is_ordinary_word(&value) => {
                continue;
            }
            Some(_) => name.clone(),
            None if is_githubs => format!("{name}={}", GITHUB.cloud),
            None => continue,
        };
        if !goes_over_tls(&name, &inputs.variables) {
            let why = "its base URL is not HTTPS, so the gateway cannot keep it; hand it in with -e NAME=VALUE, or move it to your shell and use -e NAME";
            return Err(LaunchError::bad_option("the variable", name, why));
        }
        let access = Access {
            secret: vec![secret.clone()],
            ..Access::default()
        };
        if options.network != Some(Network::None) && access.check(&inputs.variables).is_ok() {
            options.access.secret.push(secret);
        } else {
            inputs.variables.remove(&name);
            say(format_args!(
                "{name} is a token, so it stays outside; --secret {name}=HOST lets the gateway use it"
            ));
        }
    }
    Ok(())
}

/// Makes a secret of each key in the user's shell that the agent would log in with.
pub(super) fn add_agents_own(options: &mut Options, inputs: &mut Inputs, command: &[OsString]) {
    let Some(agent) = options.agent_for(command) else {
        return;
    };
    let mut names = agent.login_variables().to_vec();
    if names.is_empty() {
        names = provider_keys()
            .filter(|name| *name != COPILOT_TOKEN)
            .collect();
    }
    if names.iter().any(|name| is_named(options, name)) {
        return;
    }
    for name in names {
        let mut value = env::var(name).ok().filter(|value| !value.trim().is_empty());
        if agent == Agent::Copilot && value.is_none() {
            // Copilot logs in with the forge's token, which the user has granted if it is here.
            value = GITHUB
                .cloud_tokens
                .iter()
                .find_map(|own| inputs.variables.get(*own))
                .cloned();
        }
        match value {
            Some(value) if goes_over_tls(name, &inputs.variables) => {
                options.access.secret.push(name.to_owned());
                inputs.variables.insert(name.to_owned(), value);
            }
            Some(_) => say(format_args!(
                "{name} is left out, since its base URL is not HTTPS; -e hands both in"
            )),
            None => {}
        }
    }
}

/// Whether `--secret` or `-e` says what is to become of a variable.
fn is_named(options: &Options, name: &str) -> bool {
    let mut secrets = options.access.secret.iter();
    secrets.any(|secret| secret.split('=').next() == Some(name))
        || options.env.iter().any(|own| own.name == name)
}

fn goes_over_tls(key: &str, variables: &Variables) -> bool {
    let url = base_url_variable(key)
        .and_then(|name| variables.get(&name).cloned().or(env::var(name).ok()));
    !url.is_some_and(|url| url.starts_with("http://"))
}
