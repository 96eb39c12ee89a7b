//! What is mounted in a sandbox.

use std::path::{Path, PathBuf};

use super::values::{BadValue, Value, is_plain_name};

#[derive(Clone, Debug)]
pub(crate) struct Mount {
    pub kind: Kind,
    /// A path on the host, or a volume's name.
    pub source: PathBuf,
    pub target: PathBuf,
    pub is_read_only: bool,
}

/// A hooks folder or a config of which the sandbox has a copy of its own.
#[derive(Clone)]
pub(crate) struct OwnCopy {
    /// The host's, which the copy covers.
    pub original: PathBuf,
    pub copy: PathBuf,
    /// The git folder of the repository that it belongs to.
    pub git_folder: PathBuf,
    pub is_folder: bool,
    /// Whether the original has a login, which the copy lacks.
    pub holds_secret: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Bind,
    Volume,
    /// A part of a shared folder, mounted on itself so that it cannot be renamed, or is read-only.
    InPlace,
    /// A read-only view of tools or instructions. Natively, no socket answers through it.
    Sealed,
    /// Natively: a symbolic link to `source`, which is a path inside, in the place of a file.
    Link,
    /// Natively: a folder whose changes go to `source`, and not to the folder.
    CopyOnWrite,
}

impl Mount {
    pub fn bind(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self {
            kind: Kind::Bind,
            source: source.into(),
            target: target.into(),
            is_read_only: false,
        }
    }

    pub fn volume(name: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self::bind(name, target).of_kind(Kind::Volume)
    }

    pub fn sealed(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self::bind(source, target).of_kind(Kind::Sealed).read_only()
    }

    pub fn of_kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    pub fn read_only(mut self) -> Self {
        self.is_read_only = true;
        self
    }

    /// The mount's kind, as engines and compose spell it.
    pub fn kind_name(&self) -> &'static str {
        match self.kind {
            Kind::Volume => "volume",
            _ => "bind",
        }
    }
}

/// The value of `-v`.
impl Value for Mount {
    fn parse(text: &str) -> Result<Self, BadValue> {
        let paths = text.strip_suffix(":ro").or(text.strip_suffix(":rw"));
        // It is split from the right, so that the source may have colons.
        let (source, target) = paths.unwrap_or(text).rsplit_once(':').unwrap_or_default();
        if source.is_empty() || !target.starts_with('/') {
            let why = "expected SOURCE:/TARGET, and perhaps :ro";
            return Err(BadValue::new(text, why));
        }
        let mut mount = Self::bind(source, target);
        mount.is_read_only = text.ends_with(":ro");
        if is_plain_name(source) {
            mount.kind = Kind::Volume;
        }
        Ok(mount)
    }

    fn text(&self) -> String {
        let mut source = self.source.text();
        if self.kind == Kind::Bind && is_plain_name(&source) {
            source = Path::new(".").join(source).text();
        }
        let access = if self.is_read_only { ":ro" } else { "" };
        format!("{source}:{}{access}", self.target.display())
    }
}
