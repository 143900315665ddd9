//! What a request's span says of it.

use opentelemetry::KeyValue;
use opentelemetry::trace::{Span as _, Status};

use super::record::{Field, Record};
use super::redact::redact;
use super::traces::Span;

pub fn end(Span(mut span): Span, record: &Record) {
    if !span.is_recording() {
        return;
    }
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let target = text(&redact(record.text(Field::Target)));
    let (path, query) = target.split_once('?').unwrap_or((&target, ""));
    // Clients can make methods up, and a span's name must come from a small set.
    let known =
        ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"].into_iter().find(|it| record.method == *it);
    span.update_name(format!("{} {}", known.unwrap_or("HTTP"), record.route_name()));
    let attributes = [
        ("http.request.method", known.unwrap_or("_OTHER").into()),
        ("http.route", record.route_name().into()),
        ("url.path", path.into()),
        ("url.query", query.into()),
        ("client.address", text(record.text(Field::Client))),
        ("network.protocol.version", record.protocol().trim_start_matches("HTTP/").replace("2.0", "2")),
        ("router.request_id", record.id.as_ref().map(|id| text(id.as_bytes())).unwrap_or_default()),
        ("router.upstream", record.upstream_name().unwrap_or_default().into()),
        ("router.upstream_address", record.upstream_address().unwrap_or_default().into_owned()),
        ("error.type", record.failure.as_ref().map_or("", |failure| failure.cause.code()).into()),
    ];
    span.set_attributes(
        attributes.into_iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| KeyValue::new(key, value)),
    );
    span.set_attribute(KeyValue::new("http.response.status_code", i64::from(record.status)));
    let failure = record.failure.as_ref().filter(|failure| failure.cause.side() != crate::failure::Side::Client);
    if failure.is_some() || record.status >= 500 {
        span.set_status(Status::error(failure.map(ToString::to_string).unwrap_or_default()));
    }
    span.end();
}
