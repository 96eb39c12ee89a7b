//! The path of a request to a guarded host: find its protocol, check its head, judge it, and send or refuse it.

use std::sync::Arc;

use ai_sandbox_decisions::Finding;
use ai_sandbox_decisions::rules::UNFILLED;
use ai_sandbox_denylist::{Action, Class};
use ai_sandbox_evaluate::{Unknown, path};
use hyper::header::HOST;
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use percent_encoding::percent_decode_str;
use tokio::task::spawn_blocking;

use crate::access::is_placeholder;
use crate::aftermath::{Asked, explain_rejection, follow_to_storage};
use crate::attempt::{Attempt, Judged};
use crate::body::{self, Body};
use crate::caller::Caller;
use crate::context::Gateway;
use crate::credentials::fill_query;
use crate::exchange;
use crate::protocols::{self, Next, Protocol};
use crate::reply::Dialect;
use crate::site::{Destination, Site};

pub(crate) async fn answer(
    gateway: Arc<Gateway>,
    caller: Caller,
    site: Arc<Site>,
    request: Request<Body>,
) -> Response<Body> {
    let attempt = Attempt::new(gateway, caller, site, request);
    let protocol = protocols::recognise(&attempt.site, &attempt.head);
    let dialect = protocol.map_or(Dialect::Text, |protocol| protocol.dialect(&attempt.head));
    let judged = match screen(&attempt, protocol) {
        Err(refusal) => Err(refusal),
        Ok(None) => Ok(Next::Send),
        Ok(Some(protocol)) if protocol.may_wait(&attempt.head) => {
            return judge_on_thread(attempt, protocol, dialect).await;
        }
        Ok(Some(protocol)) => protocol.judge(&attempt),
    };
    carry_out(attempt, judged, dialect).await
}

/// Makes the checks that hold for every protocol. Returns the protocol that has to judge the request, unless it only reads.
fn screen(
    attempt: &Attempt,
    protocol: Option<&'static dyn Protocol>,
) -> Judged<Option<&'static dyn Protocol>> {
    let Attempt { site, head, .. } = attempt;
    let refuse = |why| Err(attempt.unreadable(Unknown::Unknowable(why)));
    if let Some(why) = ambiguity(site, head) {
        return refuse(why);
    }
    warn_of_unfilled_placeholder(attempt);
    if [Method::GET, Method::HEAD, Method::OPTIONS].contains(&head.method) {
        protocols::screen(attempt)?;
        return Ok(protocol.filter(|protocol| protocol.judges_reads()));
    }
    if !path::is_plain(head.uri.path()) {
        return refuse("servers differ on where its path leads");
    }
    if protocol.is_none() {
        return refuse("it writes to a path that the gateway does not know");
    }
    protocols::screen(attempt).map(|()| protocol)
}

/// A placeholder that stays in a query makes the key fail, and only the log can say why.
fn warn_of_unfilled_placeholder(attempt: &Attempt) {
    let query = attempt.head.uri.query().unwrap_or_default();
    if is_placeholder(query) && is_placeholder(&fill_query(&attempt.site, &format!("?{query}"))) {
        let reason = "a placeholder in the query was sent as it is, since its parameter is not one for this host's key";
        let instead = "send the key in a header";
        let finding = Finding::new(
            UNFILLED,
            Class::Credentials,
            Action::Warn,
            reason.to_owned(),
            instead,
        );
        attempt.record(&finding, Vec::new());
    }
}

/// Why the server might take the request for another than the one that is judged.
fn ambiguity(site: &Site, head: &Parts) -> Option<&'static str> {
    let is_site =
        |authority| Destination::of(&authority, site.destination.port) == site.destination;
    let mut hosts = head.headers.get_all(HOST).iter();
    if !hosts.all(|host| host.as_bytes().try_into().is_ok_and(is_site))
        || !head.uri.authority().cloned().is_none_or(is_site)
    {
        return Some("it names another host than the one that it is sent to");
    }
    if !head.uri.path().starts_with('/') {
        return Some("it has no path");
    }
    if [Method::TRACE, Method::CONNECT].contains(&head.method) {
        return Some("its method is not one for a resource");
    }
    let forbidden = site.forge()?.forbidden_parameters;
    for pair in head.uri.query()?.split(['&', ';']) {
        let name = pair.split('=').next().unwrap_or(pair);
        if forbidden.contains(&&*percent_decode_str(name).decode_utf8_lossy()) {
            return Some("its query has a login or a method of its own");
        }
    }
    None
}

/// Judges a request on one of a bounded number of threads.
async fn judge_on_thread(
    attempt: Attempt,
    protocol: &'static dyn Protocol,
    dialect: Dialect,
) -> Response<Body> {
    let Ok(permit) = Arc::clone(&attempt.gateway.judges).try_acquire_owned() else {
        return unavailable(dialect);
    };
    let judging = spawn_blocking(move || {
        attempt.permit.set(Some(permit));
        let judged = protocol.judge(&attempt);
        attempt.permit.set(None);
        (attempt, judged)
    });
    match judging.await {
        Ok((attempt, judged)) => carry_out(attempt, judged, dialect).await,
        Err(_) => unavailable(dialect),
    }
}

async fn carry_out(attempt: Attempt, judged: Judged<Next>, dialect: Dialect) -> Response<Body> {
    match judged {
        Err(refusal) => {
            tokio::spawn(body::drain(attempt.take_body()));
            dialect.reply(StatusCode::FORBIDDEN, &refusal.to_string())
        }
        Ok(Next::Answer(response)) => {
            body::drain(attempt.take_body()).await;
            response
        }
        Ok(Next::Send) => match send(attempt, dialect).await {
            Ok((_, response)) | Err(response) => response,
        },
        // In a task of its own, so that a client cannot keep a write out of the log by hanging up.
        Ok(Next::SendThen(sequel)) => {
            let task = tokio::spawn(async move {
                match send(attempt, dialect).await {
                    Ok((attempt, response)) => {
                        spawn_blocking(move || sequel(&attempt, response)).await
                    }
                    Err(response) => Ok(response),
                }
            });
            task.await
                .flatten()
                .unwrap_or_else(|_| unavailable(dialect))
        }
    }
}

/// Sends the request on. If the host cannot be reached, the error is the answer for the client.
async fn send(
    attempt: Attempt,
    dialect: Dialect,
) -> Result<(Attempt, Response<Body>), Response<Body>> {
    let request = Request::from_parts(attempt.head.clone(), attempt.take_body());
    let Attempt {
        gateway,
        caller,
        site,
        head,
        ..
    } = &attempt;
    let asked = Asked {
        gateway,
        caller,
        site,
        head,
    };
    let exchange = async {
        let response = exchange::forward(gateway, site, request, dialect).await?;
        let response = explain_rejection(&asked, response, dialect);
        follow_to_storage(&asked, response).await
    };
    match exchange.await {
        Ok(response) => Ok((attempt, response)),
        Err(error) => Err(error.reply(&attempt.gateway, &attempt.caller, dialect)),
    }
}

fn unavailable(dialect: Dialect) -> Response<Body> {
    dialect.reply(
        StatusCode::SERVICE_UNAVAILABLE,
        "ai-sandbox: error: the gateway is judging too many requests at once; try again",
    )
}
