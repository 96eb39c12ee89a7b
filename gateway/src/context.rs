//! What all connections share.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use ai_sandbox_decisions::approval::Store;
use ai_sandbox_decisions::places::LOG;
use ai_sandbox_denylist::policy::Policy;
use tokio::sync::Semaphore;

use crate::access::{Allowlist, Scope, Variables, is_ordinary_word};
use crate::body::{Body, Held};
use crate::caller::{Caller, Logins};
use crate::credentials::basic_login;
use crate::host_decisions::HostDecisions;
use crate::journal::{Echo, Journal};
use crate::memory::Budget;
use crate::net::{self, Client, Dialer};
use crate::options::UPSTREAM_VARIABLE;
use crate::scrub::Patterns;
use crate::site::Sites;
use crate::state::State;
use crate::tls::{self, Authority};
use crate::{Error, limits};

/// A wildcard allows any number of hosts, so those that are remembered as logged need a bound.
const MAX_USED_HOSTS: usize = 4096;

pub(crate) struct Gateway {
    pub policy: Policy,
    /// The project's repositories, if they stand in for a list that the policy lacks.
    pub own_repositories: Option<Vec<String>>,
    pub sites: Sites,
    pub state: State,
    pub logins: Logins,
    pub authority: Authority,
    pub dialer: Arc<Dialer>,
    pub client: Client,
    pub patterns: Arc<Patterns>,
    pub idle: Duration,
    /// The permits to judge a request on a thread of its own.
    pub judges: Arc<Semaphore>,
    /// The permits to handle a shim's message.
    pub messages: Arc<Semaphore>,
    pub memory: Budget,
    pub journal: Journal,
    pub approvals: Store,
    pub host_decisions: HostDecisions,
    /// The hosts whose use has been logged, each with the sandbox that used it.
    used_hosts: Mutex<HashSet<(Option<String>, String)>>,
}

/// What a gateway starts from.
pub(crate) struct Settings<'a> {
    pub allowlist: Allowlist,
    pub scope: Scope,
    pub policy: Policy,
    /// The variables with the secrets, and with the hosts that go past the upstream proxy.
    pub variables: &'a Variables,
    pub upstream: Option<&'a str>,
    pub idle: Duration,
    pub logins: Logins,
    /// The key of its certificate authority, as PEM text.
    pub key: String,
    pub echo: Echo,
}

impl Gateway {
    pub fn new(settings: Settings, state: State) -> Result<Self, Error> {
        let dialer = Arc::new(dialer(&settings)?);
        let (mut policy, mut own_repositories) = (settings.policy, None);
        if let (Some(own), None) = (&settings.allowlist.repositories, &policy.repositories) {
            policy.list_only(own);
            own_repositories = Some(own.clone());
        }
        let sites = Sites::new(settings.allowlist, settings.variables)?;
        let values = sites.secrets.iter().map(|secret| secret.value.as_str());
        let values = values.filter(|value| !is_ordinary_word(value));
        let dialer_login = dialer.login.as_ref().and_then(basic_login);
        // Masking a shorter login would spoil other data.
        let dialer_login = dialer_login.filter(|login| login.len() >= 8);
        let approvals = Store::in_folder(&state.path(""));
        approvals.create()?;
        Ok(Self {
            policy,
            own_repositories,
            logins: settings.logins,
            authority: Authority::new(&settings.key, sites.guarded())?,
            client: net::client(Arc::clone(&dialer)),
            dialer,
            patterns: Arc::new(Patterns::new(values.chain(dialer_login.as_deref()))),
            idle: settings.idle,
            judges: Arc::new(Semaphore::new(limits::JUDGES)),
            messages: Arc::new(Semaphore::new(limits::MESSAGES)),
            memory: Budget::default(),
            journal: Journal::new(state.path(LOG), settings.echo).map_err(Error::Start)?,
            host_decisions: HostDecisions::load(approvals.clone())?,
            approvals,
            used_hosts: Mutex::default(),
            sites,
            state,
        })
    }

    /// A reader of up to `limit` bytes of a body.
    pub fn hold(&self, body: Body, limit: usize) -> Held {
        Held::new(body, limit, self.memory.share())
    }

    /// Notes that a host is used, and says whether that is new.
    pub fn is_first_use(&self, caller: &Caller, host: &str) -> bool {
        let locked = self.used_hosts.lock();
        let mut used = locked.unwrap_or_else(PoisonError::into_inner);
        if used.len() >= MAX_USED_HOSTS {
            used.clear();
        }
        used.insert((caller.name().map(str::to_owned), host.to_owned()))
    }
}

fn dialer(settings: &Settings) -> Result<Dialer, Error> {
    let variable = |name: &str| {
        let value = settings.variables.get(name)?.as_str();
        (!value.is_empty()).then_some(value)
    };
    let direct = variable("NO_PROXY").or(variable("no_proxy"));
    Dialer::new(
        settings.allowlist.addresses.clone(),
        settings.upstream.or(variable(UPSTREAM_VARIABLE)),
        direct.unwrap_or_default(),
        tls::client(&settings.allowlist.certificates)?,
        settings.idle,
        settings.scope,
    )
}
