//! The package registries that the user's own npm, yarn, pip, cargo and go would use.
//!
//! Each tool is asked in the root folder, since the agent can edit the config files in the workspace.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use ai_sandbox_gateway::access::Host;
use ai_sandbox_support::{clock, host};
use serde::{Deserialize, Serialize};

use super::places::users_config;
use crate::git::trusted_program;
use crate::{LaunchError, Result, short_hash};

/// Prints pip's index, and the hosts of its downloads: the one that pip knows, or else those that the index links to.
const ASK_PIP: &str = "
import re, urllib.request
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
index = create_command('install').parse_args([])[0].index_url
print(index, flush=True)
if index.rstrip('/') == PyPI.simple_url:
    print('https://' + PyPI.file_storage_domain)
else:
    page = urllib.request.urlopen(index.rstrip('/') + '/pip/', timeout=5).read(1 << 22).decode()
    print(*set(re.findall('href=.(https?://[^/]+)/[^>]*[.](?:whl|tar[.]gz)', page)))
";

/// The programs that [`configured`] asks, and pip, which may be installed later than its Python.
const TOOLS: [&str; 7] = ["cargo", "go", "npm", "pip", "pip3", "python3", "yarn"];
/// How long a search stands for later ones. A tool's answer can change with no sign, as behind a version manager.
const SEARCH_LASTS: Duration = Duration::from_hours(24);

/// The circumstances of a call of [`configured`], as far as they can be seen without starting a tool.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(crate) struct Search {
    /// A hash of the tools' files, and of the registries that settings name.
    set_up: String,
    /// In seconds since the start of 1970.
    time: u64,
}

impl Search {
    pub fn now() -> Self {
        let mut set_up = String::new();
        for program in TOOLS.into_iter().filter_map(trusted_program) {
            let changed = program.metadata().and_then(|about| about.modified());
            set_up += &format!("{program:?} {:?}\n", changed.ok());
        }
        let mut hosts = BTreeSet::from_iter(in_config_files());
        hosts.extend(in_cargos_cache());
        hosts.extend(hosts_of(&env::var("GOPROXY").unwrap_or_default()));
        set_up.extend(hosts.iter().map(|host| format!("{host}\n")));
        Self {
            set_up: short_hash(set_up),
            time: clock::now().as_secs(),
        }
    }

    /// Whether this search can be expected to find what an earlier one did.
    pub fn repeats(&self, earlier: &Self) -> bool {
        self.set_up == earlier.set_up && self.time.abs_diff(earlier.time) < SEARCH_LASTS.as_secs()
    }
}

/// Asks all the tools at once. It is an error if none of them names a registry.
pub(crate) fn configured() -> Result<Vec<Host>> {
    let sources: [fn() -> Vec<Host>; 6] = [
        of_yarn,
        || hosts_of(&ask("npm", &["config", "get", "registry"])),
        || hosts_of(&ask("python3", &["-c", ASK_PIP])),
        of_cargo,
        of_go,
        in_config_files,
    ];
    let asked = sources.map(|source| thread::Builder::new().spawn(source));
    let mut hosts = Vec::new();
    for source in asked.into_iter().flatten() {
        hosts.extend(source.join().unwrap_or_default());
    }
    if hosts.is_empty() {
        return Err(LaunchError::NoRegistries);
    }
    Ok(hosts)
}

/// What a tool prints, which is nothing if it is not installed.
fn ask(program: &str, arguments: &[&str]) -> String {
    let Some(program) = trusted_program(program) else {
        return String::new();
    };
    let mut tool = Command::new(program);
    // Otherwise corepack, which may stand in for yarn, would download it.
    tool.env("COREPACK_ENABLE_NETWORK", "0");
    tool.args(arguments).current_dir("/").stdin(Stdio::null());
    let printed = tool.output().map(|output| output.stdout);
    String::from_utf8_lossy(&printed.unwrap_or_default()).into_owned()
}

/// yarn's default differs from npm's. Its first version and its later ones have different names for the setting.
fn of_yarn() -> Vec<Host> {
    let first = hosts_of(&ask("yarn", &["--offline", "config", "get", "registry"]));
    if !first.is_empty() {
        return first;
    }
    hosts_of(&ask("yarn", &["config", "get", "npmRegistryServer"]))
}

