//! What all connections share.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use ai_sandbox_audit::Finding;
use ai_sandbox_audit::log::Entry;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_gate::text::line;
use tokio::sync::Semaphore;

use crate::access::Variables;
use crate::body::{Body, Held};
use crate::credentials::basic_login;
use crate::memory::Budget;
use crate::net::{self, Client, Dialer};
use crate::options::{Options, UPSTREAM_VARIABLE};
use crate::scrub::Patterns;
use crate::site::Sites;
use crate::state::{LOG, State};
use crate::tls::{self, Authority};
use crate::{Error, limits};

pub(crate) struct Gateway {
    pub policy: Policy,
    pub sites: Sites,
    pub state: State,
    /// Set if there is a secret.
    pub password: Option<String>,
    pub authority: Authority,
    pub dialer: Arc<Dialer>,
    pub client: Client,
    pub patterns: Arc<Patterns>,
    pub idle: Duration,
    pub judges: Arc<Semaphore>,
    /// Held while a record of pushes is read and written back.
    pub records: Mutex<()>,
    /// Held by a push that counts on another ref to keep a commit, so that two cannot count on each other.
    pub reliance: Arc<Semaphore>,
    pub memory: Budget,
    log: PathBuf,
    stdout: SyncSender<Entry>,
}

impl Gateway {
    pub fn new(
        options: &Options,
        policy: Policy,
        state: State,
        variables: &Variables,
    ) -> Result<Self, Error> {
        let sites = Sites::new(options.access.check(variables)?, variables)?;
        let variable = |name: &str| {
            variables
                .get(name)
                .map(String::as_str)
                .filter(|value| !value.is_empty())
        };
        let idle = Duration::from_secs(options.idle_timeout.into());
        let dialer = Arc::new(Dialer::new(
            sites.allowlist.addresses.clone(),
            options
                .access
                .upstream_proxy
                .as_deref()
                .or(variable(UPSTREAM_VARIABLE)),
            variable("NO_PROXY")
                .or(variable("no_proxy"))
                .unwrap_or_default(),
            tls::client(&sites.allowlist.certificates)?,
            idle,
        )?);
        let values = sites.secrets.iter().map(|secret| secret.value.as_str());
        // Masking a shorter login would spoil other data.
        let dialer_login = dialer
            .login
            .as_ref()
            .and_then(basic_login)
            .filter(|login| login.len() >= 8);
        let password =
            (!sites.secrets.is_empty()).then(|| state.remembered("password", random_password));
        Ok(Self {
            policy,
            password: password.transpose()?,
            authority: Authority::open(&state, sites.guarded())?,
            client: net::client(Arc::clone(&dialer)),
            dialer,
            patterns: Arc::new(Patterns::new(values.chain(dialer_login.as_deref()))),
            idle,
            judges: Arc::new(Semaphore::new(limits::JUDGES)),
            records: Mutex::default(),
            reliance: Arc::new(Semaphore::new(1)),
            memory: Budget::default(),
            log: state.path(LOG),
            stdout: printer().map_err(Error::Start)?,
            sites,
            state,
        })
    }

    /// A reader of up to `limit` bytes of a body.
    pub fn hold(&self, body: Body, limit: usize) -> Held {
        Held::new(body, limit, self.memory.share())
    }

    /// Logs a finding about the request that `words` describe.
    pub fn record(&self, finding: &Finding, words: &[String], saved: Vec<String>) {
        let entry = Entry::new(
            finding,
            words.iter().map(line).collect(),
            "gateway".to_owned(),
        );
        let entry = Entry { saved, ..entry };
        entry.append_to(&self.log);
        let _ = self.stdout.try_send(entry);
    }
}

/// Prints entries as lines of JSON, on a thread of its own so that a stdout that nobody reads holds nothing up.
fn printer() -> io::Result<SyncSender<Entry>> {
    let (sender, entries) = sync_channel::<Entry>(1024);
    let print = |entry| writeln!(io::stdout(), "{}", serde_json::to_string(&entry)?);
    thread::Builder::new().spawn(move || entries.into_iter().try_for_each(print))?;
    Ok(sender)
}

fn random_password() -> Result<String, Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::Start(io::Error::other(error.to_string())))?;
    Ok(hex::encode(bytes))
}
