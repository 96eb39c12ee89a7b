//! The gateway's folder. Only its subfolder `client` is for the sandbox.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, path, thread};

use ai_sandbox_decisions::channel;
use ai_sandbox_denylist::forge::Serves;
use ai_sandbox_support::{At, Lock, Sharing, Wait, files};

use crate::Error;
use crate::access::Variables;
use crate::site::{Destination, Kind, Sites};

pub const CLIENT: &str = "client";
/// In [`CLIENT`]: the certificates to trust, and the variables to set.
pub const CERTIFICATES: &str = "ca.pem";
pub const ENVIRONMENT: &str = "env";
/// The user name in the proxy's URL. Only the password counts.
const USER: &str = "sandbox";

/// The variables that name a file of certificates to trust. No one of them serves every client.
pub const TRUST_VARIABLES: &[&str] = &[
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
    "npm_config_cafile",
];
pub const PROXY_VARIABLES: &[&str] = &[
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "http_proxy",
    "https_proxy",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
];

/// The folder, and a lock on it that keeps a second gateway out.
pub(crate) struct State {
    folder: PathBuf,
    _lock: Lock,
}

impl State {
    /// Makes the folder if need be. What an earlier start told clients is withdrawn until this one listens.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let folder = path::absolute(folder).at("find", folder)?;
        let is_plain = |text: &str| !text.contains(char::is_control);
        if !folder.to_str().is_some_and(is_plain) {
            let why = "its path has to be plain text, since clients get it in a variable";
            return Err(Error::bad_option("--state", folder.display(), why));
        }
        let client = folder.join(CLIENT);
        let created = DirBuilder::new()
            .recursive(true)
            .mode(0o755)
            .create(&client);
        created.at("create", &client)?;
        let Some(lock) = Lock::acquire(&folder, Sharing::Exclusive, Wait::Never)? else {
            let why = "another gateway is using it";
            return Err(Error::bad_option("--state", folder.display(), why));
        };
        files::remove(&client.join(ENVIRONMENT))?;
        Ok(Self {
            folder,
            _lock: lock,
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// The text of a private file, which `make` gives on the first start. Clients outlive a restart that way.
    pub fn remembered(
        &self,
        name: &str,
        make: impl FnOnce() -> Result<String, Error>,
    ) -> Result<String, Error> {
        let file = self.path(name);
        if let Some(text) = files::read_text(&file)?
            && !text.trim().is_empty()
        {
            return Ok(text.trim().to_owned());
        }
        let text = make()?;
        files::replace(&file, &text, 0o600)?;
        Ok(text)
    }

    /// Writes what a client needs. The variables come last, so that a client can wait for them alone.
    pub fn publish(
        &self,
        address: &str,
        password: Option<&str>,
        certificates: &str,
        sites: &Sites,
    ) -> Result<(), Error> {
        let client = self.path(CLIENT);
        let bundle = client.join(CERTIFICATES);
        let login = password
            .map(|password| format!("{USER}:{password}@"))
            .unwrap_or_default();
        let mut lines = Vec::new();
        for name in PROXY_VARIABLES {
            lines.push(format!("{name}=http://{login}{address}"));
        }
        for name in ["NO_PROXY", "no_proxy"] {
            lines.push(format!("{name}=localhost,127.0.0.1"));
        }
        lines.push("NODE_USE_ENV_PROXY=1".to_owned());
        lines.push("GIT_HTTP_PROXY_AUTHMETHOD=basic".to_owned());
        for name in TRUST_VARIABLES {
            lines.push(format!("{name}={}", bundle.display()));
        }
        for secret in sites.secrets.iter().map(|secret| &secret.name) {
            lines.push(format!("{}={}", secret.name, secret.placeholder()));
        }
        lines.push(format!("{}={}", channel::VARIABLE, client.display()));
        lines.extend(ssh_rewrites(sites));
        files::replace(&bundle, certificates, 0o644)?;
        files::replace(&client.join(ENVIRONMENT), lines.join("\n") + "\n", 0o644)?;
        Ok(())
    }
}

/// The variables that make git use HTTPS for an SSH remote on a host that has a secret.
fn ssh_rewrites(sites: &Sites) -> Vec<String> {
    let (mut lines, mut count) = (Vec::new(), 0);
    for host in sites.guarded().collect::<BTreeSet<_>>() {
        let name = &host.pattern;
        let site = sites.find(&Destination {
            name: name.clone(),
            port: host.port.unwrap_or(443),
        });
        match site.map(|site| site.kind) {
            Some(Kind::Forge(_, Serves::Web | Serves::Everything) | Kind::Other) => {}
            _ => continue,
        }
        for ssh in [
            format!("git@{name}:"),
            format!("ssh://git@{name}/"),
            format!("ssh://git@{name}:22/"),
        ] {
            let key = format!("url.https://{host}/.insteadOf");
            lines.push(format!("GIT_CONFIG_KEY_{count}={key}"));
            lines.push(format!("GIT_CONFIG_VALUE_{count}={ssh}"));
            count += 1;
        }
    }
    if count > 0 {
        lines.push(format!("GIT_CONFIG_COUNT={count}"));
    }
    lines
}

/// Waits for a JSON file of variables, and deletes it. `run` hands the secrets over this way, so that they are
/// neither in the container's settings nor on the host's disk.
pub(crate) fn take_variables(file: &Path) -> Result<Variables, Error> {
    while !file.exists() {
        thread::sleep(Duration::from_millis(10));
    }
    let json = fs::read(file).at("read", file)?;
    files::remove(file)?;
    // The parser's own message could quote a secret.
    let variables = serde_json::from_slice(&json).map_err(|_| io::ErrorKind::InvalidData);
    Ok(variables.at("read", file)?)
}
