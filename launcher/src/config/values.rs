//! The types of the options' values. Each is read from text in one way, for a flag and for the project file alike.

use std::fmt;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use ai_sandbox_denylist::Agent;
use ai_sandbox_gateway::access::Preset;
use ai_sandbox_support::host::is_real_root;
use ai_sandbox_support::message::line;
use ai_sandbox_support::{At, PathError, files};
use clap::ValueEnum;
use clap::builder::PossibleValue;
use jiff::{Span, SpanRelativeTo};
use rustix::process::{getegid, geteuid};
use serde::{Deserialize, Serialize};

/// A text that is not a value of its option.
#[derive(Debug, thiserror::Error)]
#[error("invalid value '{}': {why}", line(text))]
pub struct BadValue {
    text: String,
    why: String,
}

impl BadValue {
    pub(super) fn new(text: &str, why: impl Into<String>) -> Self {
        let (text, why) = (text.to_owned(), why.into());
        Self { text, why }
    }
}

/// One value of an option.
pub trait Value: Sized {
    fn parse(text: &str) -> Result<Self, BadValue>;
    /// The usual spelling, which `parse` reads back as the same value.
    fn text(&self) -> String;
}

impl Value for String {
    fn parse(text: &str) -> Result<Self, BadValue> {
        if text.trim().is_empty() {
            return Err(BadValue::new(text, "it is empty"));
        }
        Ok(text.to_owned())
    }

    fn text(&self) -> String {
        self.clone()
    }
}

impl Value for PathBuf {
    fn parse(text: &str) -> Result<Self, BadValue> {
        String::parse(text).map(Self::from)
    }

    fn text(&self) -> String {
        self.display().to_string()
    }
}

/// A count of at least one.
impl Value for u32 {
    fn parse(text: &str) -> Result<Self, BadValue> {
        match text.parse() {
            Ok(count @ 1..) => Ok(count),
            _ => Err(BadValue::new(text, "expected a whole number above 0")),
        }
    }

    fn text(&self) -> String {
        self.to_string()
    }
}

/// Implements [`Value`] for enums, with the spellings that clap has for them.
macro_rules! choices {
    ($($choice:ty),+) => {$(
        impl Value for $choice {
            fn parse(text: &str) -> Result<Self, BadValue> {
                Self::from_str(text, false).map_err(|_| {
                    let all = Vec::from_iter(Self::value_variants().iter().map(Self::text));
                    BadValue::new(text, format!("expected one of {}", all.join(", ")))
                })
            }

            fn text(&self) -> String {
                self.to_possible_value().unwrap_or_default().get_name().to_owned()
            }
        }
    )+};
}

choices!(AgentChoice, EngineName, Network, Preset);

/// The value of `--engine`, which names a back end that can run a sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Deserialize, Serialize)]
pub enum EngineName {
    /// Linux namespaces around your own tools
    Native,
    Podman,
    // Stored files have `Wrapped` for podman behind a script called `docker`.
    #[serde(alias = "Wrapped")]
    Docker,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Network {
    None,
    /// No way out but the gateway, which allows by host name
    Allowlist,
    /// The host's own network, with no limits
    Host,
}

/// The value of `--agent`: an agent, or `none`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AgentChoice(pub Option<Agent>);

impl ValueEnum for AgentChoice {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<AgentChoice>> = LazyLock::new(|| {
            let agents = Agent::ALL.into_iter().map(Some).chain([None]);
            agents.map(AgentChoice).collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.0.map_or("none", Agent::name).into())
    }
}

/// The name of a sandbox, which is safe as a part of a path or of a container's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name(pub(super) String);

impl Value for Name {
    fn parse(text: &str) -> Result<Self, BadValue> {
        if text.len() > 40 || !is_plain_name(text) {
            return Err(BadValue::new(text, "use up to 40 letters, digits, _ and -"));
        }
        Ok(Self(text.to_owned()))
    }

    fn text(&self) -> String {
        self.0.clone()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Whether a text is made of letters, digits, `_` and `-`, as the name of a sandbox or of a volume is.
pub(super) fn is_plain_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    !text.is_empty() && text.chars().all(is_plain)
}

/// An amount of memory, in bytes. Its units are powers of 1,024, however they are spelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Size(u64);

impl Size {
    pub const fn mebibytes(count: u64) -> Self {
        Self(count << 20)
    }

