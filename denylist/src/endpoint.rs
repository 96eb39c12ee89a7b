//! Calls to GitHub's API, as a rule names them.

/// A REST route or a GraphQL mutation, and what its input must hold for the call to match.
#[derive(Clone, Copy, Debug)]
pub struct Endpoint {
    pub call: Call,
    pub check: Check,
}

#[derive(Clone, Copy, Debug)]
pub enum Call {
    /// `methods` is empty for any write. In `path`, `*` is one segment and `**` is any number.
    Rest {
        methods: &'static [&'static str],
        path: &'static str,
    },
    /// Any of these mutations.
    Mutations(&'static [&'static str]),
}

/// A test on the body of a REST call, or the `input` of a mutation. A field may be nested, as in
/// `branch.branchName`; in a list, any element counts.
#[derive(Clone, Copy, Debug)]
pub enum Check {
    Always,
    Equals(&'static str, &'static str),
    /// The field is there, and is not false or null.
    Set(&'static str),
    /// The field is an object id of zeros, which deletes a ref.
    NullId(&'static str),
    /// The field names a protected branch.
    Protected(&'static str),
    /// The same, or it is absent, which means the default branch or one given by an opaque id.
    ProtectedOrAbsent(&'static str),
    /// The path ends in `heads/` and a protected branch.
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

impl Endpoint {
    pub(crate) const fn with(self, check: Check) -> Self {
        Self { check, ..self }
    }
}

/// Writes by their method that store nothing.
pub static STORES_NOTHING: &[&str] = &["markdown/**", "repos/*/*/releases/generate-notes"];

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
                first == "*" || first.eq_ignore_ascii_case(segment.as_ref())
            });
            fits && rest.map_or(segments.is_empty(), |rest| path_fits(rest, segments))
        }
    }
}
