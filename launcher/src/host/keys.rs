//! The tokens that become secrets with no `--secret`: the agent's own key, and those in an `--env-file`.

use std::env;
use std::ffi::OsString;

use ai_sandbox_denylist::Agent;
use ai_sandbox_denylist::forge::GITHUB;
use ai_sandbox_gateway::access::{
    Access, COPILOT_TOKEN, Purpose, SecretName, Variables, base_url_variable, is_ordinary_word,
    provider_keys,
};

use crate::config::secrets::files;
use crate::config::values::Network;
use crate::config::{Inputs, Options};
use crate::{LaunchError, Result, say};

/// Makes a secret of each known token that only an `--env-file` has given, or leaves it out if no host could get it. Any
/// other secret from there becomes the placeholder that the file itself has inside.
pub(super) fn withhold_from_env_files(options: &mut Options, inputs: &mut Inputs) -> Result<()> {
    let (given, mut replaced) = (inputs.variables.clone(), Vec::new());
    for (name, value) in given.clone() {
        if is_named(options, &name) || value.is_empty() {
            continue;
        }
        if Purpose::of(&name).is_none() || !could_be_held(&value) {
            let is_shown = options
                .show
                .iter()
                .any(|path| path.ends_with(&name) || options.env_file.contains(path));
            if let Some(placeholder) =
                files::placeholder(&name, &value, &given).filter(|_| !is_shown)
            {
                inputs.variables.insert(name.clone(), placeholder);
                replaced.push(name);
            }
            continue;
        }
        if !goes_over_tls(&name, &inputs.variables) {
            let why = "its base URL is not HTTPS, so the gateway cannot keep it; hand it in with -e NAME=VALUE, or move it to your shell and use -e NAME";
            return Err(LaunchError::bad_option("the variable", name, why));
        }
        let access = Access {
            secret: vec![name.clone()],
            ..Access::default()
        };
        if options.network != Some(Network::None) && access.check(&inputs.variables).is_ok() {
            options.access.secret.push(name);
        } else {
            inputs.variables.remove(&name);
            say(format_args!(
                "{name} is a token, so it stays outside; --secret {name}=HOST lets the gateway use it"
            ));
        }
    }
    if !replaced.is_empty() {
        say(format_args!(
            "these variables are placeholders inside, unless --show names them: {}",
            replaced.join(", ")
        ));
    }
    Ok(())
}

/// Whether a value is long enough to be a token, and is no word such as a local model server takes.
fn could_be_held(value: &str) -> bool {
    value.trim().len() >= SecretName::MIN_VALUE && !is_ordinary_word(value)
}

/// Makes a secret of each key in the user's shell that the agent would log in with.
pub(super) fn add_agents_own(options: &mut Options, inputs: &mut Inputs, command: &[OsString]) {
    let Some(agent) = options.agent_for(command) else {
        return;
    };
    let mut names = agent.login_variables().to_vec();
    let takes_any = names.is_empty();
    if takes_any {
        names = provider_keys()
            .filter(|name| *name != COPILOT_TOKEN)
            .collect();
    }
    if names.iter().any(|name| is_named(options, name)) {
        return;
    }
    for name in names {
        let mut value = env::var(name).ok();
        if agent == Agent::Copilot && value.is_none() {
            value = granted_github_token(options, &inputs.variables);
        }
        let Some(value) = value.filter(|value| value.trim().len() >= SecretName::MIN_VALUE) else {
            continue;
        };
        // An agent may have written the file.
        let is_files_url = base_url_variable(name)
            .is_some_and(|url| inputs.variables.contains_key(&url) && !is_named(options, &url));
        if is_files_url {
            say(format_args!(
                "{name} is left out, since an env file says where it would go; --secret {name} allows that"
            ));
        } else if goes_over_tls(name, &inputs.variables) {
            options.access.secret.push(name.to_owned());
            inputs.variables.insert(name.to_owned(), value);
        } else {
            say(format_args!(
                "{name} is left out, since its base URL is not HTTPS; -e hands both in"
            ));
        }
        // The agent would use only the first of its own.
        if !takes_any {
            return;
        }
    }
}

/// The login for GitHub's public site that the sandbox has been granted. Copilot logs in with it.
fn granted_github_token(options: &Options, variables: &Variables) -> Option<String> {
    let is_granted = |name: &&&str| {
        options
            .access
            .secret
            .contains(&format!("{name}={}", GITHUB.cloud))
    };
    variables
        .get(*GITHUB.cloud_tokens.iter().find(is_granted)?)
        .cloned()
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