fn of_cargo() -> Vec<Host> {
    if in_cargos_cache().is_empty() {
        // Looking for any crate makes cargo fetch its index's settings.
        let [no_retry, timeout] = ["--config=net.retry=0", "--config=http.timeout=5"];
        ask("cargo", &[no_retry, timeout, "info", "no-such-crate"]);
    }
    in_cargos_cache()
}

/// cargo keeps each index's settings, with the download URL, in a folder that is named for its host.
fn in_cargos_cache() -> Vec<Host> {
    let urls = |folder: &Path| {
        let settings = fs::read(folder.join("config.json")).ok()?;
        let settings: serde_json::Value = serde_json::from_slice(&settings).ok()?;
        let (index, _hash) = folder.file_name()?.to_str()?.rsplit_once('-')?;
        Some(format!("https://{index} {}", settings["dl"].as_str()?))
    };
    let mut hosts = Vec::new();
    let entries = fs::read_dir(cargo_home().join("registry/index"));
    for entry in entries.into_iter().flatten().flatten() {
        // An index in git is on a forge, which is no registry.
        if !entry.path().join(".git").exists() {
            hosts.extend(hosts_of(&urls(&entry.path()).unwrap_or_default()));
        }
    }
    hosts
}

fn of_go() -> Vec<Host> {
    let settings = ask("go", &["env", "GOPROXY", "GOSUMDB"]);
    let mut hosts = hosts_of(&settings);
    let checksums = settings.lines().nth(1).unwrap_or_default();
    if let Some(name) = checksums.split(['+', ' ']).next()
        && name.contains('.')
    {
        hosts.extend(Host::parse(name));
    }
    hosts
}

pub(super) fn cargo_home() -> PathBuf {
    host::path("CARGO_HOME").unwrap_or(host::path("HOME").unwrap_or_default().join(".cargo"))
}

/// The hosts of the web URLs in a text.
fn hosts_of(text: &str) -> Vec<Host> {
    let mut hosts = Vec::new();
    for url in text.split(|c: char| c.is_whitespace() || "\"'=,|".contains(c)) {
        if let Some((scheme, rest)) = url.split_once("://")
            && scheme.contains("http")
        {
            // Only the host is parsed: a login may hold `${VARIABLE}`, and a path `{crate}`.
            let authority = rest.split('/').next().unwrap_or(rest);
            hosts.extend(authority.rsplit('@').next().and_then(Host::parse));
        }
    }
    hosts.retain(|host| !host.pattern.contains('*'));
    hosts
}

/// The other registries in the user's config, such as those for one scope.
fn in_config_files() -> Vec<Host> {
    let home = host::path("HOME").unwrap_or_default();
    let config = users_config().unwrap_or_default();
    let files = [
        host::path("NPM_CONFIG_USERCONFIG").unwrap_or(home.join(".npmrc")),
        host::path("PIP_CONFIG_FILE").unwrap_or(config.join("pip/pip.conf")),
        home.join(".pip/pip.conf"),
        "/etc/pip.conf".into(),
        cargo_home().join("config.toml"),
    ];
    let mut hosts = Vec::new();
    for file in files.iter().filter(|file| file.is_absolute()) {
        hosts.extend(named_in(&fs::read_to_string(file).unwrap_or_default()));
    }
    for (name, value) in env::vars_os() {
        let name = name.to_string_lossy().to_ascii_lowercase();
        let tools = ["npm_config_", "pip_", "cargo_"];
        if tools.iter().any(|tool| name.starts_with(tool)) {
            hosts.extend(named_in(&format!("{name}={}", value.display())));
        }
    }
    hosts
}

/// Returns the registries in one config. All three formats are `key = URL`, and pip's may continue on
/// indented lines.
fn named_in(text: &str) -> Vec<Host> {
    let (mut hosts, mut is_registry) = (Vec::new(), false);
    let is_comment = |line: &str| line.trim_start().starts_with(['#', ';']);
    for line in text.lines().filter(|line| !is_comment(line)) {
        if let Some((key, _)) = line.split_once('=').filter(|(key, _)| !key.contains("://")) {
            let key = key.trim().to_ascii_lowercase().replace('_', "-");
            let endings = ["registry", "index", "index-url"];
            is_registry = endings.iter().any(|ending| key.ends_with(ending));
        }
        if is_registry {
            hosts.extend(hosts_of(line));
        }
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
