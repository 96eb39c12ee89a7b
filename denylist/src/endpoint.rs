//! Calls to a forge's API and to a package registry, as a rule names them.

/// A REST route or a GraphQL mutation, and what its input must hold for the call to match.
#[derive(Clone, Copy, Debug)]
pub struct Endpoint {
    pub call: ApiPattern,
    pub check: Check,
}

#[derive(Clone, Copy, Debug)]
pub enum ApiPattern {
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
    Contains(&'static str, &'static str),
    /// The field is there, and is not false or null.
    Set(&'static str),
    /// The field is an object id of zeros, which deletes a ref.
    NullId(&'static str),
    /// The field names a protected branch.
    Protected(&'static str),
    /// The same, or it is absent, which means the default branch.
    ProtectedOrAbsent(&'static str),
    /// The first field names a protected branch or, if it is absent, [`ProtectedOrAbsent`](Self::ProtectedOrAbsent) holds for the second.
    ProtectedOr(&'static str, &'static str),
    /// What `**` stands for in the path is a protected branch.
    ProtectedInPath,
    /// The same, for any protected ref without its `refs/`.
    ProtectedRefInPath,
    /// The field is the short name of a protected tag.
    ProtectedTag(&'static str),
    /// The field is the id of a protected branch, or of a ref whose name cannot be had.
    ProtectedById(&'static str),
    /// The same or, if that field is absent, [`ProtectedOrAbsent`](Self::ProtectedOrAbsent) for the second.
    ProtectedByIdOr(&'static str, &'static str),
    /// The field is the id of a ref that is known to have this prefix.
    ResolvesUnder(&'static str, &'static str),
    /// The same, or of a ref whose name cannot be had.
    MayResolveUnder(&'static str, &'static str),
    /// The head of the pull request that the call names is known to be a protected branch.
    ProtectedHead,
}

/// A write to an npm registry. Several kinds share a path, and differ in the top-level fields of the body.
#[derive(Clone, Copy, Debug)]
pub struct RegistryRoute {
    /// In the syntax of [`ApiPattern::Rest`].
    pub path: &'static str,
    pub with: &'static [&'static str],
    pub without: &'static [&'static str],
}

pub(crate) const fn registry(path: &'static str) -> RegistryRoute {
    RegistryRoute {
        path,
        with: &[],
        without: &[],
    }
}

impl RegistryRoute {
    pub(crate) const fn with(self, with: &'static [&'static str]) -> Self {
        Self { with, ..self }
    }

    pub(crate) const fn without(self, without: &'static [&'static str]) -> Self {
        Self { without, ..self }
    }
}

pub(crate) const fn rest(methods: &'static [&'static str], path: &'static str) -> Endpoint {
    Endpoint {
        call: ApiPattern::Rest { methods, path },
        check: Check::Always,
    }
}

/// Any write to `path`.
pub(crate) const fn write(path: &'static str) -> Endpoint {
    rest(&[], path)
}

pub(crate) const fn mutations(names: &'static [&'static str]) -> Endpoint {
    Endpoint {
        call: ApiPattern::Mutations(names),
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
        call: ApiPattern::MutationsAbout(subjects),
        check: Check::Unlisted,
    }
}

impl Endpoint {
    pub(crate) const fn with(self, check: Check) -> Self {
        Self { check, ..self }
    }
}

impl ApiPattern {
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
            Self::Always
            | Self::Unlisted
            | Self::ProtectedInPath
            | Self::ProtectedRefInPath
            | Self::ProtectedHead => None,
            Self::Equals(field, _)
            | Self::StartsWith(field, _)
            | Self::Contains(field, _)
            | Self::ResolvesUnder(field, _)
            | Self::MayResolveUnder(field, _)
            | Self::ProtectedById(field)
            | Self::ProtectedByIdOr(field, _)
            | Self::ProtectedOr(field, _)
            | Self::Set(field)
            | Self::NullId(field)
            | Self::Protected(field)
            | Self::ProtectedTag(field)
            | Self::ProtectedOrAbsent(field) => Some(field),
        }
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
