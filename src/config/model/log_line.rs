//! An access line of the user's own design.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::forms::text_value;
use super::template::{Piece, Template};
use crate::config::error::did_you_mean;

/// Text with fields. `{{` is a literal brace, and so is any brace that does not enclose a name.
#[derive(Clone, Debug, PartialEq)]
pub struct LogLine {
    written: String,
    pub pieces: Vec<LogPiece>,
}
text_value!(LogLine, "one line of text, with fields such as {remoteAddr} and {status}", "string");

#[derive(Clone, Debug, PartialEq)]
pub enum LogPiece {
    Text(String),
    Field(LogField),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogField {
    Time,
    Timestamp,
    RequestId,
    Client,
    Method,
    Host,
    Path,
    Protocol,
    Status,
    Route,
    Upstream,
    UpstreamAddress,
    BytesIn,
    BytesOut,
    ResponseSeconds,
    DurationSeconds,
    Cause,
    Referer,
    UserAgent,
    ForwardedFor,
}

/// What a line can say of the request, by the names that templates have for it.
const OF_REQUEST: [(&str, LogField); 9] = [
    ("remoteAddr", LogField::Client),
    ("method", LogField::Method),
    ("requestUri", LogField::Path),
    ("request.id", LogField::RequestId),
    ("request.protocol", LogField::Protocol),
    ("header.host", LogField::Host),
    ("header.referer", LogField::Referer),
    ("header.user-agent", LogField::UserAgent),
    ("header.x-forwarded-for", LogField::ForwardedFor),
];

/// What is known only once the request has ended, so that no other template has it.
const OF_OUTCOME: [(&str, LogField); 11] = [
    ("time", LogField::Time),
    ("timestamp", LogField::Timestamp),
    ("status", LogField::Status),
    ("route", LogField::Route),
    ("upstream", LogField::Upstream),
    ("upstream_addr", LogField::UpstreamAddress),
    ("bytes_in", LogField::BytesIn),
    ("bytes_out", LogField::BytesOut),
    ("response_seconds", LogField::ResponseSeconds),
    ("duration_seconds", LogField::DurationSeconds),
    ("cause", LogField::Cause),
];

/// The JSON line's keys for parts of the request, which a line may use as well.
const JSON_KEYS: [(&str, LogField); 8] = [
    ("client", LogField::Client),
    ("path", LogField::Path),
    ("request_id", LogField::RequestId),
    ("protocol", LogField::Protocol),
    ("host", LogField::Host),
    ("referer", LogField::Referer),
    ("user_agent", LogField::UserAgent),
    ("forwarded_for", LogField::ForwardedFor),
];

/// How the values of fields are kept from ending their quotes or their line.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogEscape {
    /// `\xNN`, and `-` for an empty value.
    Hex,
    /// As inside a JSON string.
    Json,
}

impl FromStr for LogLine {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let written = text.trim_end_matches('\n');
        if written.contains(['\n', '\r']) {
            return Err("expected one line".into());
        }
        let piece = |piece: &Piece| match piece {
            Piece::Text(text) => Ok(LogPiece::Text(text.clone())),
            Piece::Variable(variable) => {
                let braced = variable.to_string();
                let name = braced.trim_matches(['{', '}']);
                let fields = || OF_REQUEST.into_iter().chain(OF_OUTCOME).chain(JSON_KEYS);
                let field = fields().find_map(|(known, field)| (known == name).then_some(field));
                let hint = || did_you_mean(name, fields().map(|(known, _)| known));
                field.map(LogPiece::Field).ok_or_else(|| format!("a log line has no field {braced}{}", hint()))
            }
        };
        let pieces = written.parse::<Template>()?.pieces().iter().map(piece).collect::<Result<_, _>>()?;
        Ok(Self { written: written.into(), pieces })
    }
}

impl fmt::Display for LogLine {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.written)
    }
}
