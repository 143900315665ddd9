//! Sending a request to its route's upstream, and adapting the reply.

use http::{Method, StatusCode};

use super::failed::Failed;
use super::outbound::{self, Additions};
use super::routes::Routes;
use super::transaction::Transaction;
use super::{compress, location, mount};
use crate::config::Fault;
use crate::failure::Cause;
use crate::message::{Reply, RequestHead, name};
use crate::route::{Forward, Request};
use crate::upstream::{Failover, ReplyBody, RequestBody, Sender, is_repeatable};

/// Forwards with the method, headers and body that the route asks for.
#[inline]
pub async fn forward(
    routes: &Routes,
    forward: &Forward<'_>,
    original: Request<'_>,
    body: &mut Option<RequestBody>,
    transaction: &mut Transaction,
) -> Result<Reply<ReplyBody>, Box<Failed>> {
    transaction.record.attempt.begin_route();
    let (changed, asked_for_head) = (changed_head(original.head, forward), original.head.method == Method::HEAD);
    let request = Request { head: changed.as_deref().unwrap_or(original.head), ..original };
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
        check_body(forward, request, body, origin.settings.body_size).map_err(Failed::new)?;
    }
    let additions = Additions::new(request, forward, Some(&mut transaction.record));
    let mut failover: Option<Box<Failover>> = None;
    let (mut reply, endpoint) = loop {
        let mut outbound = outbound::build(request, body.is_some(), forward, origin.authority.as_bytes(), &additions);
        (outbound.pinned, outbound.connect_deadline) = (pinned, transaction.connect_deadline.as_deref());
        let may_repeat = is_repeatable(&request.head.method, body);
        let attempt = &mut transaction.record.attempt;
        let error = match (Sender { upstream, origin: &origin, request: &outbound, attempt }).send(body).await {
            Ok(reply) => break reply,
            Err(error) if upstream.has_members() && error.allows_another(may_repeat) => error,
            Err(error) => return Err(error.into()),
        };
        drop(outbound);
        let failover = failover.get_or_insert_default();
        origin = Box::pin(failover.next(upstream, origin, &error.failure)).await.ok_or(error)?;
        transaction.record.attempt.met_outage |= failover.failed_rounds > 0;
    };

    // The reply to a HEAD announces a body that a client who sent something else would wait for.
    if request.head.method == Method::HEAD && !asked_for_head {
        reply.fields.remove(name::CONTENT_LENGTH);
    }
    let (proxy, table) = (forward.proxy, &routes.compiled.table);
    if reply.status == StatusCode::TEMPORARY_REDIRECT {
        let sent_host = request.head.fields.get(name::HOST).filter(|_| proxy.preserve_host);
        location::warn_of_https_loop(&reply.fields, &origin.settings.url, sent_host, &table.spec(forward.route).name);
    }
    location::rewrite_redirects(&mut reply.fields, forward, &origin.settings.url, &origin.host);
    if proxy.is_mounted {
        mount::rewrite_reply(&mut reply.fields, request, forward);
    }
    if let Some(cookie) = proxy.affinity_cookie.as_ref().filter(|_| pinned != Some(&endpoint.token)) {
        let secure = if request.came_over_https() { "; Secure" } else { "" };
        reply
            .fields
            .append(name::SET_COOKIE, format!("{cookie}={}; Path=/; HttpOnly; SameSite=Lax{secure}", endpoint.token));
    }
    compress::negotiate(proxy.compression.as_deref().unwrap_or(&table.config.compression), original, &mut reply);
    Ok(reply)
}

/// `None` if the route sends the client's method, body and headers.
#[inline]
pub fn changed_head(original: &RequestHead, forward: &Forward<'_>) -> Option<Box<RequestHead>> {
    let extras = forward.extras.as_ref()?;
    let mut head = if extras.drops_body { original.without_body() } else { original.clone() };
    head.method = extras.method.unwrap_or(&original.method).clone();
    head.fields.retain(|name| !extras.drops_headers || name == name::HOST);
    Some(head.into())
}

/// What can be refused before any of the body is read.
pub fn check_body(forward: &Forward<'_>, request: Request<'_>, body: &RequestBody, limit: u64) -> Result<(), Cause> {
    let is_too_large = body.remaining().is_some_and(|length| length > limit) && !request.is_grpc();
    if is_too_large && !forward.is_length_accepted { Err(Cause::BodyTooLarge) } else { Ok(()) }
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
