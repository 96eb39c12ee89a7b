//! The hosts of agents, model providers and forges.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use ai_sandbox_denylist::Agent;
use ai_sandbox_denylist::forge::{FORGES, Forge};
use clap::ValueEnum;
use clap::builder::PossibleValue;

use super::{Host, Variables};

/// Copilot also sends this to GitHub's API, to learn whose it is.
pub const COPILOT_TOKEN: &str = "COPILOT_GITHUB_TOKEN";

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
    (COPILOT_TOKEN, "*.githubcopilot.com"),
    ("OPENROUTER_API_KEY", "openrouter.ai"),
    ("MISTRAL_API_KEY", "api.mistral.ai"),
    ("GROQ_API_KEY", "api.groq.com"),
    ("DEEPSEEK_API_KEY", "api.deepseek.com"),
    ("XAI_API_KEY", "api.x.ai"),
    ("COHERE_API_KEY", "api.cohere.com"),
    ("CO_API_KEY", "api.cohere.com"),
    ("TOGETHER_API_KEY", "api.together.xyz"),
    ("TOGETHER_AI_API_KEY", "api.together.xyz"),
    ("REPLICATE_API_TOKEN", "api.replicate.com"),
];

/// A set of hosts with a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preset {
    Agent(Agent),
    Forge(&'static Forge),
}

impl Preset {
    pub fn hosts(self) -> impl Iterator<Item = Host> {
        let names = match self {
            Self::Agent(agent) => agent.hosts(),
            Self::Forge(forge) => forge.hosts,
        };
        names.iter().filter_map(|name| Host::parse(name))
    }
}

impl ValueEnum for Preset {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<Preset>> = LazyLock::new(|| {
            let agents = Agent::ALL.into_iter().map(Preset::Agent);
            let forges = FORGES.iter().copied().map(Preset::Forge);
            agents.chain(forges).collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Agent(agent) => agent.name().into(),
            Self::Forge(forge) => forge.name.into(),
        })
    }
}

/// The variables in which the providers' keys are kept.
pub fn provider_keys() -> impl Iterator<Item = &'static str> {
    PROVIDERS.iter().map(|(key, _)| *key)
}

/// The variable that can send a provider's key to another host than the usual one.
pub fn base_url_variable(key: &str) -> Option<String> {
    let (_, usual) = PROVIDERS.iter().find(|(own, _)| *own == key)?;
    let (first, _) = PROVIDERS.iter().find(|(_, host)| host == usual)?;
    Some(match first.split('_').next()? {
        "GEMINI" => "GOOGLE_GEMINI_BASE_URL".to_owned(),
        provider => format!("{provider}_BASE_URL"),
    })
}

/// The host that a provider's key is for: that of its base URL if one is set, and else the usual one.
pub(super) fn host_of_key(name: &str, variables: &Variables) -> Option<String> {
    let (_, usual) = PROVIDERS.iter().find(|(key, _)| *key == name)?;
    let base_url = variables.get(&base_url_variable(name)?);
    match base_url {
        Some(url) if !url.is_empty() => Some(url.clone()),
        _ => Some((*usual).to_owned()),
    }
}

/// The model hosts that an agent with these variables would call.
pub fn implied_hosts(variables: &Variables) -> BTreeSet<Host> {
    const URL_ENDINGS: [&str; 3] = ["_BASE_URL", "_API_BASE", "_ENDPOINT"];
    let is_set = |name: &str| variables.get(name).is_some_and(|value| !value.is_empty());
    let mut names = Vec::new();
    for (name, value) in variables.iter().filter(|(_, value)| !value.is_empty()) {
        names.extend(host_of_key(name, variables));
        if URL_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
            names.push(value.clone());
        } else if value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            let hosts = hosts_named_by(name, value).iter();
            names.extend(hosts.map(|host| host.replace("{}", value)));
        }
    }
    if BEDROCK_SWITCHES.into_iter().any(is_set) && !AWS_REGIONS.into_iter().any(is_set) {
        names.extend(BEDROCK.iter().map(|host| host.replace("{}", "us-east-1")));
    }
    let hosts = names.iter().filter_map(|name| Host::parse(name));
    hosts.filter(|host| !host.pattern.contains('*')).collect()
}

