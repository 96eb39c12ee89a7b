//! The hosts of agents, model providers and GitHub.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use ai_sandbox_denylist::Agent;
use clap::ValueEnum;
use clap::builder::PossibleValue;

use super::{Host, Variables};

/// Each model provider's API key variable, and the host that the key is for.
pub(super) const PROVIDERS: &[(&str, &str)] = &[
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

/// A set of hosts with a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preset {
    Agent(Agent),
    GitHub,
}

impl Preset {
    pub fn hosts(self) -> impl Iterator<Item = Host> {
        let names = match self {
            Self::Agent(agent) => agent.hosts(),
            Self::GitHub => &[
                "github.com",
                "api.github.com",
                "uploads.github.com",
                "codeload.github.com",
                "*.githubusercontent.com",
                // Where LFS objects are confirmed and stored.
                "lfs.github.com",
                "github-cloud.s3.amazonaws.com",
            ],
        };
        names.iter().filter_map(|name| Host::parse(name))
    }
}

impl ValueEnum for Preset {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<Preset>> = LazyLock::new(|| {
            Agent::ALL
                .map(Preset::Agent)
                .into_iter()
                .chain([Preset::GitHub])
                .collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Agent(agent) => agent.name().into(),
            Self::GitHub => "github".into(),
        })
    }
}

/// The host that a provider's key is for: that of its base URL if one is set, and else the usual one.
pub(super) fn host_of_key(name: &str, variables: &Variables) -> Option<String> {
    let (_, usual) = PROVIDERS.iter().find(|(key, _)| *key == name)?;
    let (first, _) = PROVIDERS.iter().find(|(_, host)| host == usual)?;
    let base_url = variables.get(&format!("{}_BASE_URL", first.split('_').next()?));
    Some(
        base_url
            .filter(|url| !url.is_empty())
            .map_or(*usual, String::as_str)
            .to_owned(),
    )
}

/// The model hosts that an agent with these variables would call.
pub fn implied_hosts(variables: &Variables) -> BTreeSet<Host> {
    let mut names = Vec::new();
    for (name, value) in variables.iter().filter(|(_, value)| !value.is_empty()) {
        names.extend(host_of_key(name, variables));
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

    #[test]
    fn providers_come_from_the_variables() {
        let given = [
            ("ANTHROPIC_API_KEY", "k"),
            ("ANTHROPIC_BASE_URL", ""),
            ("CODEX_API_KEY", "k"),
            ("OPENAI_BASE_URL", "http://llm.example:8000/v1"),
            ("CLOUD_ML_REGION", "global"),
        ];
        let found = implied_hosts(
            &given
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .into(),
        );
        assert_eq!(
            Vec::from_iter(found.iter().map(Host::to_string)),
            [
                "aiplatform.googleapis.com",
                "api.anthropic.com",
                "oauth2.googleapis.com",
                "llm.example:8000"
            ]
        );
    }
}
