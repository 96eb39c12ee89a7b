//! What all connections share.

use std::collections::HashSet;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use ai_sandbox_decisions::approval::Store;
use ai_sandbox_decisions::places::LOG;
use ai_sandbox_denylist::policy::Policy;
use tokio::sync::Semaphore;

use crate::access::Variables;
use crate::body::{Body, Held};
use crate::caller::{Caller, Logins};
use crate::credentials::basic_login;
use crate::host_decisions::HostDecisions;
use crate::journal::Journal;
use crate::memory::Budget;
use crate::net::{self, Client, Dialer};
use crate::options::{Options, UPSTREAM_VARIABLE};
use crate::scrub::Patterns;
use crate::site::Sites;
use crate::state::State;
use crate::tls::{self, Authority};
use crate::{Error, limits};

pub(crate) struct Gateway {
    pub policy: Policy,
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
    /// Held by a push that counts on another ref to keep a commit, so that two cannot count on each other.
    pub reliance: Arc<Semaphore>,
    pub memory: Budget,
    pub journal: Journal,
    pub approvals: Store,
    pub host_decisions: HostDecisions,
    /// The hosts whose use has been logged, each with the sandbox that used it.
    used_hosts: Mutex<HashSet<(Option<String>, String)>>,
}

impl Gateway {
    pub fn new(
        options: &Options,
        policy: Policy,
        state: State,
        variables: &Variables,
    ) -> Result<Self, Error> {
        let sites = Sites::new(options.access.check(variables)?, variables)?;
        let idle = Duration::from_secs(options.idle_timeout.into());
        let dialer = Arc::new(dialer(options, &sites, variables, idle)?);
        let values = sites.secrets.iter().map(|secret| secret.value.as_str());
        let dialer_login = dialer.login.as_ref().and_then(basic_login);
        // Masking a shorter login would spoil other data.
        let dialer_login = dialer_login.filter(|login| login.len() >= 8);
        let approvals = Store::in_folder(&state.path(""));
        approvals.create()?;
        let name = options.name.clone();
        let logins = if options.fleet.is_some() {
            Logins::Fleet
        } else {
            let mut password = None;
            if !sites.secrets.is_empty() {
                password = Some(state.remembered("password", random_password)?);
            }
            Logins::Single { name, password }
        };
        Ok(Self {
            policy,
            logins,
            authority: Authority::open(&state, sites.guarded())?,
            client: net::client(Arc::clone(&dialer)),
            dialer,
            patterns: Arc::new(Patterns::new(values.chain(dialer_login.as_deref()))),
            idle,
            judges: Arc::new(Semaphore::new(limits::JUDGES)),
            messages: Arc::new(Semaphore::new(limits::MESSAGES)),
            reliance: Arc::new(Semaphore::new(1)),
            memory: Budget::default(),
            journal: Journal::new(state.path(LOG)).map_err(Error::Start)?,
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

    /// Notes that a host is used, and remembers at most `limit` of them.
    pub fn is_first_use(&self, caller: &Caller, host: &str, limit: usize) -> bool {
        let locked = self.used_hosts.lock();
        let mut used = locked.unwrap_or_else(PoisonError::into_inner);
        if used.len() >= limit {
            used.clear();
        }
        used.insert((caller.name().map(str::to_owned), host.to_owned()))
    }
}

fn dialer(
    options: &Options,
    sites: &Sites,
    variables: &Variables,
    idle: Duration,
) -> Result<Dialer, Error> {
    let variable = |name: &str| {
        let value = variables.get(name)?.as_str();
        (!value.is_empty()).then_some(value)
    };
    let upstream = options.access.upstream_proxy.as_deref();
    let direct = variable("NO_PROXY").or(variable("no_proxy"));
    Dialer::new(
        sites.allowlist.addresses.clone(),
        upstream.or(variable(UPSTREAM_VARIABLE)),
        direct.unwrap_or_default(),
        tls::client(&sites.allowlist.certificates)?,
        idle,
    )
}

fn random_password() -> Result<String, Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::Start(io::Error::other(error.to_string())))?;
    Ok(hex::encode(bytes))
}
