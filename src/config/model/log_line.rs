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
text_value!(LogLine, "one line of text, with fields such as {client} and {status}", "string");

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

/// Where the JSON line has the same field, it has the same name.
const FIELDS: [(&str, LogField); 20] = [
    ("time", LogField::Time),
    ("timestamp", LogField::Timestamp),
    ("request_id", LogField::RequestId),
    ("client", LogField::Client),
    ("method", LogField::Method),
    ("host", LogField::Host),
    ("path", LogField::Path),
    ("protocol", LogField::Protocol),
    ("status", LogField::Status),
    ("route", LogField::Route),
    ("upstream", LogField::Upstream),
    ("upstream_addr", LogField::UpstreamAddress),
    ("bytes_in", LogField::BytesIn),
    ("bytes_out", LogField::BytesOut),
    ("response_seconds", LogField::ResponseSeconds),
    ("duration_seconds", LogField::DurationSeconds),
    ("cause", LogField::Cause),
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
                let field = FIELDS.into_iter().find_map(|(known, field)| (known == name).then_some(field));
                let hint = || did_you_mean(name, FIELDS.into_iter().map(|(known, _)| known));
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
