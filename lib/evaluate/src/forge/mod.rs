//! Requests to GitLab's and Gitea's APIs, read as those servers read them.

mod fields;
mod multipart;
mod mutations;
pub(crate) mod push_options;
pub(crate) mod quick_actions;
mod route;

use ai_sandbox_denylist::endpoint::{ApiPattern, ApiWrite, Check, Endpoint};
use ai_sandbox_denylist::forge_api::Api;
use ai_sandbox_denylist::{Subject, rules};

use self::fields::{Fields, last_key};
use self::mutations::Mutation;
pub use self::route::Route;
use crate::github::Called;
use crate::refs::RefUpdate;
use crate::unknown::Unknown;

type Result<T> = std::result::Result<T, Unknown>;

/// The routes at which GitLab runs quick actions.
const WITH_QUICK_ACTIONS: [&str; 4] = [
    "groups/*/epics/**",
    "projects/*/issues/**",
    "projects/*/merge_requests/**",
    "projects/*/repository/commits/*/**",
];
/// The fields in which it does so.
const TEXTS: [&str; 3] = ["body", "description", "note"];
/// The fields of a mutation's input that name what it acts on, by a path or by a global id.
const SUBJECTS: [&str; 8] = [
    "awardableId",
    "fullPath",
    "id",
    "namespacePath",
    "noteableId",
    "projectId",
    "projectPath",
    "targetProjectPath",
];

/// The body of a request.
#[derive(Clone, Copy)]
pub enum Body<'a> {
    /// Its bytes, with the value of `Content-Type`, which may be empty.
    Read { kind: &'a str, bytes: &'a [u8] },
    /// It has not been read, as [`Call::needs_body`] allows.
    Skipped,
}

impl Body<'_> {
    pub const EMPTY: Self = Self::Read {
        kind: "",
        bytes: &[],
    };
}

/// One request, with its parameters.
#[derive(Debug)]
pub struct Call {
    pub route: Route,
    method: String,
    /// Those of the query and of the body.
    parameters: Fields,
    /// Whether the body may hold parameters that are not among those.
    is_incomplete: bool,
    mutations: Vec<Mutation>,
}

/// The ways in which a body can hold parameters.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Encoding {
    Json,
    Form,
    Multipart,
    /// No type is given, and a server then tries JSON or a form.
    Unstated,
}

impl Encoding {
    /// Gitea looks for these words anywhere in the header, in this order. GitLab looks only at the type itself.
    fn of(api: Api, kind: &str) -> Option<Self> {
        let kind = kind.to_ascii_lowercase();
        let kind = match api {
            Api::GitLab => kind.split([';', ',']).next().unwrap_or_default().trim(),
            Api::Gitea => kind.trim(),
        };
        if kind.is_empty() {
            Some(Self::Unstated)
        } else if kind.contains("form-urlencoded") {
            Some(Self::Form)
        } else if kind.contains("multipart/") {
            Some(Self::Multipart)
        } else if kind.contains("json") {
            Some(Self::Json)
        } else {
            None
        }
    }
}

pub(crate) fn is_read(method: &str) -> bool {
    ["GET", "HEAD", "OPTIONS"].contains(&method)
}

impl Call {
    /// Whether a body of this type has to be read. npm compresses an audit, and a package can be of any size.
    pub fn needs_body(route: &Route, method: &str, kind: &str) -> bool {
        match Encoding::of(route.api, kind) {
            Some(Encoding::Json) => !route.is_question(method),
            Some(_) => true,
            None => !route.is_for_packages(),
        }
    }

    /// Fails if the server might take the request for another, or if its parameters cannot be read.
    pub fn read(route: Route, method: &str, query: &str, body: Body) -> Result<Self> {
        let mut call = Self {
            route,
            method: method.to_owned(),
            parameters: Fields::default(),
            is_incomplete: false,
            mutations: Vec::new(),
        };
        match body {
            Body::Read { bytes: [], .. } | Body::Skipped => {}
            Body::Read { kind, bytes } => call.read_body(kind, bytes)?,
        }
        if call.route.api == Api::Gitea {
            call.parameters.fold_names();
            // Gitea may ignore a field of the query, so each of those may also be absent.
            let mut in_query = Fields::default();
            in_query.read_form(query)?;
            for (name, _) in in_query.iter() {
                call.parameters.add(name, "")?;
            }
        }
        call.parameters.read_form(query)?;
        let is_given = |name: &&str| call.parameters.below(name).next().is_some();
        if call.route.api.forbidden_parameters().iter().any(is_given) {
            return Err(Unknown::Unknowable(
                "it has a login or a method of its own among its parameters",
            ));
        }
        if call.route.is_graphql() {
            if call.is_incomplete {
                return Err(UNREAD);
            }
            call.mutations = mutations::read(&call.parameters)?;
        }
        Ok(call)
    }

