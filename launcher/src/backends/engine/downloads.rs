//! What lets a build download as the user's own tools do: their certificates, their proxy and their mirrors.
//!
//! None of it is part of an image's tag, and no variable stays set in the image.

use std::env;
use std::path::Path;
use std::process::Command;

use ai_sandbox_gateway::access::Variables;
use ai_sandbox_gateway::state::TRUST_VARIABLES;
use ai_sandbox_gateway::trust;

use crate::backends::Document;
use crate::config::project::image::declared_argument;
use crate::config::{Config, mirrors};
use crate::link::messages::Seed;

/// The folder with the files, in the build's context and in the image.
const IN_CONTEXT: &str = "ai-sandbox-downloads";
const IN_IMAGE: &str = "/usr/local/share/ai-sandbox-downloads";
/// The config files of a home that a variable can name instead.
const CONFIGS: [(&str, &str); 4] = [
    (".npmrc", "NPM_CONFIG_USERCONFIG"),
    (".pip/pip.conf", "PIP_CONFIG_FILE"),
    (".config/pip/pip.conf", "PIP_CONFIG_FILE"),
    (".config/uv/uv.toml", "UV_CONFIG_FILE"),
];

#[derive(Default)]
pub(super) struct Downloads {
    pub files: Vec<Document>,
    /// The variables of each step.
    variables: Variables,
    /// The proxy's variables. An engine knows these, and keeps their values out of the image's history.
    proxies: Variables,
    /// The names and addresses of `--add-host`.
    hosts: Vec<String>,
}

impl Downloads {
    pub fn new(config: &Config) -> Self {
        let allowlist = &config.gateway.allowlist;
        let mut downloads = Self {
            variables: mirrors::variables(),
            hosts: Vec::from_iter(
                allowlist
                    .addresses
                    .iter()
                    .map(|(name, ip)| format!("{name}:{ip}")),
            ),
            ..Self::default()
        };
        downloads.add_certificates(&allowlist.certificates);
        for seed in mirrors::seeds() {
            if let Seed::Config { path, text } = seed
                && let Some((_, variable)) = CONFIGS.iter().find(|(own, _)| path == *own)
            {
                downloads.add_file(&variable.to_lowercase(), &text, &[variable]);
            }
        }
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"] {
            let upstream = config
                .gateway
                .upstream_proxy()
                .filter(|_| name != "NO_PROXY");
            let spellings = [name.to_owned(), name.to_lowercase()];
            let users = spellings.iter().find_map(|own| env::var(own).ok());
            if let Some(value) = upstream.or(users) {
                downloads
                    .proxies
                    .extend(spellings.map(|own| (own, value.clone())));
            }
        }
        downloads
    }

    /// The variables replace the image's own bundle, so without one of the system's they are set only for `extra`.
    fn add_certificates(&mut self, extra: &str) {
        let bundle = trust::of_the_machine() + extra;
        if !bundle.is_empty() {
            self.add_file("ca.pem", &bundle, TRUST_VARIABLES);
            let setting = format!("Acquire::https::CaInfo \"{IN_IMAGE}/ca.pem\";\n");
            self.add_file("apt.conf", &setting, &["APT_CONFIG"]);
        }
    }

    fn add_file(&mut self, name: &str, text: &str, named_by: &[&str]) {
        self.files
            .push(Document::new(Path::new(IN_CONTEXT).join(name), text));
        for variable in named_by {
            self.variables
                .insert((*variable).to_owned(), format!("{IN_IMAGE}/{name}"));
        }
    }

    /// A Containerfile in which each stage starts with the files and the variables.
    pub fn added_to(&self, containerfile: &str) -> String {
        let mut steps = String::new();
        if !self.files.is_empty() {
            steps += &format!("COPY {IN_CONTEXT} {IN_IMAGE}\n");
        }
        steps.extend(self.variables.keys().map(|name| format!("ARG {name}\n")));
        let (mut text, mut is_continued) = (String::new(), false);
        // The value of a proxy's variable would go into the image's history if it were declared.
        let is_kept = |line: &&str| {
            declared_argument(line).is_none_or(|name| !self.proxies.contains_key(name))
        };
        for line in containerfile.lines().filter(is_kept) {
            text += &format!("{line}\n");
            if !is_continued && starts_a_stage(line) {
                text += &steps;
            }
            is_continued = line.trim_end().ends_with('\\');
        }
        text
    }

    /// Gives the engine's `build` the values. A proxy's may hold a password, so it is on no command line.
    pub fn pass_to(&self, build: &mut Command) {
        build.args(
            self.variables
                .iter()
                .map(|(name, value)| format!("--build-arg={name}={value}")),
        );
        build.args(
            self.proxies
                .keys()
                .map(|name| format!("--build-arg={name}")),
        );
        build.args(self.hosts.iter().map(|host| format!("--add-host={host}")));
        build.envs(&self.proxies);
        let configs = self
            .files
            .iter()
            .map(|file| String::from_utf8_lossy(&file.contents));
        let settings = self.variables.values().chain(self.proxies.values());
        let is_local = |text: &str| {
            ["//", "@"].iter().any(|start| {
                ["localhost", "127.", "[::1]"]
                    .iter()
                    .any(|host| text.contains(&format!("{start}{host}")))
            })
        };
        if configs
            .chain(settings.map(Into::into))
            .any(|text| is_local(&text))
        {
            build.arg("--network=host");
        }
    }
}

/// Whether a line is a whole `FROM` instruction. A script in a here-document may have other lines with that word.
fn starts_a_stage(line: &str) -> bool {
    let words = Vec::from_iter(
        line.split_whitespace()
            .filter(|word| !word.starts_with("--")),
    );
    let is = |word: &str, keyword| word.eq_ignore_ascii_case(keyword);
    match words[..] {
        [first, image] => is(first, "FROM") && image != "\\",
        [first, _, third, _] => is(first, "FROM") && is(third, "AS"),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stage_and_nothing_else_gets_the_settings() {
        let downloads = Downloads {
            variables: [("A".to_owned(), String::new())].into(),
            proxies: [("HTTPS_PROXY".to_owned(), String::new())].into(),
            ..Downloads::default()
        };
        let text = "from --platform=x a as b\r\nARG HTTPS_PROXY\nRUN echo \\\nFROM c\nRUN <<E\nfrom os import path\nE\nFROM b";
        let expected = "from --platform=x a as b\nARG A\nRUN echo \\\nFROM c\nRUN <<E\nfrom os import path\nE\nFROM b\nARG A\n";
        assert_eq!(downloads.added_to(text), expected);
    }
}
