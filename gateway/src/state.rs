//! The gateway's folder. Only its subfolder `client` is for the sandbox.

use std::collections::BTreeSet;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Path, PathBuf};

use ai_sandbox_decisions::channel;
use ai_sandbox_support::{At, Lock, PathError, Sharing, Wait, files};

use crate::Error;
use crate::access::Variables;
use crate::site::{Destination, Site, Sites};

pub const CLIENT: &str = "client";
/// In [`CLIENT`]: the certificates to trust, and the variables to set.
pub const CERTIFICATES: &str = "ca.pem";
pub const ENVIRONMENT: &str = "env";
/// The user name in the proxy's URL. Only the password counts.
const USER: &str = "sandbox";

/// The usual starts of an SSH remote, in which `{}` stands for the host.
const SSH_FORMS: [&str; 5] = [
    "git@{}:",
    "ssh://git@{}/",
    "ssh://git@{}:22/",
    "ssh://git@{}:443/",
    "git+ssh://git@{}/",
];

/// The names by which a client reaches servers of its own, which no proxy could.
pub const OWN_ADDRESSES: &str = "localhost,.localhost,127.0.0.1,0.0.0.0,::1";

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
        let mut variables = Variables::new();
        add_proxy_variables(address, password, sites, &mut variables);
        for name in TRUST_VARIABLES {
            variables.insert((*name).to_owned(), bundle.display().to_string());
        }
        variables.insert(channel::VARIABLE.to_owned(), client.display().to_string());
        let wgetrc = write_wgetrc(&client)?;
        variables.insert("SYSTEM_WGETRC".to_owned(), wgetrc.display().to_string());
        let lines = variables
            .iter()
            .map(|(name, value)| format!("{name}={value}\n"));
        files::replace(&bundle, certificates, 0o644)?;
        files::replace(&client.join(ENVIRONMENT), String::from_iter(lines), 0o644)?;
        Ok(())
    }
}

/// Writes the settings that make wget trust the certificates in a client's folder, since it reads no variable for them.
pub fn write_wgetrc(client: &Path) -> Result<PathBuf, PathError> {
    let (file, bundle) = (client.join("wgetrc"), client.join(CERTIFICATES));
    files::replace(
        &file,
        format!("ca_certificate = {}\n", bundle.display()),
        0o644,
    )?;
    Ok(file)
}

/// Adds the variables that send a client through the proxy at `address`, with a placeholder for each secret.
pub(crate) fn add_proxy_variables(
    address: &str,
    password: Option<&str>,
    sites: &Sites,
    variables: &mut Variables,
) {
    let mut set = |name: &str, value: &str| _ = variables.insert(name.into(), value.into());
    let login = password.map(|password| format!("{USER}:{password}@"));
    let url = format!("http://{}{address}", login.unwrap_or_default());
    for name in PROXY_VARIABLES {
        set(name, &url);
    }
    set("NO_PROXY", OWN_ADDRESSES);
    set("no_proxy", OWN_ADDRESSES);
    set("NODE_USE_ENV_PROXY", "1");
    set("GIT_HTTP_PROXY_AUTHMETHOD", "basic");
    for secret in sites.secrets.iter().map(|secret| &secret.name) {
        if secret.is_exported {
            set(&secret.name, &secret.placeholder());
        }
    }
    rewrite_ssh_remotes(sites, variables);
}

/// Adds a setting to those that git reads from its variables.
pub fn add_git_setting(variables: &mut Variables, key: &str, value: &str) {
    let count = variables.entry("GIT_CONFIG_COUNT".to_owned()).or_default();
    let number: u16 = count.parse().unwrap_or_default();
    *count = number.saturating_add(1).to_string();
    variables.insert(format!("GIT_CONFIG_KEY_{number}"), key.to_owned());
    variables.insert(format!("GIT_CONFIG_VALUE_{number}"), value.to_owned());
}

/// Makes git use HTTPS for an SSH remote on a host that has a secret.
fn rewrite_ssh_remotes(sites: &Sites, variables: &mut Variables) {
    for host in sites.guarded().collect::<BTreeSet<_>>() {
        let name = &host.pattern;
        let site = sites.find(&Destination {
            name: name.clone(),
            port: host.port.unwrap_or(443),
        });
        let Some(site) = site.filter(Site::may_serve_git) else {
            continue;
        };
        let mut names = vec![name.clone()];
        if let Some(forge) = site.forge().filter(|forge| forge.is_cloud_site(name)) {
            names.extend(
                forge
                    .alias_subdomains
                    .iter()
                    .map(|label| format!("{label}.{name}")),
            );
        }
        for name in names {
            for form in SSH_FORMS {
                add_git_setting(
                    variables,
                    &format!("url.https://{host}/.insteadOf"),
                    &form.replace("{}", &name),
                );
            }
        }
    }
}
