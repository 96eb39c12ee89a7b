//! SSH remotes. A sandbox has no key of the user's, so it reaches their repositories over HTTPS.

use std::net::IpAddr;
use std::process::{Command, Stdio};

use ai_sandbox_denylist::forge::CloudHost;
use ai_sandbox_support::host;

use crate::git::trusted_program;

pub(crate) struct SshRemote<'a> {
    /// The URL up to the repository's path, with the user and the port.
    pub start: &'a str,
    /// The host as it is written, which may be an alias.
    name: &'a str,
    pub path: &'a str,
}

impl<'a> SshRemote<'a> {
    pub fn parse(url: &'a str) -> Option<Self> {
        let (login, path) = match url.split_once("://") {
            Some(("ssh" | "git+ssh" | "ssh+git", rest)) => rest.split_once('/')?,
            Some(_) => return None,
            None => url
                .split_once(':')
                .filter(|(login, path)| !login.contains('/') && !path.starts_with(':'))?,
        };
        let name = login.rsplit('@').next()?.split(':').next()?;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(is_plain) {
            return None;
        }
        let path = path.trim_start_matches('/');
        Some(Self {
            start: &url[..url.len() - path.len()],
            name,
            path,
        })
    }

    /// The name under which the remote's forge answers over HTTPS.
    pub fn forge_host(&self) -> String {
        let name = self.name.to_ascii_lowercase();
        let main = |name: &str| CloudHost::named(name).map(|cloud| cloud.site.to_owned());
        if let Some(site) = main(&name) {
            return site;
        }
        match self.real_name() {
            // A certificate is for the name, and not for the address that ssh is given for it.
            Some(real) if real.parse::<IpAddr>().is_err() || !name.contains('.') => {
                main(&real).unwrap_or(real)
            }
            _ => name,
        }
    }

    /// The host that the user's config gives for the name. `ssh -G` only prints its settings.
    fn real_name(&self) -> Option<String> {
        let config = host::folder("HOME")?.join(".ssh/config");
        if !config.is_file() {
            return None;
        }
        let mut ssh = Command::new(trusted_program("ssh")?);
        ssh.arg("-GF").arg(config).args(["--", self.name]);
        let printed = ssh
            .current_dir("/")
            .stdin(Stdio::null())
            .output()
            .ok()?
            .stdout;
        let settings = String::from_utf8(printed).ok()?;
        let name = settings
            .lines()
            .find_map(|line| line.strip_prefix("hostname "))?;
        Some(name.to_ascii_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_split_before_its_path() {
        for (url, expected) in [
            (
                "git@a.example:acme/app.git",
                Some(("git@a.example:", "a.example")),
            ),
            ("work:/acme/app.git", Some(("work:/", "work"))),
            (
                "ssh://forge@a.example:2222/acme/app.git",
                Some(("ssh://forge@a.example:2222/", "a.example")),
            ),
            ("https://a.example/acme/app.git", None),
            ("../a:b", None),
            ("ext::ssh a", None),
            ("-oProxyCommand=a:b", None),
        ] {
            assert_eq!(
                SshRemote::parse(url).map(|it| (it.start, it.name)),
                expected,
                "{url}"
            );
        }
    }
}
