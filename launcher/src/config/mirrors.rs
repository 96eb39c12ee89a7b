//! The package mirrors that the user's tools use, and the versions that their version managers choose, with no login.

use std::path::PathBuf;
use std::{env, fs};

use ai_sandbox_gateway::access::Variables;
use ai_sandbox_support::host;
use ai_sandbox_support::mask::{mask, names_a_secret};
use toml_edit::{DocumentMut, Item, TableLike};

use super::git_config::without_logins;
use super::places::users_config;
use super::registries::cargo_home;
use crate::link::messages::Seed;

const VARIABLES: &str = "COREPACK_NPM_REGISTRY GONOPROXY GONOSUMDB GOPRIVATE GOPROXY GOSUMDB NPM_CONFIG_REGISTRY PIP_EXTRA_INDEX_URL \
    PIP_INDEX_URL PIP_TRUSTED_HOST UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL UV_INDEX UV_INDEX_URL YARN_NPM_REGISTRY_SERVER npm_config_registry";

/// Which part of a config file comes in.
enum Part {
    /// In a file of `key = value` lines, the headings and the keys with one of these endings.
    Lines(&'static [&'static str]),
    /// In a TOML file, these keys at the top.
    Tables(&'static [&'static str]),
    Whole,
}

pub(crate) fn variables() -> Variables {
    let mut variables = Variables::new();
    for name in VARIABLES.split(' ') {
        let value = env::var(name).ok().and_then(|value| cleaned(&value));
        variables.extend(value.map(|value| (name.to_owned(), value)));
    }
    variables
}

/// The config files for the sandbox's home.
pub(crate) fn seeds() -> Vec<Seed> {
    let home = host::folder("HOME").unwrap_or_default();
    let config = users_config().unwrap_or_default();
    let named = |variable: &str, usual: PathBuf| host::path(variable).unwrap_or(usual);
    let pip = || Part::Lines(&["index-url", "trusted-host"]);
    let files = [
        (
            ".npmrc",
            named("NPM_CONFIG_USERCONFIG", home.join(".npmrc")),
            Part::Lines(&["registry"]),
        ),
        (
            ".config/pip/pip.conf",
            named("PIP_CONFIG_FILE", config.join("pip/pip.conf")),
            pip(),
        ),
        (".pip/pip.conf", home.join(".pip/pip.conf"), pip()),
        (
            ".config/go/env",
            config.join("go/env"),
            Part::Lines(&["goproxy", "gosumdb", "goprivate"]),
        ),
        (
            ".config/uv/uv.toml",
            config.join("uv/uv.toml"),
            Part::Tables(&["extra-index-url", "index", "index-url"]),
        ),
        (
            ".cargo/config.toml",
            cargo_home().join("config.toml"),
            Part::Tables(&["registries", "registry", "source"]),
        ),
        (
            ".config/mise/config.toml",
            config.join("mise/config.toml"),
            Part::Tables(&["tools"]),
        ),
        (".tool-versions", home.join(".tool-versions"), Part::Whole),
    ];
    let mut seeds = Vec::new();
    for (path, file, part) in files {
        if file.is_absolute()
            && file.is_file()
            && let Ok(text) = fs::read_to_string(file)
            && let Some(text) = cleaned(&part.of(text.trim_start_matches('\u{feff}')))
        {
            let path = path.into();
            seeds.push(Seed::Config { path, text });
        }
    }
    seeds
}

/// A text without the logins in its URLs. `None` if it is empty, or still has what looks like a token.
fn cleaned(text: &str) -> Option<String> {
    let text = String::from_utf8(without_logins(text.as_bytes())).ok()?;
    let is_clean = text
        .split_whitespace()
        .all(|word| mask(word.as_ref()) == word);
    (is_clean && !text.trim().is_empty()).then_some(text)
}

impl Part {
    fn of(&self, text: &str) -> String {
        match self {
            Self::Lines(endings) => lines(text, endings),
            Self::Tables(keys) => {
                let mut document = text.parse::<DocumentMut>().unwrap_or_default();
                document.retain(|key, _| keys.contains(&key));
                drop_secrets(document.as_table_mut());
                document.set_trailing("");
                document.to_string()
            }
            Self::Whole => text.to_owned(),
        }
    }
}

fn lines(text: &str, endings: &[&str]) -> String {
    let (mut kept, mut heading, mut is_wanted) = (String::new(), None, false);
    for line in text.lines() {
        if line.trim_start().starts_with(['#', ';']) || line.trim().is_empty() {
            continue;
        }
        if line.starts_with('[') {
            (heading, is_wanted) = (Some(line), false);
        } else if let Some((key, _)) = line.split_once('=').filter(|(key, _)| !key.contains("://"))
        {
            let key = key.trim().to_lowercase().replace('_', "-");
            is_wanted = endings.iter().any(|ending| key.ends_with(ending));
        } else {
            // pip's values go on in indented lines.
            is_wanted &= line.starts_with([' ', '\t']);
        }
        if is_wanted {
            for own in heading.take().into_iter().chain([line]) {
                kept += own;
                kept.push('\n');
            }
        }
    }
    kept
}

/// Removes the tokens at any depth, and the comments, in which people keep old ones.
fn drop_secrets(table: &mut dyn TableLike) {
    let keys = Vec::from_iter(table.iter().map(|(key, _)| key.to_owned()));
    for key in keys {
        let is_setting = table.get(&key).is_some_and(|item| !item.is_table_like());
        if is_setting && (names_a_secret(&key) || key == "credential-provider") {
            table.remove(&key);
        }
    }
    for (mut key, item) in table.iter_mut() {
        key.leaf_decor_mut().clear();
        match item {
            Item::Table(table) => table.decor_mut().clear(),
            Item::Value(value) => value.decor_mut().clear(),
            Item::ArrayOfTables(tables) => {
                for table in tables.iter_mut() {
                    table.decor_mut().clear();
                    drop_secrets(table);
                }
            }
            Item::None => {}
        }
        if let Some(inner) = item.as_table_like_mut() {
            drop_secrets(inner);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mirrors_come_in_and_logins_do_not() {
        for (part, text, expected) in [
            (
                Part::Lines(&["registry"]),
                "registry=https://me:hush@npm.example/\r\n//npm.example/:_authToken=hush\r\n@a:registry=https://a.example\r\n",
                "registry=https://npm.example/\n@a:registry=https://a.example\n",
            ),
            (
                Part::Lines(&["index-url"]),
                "[global]\nproxy = hush\nextra-index-url =\n  https://u:hush@pip.example\n[install]\nuser = true\n",
                "[global]\nextra-index-url =\n  https://pip.example\n",
            ),
            (
                Part::Tables(&["registries"]),
                "[env]\nA = 'hush'\n# hush\n[registries.own]\ntoken = 'hush'\nindex = 'sparse+https://crates.example/' # hush\n",
                "[registries.own]\nindex = 'sparse+https://crates.example/'\n",
            ),
        ] {
            assert_eq!(cleaned(&part.of(text)).unwrap(), expected);
        }
    }
}
