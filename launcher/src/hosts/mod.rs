//! The hosts that the proxy lets through.

mod registries;

use std::collections::BTreeSet;
use std::fmt;

use fluent_uri::Uri;

use crate::options::{Options, Preset};
use crate::variables::Variables;
use crate::{LaunchError, Result};

/// Each model provider's API key variable, and the host that the key is for.
const PROVIDERS: &[(&str, &str)] = &[
    ("ANTHROPIC_API_KEY", "api.anthropic.com"),
    ("ANTHROPIC_AUTH_TOKEN", "api.anthropic.com"),
    ("CLAUDE_CODE_OAUTH_TOKEN", "api.anthropic.com"),
    ("OPENAI_API_KEY", "api.openai.com"),
    ("CODEX_API_KEY", "api.openai.com"),
    ("GEMINI_API_KEY", "generativelanguage.googleapis.com"),
    (
        "GOOGLE_GENERATIVE_AI_API_KEY",
        "generativelanguage.googleapis.com",
    ),
    ("OPENROUTER_API_KEY", "openrouter.ai"),
    ("MISTRAL_API_KEY", "api.mistral.ai"),
    ("GROQ_API_KEY", "api.groq.com"),
    ("DEEPSEEK_API_KEY", "api.deepseek.com"),
    ("XAI_API_KEY", "api.x.ai"),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Host {
    /// The port, or `None` for 80 and 443.
    pub port: Option<u16>,
    /// The name in lower case, with only letters, digits and `.-_*`.
    pub pattern: String,
}

impl Host {
    /// Parses a name, a name and port, or a URL.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let url = if text.contains("://") {
            text.to_owned()
        } else {
            format!("any://{text}")
        };
        let url = Uri::parse(url.as_str()).ok()?;
        let authority = url.authority()?;
        let host = authority.host().trim_end_matches('.').to_ascii_lowercase();
        let pattern = host
            .strip_prefix('.')
            .map_or(host.clone(), |domain| format!("*.{domain}"));
        let is_name = pattern
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ".-_*".contains(c));
        // The last label has to be fixed, or the pattern would cover bare addresses too.
        let has_fixed_end = pattern
            .rsplit('.')
            .next()
            .is_some_and(|last| !last.is_empty() && !last.contains('*'));
        let port = authority.port_to_u16().ok()?;
        (is_name && has_fixed_end).then_some(Self { port, pattern })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.pattern)?;
        self.port.iter().try_for_each(|port| write!(f, ":{port}"))
    }
}

impl Preset {
    fn hosts(self) -> &'static [&'static str] {
        match self {
            Self::Agent(agent) => agent.hosts(),
            Self::GitHub => &[
                "github.com",
                "api.github.com",
                "uploads.github.com",
                "codeload.github.com",
                "*.githubusercontent.com",
            ],
        }
    }
}

/// Returns the allowlist, from the options and from the variables that are passed in.
pub(crate) fn allowed(
    options: &Options,
    agent: Option<Preset>,
    variables: &Variables,
) -> Result<BTreeSet<Host>> {
    let why = "expected a host's name such as api.example.com, *.example.com or example.com:8443";
    let typed = |text: &String| {
        Host::parse(text).ok_or_else(|| LaunchError::bad_option("--allow-host", text, why))
    };
    let mut hosts = options
        .allow_host
        .iter()
        .map(typed)
        .collect::<Result<BTreeSet<_>>>()?;
    let has_github_token = ["GH_TOKEN", "GITHUB_TOKEN"]
        .iter()
        .any(|name| variables.contains_key(*name));
    let presets = options
        .preset
        .iter()
        .copied()
        .chain(agent)
        .chain(has_github_token.then_some(Preset::GitHub));
    hosts.extend(
        presets
            .flat_map(Preset::hosts)
            .filter_map(|host| Host::parse(host)),
    );
    hosts.extend(providers(variables));
    if options.allow_registries {
        hosts.extend(
            Some(registries::configured())
                .filter(|found| !found.is_empty())
                .ok_or(LaunchError::NoRegistries)?,
        );
    }
    Ok(hosts)
}

fn providers(variables: &Variables) -> Vec<Host> {
    let mut names = Vec::new();
    for (name, value) in variables.iter().filter(|(_, value)| !value.is_empty()) {
        // A key that comes with its own base URL is not for the provider's usual host.
        let base_url = format!("{}_BASE_URL", name.split('_').next().unwrap_or_default());
        let usual = PROVIDERS
            .iter()
            .filter(|(key, _)| key == name && !variables.contains_key(&base_url));
        names.extend(usual.map(|(_, host)| (*host).to_owned()));
        let is_region = value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        match name.as_str() {
            _ if name.ends_with("_BASE_URL")
                || name.ends_with("_API_BASE")
                || name == "AZURE_OPENAI_ENDPOINT" =>
            {
                names.push(value.clone())
            }
            "AWS_REGION" | "AWS_DEFAULT_REGION" if is_region => {
                names.extend(
                    ["bedrock-runtime", "bedrock", "sts"]
                        .map(|service| format!("{service}.{value}.amazonaws.com")),
                );
            }
            "CLOUD_ML_REGION" | "GOOGLE_CLOUD_LOCATION" if is_region => {
                let region = if value == "global" {
                    String::new()
                } else {
                    format!("{value}-")
                };
                names.extend([
                    format!("{region}aiplatform.googleapis.com"),
                    "oauth2.googleapis.com".to_owned(),
                ]);
            }
            _ => {}
        }
    }
    names
        .iter()
        .filter_map(|name| Host::parse(name))
        .filter(|host| !host.pattern.contains('*'))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(hosts: Vec<Host>) -> Vec<String> {
        hosts.iter().map(Host::to_string).collect()
    }

    #[test]
    fn only_a_name_gets_into_the_proxys_config() {
        assert_eq!(
            shown(
                [
                    "Example.com.",
                    ".example.com",
                    "https://u:p@example.com:8443/v1"
                ]
                .into_iter()
                .filter_map(Host::parse)
                .collect()
            ),
            ["example.com", "*.example.com", "example.com:8443"]
        );
        for text in [
            "",
            "*",
            "10.*",
            "a b",
            "a\nhttp_access allow all",
            "a:99999",
            "[::1]",
        ] {
            assert_eq!(Host::parse(text), None, "{text}");
        }
    }

    #[test]
    fn providers_come_from_the_variables() {
        let given = [
            ("ANTHROPIC_API_KEY", "k"),
            ("OPENAI_API_KEY", "k"),
            ("OPENAI_BASE_URL", "http://llm.example:8000/v1"),
            ("CLOUD_ML_REGION", "global"),
        ];
        let found = providers(
            &given
                .iter()
                .map(|(name, value)| ((*name).to_owned(), (*value).to_owned()))
                .collect(),
        );
        assert_eq!(
            shown(found),
            [
                "api.anthropic.com",
                "aiplatform.googleapis.com",
                "oauth2.googleapis.com",
                "llm.example:8000"
            ]
        );
    }
}
