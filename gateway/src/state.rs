//! The gateway's folder. Only its subfolder `client` is for the sandbox.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{path, thread};

use ai_sandbox_decisions::channel;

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
pub(crate) struct State(
    PathBuf,
    #[expect(dead_code, reason = "only its drop matters")] File,
);

impl State {
    /// Makes the folder if need be. What an earlier start told clients is withdrawn until this one listens.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let folder = path::absolute(folder).map_err(Error::file("find", folder))?;
        if folder
            .to_str()
            .is_none_or(|text| text.contains(char::is_control))
        {
            return Err(Error::bad_option(
                "--state",
                folder.display(),
                "its path has to be plain text, since clients get it in a variable",
            ));
        }
        let client = folder.join(CLIENT);
        DirBuilder::new()
            .recursive(true)
            .mode(0o755)
            .create(&client)
            .map_err(Error::file("create", &client))?;
        let lock = File::open(&folder).map_err(Error::file("open", &folder))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::bad_option(
                "--state",
                folder.display(),
                "another gateway is using it",
            ));
        }
        let _ = fs::remove_file(client.join(ENVIRONMENT));
        Ok(Self(folder, lock))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// The text of a private file, which `make` gives on the first start. Clients outlive a restart that way.
    pub fn remembered(
        &self,
        name: &str,
        make: impl FnOnce() -> Result<String, Error>,
    ) -> Result<String, Error> {
        let file = self.path(name);
        match fs::read_to_string(&file) {
            Ok(text) if !text.trim().is_empty() => Ok(text.trim().to_owned()),
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Error::file("read", &file)(error))
            }
            _ => {
                let text = make()?;
                replace(&file, text.as_bytes(), 0o600).map_err(Error::file("write", &file))?;
                Ok(text)
            }
        }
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
        lines.extend(
            PROXY_VARIABLES
                .iter()
                .map(|name| format!("{name}=http://{login}{address}")),
        );
        lines.extend(["NO_PROXY", "no_proxy"].map(|name| format!("{name}=localhost,127.0.0.1")));
        lines
            .extend(["NODE_USE_ENV_PROXY=1", "GIT_HTTP_PROXY_AUTHMETHOD=basic"].map(str::to_owned));
        lines.extend(
            TRUST_VARIABLES
                .iter()
                .map(|name| format!("{name}={}", bundle.display())),
        );
        lines.extend(
            sites
                .secrets
                .iter()
                .map(|secret| format!("{}={}", secret.name.name, secret.name.placeholder())),
        );
        lines.push(format!("{}={}", channel::VARIABLE, client.display()));
        lines.extend(ssh_rewrites(sites));
        for (file, text) in [
            (bundle, certificates),
            (client.join(ENVIRONMENT), &(lines.join("\n") + "\n")),
        ] {
            replace(&file, text.as_bytes(), 0o644).map_err(Error::file("write", &file))?;
        }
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
        if !site.is_some_and(|site| {
            matches!(
                site.kind,
                Kind::GitHubWeb | Kind::GitHubServer | Kind::Other
            )
        }) {
            continue;
        }
        for ssh in [
            format!("git@{name}:"),
            format!("ssh://git@{name}/"),
            format!("ssh://git@{name}:22/"),
        ] {
            lines.push(format!(
                "GIT_CONFIG_KEY_{count}=url.https://{host}/.insteadOf"
            ));
            lines.push(format!("GIT_CONFIG_VALUE_{count}={ssh}"));
            count += 1;
        }
    }
    lines.extend((count > 0).then(|| format!("GIT_CONFIG_COUNT={count}")));
    lines
}

/// Replaces a file in one step, so that neither a reader nor a crash meets half of it.
pub fn replace(file: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    draft.write_all(contents)?;
    draft
        .as_file()
        .set_permissions(Permissions::from_mode(mode))?;
    draft.as_file().sync_data()?;
    Ok(draft.persist(file).map(drop)?)
}

/// Waits for a JSON file of variables, and deletes it. `run` hands the secrets over this way, so that they are
/// neither in the container's settings nor on the host's disk.
pub(crate) fn take_variables(file: &Path) -> Result<Variables, Error> {
    while !file.exists() {
        thread::sleep(Duration::from_millis(10));
    }
    let take = || {
        let json = fs::read(file)?;
        fs::remove_file(file)?;
        serde_json::from_slice(&json).map_err(|_| io::ErrorKind::InvalidData.into())
    };
    take().map_err(Error::file("read", file))
}
