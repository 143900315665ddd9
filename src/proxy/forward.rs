//! Sending a request to its route's upstream, and adapting the reply.

use http::response::Parts;
use http::{HeaderValue, Method, Response, StatusCode, Version, header};
use hyper::body::Body;

use super::failed::Failed;
use super::outbound::{self, Additions};
use super::reply_body::Source;
use super::transaction::Transaction;
use super::worker::Routes;
use super::{compress, location};
use crate::config::Fault;
use crate::failure::Cause;
use crate::fields::ConnectionOptions;
use crate::route::{Forward, Request};
use crate::upstream::{Endpoint, Failover, RequestBody, ResponseBody, Sender, is_repeatable};

/// Forwards with the method, headers and body that the route asks for.
#[inline]
pub async fn forward(
    routes: &Routes,
    forward: &Forward<'_>,
    request: Request<'_>,
    body: &mut Option<RequestBody>,
    transaction: &mut Transaction,
) -> Result<Response<Source>, Box<Failed>> {
    let (changed, asked_for_head) = (changed_head(request.head, forward), request.head.method == Method::HEAD);
    let request = Request { head: changed.as_deref().unwrap_or(request.head), ..request };
    let body = if forward.extras.as_ref().is_some_and(|extras| extras.drops_body) { &mut None } else { body };
    if let Some(fault) = &forward.proxy.fault {
        Box::pin(inject(fault)).await?;
    }
    let upstream = routes.upstream(forward.route).ok_or_else(|| Failed::new(Cause::NoRoute))?;
    let pinned = outbound::affinity(request, forward);
    let mut origin = match pinned.filter(|_| upstream.has_members()) {
        Some(token) => Box::pin(upstream.pinned_origin(token)).await,
        None => upstream.origin(forward.host.as_deref()),
    }
    .map_err(Failed::new)?;
    if let Some(body) = body {
        check_body(request, body, origin.settings.body_size).map_err(Failed::new)?;
    }
    let additions = additions(request, transaction);
    // An earlier route's retry says nothing of this one.
    transaction.record.attempt.retried = false;
    let mut failover: Option<Box<Failover>> = None;
    let (response, endpoint) = loop {
        let mut outbound = outbound::build(request, body.is_some(), forward, &origin.authority, &additions);
        (outbound.pinned, outbound.diversion) = (pinned, transaction.diversion.as_deref());
        let may_repeat = is_repeatable(&request.head.method, body);
        let attempt = &mut transaction.record.attempt;
        let error = match (Sender { upstream, origin: &origin, request: &outbound, attempt }).send(body).await {
            Ok(reply) => break reply,
            Err(error) if upstream.has_members() && error.allows_another(may_repeat) => error,
            Err(error) => return Err(error.into()),
        };
        drop(outbound);
        let next = Box::pin(failover.get_or_insert_default().next(upstream, origin, &error.failure)).await;
        origin = next.ok_or(error)?;
    };

    let (mut head, body) = response.into_parts();
    head.version = Version::HTTP_11;
    // The reply to a HEAD announces a body that a client who sent something else would wait for.
    if request.head.method == Method::HEAD && !asked_for_head {
        head.headers.remove(header::CONTENT_LENGTH);
    }
    let (proxy, table) = (forward.proxy, &routes.compiled.table);
    if head.status != StatusCode::OK {
        name_upgrade(&mut head);
        location::warn_of_https_loop(
            &head,
            &origin.settings.url,
            request.head.headers.get(header::HOST).filter(|_| proxy.preserve_host),
            &table.spec(forward.route).name,
        );
    }
    if proxy.rewrite_location || forward.extras.is_some() {
        location::rewrite_redirects(&mut head, forward, &origin.settings.url, &origin.host);
    }
    if let Some(name) = proxy.affinity_cookie.as_ref().filter(|_| pinned != Some(&endpoint.token)) {
        pin_client(&mut head, name, &endpoint, request);
    }
    let rules = proxy.compression.as_deref().unwrap_or(&table.config.compression);
    let compressor = match body {
        ResponseBody::Whole(_) | ResponseBody::Http1(_) | ResponseBody::Local(_) => {
            compress::negotiate(rules, request.head, &mut head, body.size_hint().exact())
        }
        ResponseBody::Http2(_) | ResponseBody::Upgraded(_) => None,
    };
    let source = match compressor {
        Some(compressor) => Source::Compressed(body, compressor),
        None => Source::Upstream(body),
    };
    Ok(Response::from_parts(head, source))
}

/// `None` if the route sends the client's method, body and headers.
#[inline]
pub fn changed_head(original: &http::request::Parts, forward: &Forward<'_>) -> Option<Box<http::request::Parts>> {
    let extras = forward.extras.as_ref()?;
    let mut head = if extras.drops_body { without_body(original) } else { original.clone() };
    head.method = extras.method.unwrap_or(&original.method).clone();
    for name in &extras.dropped {
        head.headers.remove(name);
    }
    Some(head.into())
}

/// A copy of the head that announces no body.
pub fn without_body(head: &http::request::Parts) -> http::request::Parts {
    let mut head = head.clone();
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.remove(header::TRANSFER_ENCODING);
    head
}

#[inline]
pub fn additions(request: Request<'_>, transaction: &mut Transaction) -> Additions {
    Additions {
        connection: ConnectionOptions::of(&request.head.headers),
        request_id: transaction.client().worker.recorder.logs_ids().then(|| transaction.record.id().clone()),
        trace: transaction.record.trace_headers(),
    }
}

/// What can be refused before any of the body is read.
pub fn check_body(request: Request<'_>, body: &RequestBody, limit: u64) -> Result<(), Cause> {
    match body.size_hint().exact() {
        Some(length) if length > limit && !request.is_grpc() => Err(Cause::BodyTooLarge),
        Some(_) => Ok(()),
        None => outbound::check_coding(&request.head.headers),
    }
}

/// A 101 or 426 has kept its `Upgrade`, and whoever sends that must name it in `Connection`.
fn name_upgrade(head: &mut Parts) {
    if head.headers.contains_key(header::UPGRADE) {
        let _ = head.headers.try_insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    }
}

fn pin_client(head: &mut Parts, cookie_name: &str, endpoint: &Endpoint, request: Request<'_>) {
    let secure = if request.came_over_https() { "; Secure" } else { "" };
    if let Ok(cookie) = format!("{cookie_name}={}; Path=/; HttpOnly; SameSite=Lax{secure}", endpoint.token).try_into() {
        let _ = head.headers.try_append(header::SET_COOKIE, cookie);
    }
}

/// Waits if a delay is drawn, and fails if an error is.
async fn inject(fault: &Fault) -> Result<(), Box<Failed>> {
    if let Some(delay) = fault.delay.as_ref().filter(|delay| delay.share.draw()) {
        tokio::time::sleep(delay.duration.0).await;
    }
    match fault.error.as_ref().filter(|error| error.share.draw()) {
        Some(error) => Err(Failed::new(Cause::Injected).with_status(error.status.0)),
        None => Ok(()),
    }
}