    fn read_body(&mut self, kind: &str, bytes: &[u8]) -> Result<()> {
        let (fields, encoding) = (&mut self.parameters, Encoding::of(self.route.api, kind));
        // In a form, Gitea has other names for its fields than it documents.
        self.is_incomplete = match self.route.api {
            Api::GitLab => encoding.is_none(),
            Api::Gitea => !matches!(encoding, Some(Encoding::Json | Encoding::Unstated)),
        };
        match encoding {
            Some(Encoding::Json) => fields.read_json("", bytes),
            Some(Encoding::Form) => fields.read_form(&String::from_utf8_lossy(bytes)),
            Some(Encoding::Multipart) => multipart::read(fields, kind, bytes),
            Some(Encoding::Unstated) => {
                // Ruby's JSON may start with a comment.
                if matches!(bytes.trim_ascii_start(), [b'{' | b'[' | b'/', ..]) {
                    fields.read_json("", bytes)?;
                }
                match self.route.api {
                    Api::GitLab => fields.read_form(&String::from_utf8_lossy(bytes)),
                    Api::Gitea => Ok(()),
                }
            }
            None => Ok(()),
        }
    }

    /// Whether it changes anything.
    pub fn writes(&self) -> bool {
        if self.route.is_graphql() {
            return !self.mutations.is_empty();
        }
        !is_read(&self.method) && !self.route.is_question(&self.method)
    }

    pub fn mutation_names(&self) -> Vec<String> {
        self.mutations.iter().map(|it| it.name.clone()).collect()
    }

    /// Whether all that it does is to open merge requests or pull requests.
    pub fn opens_pull_request(&self) -> bool {
        if self.route.is_graphql() {
            return self.writes()
                && self
                    .mutations
                    .iter()
                    .all(|it| it.name == "mergeRequestCreate");
        }
        self.method == "POST"
            && (self.route.fits("projects/*/merge_requests") || self.route.fits("repos/*/*/pulls"))
    }

    /// What it acts on: the paths of repositories and, on GitLab, their numbers and global ids.
    pub fn subjects(&self) -> Result<Vec<String>> {
        if !self.route.is_graphql() {
            let mut subjects = vec![
                self.route
                    .repository()
                    .ok_or(Unknown::NO_REPOSITORY_NAMED)?,
            ];
            if self.opens_pull_request() {
                let targets = self.parameters.values("target_project_id");
                subjects.extend(targets.filter(|id| !id.is_empty()).map(str::to_owned));
            }
            return Ok(subjects);
        }
        let mut subjects = Vec::new();
        for Mutation { input, .. } in &self.mutations {
            let own = input
                .iter()
                .filter(|(name, value)| SUBJECTS.contains(name) && !value.is_empty());
            let earlier = subjects.len();
            subjects.extend(own.map(|(_, value)| value.to_owned()));
            if subjects.len() == earlier {
                return Err(Unknown::NO_REPOSITORY_NAMED);
            }
        }
        Ok(subjects)
    }

    /// Whether each of its writes is listed as everyday, or is left to a rule that names it whatever its input.
    pub(crate) fn is_known(&self) -> bool {
        let mut known = Vec::from_iter(self.route.api.everyday_writes());
        for trigger in rules().flat_map(|rule| rule.triggers) {
            if let (Subject::Forge(api, endpoints), None) = (trigger.subject, trigger.probe)
                && api == self.route.api
            {
                known.extend(
                    endpoints
                        .iter()
                        .filter(|it| matches!(it.check, Check::Always)),
                );
            }
        }
        let is_known = |write| known.iter().any(|endpoint| endpoint.call.fits(write));
        if self.route.is_graphql() {
            return self
                .mutations
                .iter()
                .all(|it| is_known(ApiWrite::Mutation(&it.name)));
        }
        is_known(self.route.with(&self.method))
    }

    /// The texts in which GitLab would run quick actions.
    pub(crate) fn texts(&self) -> Result<Vec<&str>> {
        if !self.writes() {
            return Ok(Vec::new());
        }
        let mut inputs = Vec::from_iter(self.mutations.iter().map(|it| &it.input));
        if WITH_QUICK_ACTIONS
            .iter()
            .any(|route| self.route.fits(route))
        {
            inputs.push(self.complete_parameters()?);
        }
        let all = inputs.into_iter().flat_map(Fields::iter);
        let texts = all.filter(|(name, _)| TEXTS.contains(&last_key(name)));
        Ok(texts.map(|(_, text)| text).collect())
    }

