//! The table of the forges whose API the gateway understands. Any other forge is judged as an ordinary service.

/// A kind of forge: its tokens, its hosts, and where its API is.
#[derive(Debug, PartialEq, Eq)]
pub struct Forge {
    /// Its name as a `--preset`.
    pub name: &'static str,
    /// The variables that hold a token for its public site, or for a tenant's.
    pub cloud_tokens: &'static [&'static str],
    /// The variables that hold a token for a server that a company runs itself.
    pub server_tokens: &'static [&'static str],
    /// The variable by which its client is told the host.
    pub host_variable: &'static str,
    /// The host of its public site.
    pub cloud: &'static str,
    /// The domain in which each tenant has a site of its own.
    pub tenant_domain: Option<&'static str>,
    /// The subdomains of a cloud site that serve its API. If there are none, it has its API where a server does.
    pub api_subdomains: &'static [&'static str],
    /// The subdomains that are only other names for a cloud site.
    pub alias_subdomains: &'static [&'static str],
    /// The subdomains of a site that serve files. A server has them only if it isolates its subdomains.
    pub file_subdomains: &'static [&'static str],
    /// The hosts in other domains that serve the public site's private files, for its token.
    pub file_hosts: &'static [&'static str],
    /// The paths below which a server has its API.
    pub server_api: &'static [&'static str],
    /// All the hosts that everyday work on the public site needs.
    pub hosts: &'static [&'static str],
    /// The query parameters that would give it another login, or another method, than the one that was judged.
    pub forbidden_parameters: &'static [&'static str],
}

/// What one host of a forge serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Serves {
    /// git and web pages.
    Web,
    Api,
    /// Raw files, archives or gists.
    Files,
    /// All of those, with the API below [`Forge::server_api`].
    Everything,
}

/// A host that belongs to a forge's public site, or to a tenant's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CloudHost<'a> {
    pub forge: &'static Forge,
    /// The site's main name, by which a policy's `repositories` know it.
    pub site: &'a str,
    pub serves: Serves,
}

pub static FORGES: &[&Forge] = &[&GITHUB, &GITLAB];

pub static GITHUB: Forge = Forge {
    name: "github",
    cloud_tokens: &["GH_TOKEN", "GITHUB_TOKEN"],
    server_tokens: &["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"],
    host_variable: "GH_HOST",
    cloud: "github.com",
    tenant_domain: Some("ghe.com"),
    api_subdomains: &["api", "uploads"],
    alias_subdomains: &["www", "ssh"],
    file_subdomains: &["assets", "codeload", "gist", "media", "raw"],
    file_hosts: &[
        "gist.githubusercontent.com",
        "media.githubusercontent.com",
        "raw.githubusercontent.com",
    ],
    server_api: &["/api/graphql", "/api/v3/", "/api/uploads/"],
    hosts: &[
        "github.com",
        "api.github.com",
        "uploads.github.com",
        "codeload.github.com",
        "*.githubusercontent.com",
        // Where LFS objects are confirmed and stored.
        "lfs.github.com",
        "github-cloud.s3.amazonaws.com",
        "gist.github.com",
        // Where attachments are stored.
        "github-production-user-asset-6210df.s3.amazonaws.com",
    ],
    forbidden_parameters: &["_method", "access_token", "client_secret"],
};

/// glab takes the same variables for any host.
const GITLAB_TOKENS: &[&str] = &["GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN"];

pub static GITLAB: Forge = Forge {
    name: "gitlab",
    cloud_tokens: GITLAB_TOKENS,
    server_tokens: GITLAB_TOKENS,
    host_variable: "GITLAB_HOST",
    cloud: "gitlab.com",
    tenant_domain: None,
    api_subdomains: &[],
    alias_subdomains: &["www", "altssh"],
    file_subdomains: &[],
    file_hosts: &[],
    server_api: &["/api/graphql", "/api/v4/"],
    // The second serves jobs' logs and artifacts.
    hosts: &["gitlab.com", "cdn.artifacts.gitlab-static.net"],
    forbidden_parameters: &[
        "_method",
        "access_token",
        "bearer_token",
        "job_token",
        "private_token",
        "sudo",
    ],
};

impl Forge {
    /// The forge for which a variable of this name holds a token.
    pub fn of_token(variable: &str) -> Option<&'static Self> {
        FORGES.iter().copied().find(|forge| {
            forge.cloud_tokens.contains(&variable) || forge.server_tokens.contains(&variable)
        })
    }

    /// The host to which its client sends the token in `variable`, given the value of [`host_variable`](Self::host_variable).
    /// A cloud token is for the public site or a tenant's, and a server token for any host that is chosen.
    pub fn host_for<'a>(&self, variable: &str, chosen: Option<&'a str>) -> Option<&'a str> {
        let is_for_servers = self.server_tokens.contains(&variable);
        match chosen {
            Some(host) if self.is_cloud_site(host) || (is_for_servers && !host.is_empty()) => {
                Some(host)
            }
            _ if self.cloud_tokens.contains(&variable) => Some(self.cloud),
            _ => None,
        }
    }

    /// Whether its client takes the same variables for the public site and for a server.
    pub fn has_one_token_for_all_hosts(&self) -> bool {
        self.cloud_tokens == self.server_tokens
    }

    /// Whether `host` is the main name of the public site, or of a tenant's.
    pub fn is_cloud_site(&self, host: &str) -> bool {
        let domain = host.split_once('.').map(|(_, domain)| domain);
        host == self.cloud || (domain.is_some() && domain == self.tenant_domain)
    }

    /// The further hosts that a token for a site is good for, each with what it serves.
    pub fn companions_of(&self, site: &str) -> Vec<(String, Serves)> {
        let below = |labels: &[&str], serves| {
            Vec::from_iter(
                labels
                    .iter()
                    .map(|label| (format!("{label}.{site}"), serves)),
            )
        };
        let mut hosts = below(self.file_subdomains, Serves::Files);
        if site == self.cloud {
            hosts.extend(
                self.file_hosts
                    .iter()
                    .map(|host| ((*host).to_owned(), Serves::Files)),
            );
        } else if !self.is_cloud_site(site) {
            hosts.extend(below(self.api_subdomains, Serves::Api));
        }
        hosts
    }
}

impl<'a> CloudHost<'a> {
    /// Looks up a host's name, which is in lower case.
    pub fn named(host: &'a str) -> Option<Self> {
        let (label, domain) = host.split_once('.')?;
        FORGES.iter().find_map(|&forge| {
            let main = match forge.api_subdomains {
                [] => Serves::Everything,
                _ => Serves::Web,
            };
            let (site, serves) = if forge.api_subdomains.contains(&label) {
                (domain, Serves::Api)
            } else if forge.alias_subdomains.contains(&label) {
                (domain, main)
            } else {
                (host, main)
            };
            forge.is_cloud_site(site).then_some(Self {
                forge,
                site,
                serves,
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cloud_host_is_known_by_its_site() {
        for (host, expected) in [
            ("github.com", Some(("github.com", Serves::Web))),
            ("www.github.com", Some(("github.com", Serves::Web))),
            ("uploads.github.com", Some(("github.com", Serves::Api))),
            ("api.acme.ghe.com", Some(("acme.ghe.com", Serves::Api))),
            ("gitlab.com", Some(("gitlab.com", Serves::Everything))),
            ("a.b.ghe.com", None),
            ("github.com.example.com", None),
        ] {
            let found = CloudHost::named(host).map(|found| (found.site, found.serves));
            assert_eq!(found, expected, "{host}");
        }
    }
}
