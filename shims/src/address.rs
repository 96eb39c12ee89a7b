//! Reduces the many ways to write a repository's address to `host/owner/name`.

use ai_sandbox_denylist::forge::CloudHost;
use fluent_uri::Uri;
use percent_encoding::percent_decode_str;

/// A repository's host and the segments of its path. `None` if a server might take it for another.
pub(crate) fn parse(address: &str) -> Option<(String, Vec<String>)> {
    let (host, path) = if address.contains("://") {
        let uri = Uri::parse(address).ok()?;
        // git decodes an ssh URL before it looks for the host, and does not stop at `#` or `?`.
        let authority = uri.authority()?;
        let is_ambiguous = authority.as_str().contains('%') || address.contains(['#', '?']);
        match uri.scheme().as_str().to_ascii_lowercase().as_str() {
            "https" | "http" => {}
            "ssh" | "git" | "git+ssh" | "ssh+git" if !is_ambiguous => {}
            _ => return None,
        }
        let path = percent_decode_str(uri.path().as_str()).decode_utf8().ok()?;
        (authority.host(), path)
    } else {
        let (login, path) = address.split_once(':')?;
        if login.contains(['/', '[']) || path.starts_with(':') {
            return None;
        }
        (login.rsplit('@').next()?, path.into())
    };
    let mut segments = Vec::new();
    for segment in path.split('/').filter(|segment| !segment.is_empty()) {
        // A server may take `.git` off before it resolves the dots.
        let name = segment.strip_suffix(".git").unwrap_or(segment);
        if name == "." || name == ".." || segment.contains(['\\', '%', '?', '#']) {
            return None;
        }
        segments.push(segment.to_owned());
    }
    Some((site(host), segments))
}

/// The address of a git remote.
pub fn repository(url: &str) -> Option<String> {
    if url.contains(['?', '#']) {
        return None;
    }
    let (host, segments) = parse(url)?;
    let path = segments.join("/");
    let path = path.strip_suffix(".git").unwrap_or(&path);
    Some(format!("{host}/{path}"))
}

/// A host's name without its port. A forge that answers under several names gets its main one.
pub(crate) fn site(host: &str) -> String {
    let name = host.split(':').next().unwrap_or(host);
    let host = name.trim_end_matches('.').to_ascii_lowercase();
    match CloudHost::named(&host) {
        Some(cloud) => cloud.site.to_owned(),
        None => host,
    }
}

#[cfg(test)]
mod tests {
    use super::repository;

    #[test]
    fn spellings_of_one_repository() {
        for url in [
            "https://github.com/acme/widget",
            "https://bot:secret@www.GitHub.com:443/acme/widget.git/",
            "ssh://git@ssh.github.com:443/acme/widget.git",
            "git@github.com:acme/widget.git",
            "github.com:/acme/widget",
        ] {
            assert_eq!(
                repository(url).as_deref(),
                Some("github.com/acme/widget"),
                "{url}"
            );
        }
        assert_eq!(
            repository("https://github.com@example.com/acme/x").as_deref(),
            Some("example.com/acme/x")
        );
    }

    #[test]
    fn what_could_be_another_repository_is_not_guessed() {
        for url in [
            "https://github.com/acme/../other/widget",
            "https://github.com/acme/%2e%2e/other",
            "ssh://example.com%2f@github.com/acme/widget",
            "github.com:acme/...git",
            "ext::ssh example.com",
            "./folder:name",
        ] {
            assert_eq!(repository(url), None, "{url}");
        }
    }
}
