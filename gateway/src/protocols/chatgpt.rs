//! Requests with a ChatGPT sign-in. The gateway takes the tokens out of the sign-in's last step, puts the access token in
//! place of its placeholder, and refreshes it. Tokens that an agent has from elsewhere pass as they are.

use std::collections::BTreeMap;
use std::io;

use ai_sandbox_denylist::known::PLACEHOLDER;
use ai_sandbox_evaluate::path;
use ai_sandbox_support::{Lock, PathError, StateError, clock};
use hyper::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, HeaderValue, USER_AGENT};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::{Next, Protocol};
use crate::access::chatgpt::{Keeper, NEVER, SERVICE_HOST, SignIn, TOKEN_HOST};
use crate::attempt::{Attempt, Judged};
use crate::body::{self, Body};
use crate::caller::random_password;
use crate::reply::{Dialect, with_type};
use crate::site::{Kind, Site};
use crate::{exchange, limits};

/// The part of the service that agents use.
const API: &str = "/backend-api/";
/// The parts that every good token is valid for. A 401 from another says nothing about the token.
const CORE: [&str; 2] = ["/backend-api/codex/", "/backend-api/wham/"];
/// The errors with which the token host says that a refresh token will never work again.
const FINAL_ERRORS: [&str; 4] = [
    "invalid_grant",
    "refresh_token_expired",
    "refresh_token_invalidated",
    "refresh_token_reused",
];

pub(super) struct ChatGpt;

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(
        "there is no ChatGPT sign-in, or it has ended; the user can run: ai-sandbox run -- codex login"
    )]
    SignedOut,
    #[error("the gateway does not trade the ChatGPT sign-in for another token")]
    OtherGrant,
    #[error("{TOKEN_HOST} answered {0} when the gateway refreshed the ChatGPT sign-in")]
    NotRefreshed(StatusCode),
    #[error("{TOKEN_HOST} gave no tokens that the gateway can read")]
    NoTokens,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(transparent)]
    State(#[from] StateError),
}

type Outcome<T = Next> = Result<T, Failure>;

impl Protocol for ChatGpt {
    fn recognises(&self, site: &Site, _: &Parts) -> bool {
        site.kind == Kind::ChatGpt
    }

    fn judge(&self, attempt: &Attempt) -> Judged<Next> {
        let (Some(keeper), head) = (&attempt.gateway.sites.allowlist.chatgpt, &attempt.head) else {
            return Ok(Next::Send);
        };
        let (broker, path) = (Broker { attempt, keeper }, head.uri.path());
        let form = || {
            let body = attempt.whole_body();
            body.map(|body| fields(&body))
                .map_err(|why| attempt.unreadable(why))
        };
        let outcome = match attempt.site.destination.name.as_str() {
            SERVICE_HOST
                if path.starts_with(API) && path::is_plain(path) && has_placeholder(head) =>
            {
                broker.call()
            }
            TOKEN_HOST if head.method == Method::POST && path.ends_with("/oauth/token") => {
                broker.grant(&form()?)
            }
            TOKEN_HOST if head.method == Method::POST && path.ends_with("/oauth/revoke") => {
                broker.revoke(&form()?)
            }
            _ => Ok(Next::Send),
        };
        Ok(outcome.unwrap_or_else(|failure| {
            let status = match failure {
                Failure::SignedOut => StatusCode::UNAUTHORIZED,
                Failure::OtherGrant => StatusCode::FORBIDDEN,
                _ => StatusCode::BAD_GATEWAY,
            };
            Next::Answer(Dialect::Service.reply(status, &format!("ai-sandbox: error: {failure}")))
        }))
    }

    fn dialect(&self, _: &Parts) -> Dialect {
        Dialect::Service
    }

    fn judges_reads(&self) -> bool {
        true
    }
}

/// The gateway's part in one request.
struct Broker<'a> {
    attempt: &'a Attempt,
    keeper: &'a Keeper,
}

