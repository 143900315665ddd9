//! The access line that `log.line` describes.

use std::time::{Duration, Instant};

use super::calendar::{Calendar, write_thousandths};
use super::escape::{write_hex_escaped, write_json};
use super::line::write_number;
use super::record::{Field, Record};
use super::redact::redact;
use crate::config::{Log, LogEscape, LogField, LogPiece};

pub struct CustomLine {
    pieces: Vec<LogPiece>,
    escape: LogEscape,
    pub has_id: bool,
}

impl CustomLine {
    pub fn new(log: &Log) -> Option<Self> {
        let pieces = log.line.as_ref()?.pieces.clone();
        let has_id = pieces.contains(&LogPiece::Field(LogField::RequestId));
        Some(Self { pieces, escape: log.escape.unwrap_or(LogEscape::Hex), has_id })
    }

    pub fn write(&self, out: &mut Vec<u8>, record: &Record, calendar: &mut Calendar, now: Instant) {
        for piece in &self.pieces {
            match piece {
                LogPiece::Text(text) => out.extend_from_slice(text.as_bytes()),
                LogPiece::Field(field) => self.write_field(out, *field, record, calendar, now),
            }
        }
        out.push(b'\n');
    }

    fn write_field(&self, out: &mut Vec<u8>, field: LogField, record: &Record, calendar: &mut Calendar, now: Instant) {
        let mut text = |text: &[u8]| self.write_text(out, text);
        match field {
            LogField::Time => text(calendar.nginx.as_bytes()),
            LogField::Timestamp => calendar.write_iso(out, now),
            LogField::RequestId => text(record.id.as_ref().map_or(&[], |id| id.as_bytes())),
            LogField::Client => text(record.text(Field::Client)),
            LogField::Method => text(record.method.as_str().as_bytes()),
            LogField::Host => text(record.text(Field::Host)),
            LogField::Path => text(&redact(record.text(Field::Target))),
            LogField::Protocol => text(record.protocol().as_bytes()),
            LogField::Status => write_number(out, record.status.into()),
            LogField::Route => text(record.route_name().as_bytes()),
            LogField::Upstream => text(record.upstream_name().unwrap_or_default().as_bytes()),
            LogField::UpstreamAddress => text(record.upstream_address().unwrap_or_default().as_bytes()),
            LogField::BytesIn => write_number(out, record.bytes_in()),
            LogField::BytesOut => write_number(out, record.bytes_out),
            LogField::ResponseSeconds => write_seconds(out, record.response_time),
            LogField::DurationSeconds => write_seconds(out, record.started.map(|started| now - started)),
            LogField::Cause => text(record.failure.as_ref().map_or("", |failure| failure.cause.code()).as_bytes()),
            LogField::Referer => text(&redact(record.text(Field::Referer))),
            LogField::UserAgent => text(record.text(Field::UserAgent)),
            LogField::ForwardedFor => text(record.text(Field::ForwardedFor)),
        }
    }

    fn write_text(&self, out: &mut Vec<u8>, text: &[u8]) {
        match self.escape {
            LogEscape::Hex => write_hex_escaped(out, if text.is_empty() { b"-" } else { text }),
            LogEscape::Json => {
                // The line has quotes of its own.
                let start = out.len();
                write_json(out, text);
                out.pop();
                out.remove(start);
            }
        }
    }
}

fn write_seconds(out: &mut Vec<u8>, time: Option<Duration>) {
    let time = time.unwrap_or_default();
    write_number(out, time.as_secs());
    write_thousandths(out, time.subsec_millis());
}
