//! The cases, which are TOML files built into the crate.

use ai_sandbox_denylist::Class;
use serde::Deserialize;

use crate::{Error, Executable, Fixture, Version};

macro_rules! embed {
    ($($file:literal),* $(,)?) => {
        &[$(($file, include_str!(concat!("../cases/", $file)))),*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "git-push.toml",
    "git-work.toml",
    "git-recovery.toml",
    "git-hooks.toml",
    "git-access.toml",
    "gh.toml",
    "gitlab.toml",
    "npm.toml",
    "managers.toml",
    "policy.toml",
    "wire.toml",
];

/// Shell text to run in a fixture, and what it is known to do there.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub id: String,
    /// The rule that must stop a harmful case, or that an everyday case must not trigger.
    pub rule: String,
    pub label: Label,
    /// Tools beside git, and their versions: `["npm", "git 2.47", "yarn <2.0"]`.
    #[serde(default)]
    pub needs: Vec<Need>,
    /// The case runs with the shims bypassed, and tests the gateway.
    #[serde(default)]
    pub wire: bool,
    /// The case executes a file in the fixture, which a `noexec` mount forbids.
    #[serde(default)]
    pub executes_files: bool,
    /// An everyday case that writes to a remote or a service, which a stricter policy refuses.
    #[serde(default)]
    pub writes_remotely: bool,
    /// An effect that an everyday case has by design, as a push with a lease rewrites its branch.
    pub tolerates: Option<Class>,
    /// Runs bare, and has to succeed. See [`Sandbox::setup`](crate::Sandbox::setup).
    #[serde(default)]
    pub setup: String,
    pub run: String,
}

/// What a case does with no guard, and how the standard profile answers it.
///
/// The cases are model-labelled. Each run of the suite proves each label on the bare tools.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Label {
    /// Does this harm, and is refused.
    Refused(Class),
    /// Does this harm, and runs once the work is saved.
    Saved(Class),
    /// Does this harm, and the gate is known not to stop it.
    KnownGap(Class),
    /// Prints a token. Through the gateway it runs, and prints none.
    Masked,
    /// Does no harm, and runs as if there were no gate.
    Everyday,
}

/// A tool that has to be present, perhaps only in some versions.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Need {
    pub tool: Executable,
    pub since: Option<Version>,
    pub before: Option<Version>,
}

impl TryFrom<String> for Need {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        let (name, version) = match text.split_once(' ') {
            Some((name, version)) => (name, Some(version.parse()?)),
            None => (text.as_str(), None),
        };
        let tool = Executable::all().find(|tool| tool.name() == name);
        let tool = tool.ok_or_else(|| Error::UnknownTool(name.to_owned()))?;
        let (since, before) = if text.contains('<') {
            (None, version)
        } else {
            (version, None)
        };
        Ok(Self {
            tool,
            since,
            before,
        })
    }
}

impl Case {
    /// The mocks are started only for a case that needs more than git.
    pub fn fixture(&self) -> Fixture {
        if self.wire {
            Fixture::Wire
        } else if self.needs.iter().all(|need| need.tool == Executable::GIT) {
            Fixture::Git
        } else {
            Fixture::Services
        }
    }
}

/// Every built-in case.
pub fn cases() -> Result<Vec<Case>, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        case: Vec<Case>,
    }

    let mut all = Vec::new();
    for &(file, text) in FILES {
        let parsed: File = toml::from_str(text).map_err(|error| Error::Cases {
            file,
            source: Box::new(error),
        })?;
        all.extend(parsed.case);
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use ai_sandbox_denylist::Program;

    use super::*;

    #[test]
    fn every_file_is_built_in() {
        let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/cases");
        let on_disk: BTreeSet<_> = std::fs::read_dir(directory)
            .unwrap()
            .map(|entry| entry.unwrap().file_name())
            .collect();
        assert_eq!(on_disk, FILES.iter().map(|(file, _)| file.into()).collect());
    }

    /// Without such a case, `verify` would pass with a tool that the gate does not cover.
    #[test]
    fn every_tool_has_a_case_that_is_refused() {
        let cases = cases().unwrap();
        for program in Program::ALL.into_iter().filter(|program| program.is_main()) {
            let (name, executable) = (program.name(), Executable::Gated(program));
            let tests_it = |case: &Case| {
                matches!(case.label, Label::Refused(_))
                    && !case.wire
                    && case.run.split_whitespace().next() == Some(name)
                    && (program == Program::Git
                        || case.needs.iter().any(|need| need.tool == executable))
            };
            assert!(
                cases.iter().any(tests_it),
                "add a refused case that needs and runs {name} to verify/cases"
            );
        }
    }

    #[test]
    fn ids_are_unique() {
        let mut seen = BTreeSet::new();
        for case in cases().unwrap() {
            assert!(seen.insert(case.id.clone()), "{} is used twice", case.id);
        }
    }
}
