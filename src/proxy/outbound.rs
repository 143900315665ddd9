//! The changes that a gateway makes to a request.

use std::borrow::Cow;

use http::{HeaderMap, Version};

use crate::message::{RequestId, name};
use crate::route::{Forward, Request};
use crate::telemetry::Record;
use crate::upstream::{self, Protocol};

/// What an upstream's request refers to, besides the client's request and its route.
#[derive(Default)]
pub struct Additions<'a> {
    forwarded_for: Option<Cow<'a, [u8]>>,
    request_id: Option<RequestId>,
    trace: Option<Box<HeaderMap>>,
}

impl<'a> Additions<'a> {
    /// `record` is that of a request that is really sent.
    #[inline]
    pub fn new(request: Request<'a>, forward: &Forward<'_>, record: Option<&mut Record>) -> Self {
        let forwarded_for = forward.proxy.forwarded_headers.then(|| request.forwarded_for());
        let (trace, request_id) =
            record.map_or((None, None), |record| (record.trace_headers(), record.id_for_upstream()));
        Self { forwarded_for, request_id, trace }
    }
}

/// The token of the address that the client is pinned to.
#[inline]
pub fn affinity<'a>(request: Request<'a>, forward: &Forward<'_>) -> Option<&'a str> {
    str::from_utf8(request.head.fields.cookie(forward.proxy.affinity_cookie.as_ref()?)?.trim_ascii_end()).ok()
}

/// Sets `Host` and the `X-Forwarded-*` headers, and then the route's own, which have the last word.
#[inline]
pub fn build<'a>(
    request: Request<'a>,
    has_body: bool,
    forward: &'a Forward<'_>,
    authority: &'a [u8],
    additions: &'a Additions<'_>,
) -> upstream::Request<'a> {
    let Request { head, peer } = request;
    let protocol = if request.is_grpc() {
        Protocol::Grpc
    } else if head.connection.upgrade
        && head.version == Version::HTTP_11
        && !has_body
        && head.fields.has_token(name::UPGRADE, "websocket")
    {
        Protocol::WebSocket
    } else {
        Protocol::Http1
    };
    let mut outbound = upstream::Request::new(head, forward.target(request), protocol);

    let clients_host = || head.fields.get(name::HOST);
    outbound.set(
        name::HOST,
        Some(if forward.proxy.preserve_host { clients_host().unwrap_or(authority) } else { authority }),
    );
    if let Some(chain) = &additions.forwarded_for {
        outbound.set(name::X_FORWARDED_FOR, Some(chain));
        if !head.fields.has_end_to_end(name::X_FORWARDED_PROTO) {
            outbound.set(name::X_FORWARDED_PROTO, Some(peer.scheme().as_bytes()));
        }
        if !head.fields.has_end_to_end(name::X_FORWARDED_HOST) {
            outbound.set(name::X_FORWARDED_HOST, clients_host());
        }
    }
    if let Some(id) = &additions.request_id {
        outbound.set(name::X_REQUEST_ID, Some(id.as_bytes()));
    }
    for (name, value) in additions.trace.iter().flat_map(|trace| trace.iter()) {
        outbound.set(name.into(), Some(value.as_bytes()));
    }
    for (name, value) in &forward.headers {
        // No request may go without a host.
        outbound.set(*name, value.as_deref().or((*name == name::HOST).then_some(authority)));
    }
    if head.fields.has_token(name::TE, "trailers") {
        outbound.set(name::TE, Some(b"trailers"));
    }
    outbound
}
