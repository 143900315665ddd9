//! The replies in which the router reports an error of its own.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header};

use super::webhook::NO_SUCH_SOURCE;
use crate::failure::{Cause, Side};
use crate::telemetry::{Record, X_REQUEST_ID};

const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
const GRPC_MESSAGE: HeaderName = HeaderName::from_static("grpc-message");

/// One line of cause and the request's id, which finds the rest in the log. It never names an address.
pub fn explain(
    status: StatusCode,
    cause: Cause,
    retry_after: Option<Duration>,
    record: &mut Record,
) -> Response<Bytes> {
    let id = record.id().clone();
    let (code, reason) = (status.as_u16(), status.canonical_reason().unwrap_or("Error"));
    let text = format!("{code} {reason}: {}\nrequest id: {}\n", cause.summary(), id.to_str().unwrap_or_default());
    let mut response = Response::new(text.into());
    *response.status_mut() = status;
    response.headers_mut().extend([
        (header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8")),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        (X_REQUEST_ID.clone(), id),
    ]);
    if cause == Cause::NameNotFound && record.webhook.is_some() {
        response.headers_mut().extend([NO_SUCH_SOURCE.clone()]);
    }
    if let Some(wait) = retry_after {
        response.headers_mut().insert(header::RETRY_AFTER, (wait.as_millis().div_ceil(1000).max(1) as u64).into());
    }
    response
}

/// The same for a gRPC client, which takes its status from a head without a body.
pub fn explain_to_grpc(cause: Cause, record: &mut Record) -> Response<Bytes> {
    let mut response = Response::new(Bytes::new());
    *response.headers_mut() = grpc_status(cause, record);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}

pub fn grpc_status(cause: Cause, record: &mut Record) -> HeaderMap {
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
    let message = HeaderValue::from_static(cause.summary());
    [(GRPC_STATUS, code.into()), (GRPC_MESSAGE, message), (X_REQUEST_ID.clone(), record.id().clone())]
        .into_iter()
        .collect()
}
