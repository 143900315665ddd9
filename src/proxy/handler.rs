//! One request, from its head to the head of its reply. `exchange` has the loop in between.

use std::rc::Rc;

use bytes::Bytes;
use http::{Method, StatusCode};

use super::client::Client;
use super::exchange::Exchange;
use super::normalise::normalise;
use super::observer;
use super::outgoing::Outgoing;
use super::request_body::Upload;
use super::transaction::Transaction;
use crate::failure::Cause;
use crate::message::{Reply, RequestHead, name};
use crate::route::{self, Next, Request, Routed, Routing};
use crate::telemetry::{debug_line, debug_log};
use crate::upstream::ReplyBody;

/// nginx's status for closing the connection without an answer.
const CLOSE_SILENTLY: u16 = 444;

/// An error closes the connection, or resets the stream.
#[inline]
pub fn handle(
    client: Rc<Client>,
    mut head: RequestHead,
    upload: Option<Upload>,
) -> impl Future<Output = Result<Reply<Outgoing>, Cause>> {
    // This much is done outside the future, which would otherwise keep room for its arguments twice.
    let routes = client.worker.routes();
    let checked = normalise(&mut head, &client.peer, routes.compiled.config());
    let mut record =
        client.worker.recorder.begin(Request { head: &head, peer: &client.peer }, routes.compiled.config());
    let (mut body, progress) = upload.map_or((None, None), |upload| (upload.body, Some(upload.progress)));
    record.upload = progress;
    debug_line!(
        record.attempt,
        "received",
        peer = %client.peer.ip,
        method = head.method.as_str(),
        path = debug_log::url(head.target()),
        protocol = ?head.version,
        headers = debug_log::headers(head.fields.iter()),
    );
    if routes.compiled.table.needs_request_id {
        head.extensions.insert(record.id().clone());
    }
    let mut transaction = Transaction::begin(client.clone(), record);
    if let Some(observer) = client.worker.observer {
        transaction.observation = Some(observer.on_request(Request { head: &head, peer: &client.peer }, &mut body));
    }

    async move {
        let request = Request { head: &head, peer: &client.peer };
        let mut routing = Routing::new(&routes.compiled.table);
        let routed = first_route(&mut routing, checked, request, client.redirect_to_https, !client.worker.is_serving());
        let response = Exchange {
            routes: &routes,
            routing: &mut routing,
            body: &mut body,
            transaction: &mut transaction,
            put_off: Vec::new(),
        }
        .run(routed, request)
        .await;
        // The reply waits inside the box, so that this future needs no room for it.
        let mut response = match &mut transaction.observation {
            Some(observation) => Box::pin(observer::hold(response, &mut **observation, &mut body)).await,
            None => response,
        };
        // A gRPC client gets its errors with 200, which would hide them in the log.
        let failure = transaction.record.failure.as_ref().filter(|_| request.is_grpc());
        transaction.record.responded(failure.map_or(response.status, |failure| failure.cause.status()).as_u16());

        // The configuration has the last word on the id, as on any header.
        let has_id = client.worker.recorder.identify_reply(&mut transaction.record, &mut response.fields);
        routing.add_reply_headers(request, &mut response);
        if has_id && response.fields.is_repeated(name::X_REQUEST_ID) {
            let last = response.fields.get_all(name::X_REQUEST_ID).next_back().unwrap_or_default().to_vec();
            response.fields.set(name::X_REQUEST_ID, last);
        }
        if head.method == Method::HEAD {
            omit_body(&mut response);
        }
        debug_line!(
            transaction.record.attempt,
            "replying",
            status = response.status.as_u16(),
            headers = debug_log::headers(response.fields.iter()),
        );
        if let Some(observation) = &transaction.observation {
            observation.on_reply(response.status, &response.fields, &transaction.record);
        }
        let is_silent = response.status == CLOSE_SILENTLY && matches!(&response.body, ReplyBody::Own(_));
        let response = response.map(|body| Outgoing::new(body, transaction));
        if is_silent { Err(Cause::Configured) } else { Ok(response) }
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
    let (routed, path) = (routing.route(request, Next::Start), || request.head.path());
    if is_draining && path() == "/readyz" {
        Ok(Routed::Answered(Reply::new(StatusCode::SERVICE_UNAVAILABLE, Bytes::from_static(b"shutting down")).into()))
    } else if let Some(port) = redirect_to_https.filter(|_| !matches!(path(), "/healthz" | "/readyz")) {
        route::redirect_to_https(request, port).map(Routed::Answered)
    } else {
        routed
    }
}

/// For HEAD. An auth service, or a route with a `method`, was not asked with that, and has given a body too.
fn omit_body(reply: &mut Reply<ReplyBody>) {
    match &mut reply.body {
        ReplyBody::Own(body) if body.is_empty() => {}
        ReplyBody::Own(body) => reply.fields.set(name::CONTENT_LENGTH, std::mem::take(body).len().to_string()),
        other => *other = ReplyBody::default(),
    }
}

#[cfg(test)]
mod tests {
    /// The future is moved into place for each request, and each open request holds one.
    #[test]
    fn the_future_of_a_request_stays_small() {
        fn size_of_output<A, B, C, F>(_: impl Fn(A, B, C) -> F) -> usize {
            size_of::<F>()
        }
        let size = size_of_output(super::handle);
        assert!(size <= 1720, "{size} bytes");
    }
}
