//! The formats of the access log. Each appends to the worker's buffer, in place.

use std::io::Write;
use std::time::{Duration, Instant};

use super::calendar::{Calendar, write_thousandths};
use super::escape::{write_hex_escaped, write_json};
use super::record::{Fallback, Field, Record};
use super::redact::redact;
use super::webhook_note::{Fate, Stage, WebhookNote};

#[inline]
pub(super) fn write_number(out: &mut Vec<u8>, number: u64) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// The nginx image's `main`. The user is always `-`, since it would come from `Authorization`.
pub fn write_main(out: &mut Vec<u8>, record: &Record, calendar: &Calendar) {
    out.extend_from_slice(record.text(Field::Client));
    out.extend_from_slice(b" - - [");
    out.extend_from_slice(calendar.nginx.as_bytes());
    out.extend_from_slice(b"] \"");
    out.extend_from_slice(record.method.as_str().as_bytes());
    out.push(b' ');
    write_hex_escaped(out, &redact(record.text(Field::Target)));
    out.push(b' ');
    out.extend_from_slice(record.protocol().as_bytes());
    out.extend_from_slice(b"\" ");
    write_number(out, record.status.into());
    out.push(b' ');
    write_number(out, record.bytes_out);
    for text in [&*redact(record.text(Field::Referer)), record.text(Field::UserAgent), record.text(Field::ForwardedFor)]
    {
        out.extend_from_slice(b" \"");
        write_hex_escaped(out, if text.is_empty() { b"-" } else { text });
        out.push(b'"');
    }
    out.push(b'\n');
}

const LONGEST_KEY: usize = 28;

/// Appends `,"key":value`, and leaves out what is empty.
struct Fields<'a>(&'a mut Vec<u8>);

impl Fields<'_> {
    #[inline(always)]
    fn key(&mut self, key: &'static str) -> &mut Vec<u8> {
        // With the key known at compile time, this becomes one check for room and a few stores.
        let (mut text, end) = ([b'"'; LONGEST_KEY + 4], key.len() + 4);
        text[2..end - 2].copy_from_slice(key.as_bytes());
        (text[0], text[end - 1]) = (b',', b':');
        self.0.extend_from_slice(&text[..end]);
        self.0
    }

    #[inline(always)]
    fn text(&mut self, key: &'static str, value: impl AsRef<[u8]>) {
        if !value.as_ref().is_empty() {
            write_json(self.key(key), value.as_ref());
        }
    }

    /// For text that cannot hold anything to escape.
    #[inline(always)]
    fn plain(&mut self, key: &'static str, value: impl AsRef<[u8]>) {
        let out = self.key(key);
        out.push(b'"');
        out.extend_from_slice(value.as_ref());
        out.push(b'"');
    }

    #[inline(always)]
    fn millis(&mut self, key: &'static str, time: Option<Duration>) {
        if let Some(time) = time {
            write_number(self.key(key), time.as_secs() * 1000 + u64::from(time.subsec_millis()));
            write_thousandths(self.0, time.subsec_micros());
        }
    }
}

pub fn write_json_line(out: &mut Vec<u8>, record: &Record, calendar: &mut Calendar, now: Instant) {
    out.extend_from_slice(b"{\"timestamp\":\"");
    calendar.write_iso(out, now);
    out.extend_from_slice(if record.needs_attention() { b"\",\"level\":\"WARN\"" } else { b"\",\"level\":\"INFO\"" });
    let mut fields = Fields(out);
    fields.text("request_id", record.id.as_ref().map_or(&[][..], |id| id.as_bytes()));
    fields.plain("client", record.text(Field::Client));
    fields.plain("method", record.method.as_str());
    fields.text("host", record.text(Field::Host));
    fields.text("path", redact(record.text(Field::Target)));
    fields.plain("protocol", record.protocol());
    write_number(fields.key("status"), record.status.into());
    fields.text("route", record.route_name());
    fields.text("upstream", record.upstream_name().unwrap_or_default());
    fields.text("upstream_addr", record.upstream_address().unwrap_or_default().as_bytes());
    write_number(fields.key("bytes_in"), record.bytes_in());
    write_number(fields.key("bytes_out"), record.bytes_out);
    fields.millis("connect_ms", record.attempt.connect_time());
    fields.millis("response_ms", record.response_time);
    fields.millis("duration_ms", record.started.map(|started| now.saturating_duration_since(started)));
    for (key, _, time) in waits(record) {
        fields.millis(key, Some(time));
    }
    if record.attempt.retried {
        fields.key("retried").extend_from_slice(b"true");
    }
    if let Some(failure) = &record.failure {
        fields.text("failed", failure.cause.side().name());
        fields.text("phase", failure.cause.phase());
        fields.text("cause", failure.cause.code());
        fields.text("error", failure.to_string());
    }
    if let Some(fallback) = &record.fallback {
        write_fallback(&mut fields, record, fallback);
    }
    if let Some(note) = &record.webhook {
        write_webhook(&mut fields, note);
    }
    fields.text("upstream_request_id", record.upstreams_id.as_deref().unwrap_or_default());
    if let Some(span) = &record.span {
        fields.text("trace_id", span.trace_id());
    }
    fields.text("referer", redact(record.text(Field::Referer)));
    fields.text("user_agent", record.text(Field::UserAgent));
    fields.text("forwarded_for", record.text(Field::ForwardedFor));
    out.extend_from_slice(b"}\n");
}

