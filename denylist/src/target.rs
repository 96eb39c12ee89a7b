//! What an operation acts on.

use serde::{Deserialize, Serialize};

/// One thing that would be harmed. A part that is not known, or does not apply, is absent.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Target {
    /// The repository, as the policy's `repositories` would name it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    /// A full name, such as `refs/heads/main`.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    /// The id that the ref has, where that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<String>,
    /// The id that a push gives the ref.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new: Option<String>,
    /// The number of a pull request or an issue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<String>,
    /// The branch by which a command names a pull request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head: Option<String>,
    /// The absolute path of a working tree, and a path from there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// A host and its port, as `NAME:PORT`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

impl Target {
    /// A package, at one version if that is known.
    pub fn of_package(name: &str, version: Option<&str>) -> Self {
        Self {
            package: Some(name.to_owned()),
            version: version.map(str::to_owned),
            ..Self::default()
        }
    }

    /// Each part, with its name.
    pub fn parts_mut(&mut self) -> [(&'static str, &mut Option<String>); 11] {
        let Self {
            repository,
            reference,
            old,
            new,
            number,
            head,
            root,
            path,
            package,
            version,
            host,
        } = self;
        [
            ("repository", repository),
            ("ref", reference),
            ("old", old),
            ("new", new),
            ("number", number),
            ("head", head),
            ("root", root),
            ("path", path),
            ("package", package),
            ("version", version),
            ("host", host),
        ]
    }

    /// The same target, with the parts that it lacks taken from `other`.
    pub fn or(mut self, mut other: Self) -> Self {
        for ((_, own), (_, theirs)) in self.parts_mut().into_iter().zip(other.parts_mut()) {
            *own = own.take().or(theirs.take());
        }
        self
    }
}