const AWS_REGIONS: [&str; 3] = ["AWS_REGION", "AWS_DEFAULT_REGION", "AWS_BEDROCK_REGION"];
/// With one of these and no region, an agent uses Bedrock's first one.
const BEDROCK_SWITCHES: [&str; 3] = [
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_MANTLE",
    "AWS_BEARER_TOKEN_BEDROCK",
];
const BEDROCK: &[&str] = &[
    "bedrock-runtime.{}.amazonaws.com",
    "bedrock.{}.amazonaws.com",
    "bedrock-mantle.{}.api.aws",
    "sts.{}.amazonaws.com",
];

/// The hosts that follow from a variable that names a cloud region or resource. `{}` stands for its value.
fn hosts_named_by(name: &str, value: &str) -> &'static [&'static str] {
    const GOOGLE_LOGIN: &str = "oauth2.googleapis.com";
    let is_vertex = [
        "CLOUD_ML_REGION",
        "GOOGLE_CLOUD_LOCATION",
        "GOOGLE_VERTEX_LOCATION",
        "VERTEX_LOCATION",
    ]
    .contains(&name)
        || name.starts_with("VERTEX_REGION_");
    match (name, value) {
        _ if AWS_REGIONS.contains(&name) => BEDROCK,
        (_, "global") if is_vertex => &["aiplatform.googleapis.com", GOOGLE_LOGIN],
        (_, "us" | "eu") if is_vertex => &["aiplatform.{}.rep.googleapis.com", GOOGLE_LOGIN],
        _ if is_vertex => &["{}-aiplatform.googleapis.com", GOOGLE_LOGIN],
        ("ANTHROPIC_FOUNDRY_RESOURCE", _) => &["{}.services.ai.azure.com"],
        ("AZURE_RESOURCE_NAME" | "AZURE_OPENAI_RESOURCE_NAME", _) => &["{}.openai.azure.com"],
        ("AZURE_COGNITIVE_SERVICES_RESOURCE_NAME", _) => &["{}.cognitiveservices.azure.com"],
        _ => &[],
    }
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

    #[test]
    fn each_cloud_setting_names_its_host() {
        for (name, value, host) in [
            ("CLOUD_ML_REGION", "eu", "aiplatform.eu.rep.googleapis.com"),
            (
                "CLOUD_ML_REGION",
                "us-east5",
                "us-east5-aiplatform.googleapis.com",
            ),
            ("ANTHROPIC_FOUNDRY_RESOURCE", "a", "a.services.ai.azure.com"),
            (
                "CLAUDE_CODE_USE_MANTLE",
                "1",
                "bedrock-mantle.us-east-1.api.aws",
            ),
            (
                "CLAUDE_CODE_USE_BEDROCK",
                "1",
                "bedrock-runtime.us-east-1.amazonaws.com",
            ),
            (
                "AWS_BEDROCK_REGION",
                "eu-west-1",
                "bedrock-runtime.eu-west-1.amazonaws.com",
            ),
            ("AZURE_RESOURCE_NAME", "a", "a.openai.azure.com"),
            ("COHERE_API_KEY", "k", "api.cohere.com"),
            ("TOGETHER_API_KEY", "k", "api.together.xyz"),
            ("REPLICATE_API_TOKEN", "k", "api.replicate.com"),
            ("LLM_ENDPOINT", "https://llm.example/v1", "llm.example"),
        ] {
            let found = implied_hosts(&[(name.to_owned(), value.to_owned())].into());
            assert!(
                found.iter().any(|found| found.pattern == host),
                "{name}: {found:?}"
            );
        }
        assert_eq!(
            implied_hosts(&[("AZURE_RESOURCE_NAME".to_owned(), "a.example/".to_owned())].into()),
            [].into()
        );
    }
}
