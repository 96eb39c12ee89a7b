//! A gateway within another program, which hands it the connections of one sandbox. It listens on nothing.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ai_sandbox_decisions::channel::TIME_LIMIT;
use ai_sandbox_decisions::log::Origin;
use ai_sandbox_denylist::policy::Policy;
use tokio::time::timeout;

use crate::access::{Allowlist, Scope, Variables};
use crate::caller::{Caller, Logins, random_password};
use crate::context::{Gateway, Settings};
use crate::journal::Echo;
use crate::net::{Idle, Stream};
use crate::options::IDLE_SECONDS;
use crate::site::Destination;
use crate::state::{State, add_proxy_variables};
use crate::tls::Authority;
use crate::{Error, admission, proxy, server, shims};

/// A gateway whose key and password are only in memory, since its sandbox does not outlive it.
#[derive(Clone)]
pub struct Embedded {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) caller: Caller,
}

impl Embedded {
    /// `folder` is for its log and its requests for approval, which carry `name`. `variables` has the secrets.
    pub fn new(
        folder: &Path,
        name: String,
        allowlist: Allowlist,
        scope: Scope,
        policy: Policy,
        variables: &Variables,
    ) -> Result<Self, Error> {
        server::connection_limit();
        let (name, mut password) = (Some(name), None);
        if allowlist.has_secrets() {
            password = Some(random_password()?);
        }
        let caller = Caller::Only(name.clone());
        let logins = match scope {
            Scope::Allowlist => Logins::Enclosed { name, password },
            Scope::Everywhere => Logins::Single { name, password },
        };
        let settings = Settings {
            allowlist,
            scope,
            policy,
            variables,
            upstream: None,
            idle: Duration::from_secs(IDLE_SECONDS.into()),
            logins,
            key: Authority::new_key()?,
            echo: Echo::Nowhere,
        };
        let gateway = Arc::new(Gateway::new(settings, State::open(folder)?)?);
        Ok(Self { gateway, caller })
    }

    /// Adds the variables that send a client through the proxy, which it reaches at `address`.
    pub fn add_variables(&self, address: &str, variables: &mut Variables) {
        let Gateway { logins, sites, .. } = &*self.gateway;
        add_proxy_variables(address, logins.password(), sites, variables);
    }

    /// The certificates that a client should trust, as PEM text.
    pub fn certificates(&self) -> String {
        let extra = &self.gateway.sites.allowlist.certificates;
        self.gateway.authority.bundle(extra)
    }

    /// Answers a client of the proxy.
    pub async fn serve_client(&self, stream: impl Stream + 'static) {
        server::serve_client(Arc::clone(&self.gateway), stream, None).await;
    }

    /// The ports on which a client that knows of no proxy may reach a name. Nothing is looked up for this.
    pub async fn ports_of(&self, name: &str) -> Vec<u16> {
        let ports = async { admission::ports_of(&self.gateway, &self.caller, name) };
        self.gateway.journal.with_entries_written(ports).await
    }

    /// Serves such a client, under the same checks as one of the proxy.
    pub async fn serve_direct(&self, name: &str, port: u16, stream: impl Stream + 'static) {
        let destination = Destination {
            name: name.to_ascii_lowercase(),
            port,
        };
        let stream = Idle::new(stream, self.gateway.idle + Duration::from_secs(2), None);
        proxy::serve_direct(&self.gateway, self.caller.clone(), &destination, stream).await;
    }

    /// Answers one message of a shim's.
    pub async fn serve_shim(&self, stream: impl Stream) {
        let _permit = self.gateway.messages.acquire().await;
        let served = shims::serve(Arc::clone(&self.gateway), self.caller.clone(), stream);
        let _ = timeout(TIME_LIMIT, served).await;
    }

    /// Sets what the log's further entries say about where they were made.
    pub fn set_origin(&self, origin: Origin) {
        self.gateway.journal.set_origin(origin);
    }

    /// Waits for what must not be cut short by the end of the process.
    pub fn settle(&self) {
        if let Some(keeper) = &self.gateway.sites.allowlist.chatgpt {
            keeper.settle();
        }
    }

    /// Waits for the log's entries to reach its file.
    pub async fn flush(&self) {
        self.gateway.journal.flush().await;
    }
}