    #[cfg(target_os = "linux")]
    pub fn bytes(self) -> u64 {
        self.0
    }

    /// The size in the largest unit that gives a whole number. `units` are the names of KiB, MiB and GiB.
    pub fn in_units(self, units: [&str; 3]) -> String {
        for (bits, unit) in [10, 20, 30].into_iter().zip(units).rev() {
            if self.0.trailing_zeros() >= bits {
                return format!("{}{unit}", self.0 >> bits);
            }
        }
        self.0.to_string()
    }
}

impl Value for Size {
    fn parse(text: &str) -> Result<Self, BadValue> {
        let bad = || BadValue::new(text, "expected a size such as 512m or 4g");
        let number = text.trim_end_matches(char::is_alphabetic);
        let bits = match text[number.len()..].to_lowercase().as_str() {
            "" | "b" => 0,
            "k" | "kb" | "ki" | "kib" => 10,
            "m" | "mb" | "mi" | "mib" => 20,
            "g" | "gb" | "gi" | "gib" => 30,
            "t" | "tb" | "ti" | "tib" => 40,
            _ => return Err(bad()),
        };
        let amount: f64 = number.trim().parse().map_err(|_| bad())?;
        let bytes = amount * (1u64 << bits) as f64;
        if !(1.0..1e18).contains(&bytes) {
            return Err(bad());
        }
        Ok(Self(bytes as u64))
    }

    fn text(&self) -> String {
        self.in_units(["k", "m", "g"])
    }
}

/// A number of processors, which may be a fraction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cpus(pub f64);

impl Value for Cpus {
    fn parse(text: &str) -> Result<Self, BadValue> {
        match text.parse() {
            Ok(count @ 0.001..1e6) => Ok(Self(count)),
            _ => Err(BadValue::new(text, "expected a number such as 0.5 or 4")),
        }
    }

    fn text(&self) -> String {
        self.0.to_string()
    }
}

/// The ids of a user and of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct User(pub u32, pub u32);

impl User {
    /// Makes a private folder for this user, if there is none.
    pub(crate) fn make_folder(self, folder: &Path) -> Result<(), PathError> {
        if !folder.exists() {
            files::create_private_folder(folder)?;
            if is_real_root() {
                chown(folder, Some(self.0), Some(self.1)).at("create", folder)?;
            }
        }
        Ok(())
    }

    /// The user as whom an agent works in a folder, if no option says otherwise: its owner, unless that is root.
    pub(crate) fn for_folder(folder: &Path) -> Result<Self, PathError> {
        let owner = folder.metadata().at("read", folder)?;
        Ok(match (owner.uid(), owner.gid()) {
            (0, _) if geteuid().is_root() => Self::SPARE,
            (0, _) => Self::own(),
            (user, 0) => Self(user, user),
            (user, group) => Self(user, group),
        })
    }

    /// The user of this process.
    pub(crate) fn own() -> Self {
        Self(geteuid().as_raw(), getegid().as_raw())
    }

    /// The user who stands in for root. No person has this id.
    pub const SPARE: Self = Self(65532, 65532);
}

impl Value for User {
    fn parse(text: &str) -> Result<Self, BadValue> {
        let why = "expected numbers such as 1000 or 1000:1000; the agent never runs as root";
        let (user, group) = text.split_once(':').unwrap_or((text, text));
        // The highest id means "no change" to the kernel.
        let is_ordinary = |id: u32| id != 0 && id != u32::MAX;
        match (user.parse(), group.parse()) {
            (Ok(user), Ok(group)) if is_ordinary(user) && is_ordinary(group) => {
                Ok(Self(user, group))
            }
            _ => Err(BadValue::new(text, why)),
        }
    }

