//! What an install has changed, and how to change it back. `docs/formats.md` describes the format.

use std::path::{Path, PathBuf};

use ai_sandbox_codegen::agents::ConfigFile;
use ai_sandbox_denylist::Agent;
use ai_sandbox_shims::gate::SLOTS;
use ai_sandbox_support::files::Access;
use ai_sandbox_support::{StateFile, Versioned};
use serde::{Deserialize, Serialize};

use super::POLICY_FILE;
use crate::layout::GATE;

/// The list of everything that an install changes. It is written first, so that an interrupted run can be finished or undone.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
pub(crate) struct Record {
    /// A tool's position is the number of its slot.
    pub tools: Vec<GatedTool>,
    pub files: Vec<WrittenFile>,
    /// Links and folders that were not there before, parents first.
    pub created: Vec<PathBuf>,
    /// dpkg's lists of diversions as they were, by path.
    pub dpkg: Vec<(PathBuf, Option<String>)>,
}

/// One copy of a program that the install has put behind the gate.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub(crate) struct GatedTool {
    pub name: String,
    /// The place whose real program the shim runs.
    pub main: PathBuf,
    /// The exec-path, if this is a git.
    pub exec_path: Option<PathBuf>,
    pub places: Vec<Place>,
}

/// A path that the gate has taken over.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub(crate) struct Place {
    pub path: PathBuf,
    /// The shim in the tool's slot that it leads to.
    pub shim: String,
    pub kept: Kept,
    pub diverted: bool,
}

/// Where the original file of a [`Place`] is kept.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kept {
    At(PathBuf),
    /// The place was a hard link of this file. git has over a hundred, and an image layer would copy each.
    SameAs(PathBuf),
}

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub(crate) struct WrittenFile {
    pub path: PathBuf,
    pub text: String,
    /// The file as it was before the install, if there was one.
    pub original: Option<Original>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Policy,
    AgentConfig,
    Log,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub(crate) struct Original {
    pub text: String,
    pub access: Access,
}

impl Versioned for Record {
    const VERSION: u32 = 1;
    /// `verify` reads the record as the agent's user.
    const MODE: u32 = 0o644;
}

impl Record {
    /// The record's file, which exists only while the gate is installed.
    pub fn file() -> StateFile<Self> {
        StateFile::new(Path::new(GATE).join("install.json"))
    }

    /// Each place, with the shim that it should lead to.
    pub fn places(&self) -> impl Iterator<Item = (&Place, PathBuf)> {
        let slots = self.tools.iter().enumerate();
        slots.flat_map(|(number, tool)| {
            tool.places
                .iter()
                .map(move |place| (place, slot(number).join(&place.shim)))
        })
    }
}

impl GatedTool {
    /// Where the real program of `path` is: beside it if it was taken over, and else there.
    pub fn real(&self, path: &Path) -> PathBuf {
        let place = self.places.iter().find(|place| place.path == path);
        place.map_or(path, |place| place.kept.path()).to_owned()
    }
}

impl WrittenFile {
    /// Whether the file is one of an agent's configs.
    pub(super) fn is_for(&self, agent: Agent) -> bool {
        let mut configs = ConfigFile::of(agent).iter();
        configs.any(|config| self.path == Path::new(config.path))
    }

    /// What the file is for. The log is the one file whose path an operator chooses, and it starts empty.
    pub(super) fn role(&self) -> Role {
        if self.path == Path::new(POLICY_FILE) {
            Role::Policy
        } else if ConfigFile::at(&self.path).is_none() && self.text.is_empty() {
            Role::Log
        } else {
            Role::AgentConfig
        }
    }
}

impl Kept {
    pub fn path(&self) -> &Path {
        let (Self::At(path) | Self::SameAs(path)) = self;
        path
    }
}

pub(crate) fn slot(number: usize) -> PathBuf {
    Path::new(GATE).join(SLOTS).join(number.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_is_read() {
        let stored = r#"{"version": 1, "created": ["/etc/ai-sandbox"], "dpkg": [["/var/lib/dpkg/diversions", null]],
            "tools": [{"name": "gh", "main": "/usr/bin/gh", "exec_path": null, "places":
                [{"path": "/usr/bin/gh", "shim": "gh", "kept": {"at": "/usr/bin/.ai-sandbox.gh"}, "diverted": true}]}],
            "files": [{"path": "/etc/a", "text": "new", "original": {"text": "old", "access": {"mode": 420, "user": 0, "group": 0}}}]}"#;
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, stored).unwrap();
        let record: Record = StateFile::new(file.path()).load().unwrap().unwrap();
        assert_eq!(
            record.tools[0].real("/usr/bin/gh".as_ref()),
            Path::new("/usr/bin/.ai-sandbox.gh")
        );
    }
}
