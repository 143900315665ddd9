//! One request, from its head to the head of its reply. `exchange` has the loop in between.

use std::rc::Rc;

use bytes::Bytes;
use http::{Method, Response, StatusCode, header};
use hyper::body::Incoming;

use super::client::Client;
use super::exchange::Exchange;
use super::normalise::normalise;
use super::observer;
use super::reply_body::{ReplyBody, Source};
use super::request_body::ClientBody;
use super::transaction::Transaction;
use crate::failure::Cause;
use crate::fields;
use crate::route::{self, Next, Request, RequestId, Routed, Routing};
use crate::telemetry::{X_REQUEST_ID, step, steps};
use crate::upstream::ResponseBody;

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
        let mut routing = Routing::new(&routes.compiled.table);
        let routed = first_route(&mut routing, checked, request, client.redirect_to_https, !client.worker.is_serving());
        let exchange =
            Exchange { routes: &routes, routing: &mut routing, body: &mut body, transaction: &mut transaction };
        let response = exchange.run(routed, request).await;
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
        routing.add_reply_headers(request, &mut response);
        if has_id {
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
pub fn first_route<'t>(
    routing: &mut Routing<'t>,
    checked: Result<(), Cause>,
    request: Request<'_>,
    redirect_to_https: Option<u16>,
    is_draining: bool,
) -> Result<Routed<'t>, Cause> {
    checked?;
    let (routed, path) = (routing.route(request, Next::Start), || request.head.uri.path());
    if is_draining && path() == "/readyz" {
        let mut response = Response::new(Bytes::from_static(b"shutting down"));
        *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
        Ok(Routed::Answered(response.into()))
    } else if let Some(port) = redirect_to_https.filter(|_| !matches!(path(), "/healthz" | "/readyz")) {
        route::redirect_to_https(request, port).map(Routed::Answered)
    } else {
        routed
    }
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
