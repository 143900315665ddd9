//! Sending a request to its route's upstream, and adapting the reply.

use std::time::Duration;

use http::response::Parts;
use http::{HeaderValue, Response, StatusCode, Version, header};
use hyper::body::Body;

use super::admission::Refusal;
use super::outbound::{self, Additions};
use super::reply_body::Source;
use super::transaction::Transaction;
use super::worker::Routes;
use super::{compress, location};
use crate::config::Fault;
use crate::failure::{Cause, Failure};
use crate::fields::ConnectionOptions;
use crate::route::{Forward, Request};
use crate::upstream::{Delivery, Endpoint, Failover, RequestBody, ResponseBody, SendError, Sender, is_repeatable};

/// Why there is no reply from an upstream.
pub struct Failed {
    pub failure: Failure,
    pub status: StatusCode,
    pub delivery: Delivery,
    pub retry_after: Option<Duration>,
}

impl Failed {
    /// For a request that has gone nowhere.
    #[cold]
    pub fn new(failure: impl Into<Failure>) -> Box<Self> {
        let failure = failure.into();
        let (status, retry_after) = (failure.cause.status(), failure.cause.retry_after());
        Box::new(Self { status, failure, delivery: Delivery::NotSent, retry_after })
    }

    pub fn with_status(mut self: Box<Self>, status: StatusCode) -> Box<Self> {
        self.status = status;
        self
    }
}

impl From<Refusal> for Box<Failed> {
    #[cold]
    fn from(Refusal { cause, status, retry_after }: Refusal) -> Self {
        let status = status.map_or(cause.status(), |status| status.0);
        Box::new(Failed { status, retry_after: retry_after.or(cause.retry_after()), ..*Failed::new(cause) })
    }
}

impl From<Box<SendError>> for Box<Failed> {
    #[cold]
    fn from(error: Box<SendError>) -> Self {
        Box::new(Failed { delivery: error.delivery, ..*Failed::new(error.failure) })
    }
}

#[inline]
pub async fn forward(
    routes: &Routes,
    forward: &Forward<'_>,
    request: Request<'_>,
    body: &mut Option<RequestBody>,
    transaction: &mut Transaction,
) -> Result<Response<Source>, Box<Failed>> {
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
