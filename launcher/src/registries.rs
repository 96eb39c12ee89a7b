//! The package registries that the user has set up for npm, pip and cargo.

use std::{env, fs};

use ai_sandbox_gate::host;
use ai_sandbox_gateway::access::Host;

/// Returns the registries in the user's own config. Files in the workspace are ignored, since the agent can
/// edit them.
pub(crate) fn configured() -> Vec<Host> {
    let home = host::path("HOME").unwrap_or_default();
    let files = [
        host::path("NPM_CONFIG_USERCONFIG").unwrap_or(home.join(".npmrc")),
        host::path("PIP_CONFIG_FILE").unwrap_or(
            host::path("XDG_CONFIG_HOME")
                .unwrap_or(home.join(".config"))
                .join("pip/pip.conf"),
        ),
        home.join(".pip/pip.conf"),
        "/etc/pip.conf".into(),
        host::path("CARGO_HOME")
            .unwrap_or(home.join(".cargo"))
            .join("config.toml"),
    ];
    let is_tool_setting = |name: &str| {
        ["npm_config_", "pip_", "cargo_"]
            .iter()
            .any(|tool| name.to_ascii_lowercase().starts_with(tool))
    };
    let variables = env::vars_os()
        .map(|(name, value)| format!("{}={}", name.to_string_lossy(), value.to_string_lossy()));
    let texts = files
        .iter()
        .filter(|file| file.is_absolute())
        .filter_map(|file| fs::read_to_string(file).ok());
    texts
        .chain(variables.filter(|variable| is_tool_setting(variable)))
        .flat_map(|text| named_in(&text))
        .collect()
}

/// Returns the registries in one config. All three formats are `key = URL`, and pip's may continue on
/// indented lines.
fn named_in(text: &str) -> Vec<Host> {
    let (mut hosts, mut is_registry) = (Vec::new(), false);
    for line in text
        .lines()
        .filter(|line| !line.trim_start().starts_with(['#', ';']))
    {
        if let Some((key, _)) = line.split_once('=').filter(|(key, _)| !key.contains("://")) {
            let key = key.trim().to_ascii_lowercase().replace('_', "-");
            is_registry = ["registry", "index", "index-url"]
                .iter()
                .any(|ending| key.ends_with(ending));
        }
        let words = line
            .split([' ', '\t', '"', '\'', '='])
            .filter(|word| is_registry && word.contains("://"));
        // Credentials are dropped first: they may hold `${VARIABLE}`, which is not valid in a URL.
        let without_login = |url: &str| {
            url.split_once("://").map(|(scheme, rest)| {
                format!(
                    "{scheme}://{}",
                    rest.split('/')
                        .next()
                        .unwrap_or(rest)
                        .rsplit('@')
                        .next()
                        .unwrap_or(rest)
                )
            })
        };
        hosts.extend(words.filter_map(|url| Host::parse(&without_login(url)?)));
    }
    hosts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registries_come_from_each_kind_of_config() {
        let text = "@a:registry=https://npm.example/x\nproxy=http://no.example\n# registry=https://old.example\n\
            extra-index-url =\n  https://u:${P}@pip.example/simple\nindex = \"sparse+https://crates.example/\"";
        assert_eq!(
            named_in(text)
                .iter()
                .map(Host::to_string)
                .collect::<Vec<_>>(),
            ["npm.example", "pip.example", "crates.example"]
        );
    }
}