/// What `main` has no room for, of a webhook that needs no whole JSON line.
pub fn write_webhook_line(
    out: &mut Vec<u8>,
    record: &Record,
    note: &WebhookNote,
    calendar: &mut Calendar,
    now: Instant,
) {
    out.extend_from_slice(b"{\"timestamp\":\"");
    calendar.write_iso(out, now);
    out.extend_from_slice(b"\",\"level\":\"INFO\",\"message\":\"webhook\"");
    let mut fields = Fields(out);
    write_number(fields.key("status"), record.status.into());
    write_webhook(&mut fields, note);
    out.extend_from_slice(b"}\n");
}

fn write_webhook(fields: &mut Fields<'_>, note: &WebhookNote) {
    fields.text("source", &note.source);
    for (key, value) in note.identity.log_fields() {
        fields.text(key, value);
    }
    let Some(fate) = note.fate() else { return };
    fields.plain("fate", fate.name());
    if let Stage::Stored(id) = note.stage {
        write_number(fields.key("spool_id"), id.cast_unsigned());
    }
    if fate.needs_resending() {
        fields.key("lost").extend_from_slice(b"true");
    }
}

#[cold]
fn write_fallback(fields: &mut Fields<'_>, record: &Record, fallback: &Fallback) {
    fields.text("fallback", &fallback.route);
    if let Some((name, address)) = record.failed_upstream().filter(|_| record.attempt.upstream.is_some()) {
        fields.text("failed_upstream", name);
        fields.text("failed_upstream_addr", address.unwrap_or_default().as_bytes());
    }
    if let Some(failure) = &fallback.failure {
        fields.text("fallback_cause", failure.cause.code());
        fields.text("fallback_error", failure.to_string());
    }
}

/// The waits that were not for the upstream, each with its key and what it was for. One under a millisecond is noise.
#[inline]
fn waits(record: &Record) -> impl Iterator<Item = (&'static str, &'static str, Duration)> {
    let all = [
        ("queue_wait_ms", "a turn", record.queue_wait.total()),
        ("upload_wait_ms", "the client to send", record.upload_wait()),
        ("download_wait_ms", "the client to read", record.download_wait.total()),
    ];
    all.into_iter().filter(|(.., time)| *time >= Duration::from_millis(1))
}

/// For a developer's terminal.
pub fn write_pretty(out: &mut Vec<u8>, record: &Record, calendar: &Calendar, now: Instant) -> std::io::Result<()> {
    let millis = record.started.map_or(0.0, |started| now.saturating_duration_since(started).as_secs_f64() * 1000.0);
    write!(out, "{} {} {millis:>7.1} ms  {:<6} ", calendar.time_of_day(), record.status, record.method.as_str())?;
    write_hex_escaped(out, &redact(record.text(Field::Target)));
    write!(out, "  -> {}", record.route_name())?;
    if let Some(address) = record.upstream_address() {
        write!(out, " at {address}")?;
    }
    if let Some(fallback) = &record.fallback {
        write!(out, " (fallback {})", fallback.route)?;
    }
    match &record.failure {
        Some(failure) => {
            out.extend_from_slice(b": ");
            write_hex_escaped(out, failure.to_string().replace('"', "'").as_bytes());
        }
        None => write!(out, ", {}", bytesize::ByteSize(record.bytes_out))?,
    }
    if let Some(note) = &record.webhook {
        for name in [note.identity.event(), note.identity.delivery()].into_iter().flatten() {
            out.extend_from_slice(b", ");
            write_hex_escaped(out, name.as_bytes());
        }
        match note.stage {
            Stage::Stored(id) => write!(out, ", stored as {id}")?,
            Stage::Ended(fate) if fate != Fate::Delivered => write!(out, ", {}", fate.name())?,
            _ => {}
        }
    }
    for (_, reason, time) in waits(record).filter(|(.., time)| *time >= Duration::from_millis(100)) {
        write!(out, ", waited {} ms for {reason}", time.as_millis())?;
    }
    if let Some(id) = record.id.as_ref().filter(|_| record.failure.is_some() || record.is_notable()) {
        write!(out, " [{id}]")?;
    }
    writeln!(out)
}
