//! The replies in which the router reports an error of its own.

use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;

use crate::failure::{Cause, Side};
use crate::message::{Fields, Name, Reply, name};
use crate::telemetry::Record;
use crate::webhook::accounting;

/// One line of cause and the request's id, which finds the rest in the log. It never names an address.
pub fn explain(status: StatusCode, cause: Cause, retry_after: Option<Duration>, record: &mut Record) -> Reply<Bytes> {
    let id = record.id().clone();
    let (code, reason) = (status.as_u16(), status.canonical_reason().unwrap_or("Error"));
    let text = format!("{code} {reason}: {}\nrequest id: {id}\n", cause.summary());
    let mut reply = Reply::new(status, text.into())
        .with(name::CONTENT_TYPE, "text/plain; charset=utf-8")
        .with(Name::new("X-Content-Type-Options"), "nosniff")
        .with(name::X_REQUEST_ID, id.as_bytes());
    accounting::inform_router_in_front(record, cause, &mut reply.fields);
    if let Some(wait) = retry_after {
        reply.fields.append(name::RETRY_AFTER, wait.as_millis().div_ceil(1000).max(1).to_string());
    }
    reply
}

/// The same for a gRPC client, which takes its status from a head without a body.
pub fn explain_to_grpc(cause: Cause, record: &mut Record) -> Reply<Bytes> {
    Reply { fields: grpc_status(cause, record), ..Reply::default() }.with(name::CONTENT_TYPE, "application/grpc")
}

pub fn grpc_status(cause: Cause, record: &mut Record) -> Fields {
    const PERMISSION_DENIED: u16 = 7;
    const RESOURCE_EXHAUSTED: u16 = 8;
    const UNIMPLEMENTED: u16 = 12;
    const INTERNAL: u16 = 13;
    const UNAVAILABLE: u16 = 14;
    const UNAUTHENTICATED: u16 = 16;
    let code = match cause.status().as_u16() {
        _ if cause.side() != Side::Client => UNAVAILABLE,
        401 => UNAUTHENTICATED,
        403 => PERMISSION_DENIED,
        404 => UNIMPLEMENTED,
        413 | 414 | 429 | 431 => RESOURCE_EXHAUSTED,
        _ => INTERNAL,
    };
    let mut status = Fields::default();
    status.append(Name::new("grpc-status"), code.to_string());
    status.append(Name::new("grpc-message"), cause.summary());
    status.append(name::X_REQUEST_ID, record.id().as_bytes());
    status
}
