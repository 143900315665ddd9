//! What a request's span says of it, in OpenTelemetry's conventions for an HTTP server.

use opentelemetry::KeyValue;
use opentelemetry::trace::{Span as _, Status};

use super::record::{Field, Record};
use super::redact::redact;
use super::traces::Span;
use crate::config::Route;
use crate::route::split_port;

/// Clients can make methods up, and a span's name must come from a small set.
const KNOWN_METHODS: [&str; 9] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE"];

/// The paths that a route takes, for `http.route`.
pub fn path_template(route: &Route) -> Option<String> {
    let below = route.prefix.as_ref().map(|prefix| format!("{}/*", prefix.to_string().trim_end_matches('/')));
    below
        .or_else(|| route.exact.as_ref().map(ToString::to_string))
        .or_else(|| route.raw_prefix.as_ref().map(|start| format!("{start}*")))
        .or_else(|| route.regex.as_ref().map(ToString::to_string))
}

pub fn end(Span(mut span): Span, record: &Record) {
    if !span.is_recording() {
        return;
    }
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let (target, host) = (text(&redact(record.text(Field::Target))), text(record.text(Field::Host)));
    let (path, query) = target.split_once('?').unwrap_or((&target, ""));
    // A `Host` that has been refused may hold a user and a password.
    let (host, port) = split_port(host.rsplit('@').next().unwrap_or_default());
    let method = KNOWN_METHODS.into_iter().find(|known| record.method == *known);
    let template = record.route.as_ref().and_then(|route| route.path_template.as_deref()).unwrap_or_default();
    span.update_name(format!("{} {template}", method.unwrap_or("HTTP")).trim_end().to_owned());

    // What the client has done wrong is no error of the server's.
    let failure = record.fault();
    let error_type = match failure {
        Some(failure) => failure.cause.code().into(),
        None if record.status >= 500 => record.status.to_string(),
        None => String::new(),
    };
    if !error_type.is_empty() {
        span.set_status(Status::error(failure.map(ToString::to_string).unwrap_or_default()));
    }
    let attributes = [
        ("http.request.method", method.unwrap_or("_OTHER").into()),
        ("http.request.method_original", if method.is_none() { record.method.to_string() } else { String::new() }),
        ("http.route", template.into()),
        ("url.path", path.into()),
        ("url.query", query.into()),
        ("server.address", host.trim_matches(['[', ']']).into()),
        ("client.address", text(record.text(Field::Client))),
        ("user_agent.original", text(record.text(Field::UserAgent))),
        ("network.protocol.version", record.protocol().trim_start_matches("HTTP/").replace("2.0", "2")),
        ("error.type", error_type),
        ("router.request_id", record.id.as_ref().map(|id| text(id.as_bytes())).unwrap_or_default()),
        ("router.route", record.route_name().into()),
        ("router.cause", record.failure.as_ref().map_or("", |failure| failure.cause.code()).into()),
        ("router.upstream", record.upstream_name().unwrap_or_default().into()),
        ("router.upstream_address", record.upstream_address().unwrap_or_default().into_owned()),
    ];
    span.set_attributes(
        attributes.into_iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| KeyValue::new(key, value)),
    );
    span.set_attributes(port.and_then(|port| port.parse::<i64>().ok()).map(|port| KeyValue::new("server.port", port)));
    span.set_attribute(KeyValue::new("http.response.status_code", i64::from(record.status)));
    span.end();
}
