//! Serves the sandbox's shims, which send their log entries and ask for approvals. The agent can send anything here.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use ai_sandbox_decisions::approval::{Answer, Request, Source};
use ai_sandbox_decisions::channel::{self, MAX_MESSAGE, Message, Route, TIME_LIMIT};
use ai_sandbox_decisions::rules::GateRule;
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::{Action, Class, find_rule};
use ai_sandbox_support::At;
use hyper::Uri;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixListener;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::Error;
use crate::caller::Caller;
use crate::context::Gateway;
use crate::net::Stream;
use crate::site::{Destination, Kind, Transport};
use crate::state::CLIENT;

pub(crate) fn listen(gateway: Arc<Gateway>, caller: Caller) -> Result<(), Error> {
    let client = gateway.state.path(CLIENT);
    let listener = channel::at_socket(&client, |socket| {
        let _ = fs::remove_file(socket);
        let listener = UnixListener::bind(socket)?;
        // A folder that is shared with a Mac cannot do this, and does not enforce a socket's mode either.
        let _ = fs::set_permissions(socket, Permissions::from_mode(0o666));
        Ok(listener)
    });
    let listener = listener.at("make a socket in", &client)?;
    tokio::spawn(accept(gateway, caller, listener));
    Ok(())
}

async fn accept(gateway: Arc<Gateway>, caller: Caller, listener: UnixListener) {
    while let Ok(permit) = Arc::clone(&gateway.messages).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(TIME_LIMIT / 100).await;
            continue;
        };
        let served = serve(Arc::clone(&gateway), caller.clone(), stream);
        tokio::spawn(async move {
            let _ = timeout(TIME_LIMIT, served).await;
            drop(permit);
        });
    }
}

pub(crate) async fn serve(
    gateway: Arc<Gateway>,
    caller: Caller,
    mut stream: impl Stream,
) -> io::Result<()> {
    let mut line = Vec::new();
    let mut reader = BufReader::new((&mut stream).take(MAX_MESSAGE));
    reader.read_until(b'\n', &mut line).await?;
    let json = answer(gateway, caller, &line).await?;
    stream.write_all(&json).await?;
    stream.shutdown().await
}

/// Takes one message, and gives its answer, both as JSON.
pub(crate) async fn answer(
    gateway: Arc<Gateway>,
    caller: Caller,
    json: &[u8],
) -> io::Result<Vec<u8>> {
    let message = serde_json::from_slice(json)?;
    if let Message::Judges(route) = &message {
        return Ok(serde_json::to_vec(&judges(&gateway, route))?);
    }
    let shared = Arc::clone(&gateway);
    let handling = async { spawn_blocking(move || handle(&shared, &caller, message)).await };
    let answer = gateway.journal.with_entries_written(handling).await?;
    Ok(serde_json::to_vec(&answer)?)
}

fn handle(gateway: &Gateway, caller: &Caller, message: Message) -> Option<Answer> {
    let class = |rule: &str| class_of(rule, &gateway.policy);
    match message {
        Message::Ask(request) => {
            let mut classes = request.refusals.iter().map(|refusal| class(&refusal.rule));
            let can_be_lifted = classes.all(|class| class.is_some_and(Class::can_be_lifted));
            if request.refusals.is_empty() || !can_be_lifted {
                return None;
            }
            let request = Request::from_shim(request);
            gateway.approvals.ask(&request, caller.name()).ok()
        }
        // Each kind of entry has a quota, so the agent must not be able to invent kinds.
        Message::Log(mut entry)
            if class(&entry.rule).is_some()
                && Action::ALL.into_iter().any(|action| entry.is(action)) =>
        {
            // Only the gateway's own entries have a directory that is not a path.
            entry.directory = Path::new("/").join(&entry.directory).display().to_string();
            entry.opened.clear();
            gateway.journal.add(caller, entry.stamped(), Source::Shim);
            None
        }
        Message::Log(_) | Message::Hello | Message::Judges(_) => None,
    }
}

/// Whether a push would come through this gateway, and go to a host whose traffic it reads.
fn judges(gateway: &Gateway, route: &Route) -> bool {
    let (Ok(url), given) = (route.url.parse::<Uri>(), route.proxy_password.as_bytes()) else {
        return false;
    };
    let is_proxy = match gateway.logins.password() {
        Some(password) => given.ct_eq(password.as_bytes()).into(),
        None => !given.is_empty(),
    };
    let port = Transport::of(&url).default_port();
    let destination = url.authority().map(|it| Destination::of(it, port));
    let site = destination.and_then(|it| gateway.sites.find(&it));
    is_proxy && site.is_some_and(|site| site.kind != Kind::Unguarded)
}

/// The class of the rule with this id, or `None` if no shim has such a rule.
fn class_of(id: &str, policy: &Policy) -> Option<Class> {
    if let Some(rule) = find_rule(id) {
        Some(rule.class)
    } else if policy.own_rules.iter().any(|own| own.id == id) {
        Some(Class::Policy)
    } else if GateRule::ALL.iter().any(|rule| rule.id() == id) {
        Some(Class::Guard)
    } else {
        None
    }
}
