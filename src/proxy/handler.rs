//! One request, from top to bottom.

use std::rc::Rc;

use bytes::Bytes;
use http::{Method, Response, StatusCode, header};
use hyper::body::Incoming;

use super::admission;
use super::client::Client;
use super::detour;
use super::forward::{Failed, forward};
use super::normalise::normalise;
use super::observer;
use super::on_error::recover;
use super::reply_body::{ReplyBody, Source};
use super::request_body::ClientBody;
use super::transaction::Transaction;
use super::webhook::{self, Webhook};
use super::worker::Routes;
use crate::failure::Cause;
use crate::fields;
use crate::route::{Action, Decision, Request, RequestId, Table, Webhooks};
use crate::telemetry::{X_REQUEST_ID, step, steps};
use crate::upstream::{RequestBody, ResponseBody};

/// nginx's status for closing the connection without an answer.
const CLOSE_SILENTLY: u16 = 444;

/// An error closes the connection, or resets the stream.
#[inline]
pub fn handle(
    client: Rc<Client>,
    request: http::Request<Incoming>,
) -> impl Future<Output = Result<Response<ReplyBody>, Cause>> {
    // This much is done outside the future, which would otherwise keep room for the request twice.
    let (routes, (mut head, body)) = (client.worker.routes(), request.into_parts());
    let checked = normalise(&mut head, &client.peer, routes.compiled.config());
    let mut record =
        client.worker.recorder.begin(Request { head: &head, peer: &client.peer }, routes.compiled.config());
    let (mut body, progress) = ClientBody::begin(&client, body, head.version).unzip();
    record.upload = progress;
    step!(
        record.attempt,
        "received",
        peer = %client.peer.ip,
        method = head.method.as_str(),
        path = steps::url(Request { head: &head, peer: &client.peer }.target()),
        protocol = ?head.version,
        headers = steps::headers(&head.headers),
    );
    if routes.compiled.table.needs_request_id {
        head.extensions.insert(RequestId(record.id().clone()));
    }
    let mut transaction = Transaction::begin(client.clone(), record);
    if let Some(observer) = client.worker.observer {
        transaction.observation = Some(observer.on_request(Request { head: &head, peer: &client.peer }, &mut body));
    }

    async move {
        let request = Request { head: &head, peer: &client.peer };
        let is_draining = !client.worker.is_serving();
        let mut decision = decide(&routes.compiled.table, checked, request, client.redirect_to_https, is_draining);
        transaction.record.routed(routes.label(decision.route, &client.worker.recorder));
        step!(transaction.record.attempt, "routed", route = transaction.record.route_name());

        let response = match carry_out(&routes, &mut decision, request, &mut body, &mut transaction).await {
            Ok(response) => response,
            Err(failed) => {
                Box::pin(recover(&routes, &mut decision, *failed, request, &mut body, &mut transaction)).await
            }
        };
        // The reply waits inside the box, so that this future needs no room for it.
        let mut response = match &mut transaction.observation {
            Some(observation) => Box::pin(observer::hold(response, &mut **observation, &mut body)).await,
            None => response,
        };
        // A gRPC client gets its errors with 200, which would hide them in the log.
        let failure = transaction.record.failure.as_ref().filter(|_| request.is_grpc());
        transaction.record.responded(failure.map_or(response.status(), |failure| failure.cause.status()).as_u16());

        // The configuration has the last word on the id, as on any header.
        let has_id = client.worker.recorder.identify_reply(&mut transaction.record, response.headers_mut());
        routes.compiled.table.replace_headers(request, decision.trail.as_deref(), response.headers_mut());
        let may_repeat_id = has_id && !decision.headers.is_empty();
        for header in decision.headers {
            header.add_to(&mut response);
        }
        if may_repeat_id {
            fields::keep_last(response.headers_mut(), &X_REQUEST_ID);
        }
        if head.method == Method::HEAD {
            omit_body(&mut response);
        }
        step!(
            transaction.record.attempt,
            "replying",
            status = response.status().as_u16(),
            headers = steps::headers(response.headers()),
        );
        if let Some(observation) = &transaction.observation {
            observation.on_reply(response.status(), response.headers(), &transaction.record);
        }
        fields::recycle(head.headers);
        let is_silent = response.status() == CLOSE_SILENTLY && matches!(response.body(), Source::Own(_));
        let response = response.map(|source| ReplyBody::new(source, transaction));
        if is_silent { Err(Cause::PathDenied) } else { Ok(response) }
    }
}