    fn text(&self) -> String {
        format!("{}:{}", self.0, self.1)
    }
}

/// The value of `--package`: a Debian package's name, perhaps with its architecture or version. It is safe in a shell.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Package(String);

impl Value for Package {
    fn parse(text: &str) -> Result<Self, BadValue> {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        // apt removes a package whose name is followed by a dash.
        if !text.starts_with(is_plain)
            || text.ends_with('-')
            || !text.chars().all(|c| is_plain(c) || "+-.:=~".contains(c))
        {
            return Err(BadValue::new(
                text,
                "expected the name of one Debian package, such as libpq-dev",
            ));
        }
        Ok(Self(text.to_owned()))
    }

    fn text(&self) -> String {
        self.0.clone()
    }
}

/// The value of `-p`: a port on the host's loopback, and the one inside to which it leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Publication {
    pub(crate) outside: u16,
    pub(crate) inside: u16,
}

impl Value for Publication {
    fn parse(text: &str) -> Result<Self, BadValue> {
        let (outside, inside) = text.split_once(':').unwrap_or((text, text));
        match (u16::parse(outside), u16::parse(inside)) {
            (Ok(outside), Ok(inside)) => Ok(Self { outside, inside }),
            _ => Err(BadValue::new(
                text,
                "expected PORT or HOST_PORT:PORT, such as 5173 or 8080:80",
            )),
        }
    }

    fn text(&self) -> String {
        format!("{}:{}", self.outside, self.inside)
    }
}

/// The value of `--timeout`. A number alone counts seconds, as it does for `timeout`.
impl Value for Duration {
    fn parse(text: &str) -> Result<Self, BadValue> {
        let spelled = || {
            let span = text.parse::<Span>().ok()?;
            let length = span.to_duration(SpanRelativeTo::days_are_24_hours());
            Self::try_from(length.ok()?).ok()
        };
        let seconds = text
            .parse::<u32>()
            .map(|count| Self::from_secs(count.into()));
        match seconds.ok().or_else(spelled) {
            Some(time) if !time.is_zero() => Ok(time),
            _ => Err(BadValue::new(
                text,
                "expected a time such as 90s, 45m or 8h",
            )),
        }
    }

    fn text(&self) -> String {
        format!("{}s", self.as_secs_f64())
    }
}

/// A port.
impl Value for u16 {
    fn parse(text: &str) -> Result<Self, BadValue> {
        match text.parse() {
            Ok(port @ 1..) => Ok(port),
            _ => Err(BadValue::new(text, "expected a port from 1 to 65535")),
        }
    }

    fn text(&self) -> String {
        self.to_string()
    }
}

/// The value of `-e`. With no value of its own, a variable has the one that it has on the host.
#[derive(Clone, Debug)]
pub(crate) struct Variable {
    pub name: String,
    pub value: Option<String>,
}

impl Variable {
    pub fn is_name(name: &str) -> bool {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(is_allowed)
    }
}

impl Value for Variable {
    fn parse(text: &str) -> Result<Self, BadValue> {
        let (name, value) = match text.split_once('=') {
            Some((name, value)) => (name.to_owned(), Some(value.to_owned())),
            None => (text.to_owned(), None),
        };
        if !Self::is_name(&name) {
            return Err(BadValue::new(&name, "this is not a variable's name"));
        }
        Ok(Self { name, value })
    }

    fn text(&self) -> String {
        match &self.value {
            Some(value) => format!("{}={value}", self.name),
            None => self.name.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_has_units_or_counts_seconds() {
        for (text, seconds) in [("90", 90), ("45m", 2700), ("1h30m", 5400), ("2d", 172_800)] {
            assert_eq!(Duration::parse(text).unwrap().as_secs(), seconds);
        }
        for text in [
            "",
            "0",
            "0s",
            "-1h",
            "soon",
            "1 month",
            "99999999999999999999",
        ] {
            assert!(Duration::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_size_has_one_spelling_for_the_engines() {
        for (text, expected) in [
            ("8g", "8g"),
            ("1024M", "1g"),
            ("1.5GB", "1536m"),
            ("4 GiB", "4g"),
            ("512Mi", "512m"),
            ("1t", "1024g"),
            ("1000", "1000"),
        ] {
            assert_eq!(Size::parse(text).unwrap().text(), expected);
        }
        for text in ["", "g", "0", "-1g", "1,5g", "4 gigs", "inf", "1e30", "1é"] {
            assert!(Size::parse(text).is_err(), "{text}");
        }
    }
}
