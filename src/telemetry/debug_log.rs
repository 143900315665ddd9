//! The lines of `--log-level debug`: one for each event of a request, under the request's id.

use std::time::Instant;

use crate::message::{Name, RequestId};

use super::escape::write_hex_escaped;
use super::redact::redact;
use super::secret::MASK;

/// Any header may hold a credential, so values are shown only for those that are known to hold none.
const HARMLESS: &[&str] = &[
    "accept",
    "accept-encoding",
    "accept-language",
    "accept-ranges",
    "allow",
    "cache-control",
    "connection",
    "content-encoding",
    "content-length",
    "content-range",
    "content-type",
    "date",
    "etag",
    "expect",
    "grpc-status",
    "grpc-timeout",
    "host",
    "if-modified-since",
    "if-none-match",
    "last-modified",
    "location",
    "origin",
    "range",
    "referer",
    "retry-after",
    "server",
    "te",
    "traceparent",
    "transfer-encoding",
    "upgrade",
    "user-agent",
    "vary",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-proto",
    "x-real-ip",
    "x-request-id",
];

/// A request has this only if it began while the level was `debug`.
pub struct DebugLog {
    pub request_id: String,
    started: Instant,
}

impl DebugLog {
    #[cold]
    pub(super) fn begin(id: &RequestId) -> Box<Self> {
        Box::new(Self { request_id: text(id.as_bytes()), started: Instant::now() })
    }

    pub fn elapsed_ms(&self) -> f64 {
        self.started.elapsed().as_micros() as f64 / 1000.0
    }

    /// Keeps the code that writes a line out of the request's own.
    #[cold]
    #[inline(never)]
    pub fn write(&self, line: impl FnOnce(&Self)) {
        line(self);
    }
}

/// Logs an event of the request that an `Attempt` belongs to. The fields are those of `tracing`, and are evaluated only if
/// the line is written. Text from a request or a reply must go through `text`, `url` or `headers`.
macro_rules! debug_line {
    ($attempt:expr, $message:literal $(, $($field:tt)+)?) => {
        if let Some(log) = &$attempt.debug_log {
            log.write(|log| {
                let (request_id, elapsed_ms) = (log.request_id.as_str(), log.elapsed_ms());
                tracing::debug!(message = $message, request_id, elapsed_ms $(, $($field)+)?);
            });
        }
    };
}
pub(crate) use debug_line;

pub fn text(bytes: impl AsRef<[u8]>) -> String {
    let mut escaped = Vec::new();
    write_hex_escaped(&mut escaped, bytes.as_ref());
    String::from_utf8_lossy(&escaped).into_owned()
}

pub fn url(target: impl AsRef<[u8]>) -> String {
    text(redact(target.as_ref()))
}

pub fn headers<'a>(fields: impl IntoIterator<Item = (Name<'a>, &'a [u8])>) -> String {
    let show = |(name, value): (Name<'_>, &[u8])| {
        let name = name.to_lowercase();
        let is_harmless = HARMLESS.contains(&name.as_str()) || name.as_str().starts_with("access-control-");
        format!("{name}: {}", if is_harmless { url(value) } else { text(MASK) })
    };
    fields.into_iter().map(show).collect::<Vec<_>>().join(" | ")
}