    /// How it meets a rule's endpoints.
    pub(crate) fn meets(&self, endpoints: &[Endpoint]) -> Result<Called> {
        let mut updates = Vec::new();
        for endpoint in endpoints {
            let fits = |it: &&Mutation| endpoint.call.fits(ApiWrite::Mutation(&it.name));
            let mut inputs = Vec::from_iter(self.mutations.iter().filter(fits).map(|it| &it.input));
            // A route that lists no method is for writes only.
            let applies =
                self.writes() || !matches!(endpoint.call, ApiPattern::Rest { methods: [], .. });
            if applies && endpoint.call.fits(self.route.with(&self.method)) {
                inputs.push(match endpoint.check.field() {
                    Some(_) => self.complete_parameters()?,
                    None => &self.parameters,
                });
            }
            for input in inputs {
                match self.test(endpoint.check, input)? {
                    Called::Endpoint => return Ok(Called::Endpoint),
                    Called::Refs(more) => updates.extend(more),
                }
            }
        }
        Ok(Called::Refs(updates))
    }

    fn test(&self, check: Check, input: &Fields) -> Result<Called> {
        let values = |field| {
            input
                .values(field)
                .map(str::trim)
                .filter(|value| !value.is_empty())
        };
        let branches =
            |field| Vec::from_iter(values(field).flat_map(|name| RefUpdate::on_github(Some(name))));
        let may_be_absent = |field| {
            values(field).next().is_none()
                || input.values(field).any(|value| value.trim().is_empty())
        };
        let or_default = |field| {
            let mut updates = branches(field);
            if may_be_absent(field) {
                updates.push(RefUpdate::default());
            }
            updates
        };
        let when = |holds| {
            if holds {
                Called::Endpoint
            } else {
                Called::Refs(Vec::new())
            }
        };
        Ok(match check {
            Check::Always => Called::Endpoint,
            Check::Set(field) => when(
                input
                    .below(field)
                    .any(|(_, value)| !["", "false"].contains(&value)),
            ),
            Check::Equals(field, expected) => {
                when(values(field).any(|value| value.eq_ignore_ascii_case(expected)))
            }
            Check::Contains(field, part) => when(values(field).any(|value| value.contains(part))),
            Check::Protected(field) => Called::Refs(branches(field)),
            Check::ProtectedOrAbsent(field) => Called::Refs(or_default(field)),
            Check::ProtectedOr(field, other) if may_be_absent(field) => {
                Called::Refs([branches(field), or_default(other)].concat())
            }
            Check::ProtectedOr(field, _) => Called::Refs(branches(field)),
            Check::ProtectedTag(field) => {
                let tag = |name: &str| RefUpdate::of_tag(name.trim_start_matches("refs/tags/"));
                Called::Refs(values(field).map(tag).collect())
            }
            Check::ProtectedRefInPath => Called::Refs(
                self.route
                    .refs()
                    .into_iter()
                    .map(RefUpdate::named)
                    .collect(),
            ),
            _ => {
                return Err(Unknown::Unknowable(
                    "a rule makes a check that only GitHub's API has",
                ));
            }
        })
    }

    fn complete_parameters(&self) -> Result<&Fields> {
        if self.is_incomplete {
            return Err(UNREAD);
        }
        Ok(&self.parameters)
    }
}

const UNREAD: Unknown = Unknown::Unknowable("its body is not sent as application/json");

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn note(kind: &str, bytes: &[u8]) -> Result<Call> {
        let route = Route::parse("/api/v4/projects/1/issues/1/notes").unwrap();
        Call::read(route, "POST", "", Body::Read { kind, bytes })
    }

    proptest! {
        #[test]
        fn a_text_is_the_same_in_each_encoding(text in "[a-c/é&=+%\"\r\n -]{1,40}") {
            let json = serde_json::json!({ "body": text }).to_string();
            let form = format!("body={}", percent_encoding::utf8_percent_encode(&text, percent_encoding::NON_ALPHANUMERIC));
            let parts = format!("--X\r\nContent-Disposition: form-data; name=body\r\n\r\n{text}\r\n--X--");
            for (kind, body) in [
                ("application/json", json),
                ("application/x-www-form-urlencoded", form),
                ("multipart/form-data; boundary=X", parts),
            ] {
                let call = note(kind, body.as_bytes()).unwrap();
                prop_assert_eq!(call.texts().unwrap(), [&text]);
            }
        }
    }

    #[test]
    fn too_many_values_are_not_read() {
        let list = |count| format!(r#"{{"a": [{}0]}}"#, "0,".repeat(count));
        assert!(note("application/json", list(99_999).as_bytes()).is_ok());
        assert!(note("application/json", list(100_000).as_bytes()).is_err());
    }
}
