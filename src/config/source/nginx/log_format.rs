//! `log_format`, which becomes the access line if the router has all of its variables.

use super::syntax::Directive;
use super::variables::replace_references;
use crate::config::error::ConfigError;
use crate::config::model::{LogEscape, LogLine, Piece, Template};

const MAIN: &str = concat!(
    r#"$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "#,
    r#""$http_referer" "$http_user_agent" "$http_x_forwarded_for""#
);

const FIELDS: [(&str, &str); 18] = [
    ("body_bytes_sent", "{bytes_out}"),
    ("host", "{host}"),
    ("http_referer", "{referer}"),
    ("http_user_agent", "{user_agent}"),
    ("http_x_forwarded_for", "{forwarded_for}"),
    ("remote_addr", "{client}"),
    ("request", "{method} {path} {protocol}"),
    ("request_id", "{request_id}"),
    ("request_method", "{method}"),
    ("request_time", "{duration_seconds}"),
    ("request_uri", "{path}"),
    ("server_protocol", "{protocol}"),
    ("status", "{status}"),
    ("time_iso8601", "{timestamp}"),
    ("time_local", "{time}"),
    ("upstream_addr", "{upstream_addr}"),
    ("upstream_header_time", "{response_seconds}"),
    ("upstream_response_time", "{response_seconds}"),
];

/// What stands for a variable in `log.line`.
pub fn log_field(variable: &str) -> Option<&'static str> {
    FIELDS.into_iter().find_map(|(known, fields)| (known == variable).then_some(fields))
}

/// `None` for the nginx image's `main`, which the router writes by faster code. An error says why it cannot be written.
pub fn read(format: &Directive) -> Result<Option<(LogLine, Option<LogEscape>)>, ConfigError> {
    let words = format.words();
    let (escape, parts) = match words.get(1..).unwrap_or_default() {
        ["escape=json", parts @ ..] => (Some(LogEscape::Json), parts),
        // Without escapes, a client could forge lines.
        ["escape=default" | "escape=none", parts @ ..] | parts => (None, parts),
    };
    let text = parts.concat();
    if text == MAIN && escape.is_none() {
        return Ok(None);
    }
    let instead = "so it writes the nginx image's `main` instead";
    let line = replace_references(&text, |name| match log_field(name) {
        Some(fields) => Ok(format.parse::<Template>(fields)?.pieces().to_vec()),
        // It would come from `Authorization`, which is never logged.
        None if name == "remote_user" => Ok(vec![Piece::Text(if escape.is_none() { "-" } else { "" }.into())]),
        None => Err(format.error(format!("the router cannot log ${name}, {instead}"))),
    })?;
    let line = line.to_string().parse().map_err(|cause| format.error(format!("the router {cause}, {instead}")))?;
    Ok(Some((line, escape)))
}