/// The table decides, except for what only the listener and the running server know.
#[inline]
pub fn decide<'t>(
    table: &'t Table,
    checked: Result<(), Cause>,
    request: Request<'_>,
    redirect_to_https: Option<u16>,
    is_draining: bool,
) -> Decision<'t> {
    if let Err(cause) = checked {
        return Decision::refuse(cause);
    }
    let mut decision = table.decide(request);
    let path = || request.head.uri.path();
    if is_draining && path() == "/readyz" {
        let mut response = Response::new(Bytes::from_static(b"shutting down"));
        *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
        decision.action = Action::Respond(response.into());
    } else if let Some(port) = redirect_to_https.filter(|_| !matches!(path(), "/healthz" | "/readyz")) {
        decision.action = Action::redirect_to_https(request, port);
    }
    decision
}

#[inline]
pub(super) async fn carry_out<'t>(
    routes: &'t Routes,
    decision: &mut Decision<'t>,
    request: Request<'_>,
    body: &mut Option<RequestBody>,
    transaction: &mut Transaction,
) -> Result<Response<Source>, Box<Failed>> {
    if let Some(route) = decision.route.filter(|route| route.webhooks != Webhooks::NotExpected) {
        webhook::note_arrival(&mut transaction.record, &routes.compiled.table, decision, request);
        if let Action::Forward(plan) = &decision.action
            && route.webhooks == Webhooks::Spooled
            && request.head.method == Method::POST
            && let Some(spool) = transaction.client().worker.webhooks.spool.clone()
        {
            let webhook = Webhook { routes, decision, plan, request, body, transaction };
            return Box::pin(webhook.forward_or_store(spool)).await;
        }
    }
    if !admission::is_open_to(transaction.client(), decision) {
        Box::pin(admission::admit(transaction, &routes.compiled.table, decision, body)).await?;
    }
    let sends_webhook = transaction.record.webhook.is_some()
        && matches!(decision.action, Action::Forward(_))
        && webhook::is_webhook(&request.head.method);
    let response = match &decision.action {
        Action::Forward(plan) if plan.extras.is_none() => forward(routes, plan, request, body, transaction).await,
        Action::Forward(_) | Action::Ask(_) | Action::Files(_) => {
            Box::pin(detour::follow(routes, decision, request, body, transaction)).await
        }
        Action::Refuse(cause) => Err(Failed::new(*cause)),
        // As in nginx, a bare error status goes to the route that is there for that error.
        Action::Respond(response) if response.body().is_empty() && decision.fallback(response.status()).is_some() => {
            Err(Failed::new(Cause::PathDenied).with_status(response.status()))
        }
        Action::Respond(_) => Ok(decision.action.take_response().map(Source::Own)),
    }?;
    if sends_webhook {
        webhook::note_reply(&mut transaction.record, &response);
    }
    Ok(response)
}

/// hyper leaves out the body of a reply to HEAD only over HTTP/1.
fn omit_body(response: &mut Response<Source>) {
    match response.body_mut() {
        Source::Own(body) if body.is_empty() => {}
        Source::Own(body) => {
            let length = std::mem::take(body).len();
            let _ = response.headers_mut().try_insert(header::CONTENT_LENGTH, length.into());
        }
        // An auth service, or a route with a `method`, was not asked with HEAD.
        other => *other = Source::Upstream(ResponseBody::default()),
    }
}

#[cfg(test)]
mod tests {
    /// hyper moves the future into place for each request, and a busy connection keeps room for it.
    #[test]
    fn the_future_of_a_request_stays_small() {
        fn size_of_output<A, B, F>(_: impl Fn(A, B) -> F) -> usize {
            size_of::<F>()
        }
        let size = size_of_output(super::handle);
        assert!(size <= 1720, "{size} bytes");
    }
}
