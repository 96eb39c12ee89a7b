//! A host on the allowlist.

use std::collections::BTreeSet;
use std::fmt;
use std::net::Ipv4Addr;

use fluent_uri::Uri;

use crate::Error;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Host {
    /// The port, or `None` for 80 and 443.
    pub port: Option<u16>,
    /// The name in lower case, with only letters, digits and `.-_*`.
    pub pattern: String,
}

impl Host {
    /// Parses a name, a name and port, or a URL.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let url = if text.contains("://") {
            text.to_owned()
        } else {
            format!("any://{text}")
        };
        let url = Uri::parse(url.as_str()).ok()?;
        let authority = url.authority()?;
        let host = authority.host().trim_end_matches('.').to_ascii_lowercase();
        let pattern = host
            .strip_prefix('.')
            .map_or(host.clone(), |domain| format!("*.{domain}"));
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".-_*".contains(c);
        // The last label has to be fixed, or the pattern would cover bare addresses too.
        let last = pattern.rsplit('.').next()?;
        if !pattern.chars().all(is_allowed) || last.is_empty() || last.contains('*') {
            return None;
        }
        let port = authority.port_to_u16().ok()?;
        Some(Self { port, pattern })
    }

    pub(super) fn parse_all<T: AsRef<str>>(
        option: &'static str,
        texts: impl IntoIterator<Item = T>,
    ) -> Result<BTreeSet<Self>, Error> {
        let why =
            "expected a host's name such as api.example.com, *.example.com or example.com:8443";
        let parse = |text: T| {
            Self::parse(text.as_ref()).ok_or_else(|| Error::bad_option(option, text.as_ref(), why))
        };
        texts.into_iter().map(parse).collect()
    }

    /// Whether it covers a name in lower case. A bare address is covered only if it is written out.
    pub fn covers(&self, name: &str, port: u16) -> bool {
        self.port
            .map_or([80, 443].contains(&port), |own| own == port)
            && (self.pattern == name
                || (name.parse::<Ipv4Addr>().is_err() && fits(&self.pattern, name)))
    }

    /// The domain that every name it covers is in.
    pub(crate) fn domain(&self) -> &str {
        match self.pattern.rsplit_once('*') {
            Some((_, rest)) if let Some((_, domain)) = rest.split_once('.') => domain,
            _ => &self.pattern,
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.pattern)?;
        self.port.iter().try_for_each(|port| write!(f, ":{port}"))
    }
}

/// Whether `name` fits a pattern in which `*` stands for one character or more.
fn fits(pattern: &str, name: &str) -> bool {
    glob::Pattern::new(&pattern.replace('*', "?*")).is_ok_and(|glob| glob.matches(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_gets_onto_the_allowlist() {
        let texts = [
            "Example.com.",
            ".example.com",
            "https://u:p@example.com:8443/v1",
        ];
        assert_eq!(
            texts.map(|text| Host::parse(text).unwrap().to_string()),
            ["example.com", "*.example.com", "example.com:8443"]
        );
        for text in ["", "*", "10.*", "a b", "a\nb", "a:99999", "[::1]"] {
            assert_eq!(Host::parse(text), None, "{text}");
        }
    }

    #[test]
    fn a_pattern_covers_its_own_names_and_ports() {
        for (pattern, name, port, expected) in [
            ("*.a.test", "x.y.a.test", 443, true),
            ("*.a.test", "a.test", 443, false),
            ("*.a.test", "xa.test", 443, false),
            ("a.test", "a.test.b.test", 443, false),
            ("a.test", "a.test", 8443, false),
            ("a.test:8443", "a.test", 443, false),
            ("*.1", "198.51.100.1", 80, false),
            ("198.51.100.1", "198.51.100.1", 80, true),
        ] {
            assert_eq!(
                Host::parse(pattern).unwrap().covers(name, port),
                expected,
                "{pattern} {name}"
            );
        }
    }
}