impl Broker<'_> {
    /// Sends a request to the service, with the access token.
    fn call(&self) -> Outcome {
        let (attempt, sign_in) = (self.attempt, self.current()?);
        let site = attempt.site.with_token(&sign_in.access_token);
        let mut request = Request::from_parts(attempt.head.clone(), attempt.take_body());
        // The placeholder never makes way for a token that would go without TLS.
        if let [secret] = site.secrets() {
            let login = HeaderValue::try_from(format!("Bearer {}", secret.value));
            let login = login.map_err(|_| Failure::NoTokens)?;
            request.headers_mut().insert(AUTHORIZATION, login);
        }
        let sent = exchange::forward(&attempt.gateway, &site, request, Dialect::Service);
        let response = Handle::current().block_on(sent).map_err(io::Error::other)?;
        let is_core = CORE
            .iter()
            .any(|part| attempt.head.uri.path().starts_with(part));
        if response.status() == StatusCode::UNAUTHORIZED && is_core && !site.secrets().is_empty() {
            self.note_rejection(&sign_in)?;
        }
        Ok(Next::Answer(response))
    }

    /// Makes a token due that the service has rejected, unless another request has renewed it meanwhile.
    fn note_rejection(&self, used: &SignIn) -> Outcome<()> {
        let lock = self.keeper.lock()?;
        if let Some(mut stored) = self.keeper.load()?
            && stored.access_token == used.access_token
        {
            stored.expire();
            self.keeper.store(&stored, &lock)?;
        }
        Ok(())
    }

    /// The sign-in, refreshed if that is due.
    fn current(&self) -> Outcome<SignIn> {
        let sign_in = self.keeper.load()?.ok_or(Failure::SignedOut)?;
        if !sign_in.is_due() {
            return Ok(sign_in);
        }
        let lock = self.keeper.lock()?;
        let mut sign_in = self.keeper.load()?.ok_or(Failure::SignedOut)?;
        if !sign_in.is_due() {
            return Ok(sign_in);
        }
        match self.refresh(&mut sign_in, &lock) {
            Err(Failure::SignedOut) => Err(Failure::SignedOut),
            Err(failure) if sign_in.has_expired() => Err(failure),
            _ => Ok(sign_in),
        }
    }

    fn refresh(&self, sign_in: &mut SignIn, lock: &Lock) -> Outcome<()> {
        // The refresh token is used up only once it is clear that the next one can be stored.
        self.keeper.store(sign_in, lock)?;
        let refresh = json!({
            "client_id": sign_in.client_id, "grant_type": "refresh_token", "refresh_token": sign_in.refresh_token,
        });
        let (status, answer) = self.post("/oauth/token", &refresh)?;
        if status.is_success() {
            let is_whole = sign_in.take(&answer);
            self.keeper.store(sign_in, lock)?;
            return if is_whole {
                Ok(())
            } else {
                Err(Failure::NoTokens)
            };
        }
        let codes = [&answer["error"]["code"], &answer["error"], &answer["code"]];
        if codes
            .iter()
            .any(|code| FINAL_ERRORS.iter().any(|error| *code == error))
        {
            self.keeper.forget(lock)?;
            return Err(Failure::SignedOut);
        }
        Err(Failure::NotRefreshed(status))
    }

    /// Answers a request for tokens.
    fn grant(&self, form: &Fields) -> Outcome {
        let is_ours = form.values().any(|value| value.contains(PLACEHOLDER));
        match form.get("grant_type").map(String::as_str) {
            Some("refresh_token") if is_ours => Ok(placeholders_of(&self.current()?)),
            Some("refresh_token") => Ok(Next::Send),
            _ if is_ours => Err(Failure::OtherGrant),
            Some("authorization_code") => self.sign_in(form),
            _ => Ok(Next::Send),
        }
    }

    /// Sends the last step of a sign-in, and keeps its tokens.
    fn sign_in(&self, form: &Fields) -> Outcome {
        let request = Request::from_parts(self.attempt.head.clone(), self.attempt.take_body());
        let (status, answer) = self.ask(request)?;
        if !status.is_success() {
            let mut response = json_reply(&answer);
            *response.status_mut() = status;
            return Ok(Next::Answer(response));
        }
        let id = random_password().map_err(io::Error::other)?;
        let client_id = form.get("client_id").cloned().unwrap_or_default();
        let sign_in = SignIn::new(id, client_id, &answer).ok_or(Failure::NoTokens)?;
        self.keeper.store(&sign_in, &self.keeper.lock()?)?;
        Ok(placeholders_of(&sign_in))
    }

    /// Signs all projects out. The placeholder of an earlier sign-in, which Codex revokes after a new one, ends nothing.
    fn revoke(&self, form: &Fields) -> Outcome {
        let Some(token) = form
            .get("token")
            .filter(|token| token.contains(PLACEHOLDER))
        else {
            return Ok(Next::Send);
        };
        let lock = self.keeper.lock()?;
        if let Some(sign_in) = self.keeper.load()?
            && *token == sign_in.placeholders().refresh_token
        {
            self.keeper.forget(&lock)?;
            let revocation = json!({
                "client_id": sign_in.client_id, "token_type_hint": "refresh_token", "token": sign_in.refresh_token,
            });
            self.post("/oauth/revoke", &revocation)?;
        }
        Ok(Next::Answer(json_reply(&json!({}))))
    }

    fn post(&self, path: &str, json: &Value) -> io::Result<(StatusCode, Value)> {
        let request = Request::post(path)
            .header(CONTENT_TYPE, "application/json")
            .header(USER_AGENT, "ai-sandbox");
        self.ask(
            request
                .body(body::full(json.to_string()))
                .map_err(io::Error::other)?,
        )
    }

    /// Sends a request to the token host, always over TLS, and reads all of its answer.
    fn ask(&self, mut request: Request<Body>) -> io::Result<(StatusCode, Value)> {
        let gateway = &self.attempt.gateway;
        let site = gateway
            .sites
            .with_tls(TOKEN_HOST)
            .ok_or(io::ErrorKind::NotFound)?;
        request
            .headers_mut()
            .insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let sent = exchange::send(gateway, &site, request, Dialect::Service);
        let sent = Handle::current().block_on(timeout(limits::QUESTION_TIME, sent))?;
        let (head, body) = sent.map_err(io::Error::other)?.into_parts();
        let mut body = gateway.hold(body, limits::SMALL_BODY);
        Ok((
            head.status,
            serde_json::from_slice(body.whole()?).unwrap_or_default(),
        ))
    }
}

type Fields = BTreeMap<String, String>;

/// The fields of a body, which Codex sends as JSON and OpenCode as a form.
fn fields(body: &[u8]) -> Fields {
    let Ok(object) = serde_json::from_slice::<BTreeMap<String, Value>>(body) else {
        return form_urlencoded::parse(body).into_owned().collect();
    };
    let text = |(name, value): (String, Value)| Some((name, value.as_str()?.to_owned()));
    object.into_iter().filter_map(text).collect()
}

fn has_placeholder(head: &Parts) -> bool {
    let login = head
        .headers
        .get(AUTHORIZATION)
        .and_then(|login| login.to_str().ok());
    login.is_some_and(|login| login.contains(&format!(".{PLACEHOLDER}")))
}

fn placeholders_of(sign_in: &SignIn) -> Next {
    let placeholders = sign_in.placeholders();
    Next::Answer(json_reply(&json!({
        "id_token": placeholders.token,
        "access_token": placeholders.token,
        "refresh_token": placeholders.refresh_token,
        "token_type": "Bearer",
        "expires_in": NEVER.saturating_sub(clock::now().as_secs()),
    })))
}

fn json_reply(json: &Value) -> Response<Body> {
    with_type("application/json", json.to_string().into())
}
