//! The ChatGPT sign-in that the gateways of one user keep together, and the placeholders that agents get for it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ai_sandbox_denylist::known::PLACEHOLDER;
use ai_sandbox_support::{Lock, PathError, StateError, StateFile, Versioned, Wait, clock, files};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Value, json};

/// The host that hands out the tokens, and the one that takes them.
pub const TOKEN_HOST: &str = "auth.openai.com";
pub const SERVICE_HOST: &str = "chatgpt.com";
/// The port of loopback to which a browser brings the result of a sign-in.
pub const CALLBACK_PORT: u16 = 1455;
/// When placeholders expire, in seconds since 1970. That is in 2099, so an agent has no reason to refresh one.
pub const NEVER: u64 = 4_070_908_800;

/// The claim with the account's id and plan, which clients read.
const ACCOUNT_CLAIM: &str = "https://api.openai.com/auth";
/// How long a token is taken to last if nothing says so, in seconds. Codex assumes the same.
const USUAL_LIFETIME: u64 = 8 * 24 * 3600;
/// The most seconds before its end at which a token is renewed.
const MARGIN: u64 = 300;
/// The fewest bytes that can be masked in replies.
const MIN_TOKEN: usize = 4;
/// How long a gateway waits for another one's refresh.
const LOCK_TIME: Duration = Duration::from_secs(90);

/// The place of the sign-in, which is a folder that only the user can enter.
#[derive(Clone, Debug)]
pub struct Keeper {
    folder: PathBuf,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct SignIn {
    /// What tells this sign-in's placeholders from those of an earlier one.
    id: String,
    pub(crate) client_id: String,
    pub(crate) id_token: String,
    #[serde(deserialize_with = "token")]
    pub(crate) access_token: String,
    pub(crate) refresh_token: String,
    /// When the access token is due to be renewed, and when it expires, in seconds since 1970.
    renew_at: u64,
    expires_at: u64,
}

/// What an agent holds in place of the tokens.
pub struct Placeholders {
    /// Stands for the id token and the access token. It says whose the account is, and has no valid signature.
    pub token: String,
    pub refresh_token: String,
    pub account_id: Value,
}

impl Versioned for SignIn {
    const VERSION: u32 = 1;
}

impl Keeper {
    pub fn in_folder(folder: &Path) -> Self {
        Self {
            folder: folder.join("chatgpt"),
        }
    }

    fn file(&self) -> StateFile<SignIn> {
        StateFile::new(self.folder.join("tokens.json"))
    }

    pub fn load(&self) -> Result<Option<SignIn>, StateError> {
        self.file().load()
    }

    /// The lock for any change. A refresh token works only once, so a refresh holds this until its result is stored.
    pub(crate) fn lock(&self) -> Result<Lock, PathError> {
        files::create_private_folder(&self.folder)?;
        Lock::exclusive(&self.folder, Wait::AtMost(LOCK_TIME))
    }

    pub(crate) fn store(&self, sign_in: &SignIn, _held: &Lock) -> Result<(), StateError> {
        self.file().store(sign_in)
    }

    pub(crate) fn forget(&self, _held: &Lock) -> Result<(), PathError> {
        files::remove(self.file().path())
    }

    /// Waits for a refresh that is under way, whose result would be lost if its process ended.
    pub(crate) fn settle(&self) {
        if self.file().path().exists() {
            drop(self.lock());
        }
    }
}

impl SignIn {
    /// `grant` is the token host's answer to the last step of a sign-in. `None` if it has no access token.
    pub(crate) fn new(id: String, client_id: String, grant: &Value) -> Option<Self> {
        let mut sign_in = Self {
            id,
            client_id,
            id_token: String::new(),
            access_token: String::new(),
            refresh_token: String::new(),
            renew_at: 0,
            expires_at: 0,
        };
        sign_in.take(grant).then_some(sign_in)
    }

    /// Takes each token that an answer of the token host has. Returns whether an access token is among them.
    pub(crate) fn take(&mut self, grant: &Value) -> bool {
        let token = |name: &str| {
            grant[name]
                .as_str()
                .filter(|token| token.len() >= MIN_TOKEN)
        };
        for (own, name) in [
            (&mut self.id_token, "id_token"),
            (&mut self.refresh_token, "refresh_token"),
        ] {
            if let Some(new) = token(name) {
                new.clone_into(own);
            }
        }
        let Some(access_token) = token("access_token") else {
            return false;
        };
        let now = clock::now().as_secs();
        let until_expiry = || Some(claims(access_token)["exp"].as_u64()?.saturating_sub(now));
        let lifetime = grant["expires_in"]
            .as_u64()
            .or_else(until_expiry)
            .unwrap_or(USUAL_LIFETIME);
        self.expires_at = now.saturating_add(lifetime);
        self.renew_at = self.expires_at - MARGIN.min(lifetime.div_ceil(4));
        self.access_token = access_token.to_owned();
        true
    }

    pub(crate) fn expire(&mut self) {
        (self.renew_at, self.expires_at) = (0, 0);
    }

    pub(crate) fn has_expired(&self) -> bool {
        clock::now().as_secs() >= self.expires_at
    }

    pub(crate) fn is_due(&self) -> bool {
        clock::now().as_secs() >= self.renew_at
    }

    pub fn email(&self) -> Option<String> {
        Some(claims(&self.id_token)["email"].as_str()?.to_owned())
    }

    pub fn placeholders(&self) -> Placeholders {
        let (real, mut shown) = (claims(&self.id_token), json!({ "exp": NEVER }));
        for name in ["email", ACCOUNT_CLAIM] {
            if let Some(value) = real.get(name) {
                shown[name] = value.clone();
            }
        }
        let [head, body] =
            [json!({ "alg": "none" }), shown].map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
        Placeholders {
            token: format!("{head}.{body}.{PLACEHOLDER}chatgpt-0"),
            refresh_token: format!("{PLACEHOLDER}chatgpt-{}", self.id),
            account_id: real[ACCOUNT_CLAIM]["chatgpt_account_id"].clone(),
        }
    }
}

/// Reads a stored token.
fn token<'a, D: Deserializer<'a>>(deserializer: D) -> Result<String, D::Error> {
    let token = String::deserialize(deserializer)?;
    if token.len() < MIN_TOKEN {
        return Err(de::Error::custom("the token is too short"));
    }
    Ok(token)
}

/// What a JSON Web Token states. Any other text states nothing.
fn claims(token: &str) -> Value {
    let read = || {
        let payload = token.split('.').nth(1)?.trim_end_matches('=');
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(payload).ok()?).ok()
    };
    read().unwrap_or_default()
}
