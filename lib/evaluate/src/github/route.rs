//! The host, path and query of a request to GitHub's API.

use crate::path::{decode, readings};

#[derive(Debug, PartialEq, Eq)]
pub struct Route {
    /// Only if the path is a full URL.
    pub host: Option<String>,
    /// Each of its [`readings`].
    pub paths: Vec<Vec<String>>,
    pub query: Vec<(String, String)>,
}

impl Route {
    pub fn parse(endpoint: &str) -> Self {
        let endpoint = endpoint.split('#').next().unwrap_or_default();
        let (host, rest) = match endpoint.split_once("://") {
            Some((scheme, url)) if !scheme.contains(['/', '?']) => {
                let (authority, rest) = url.split_at(url.find(['/', '?']).unwrap_or(url.len()));
                (authority.rsplit('@').next().map(str::to_owned), rest)
            }
            _ => (None, endpoint),
        };
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut paths: Vec<_> = readings(path).into_iter().map(canonical).collect();
        paths.dedup();
        let pairs = query
            .split(['&', ';'])
            .filter_map(|pair| pair.split_once('='));
        let query: Vec<(String, String)> = pairs
            .map(|(key, value)| (decode(key), decode(&value.replace('+', " "))))
            .collect();
        if paths == [ATTACHMENTS] {
            paths = attachment_paths(&query);
        }
        Self { host, paths, query }
    }

    pub fn is_graphql(&self) -> bool {
        self.paths
            .iter()
            .any(|path| matches!(&path[..], [only] if only.eq_ignore_ascii_case("graphql")))
    }
}

/// Drops an Enterprise server's prefix, and spells a repository or organisation given by number like any other.
fn canonical(mut path: Vec<String>) -> Vec<String> {
    let is_at = |path: &[String], at: usize, name: &str| {
        path.get(at)
            .is_some_and(|segment| segment.eq_ignore_ascii_case(name))
    };
    if is_at(&path, 0, "api") && path.len() > 1 {
        path.remove(0);
        if is_at(&path, 0, "v3") || is_at(&path, 0, "uploads") {
            path.remove(0);
        }
    }
    if is_at(&path, 0, "repositories") {
        path.splice(..1, ["repos", BY_NUMBER].map(str::to_owned));
    } else if is_at(&path, 0, "organizations") {
        path[0] = "orgs".to_owned();
        if let Some(team) = path.get_mut(2).filter(|segment| *segment == "team") {
            team.push('s');
        }
    }
    path
}

/// The route to which gh uploads an attachment. Only its query names the repository.
const ATTACHMENTS: [&str; 2] = ["user-attachments", "assets"];

/// Spells an upload like any other route of its repository. One that names none keeps its path, which no list knows.
fn attachment_paths(query: &[(String, String)]) -> Vec<Vec<String>> {
    let mut paths = Vec::new();
    for (_, number) in query.iter().filter(|(key, _)| key == "repository_id") {
        paths.push(
            ["repos", BY_NUMBER, number, ATTACHMENTS[0], ATTACHMENTS[1]]
                .map(str::to_owned)
                .into(),
        );
    }
    if paths.is_empty() {
        paths.push(ATTACHMENTS.map(str::to_owned).into());
    }
    paths
}

/// Stands for the owner of a repository that is given by number.
pub const BY_NUMBER: &str = "#";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_path() {
        for endpoint in [
            "//repos/a/b/keys/",
            "https://user@example.com/api/v3/repos/a/b/keys?x=1#y",
            "repos/a/b/%6beys",
            "repos/a/b/issues/../keys",
            "repos/a/b/issues/%2e%2E%2Fkeys",
        ] {
            assert_eq!(
                Route::parse(endpoint).paths[0],
                ["repos", "a", "b", "keys"],
                "{endpoint}"
            );
        }
        assert_eq!(
            Route::parse("repositories/1/keys").paths,
            [["repos", BY_NUMBER, "1", "keys"]]
        );
        assert!(Route::parse("https://example.com/api/graphql").is_graphql());
    }
}
