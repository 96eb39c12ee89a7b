//! The HTTP request that `gh api` would send. A file or stdin is read only if a verdict depends on it.

mod fields;

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::Path;

use ai_sandbox_evaluate::github::{Lookup, Message, Route, Scalar, keys_of};
use ai_sandbox_evaluate::{Invocation, Unknown};

use super::checkout::Checkout;
use crate::input;

type Result<T> = std::result::Result<T, Unknown>;

/// The most bytes in a path, or in a field with `{branch}` in it.
const MAX_FILLED: usize = 1 << 20;

pub(super) struct ApiCall<'a> {
    invocation: &'a Invocation,
    checkout: &'a Checkout<'a>,
    /// Empty if the request only reads.
    methods: BTreeSet<String>,
    route: OnceCell<Result<Route>>,
    branch: OnceCell<Result<String>>,
    input: OnceCell<Result<Vec<u8>>>,
}

impl<'a> ApiCall<'a> {
    pub fn new(invocation: &'a Invocation, checkout: &'a Checkout<'a>) -> Self {
        let mut request = Self {
            invocation,
            checkout,
            methods: BTreeSet::new(),
            route: OnceCell::new(),
            branch: OnceCell::new(),
            input: OnceCell::new(),
        };
        request.methods = request.given_write_methods();
        request
    }

    /// The method unless it only reads, and any that a header asks the server to use in its place.
    fn given_write_methods(&self) -> BTreeSet<String> {
        let has_body =
            self.invocation.any_on(&["field", "raw-field"]) || self.input_file().is_some();
        let method = match self.invocation.value("method") {
            Some(method) => method.to_string_lossy().to_uppercase(),
            None if has_body => "POST".to_owned(),
            None => "GET".to_owned(),
        };
        let writes = |method: &String| !["GET", "HEAD", "OPTIONS", ""].contains(&method.as_str());
        if !writes(&method) {
            return BTreeSet::new();
        }
        let overrides = self.invocation.values("header").filter_map(|header| {
            let header = header.to_string_lossy().to_uppercase();
            let value = header.strip_prefix("X-HTTP-METHOD-OVERRIDE")?;
            Some(value.trim_start_matches([':', ' ']).trim().to_owned())
        });
        overrides.chain([method]).filter(writes).collect()
    }

    /// The file of `--input`. With one, gh moves the fields to the query string.
    fn input_file(&self) -> Option<&Path> {
        let file = self.invocation.value("input")?;
        (!file.is_empty()).then(|| Path::new(file))
    }

    /// Fills in `{branch}`. `{owner}` and `{repo}` are one segment each, whatever they stand for.
    fn fill_branch(&self, text: &str) -> Result<String> {
        let count = text.matches("{branch}").count() + text.matches(":branch").count();
        if count == 0 {
            return Ok(text.to_owned());
        }
        let branch = once(&self.branch, || self.checkout.branch())?;
        check_length(text.len() + count * branch.len())?;
        let mut pieces = text.split(":branch");
        let mut filled = pieces
            .next()
            .unwrap_or_default()
            .replace("{branch}", branch);
        for written in pieces {
            let piece = written.replace("{branch}", branch);
            let goes_on =
                written.starts_with(|next: char| next.is_ascii_alphanumeric() || next == '_');
            filled.extend([if goes_on { ":branch" } else { branch }, &piece]);
        }
        Ok(filled)
    }
}

impl Message for ApiCall<'_> {
    fn write_methods(&self) -> &BTreeSet<String> {
        &self.methods
    }

    fn route(&self) -> Result<&Route> {
        once(&self.route, || {
            let endpoint = self.invocation.operand(0).unwrap_or_default();
            let endpoint = endpoint.to_string_lossy();
            check_length(endpoint.len())?;
            Ok(Route::parse(&self.fill_branch(&endpoint)?))
        })
    }

    fn read_body(&self, lookup: &mut Lookup) -> Result<()> {
        match self.input_file() {
            Some(file) => lookup.read_body(once(&self.input, || Ok(input::named(file)?))?),
            None => self.read_fields(lookup),
        }
    }

    fn read_query(&self, lookup: &mut Lookup) -> Result<()> {
        for (name, value) in &self.route()?.query {
            lookup.offer(&keys_of(name), || Ok(Scalar::Text(value.clone())))?;
        }
        match self.input_file() {
            Some(_) => self.read_fields(lookup),
            None => Ok(()),
        }
    }
}

/// Remembers a failure too, since every rule that needs the value asks for it.
fn once<T>(cell: &OnceCell<Result<T>>, load: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get_or_init(load).as_ref().map_err(Unknown::clone)
}

fn check_length(bytes: usize) -> Result<()> {
    if bytes > MAX_FILLED {
        return Err(Unknown::Unknowable(
            "its path, or a field with the branch filled in, is over 1 MiB",
        ));
    }
    Ok(())
}
