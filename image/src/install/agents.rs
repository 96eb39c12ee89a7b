//! The agents' system configs. Where an agent has no drop-in folder, ours is merged into what is there.

use std::path::Path;

use ai_sandbox_codegen::agents::{Configs, INSTRUCTIONS_FILE, OPENCODE_TOOL};
use serde_json::{Map, Value, json};
use toml::de::DeTable;

use crate::error::Error;

const CODEX_KEY: &str = "additional_developer_instructions";
/// Our part of Codex's instructions lies between these.
const BEGIN: &str = "<!-- ai-sandbox -->\n";
const END: &str = "<!-- /ai-sandbox -->\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    Claude,
    Codex,
    OpenCode,
}

/// One file that an agent reads.
pub(crate) struct Config {
    pub agent: Agent,
    pub path: &'static str,
    kind: Kind,
}

enum Kind {
    Ours(fn(&Configs) -> String),
    /// Takes the present text, and puts our part in or, given none, takes it out.
    Shared(fn(&str, Option<&Configs>) -> Result<String, String>),
}

pub(crate) const CONFIGS: &[Config] = &[
    Config {
        agent: Agent::Claude,
        path: "/etc/claude-code/managed-settings.d/ai-sandbox.json",
        kind: Kind::Ours(Configs::claude),
    },
    Config {
        agent: Agent::Codex,
        path: "/etc/codex/rules/ai-sandbox.rules",
        kind: Kind::Ours(Configs::codex_rules),
    },
    Config {
        agent: Agent::Codex,
        path: "/etc/codex/requirements.toml",
        kind: Kind::Shared(codex),
    },
    Config {
        agent: Agent::OpenCode,
        path: INSTRUCTIONS_FILE,
        kind: Kind::Ours(Configs::instructions),
    },
    Config {
        agent: Agent::OpenCode,
        path: "/etc/opencode/opencode.json",
        kind: Kind::Shared(opencode),
    },
];

impl Agent {
    pub const ALL: [Self; 3] = [Self::Claude, Self::Codex, Self::OpenCode];

    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::OpenCode => "opencode",
        }
    }
}

impl Config {
    pub fn at(path: &Path) -> Option<&'static Self> {
        CONFIGS.iter().find(|config| path == Path::new(config.path))
    }

    /// What the file should hold, given what it holds now.
    pub fn text(&self, present: &str, ours: &Configs) -> Result<String, Error> {
        match self.kind {
            Kind::Ours(render) => Ok(render(ours)),
            Kind::Shared(edit) => edit(present, Some(ours)).map_err(|why| self.unreadable(why)),
        }
    }

    /// What is left without our part; `None` if the whole file is ours.
    pub fn without_ours(&self, present: &str) -> Result<Option<String>, Error> {
        match self.kind {
            Kind::Ours(_) => Ok(None),
            Kind::Shared(edit) => edit(present, None)
                .map(Some)
                .map_err(|why| self.unreadable(why)),
        }
    }

    fn unreadable(&self, why: String) -> Error {
        Error::Unmergeable {
            path: self.path.into(),
            why,
        }
    }
}

/// Edits the one value in place, so that all else in the file stays as it is.
fn codex(present: &str, ours: Option<&Configs>) -> Result<String, String> {
    let present = present.trim_start_matches('\u{feff}');
    let table = DeTable::parse(present).map_err(|error| error.message().to_owned())?;
    let entry = table
        .get_ref()
        .iter()
        .find(|(key, _)| key.get_ref() == CODEX_KEY);
    let mut text = match entry {
        Some((_, value)) => value
            .get_ref()
            .as_str()
            .ok_or(format!("{CODEX_KEY} is not a string"))?
            .to_owned(),
        None => String::new(),
    };
    if let Some((start, end)) = text
        .find(BEGIN)
        .zip(text.find(END))
        .filter(|(start, end)| start < end)
    {
        text.replace_range(start..end + END.len(), "");
    }
    text.insert_str(
        0,
        &ours
            .map(|ours| format!("{BEGIN}{}{END}", ours.instructions()))
            .unwrap_or_default(),
    );
    let assignment = if text.is_empty() {
        String::new()
    } else {
        format!("{CODEX_KEY} = {}", toml::Value::from(text))
    };
    Ok(match entry {
        Some((key, value)) => [
            &present[..key.span().start],
            &assignment,
            &present[value.span().end..],
        ]
        .concat(),
        None if assignment.is_empty() => present.to_owned(),
        // A top-level key has to come before every table.
        None => format!("{assignment}\n{present}"),
    })
}

fn opencode(present: &str, ours: Option<&Configs>) -> Result<String, String> {
    // OpenCode allows comments and trailing commas.
    let present = Some(present.trim_start_matches('\u{feff}'))
        .filter(|text| !text.trim().is_empty())
        .unwrap_or("{}");
    let mut config: Map<String, Value> =
        json5::from_str(present).map_err(|error| error.to_string())?;

    let permission = config.entry("permission").or_insert(json!({}));
    if permission.is_string() {
        *permission = json!({ "*": permission });
    }
    let permission = permission
        .as_object_mut()
        .ok_or("`permission` is not an object")?;
    // The last key wins, so ours goes to the end.
    permission.shift_remove(OPENCODE_TOOL);
    permission.extend(ours.map(|ours| (OPENCODE_TOOL.to_owned(), ours.opencode_rules())));

    let instructions = config
        .entry("instructions")
        .or_insert(json!([]))
        .as_array_mut()
        .ok_or("`instructions` is not a list")?;
    instructions.retain(|file| file != INSTRUCTIONS_FILE);
    instructions.extend(ours.map(|_| json!(INSTRUCTIONS_FILE)));
    Ok(format!("{:#}\n", Value::Object(config)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codex_keeps_every_setting_and_comment() {
        let ours = Configs::new(&Default::default(), ai_sandbox_shims::grammars);
        for theirs in [
            "# ours\nallow_login_shell = false\n[features]\nhooks = true\n",
            "a = 1\nadditional_developer_instructions = \"Be brief.\" # why\n",
        ] {
            let merged = codex(theirs, Some(&ours)).unwrap();
            assert!(
                merged.parse::<toml::Table>().unwrap()[CODEX_KEY]
                    .as_str()
                    .unwrap()
                    .contains("ai-sandbox: blocked:")
            );
            assert_eq!(codex(&merged, Some(&ours)).unwrap(), merged);
            assert_eq!(codex(&merged, None).unwrap().trim_start(), theirs);
        }
    }

    #[test]
    fn opencode_keeps_every_setting_and_puts_ours_last() {
        let ours = Configs::new(&Default::default(), ai_sandbox_shims::grammars);
        let merged = opencode(
            r#"{ /* ours */ "model": "m", "permission": "allow", "instructions": ["a.md"], }"#,
            Some(&ours),
        )
        .unwrap();
        let config: Value = serde_json::from_str(&merged).unwrap();
        assert_eq!(
            config["permission"]
                .as_object()
                .unwrap()
                .keys()
                .collect::<Vec<_>>(),
            ["*", OPENCODE_TOOL]
        );
        assert_eq!(opencode(&merged, Some(&ours)).unwrap(), merged);
        let left: Value = serde_json::from_str(&opencode(&merged, None).unwrap()).unwrap();
        assert_eq!(
            left,
            json!({ "model": "m", "permission": { "*": "allow" }, "instructions": ["a.md"] })
        );
        assert!(opencode("[1]", Some(&ours)).is_err());
    }
}
