//! Calls to GitHub's API, as a rule names them.

use crate::harmless_writes::{EVERYDAY_AREAS, HARMLESS_WRITES, STORES_NOTHING};
use crate::probe::{GhProbe, Probe};
use crate::{Rule, rules};

/// A REST route or a GraphQL mutation, and what its input must hold for the call to match.
#[derive(Clone, Copy, Debug)]
pub struct Endpoint {
    pub call: Call,
    pub check: Check,
}

#[derive(Clone, Copy, Debug)]
pub enum Call {
    /// `methods` is empty for any write. In `path`, `*` is the rest of a segment, and `**` is any number of them.
    Rest {
        methods: &'static [&'static str],
        path: &'static str,
    },
    /// Any of these mutations.
    Mutations(&'static [&'static str]),
    /// Any mutation with one of these in its name.
    MutationsAbout(&'static [&'static str]),
}

/// A write that a client sends, without its input.
#[derive(Clone, Copy, Debug)]
pub enum ApiWrite<'a> {
    Rest { method: &'a str, path: &'a [String] },
    Mutation(&'a str),
}

/// A test on the body of a REST call, or the `input` of a mutation. A field may be nested, as in
/// `branch.branchName`; in a list, any element counts.
#[derive(Clone, Copy, Debug)]
pub enum Check {
    Always,
    /// The write is not listed as harmless, and no rule names it. This refuses an area by default.
    Unlisted,
    Equals(&'static str, &'static str),
    StartsWith(&'static str, &'static str),
    /// The field is there, and is not false or null.
    Set(&'static str),
    /// The field is an object id of zeros, which deletes a ref.
    NullId(&'static str),
    /// The field names a protected branch.
    Protected(&'static str),
    /// The same, or it is absent, which means the default branch or one given by an opaque id.
    ProtectedOrAbsent(&'static str),
    /// What `**` stands for in the path is a protected branch.
    ProtectedInPath,
}

pub(crate) const fn rest(methods: &'static [&'static str], path: &'static str) -> Endpoint {
    Endpoint {
        call: Call::Rest { methods, path },
        check: Check::Always,
    }
}

/// Any write to `path`.
pub(crate) const fn write(path: &'static str) -> Endpoint {
    rest(&[], path)
}

pub(crate) const fn mutations(names: &'static [&'static str]) -> Endpoint {
    Endpoint {
        call: Call::Mutations(names),
        check: Check::Always,
    }
}

/// Every unlisted write to `path`.
pub(crate) const fn area(path: &'static str) -> Endpoint {
    write(path).with(Check::Unlisted)
}

/// Every unlisted mutation with one of `subjects` in its name.
pub(crate) const fn mutations_about(subjects: &'static [&'static str]) -> Endpoint {
    Endpoint {
        call: Call::MutationsAbout(subjects),
        check: Check::Unlisted,
    }
}

/// The endpoints that a rule names.
pub fn endpoints(rule: &Rule) -> impl Iterator<Item = &'static Endpoint> + use<> {
    rule.triggers
        .iter()
        .flat_map(|trigger| match trigger.probe {
            Some(Probe::Gh(GhProbe::Calls(endpoints))) => endpoints,
            _ => &[],
        })
}

impl Endpoint {
    pub(crate) const fn with(self, check: Check) -> Self {
        Self { check, ..self }
    }

    /// Whether `write` goes to this endpoint. Its input and its branch are for the caller to check.
    pub fn covers(&self, write: ApiWrite) -> bool {
        self.call.fits(write)
            && !write.stores_nothing()
            && (!matches!(self.check, Check::Unlisted) || write.is_unlisted())
    }
}

impl Call {
    pub fn fits(self, write: ApiWrite) -> bool {
        match (self, write) {
            (
                Self::Rest {
                    methods,
                    path: pattern,
                },
                ApiWrite::Rest { method, path },
            ) => {
                // GitHub takes a POST for a PATCH.
                let is_listed =
                    |listed: &&str| *listed == method || (*listed, method) == ("PATCH", "POST");
                (methods.is_empty() || methods.iter().any(is_listed)) && path_fits(pattern, path)
            }
            (Self::Mutations(names), ApiWrite::Mutation(name)) => names.contains(&name),
            (Self::MutationsAbout(subjects), ApiWrite::Mutation(name)) => {
                subjects.iter().any(|subject| name.contains(subject))
            }
            _ => false,
        }
    }

    /// The segments of `write`'s path that this route's `**` stands for.
    pub fn wildcard<'a>(self, write: ApiWrite<'a>) -> Option<&'a [String]> {
        let (Self::Rest { path: pattern, .. }, ApiWrite::Rest { path, .. }) = (self, write) else {
            return None;
        };
        let (before, after) = pattern.split_once("**")?;
        let [before, after] = [before, after].map(|part| part.matches('/').count());
        path.get(before..path.len().checked_sub(after)?)
    }
}

impl Check {
    /// The field of the input that this tests.
    pub fn field(self) -> Option<&'static str> {
        match self {
            Self::Always | Self::Unlisted | Self::ProtectedInPath => None,
            Self::Equals(field, _)
            | Self::StartsWith(field, _)
            | Self::Set(field)
            | Self::NullId(field)
            | Self::Protected(field)
            | Self::ProtectedOrAbsent(field) => Some(field),
        }
    }
}

impl ApiWrite<'_> {
    pub fn stores_nothing(self) -> bool {
        self.is_under(STORES_NOTHING)
    }

    pub fn is_listed_as_harmless(self) -> bool {
        self.stores_nothing() || HARMLESS_WRITES.iter().any(|listed| listed.call.fits(self))
    }

    /// A write that a rule names is left to that rule, so that a policy can allow it by that id.
    fn is_unlisted(self) -> bool {
        let names_it =
            |named: &Endpoint| matches!(named.check, Check::Always) && named.call.fits(self);
        !self.is_under(EVERYDAY_AREAS)
            && !self.is_listed_as_harmless()
            && !rules().flat_map(endpoints).any(names_it)
    }

    fn is_under(self, patterns: &[&str]) -> bool {
        matches!(self, Self::Rest { path, .. } if patterns.iter().any(|pattern| path_fits(pattern, path)))
    }
}

/// Whether a route's `pattern` fits the segments of a path.
pub fn path_fits(pattern: &str, mut segments: &[impl AsRef<str>]) -> bool {
    let mut parts = pattern.splitn(2, '/');
    let (first, rest) = (parts.next().unwrap_or_default(), parts.next());
    match (first, rest) {
        ("**", None) => true,
        ("**", Some(rest)) => {
            (0..segments.len()).any(|skipped| path_fits(rest, &segments[skipped..]))
        }
        _ => {
            let fits = segments.split_off_first().is_some_and(|segment| {
                let segment = segment.as_ref();
                match first.strip_suffix('*') {
                    Some(start) => starts_with(segment, start),
                    None => first.eq_ignore_ascii_case(segment),
                }
            });
            fits && rest.map_or(segments.is_empty(), |rest| path_fits(rest, segments))
        }
    }
}

/// Whether `text` begins with `start`, in any letter case.
pub fn starts_with(text: &str, start: &str) -> bool {
    text.get(..start.len())
        .is_some_and(|head| head.eq_ignore_ascii_case(start))
}
