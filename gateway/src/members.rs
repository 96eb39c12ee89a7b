//! Answers the requests that a fleet's members make to the gateway itself.

use std::sync::Arc;
use std::{fs, io};

use ai_sandbox_decisions::channel::{MAX_MESSAGE, TIME_LIMIT};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::{Request, Response, StatusCode};
use tokio::time::timeout;

use crate::body::{self, Body};
use crate::caller::Caller;
use crate::context::Gateway;
use crate::reply::Dialect;
use crate::state::{CERTIFICATES, CLIENT, ENVIRONMENT};
use crate::{fleet, shims};

pub(crate) async fn answer(
    gateway: Arc<Gateway>,
    caller: Caller,
    request: Request<Incoming>,
) -> Response<Body> {
    let (head, body) = request.into_parts();
    let answer = match head.uri.path().trim_start_matches('/') {
        file @ (CERTIFICATES | ENVIRONMENT) => fs::read(gateway.state.path(CLIENT).join(file)),
        fleet::SHIM => message(gateway, caller, body).await,
        _ => Err(io::ErrorKind::NotFound.into()),
    };
    match answer {
        Ok(bytes) => Response::new(body::full(bytes)),
        Err(error) => Dialect::Text.reply(
            StatusCode::BAD_REQUEST,
            &format!("ai-sandbox: error: {error}"),
        ),
    }
}

async fn message(gateway: Arc<Gateway>, caller: Caller, body: Incoming) -> io::Result<Vec<u8>> {
    let _place = timeout(TIME_LIMIT, Arc::clone(&gateway.messages).acquire_owned()).await?;
    let body = Limited::new(body, MAX_MESSAGE as usize);
    let json = timeout(TIME_LIMIT, body.collect()).await?;
    shims::answer(gateway, caller, &json.map_err(io::Error::other)?.to_bytes()).await
}
