//! Gemini and Copilot heed a config in `/etc` only if it is root's, and an ordinary user's native sandbox has no root.
//! There, drop-ins in the home lead them to the same files.

use ai_sandbox_denylist::Agent;
use ai_sandbox_image::on_path;
use rustix::process::geteuid;

use crate::link::messages::Seed;

/// For each link: its agent, its path from the home, and the generated config that it leads to.
/// Where the agents list a folder, they skip the links in it, so the folder itself is the link.
const LINKS: &[(Agent, &str, &str)] = &[
    (
        Agent::Copilot,
        ".copilot/hooks",
        "/etc/github-copilot/policy.d",
    ),
    (
        Agent::Gemini,
        ".gemini/extensions/ai-sandbox/policies",
        "/etc/gemini-cli/policies",
    ),
    (
        Agent::Gemini,
        ".gemini/extensions/ai-sandbox/hooks/hooks.json",
        "/etc/gemini-cli/settings.json",
    ),
    (
        Agent::Gemini,
        ".gemini/extensions/ai-sandbox/GEMINI.md",
        "/etc/gemini-cli/ai-sandbox/GEMINI.md",
    ),
];
/// The file that makes Gemini take its folder for an extension.
const MANIFEST: &str = ".gemini/extensions/ai-sandbox/gemini-extension.json";

/// The drop-ins for those of the two agents that the user has installed.
pub(super) fn seeds() -> Vec<Seed> {
    let needs_them = |agent: Agent| !geteuid().is_root() && !on_path(agent.name()).is_empty();
    let mut seeds = Vec::new();
    for (agent, path, config) in LINKS {
        if needs_them(*agent) {
            seeds.push(Seed::Link {
                path: path.into(),
                target: config.into(),
            });
        }
    }
    if needs_them(Agent::Gemini) {
        let text = r#"{"name": "ai-sandbox", "version": "1.0.0"}"#.to_owned();
        seeds.push(Seed::IfMissing {
            path: MANIFEST.into(),
            text,
        });
    }
    seeds
}
