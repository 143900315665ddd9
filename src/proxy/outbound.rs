//! The changes that a gateway makes to a request.

use std::borrow::Cow;

use http::{HeaderMap, HeaderValue, Version, header};

use crate::failure::Cause;
use crate::fields::{self, ConnectionOptions, has_token};
use crate::route::{Forward, Request, X_FORWARDED_FOR, X_FORWARDED_HOST, X_FORWARDED_PROTO};
use crate::telemetry::X_REQUEST_ID;
use crate::upstream::{self, Protocol};

static HTTP: HeaderValue = HeaderValue::from_static("http");
static HTTPS: HeaderValue = HeaderValue::from_static("https");
static TRAILERS: HeaderValue = HeaderValue::from_static("trailers");
static HOST: http::HeaderName = header::HOST;
static TE: http::HeaderName = header::TE;

/// What an upstream's request refers to, besides the client's request and its route.
#[derive(Default)]
pub struct Additions {
    pub connection: ConnectionOptions,
    pub request_id: Option<HeaderValue>,
    pub trace: Option<Box<HeaderMap>>,
}

/// Refuses a transfer coding besides chunked, which nobody would undo once the field is gone.
pub fn check_coding(headers: &HeaderMap) -> Result<(), Cause> {
    let mut codings = fields::all_tokens(headers, header::TRANSFER_ENCODING);
    if codings.nth(1).is_some() { Err(Cause::BadFraming) } else { Ok(()) }
}

/// The token of the address that the client is pinned to.
#[inline]
pub fn affinity<'a>(request: Request<'a>, forward: &Forward<'_>) -> Option<&'a str> {
    fields::cookie(&request.head.headers, forward.proxy.affinity_cookie.as_ref()?)
}

/// Sets `Host` and the `X-Forwarded-*` headers, and then the route's own, which have the last word.
#[inline]
pub fn build<'a>(
    request: Request<'a>,
    has_body: bool,
    forward: &'a Forward<'_>,
    authority: &'a HeaderValue,
    additions: &'a Additions,
) -> upstream::Request<'a> {
    let (Request { head, peer }, proxy) = (request, forward.proxy);
    let protocol = if request.is_grpc() {
        Protocol::Grpc
    } else if additions.connection.upgrade
        && head.version == Version::HTTP_11
        && !has_body
        && has_token(&head.headers, header::UPGRADE, "websocket")
    {
        Protocol::WebSocket
    } else {
        Protocol::Http1
    };
    let mut outbound = upstream::Request::new(head, forward.target(request), protocol);
    outbound.dropped = &additions.connection.named;

    let clients_host = || head.headers.get(header::HOST);
    let host = if proxy.preserve_host { clients_host().unwrap_or(authority) } else { authority };
    outbound.set(&HOST, Some(Cow::Borrowed(host)));
    if proxy.forwarded_headers {
        outbound.set(&X_FORWARDED_FOR, Some(request.forwarded_for()));
        if outbound.clients_field(&X_FORWARDED_PROTO).is_none() {
            outbound.set(&X_FORWARDED_PROTO, Some(Cow::Borrowed(if peer.tls { &HTTPS } else { &HTTP })));
        }
        if outbound.clients_field(&X_FORWARDED_HOST).is_none() {
            outbound.set(&X_FORWARDED_HOST, clients_host().map(Cow::Borrowed));
        }
    }
    if let Some(id) = &additions.request_id {
        outbound.set(&X_REQUEST_ID, Some(Cow::Borrowed(id)));
    }
    for (name, value) in additions.trace.iter().flat_map(|trace| trace.iter()) {
        outbound.set(name, Some(Cow::Borrowed(value)));
    }
    for (name, value) in &forward.headers {
        // No request may go without a host.
        let value = value.as_deref().or((*name == header::HOST).then_some(authority));
        outbound.set(name, value.map(Cow::Borrowed));
    }
    if has_token(&head.headers, header::TE, "trailers") {
        outbound.set(&TE, Some(Cow::Borrowed(&TRAILERS)));
    }
    outbound
}
