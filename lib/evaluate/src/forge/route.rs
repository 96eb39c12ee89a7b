//! The path of a request, as GitLab or Gitea routes by it.

use ai_sandbox_denylist::endpoint::{ApiWrite, path_fits};
use ai_sandbox_denylist::forge_api::{Api, GITEA_AREAS};

use crate::path::decode;
use crate::refs::{HEADS, TAGS};

/// A place in GitLab's or Gitea's API. Both split a path before they decode it, so `group%2Fname` is one segment.
#[derive(Clone, Debug)]
pub struct Route {
    pub api: Api,
    /// The segments above those of `path`, such as `api/v4`.
    root: Vec<String>,
    /// Whether the API is at the root of its host.
    pub is_at_top: bool,
    /// The segments from the API's root.
    pub path: Vec<String>,
    /// The same without a format, as in `merge.json`. This is what routes are compared with.
    bare: Vec<String>,
}

impl Route {
    /// The route of a path that leads to one of the APIs, which may be served below some prefix.
    pub fn parse(path: &str) -> Option<Self> {
        let segments = path.split('/').filter(|segment| !segment.is_empty());
        let segments = Vec::from_iter(segments.map(decode));
        (0..segments.len()).find_map(|start| Self::at(&segments, start))
    }

    fn at(segments: &[String], start: usize) -> Option<Self> {
        let (api, length) = match segments.get(start..)? {
            [first, ..] if !first.eq_ignore_ascii_case("api") => return None,
            [_, only] if without_format(only).eq_ignore_ascii_case("graphql") => (Api::GitLab, 1),
            all if path_fits("api/v4/**", all) => (Api::GitLab, 2),
            all if path_fits("api/packages/**", all) => (Api::Gitea, 1),
            all @ [_, _, area, ..]
                if path_fits("api/v1/**", all)
                    && GITEA_AREAS.iter().any(|own| own.eq_ignore_ascii_case(area)) =>
            {
                (Api::Gitea, 2)
            }
            _ => return None,
        };
        let (root, path) = segments.split_at_checked(start + length)?;
        let mut bare = path.to_vec();
        if let (Api::GitLab, Some(last)) = (api, bare.last_mut()) {
            *last = without_format(last).to_owned();
        }
        Some(Self {
            api,
            root: root.to_vec(),
            is_at_top: start == 0,
            path: path.to_vec(),
            bare,
        })
    }

    /// All segments from the root of the host, without a format.
    pub fn whole(&self) -> Vec<String> {
        [&self.root[..], &self.bare].concat()
    }

    pub fn fits(&self, pattern: &str) -> bool {
        path_fits(pattern, &self.bare)
    }

    /// A call of it by this method, as an endpoint is compared with one.
    pub(super) fn with<'a>(&'a self, method: &'a str) -> ApiWrite<'a> {
        ApiWrite::Rest {
            method,
            path: &self.bare,
        }
    }

    /// Whether a call by this method looks like a write, but only asks something.
    pub fn is_question(&self, method: &str) -> bool {
        let mut questions = self.api.questions().iter();
        questions.any(|question| question.call.fits(self.with(method)))
    }

    pub fn is_graphql(&self) -> bool {
        self.api == Api::GitLab && self.fits("graphql")
    }

    /// Whether it is part of a package registry that the forge serves.
    pub fn is_for_packages(&self) -> bool {
        let places = [
            "packages/**",
            "projects/*/packages/**",
            "groups/*/-/packages/**",
        ];
        places.iter().any(|place| self.fits(place))
    }

    /// The repository that it names: its path on the forge or, on GitLab, perhaps its number.
    pub fn repository(&self) -> Option<String> {
        match (self.api, &self.path[..]) {
            (Api::GitLab, [_, id, ..]) if self.fits("projects/**") => Some(id.clone()),
            (Api::Gitea, [_, owner, name, ..]) if self.fits("repos/**") => {
                Some(format!("{owner}/{name}"))
            }
            _ => None,
        }
    }

    /// The number of the issue, merge request or pull request that it names.
    pub fn number(&self) -> Option<&str> {
        let number =
            if self.fits("projects/*/issues/**") || self.fits("projects/*/merge_requests/**") {
                self.bare.get(3)?
            } else if self.fits("repos/*/*/issues/**") || self.fits("repos/*/*/pulls/**") {
                self.bare.get(4)?
            } else {
                return None;
            };
        number
            .bytes()
            .all(|byte| byte.is_ascii_digit())
            .then_some(number)
    }

    /// The full names of the refs that it could name. There are two if a name ends as if it had a format.
    pub fn refs(&self) -> Vec<String> {
        let is_in_repository =
            self.fits("projects/*/repository/*/*") || self.fits("repos/*/*/*/*/**");
        let (true, [_, _, _, kind, name @ ..]) = (is_in_repository, &self.path[..]) else {
            return Vec::new();
        };
        let mut names = match kind.to_ascii_lowercase().as_str() {
            "branches" => vec![[HEADS, &name.join("/")].concat()],
            "tags" => vec![[TAGS, &name.join("/")].concat()],
            _ => return Vec::new(),
        };
        if self.api == Api::GitLab {
            let bare = names.first().and_then(|name| name.strip_suffix(".json"));
            names.extend(bare.map(str::to_owned));
        }
        names
    }
}

fn without_format(segment: &str) -> &str {
    match segment.split_once('.') {
        Some((name, _)) if !name.is_empty() => name,
        _ => segment,
    }
}
