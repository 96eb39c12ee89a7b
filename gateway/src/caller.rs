//! Who has made a request, by the login that it gives to the proxy.

use std::io;

use hyper::HeaderMap;
use hyper::header::PROXY_AUTHORIZATION;
use subtle::ConstantTimeEq;

use crate::Error;
use crate::credentials::basic_login;
use crate::fleet::member_name;

/// The sandbox that a request comes from.
#[derive(Clone)]
pub(crate) enum Caller {
    /// The only one that this gateway serves, with its name if it has one.
    Only(Option<String>),
    /// One of a fleet.
    Member(String),
}

/// How a gateway tells its callers.
pub(crate) enum Logins {
    /// There is a password if there is a secret.
    Single {
        name: Option<String>,
        password: Option<String>,
    },
    /// Only its sandbox can reach it, so no client has to log in, which Java would not. The password only lets a shim
    /// show that this gateway is git's proxy.
    Enclosed {
        name: Option<String>,
        password: Option<String>,
    },
    Fleet,
}

impl Caller {
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Only(name) => name.as_deref(),
            Self::Member(name) => Some(name),
        }
    }

    pub fn member(&self) -> Option<&str> {
        match self {
            Self::Only(_) => None,
            Self::Member(name) => Some(name),
        }
    }
}

impl Logins {
    /// The caller with the login in these headers. The error says what the client has to send.
    pub fn caller(&self, headers: &HeaderMap) -> Result<Caller, &'static str> {
        let header = headers.get(PROXY_AUTHORIZATION);
        let login = header.and_then(basic_login).unwrap_or_default();
        let (user, given) = login.split_once(':').unwrap_or_default();
        match self {
            Self::Single {
                password: Some(password),
                ..
            } if !bool::from(given.as_bytes().ct_eq(password.as_bytes())) => {
                Err("its password; take the proxy's URL from client/env")
            }
            Self::Single { name, .. } | Self::Enclosed { name, .. } => {
                Ok(Caller::Only(name.clone()))
            }
            Self::Fleet => member_name(user, given).map(Caller::Member).ok_or(
                "a login with the pod's name and key; take the proxy's URL from HTTPS_PROXY",
            ),
        }
    }

    pub fn password(&self) -> Option<&str> {
        match self {
            Self::Single { password, .. } | Self::Enclosed { password, .. } => password.as_deref(),
            Self::Fleet => None,
        }
    }
}

pub(crate) fn random_password() -> Result<String, Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::Start(io::Error::other(error.to_string())))?;
    Ok(hex::encode(bytes))
}
