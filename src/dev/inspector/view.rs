//! What the page gets to see of an exchange. Everything that leaves the store for the page is masked here.

use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::body;
use super::curl::curl;
use super::exchange::{Exchange, Fields, Message};
use crate::telemetry::{mask, redact};

/// How much of a target the list holds.
const LISTED_TARGET: usize = 300;

/// A row of the list.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    id: u64,
    replay_of: Option<u64>,
    time_ms: i64,
    method: String,
    target: String,
    route: String,
    request_id: Option<String>,
    status: Option<u16>,
    wait_ms: Option<f64>,
    duration_ms: Option<f64>,
    failure: Option<String>,
    request_bytes: u64,
    reply_bytes: u64,
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

fn masked_target(exchange: &Exchange) -> String {
    String::from_utf8_lossy(&redact(exchange.target.as_bytes())).into()
}

pub fn summary(exchange: &Exchange) -> Summary {
    let (reply, outcome) = (exchange.reply.as_ref(), &exchange.outcome);
    Summary {
        id: exchange.id,
        replay_of: exchange.replay_of,
        time_ms: exchange.time_ms,
        method: exchange.method.as_str().chars().take(LISTED_TARGET).collect(),
        target: masked_target(exchange).chars().take(LISTED_TARGET).collect(),
        route: outcome.route.clone(),
        request_id: outcome.request_id.clone(),
        status: reply.map(|reply| reply.status.as_u16()),
        wait_ms: reply.map(|reply| milliseconds(reply.wait)),
        duration_ms: outcome.duration.map(milliseconds),
        failure: outcome.failure.clone(),
        request_bytes: exchange.request.length,
        reply_bytes: reply.map_or(0, |reply| reply.message.length),
    }
}

pub fn detail(exchange: &Exchange, authority: Option<&Path>) -> Value {
    let obstacle = exchange.obstacle();
    let curl = obstacle.is_none().then(|| curl(exchange, authority));
    json!({
        "summary": summary(exchange),
        "target": masked_target(exchange),
        "protocol": format!("{:?}", exchange.version),
        "tls": exchange.is_tls,
        "upstream": exchange.outcome.upstream,
        "request": message(&exchange.request),
        "reply": exchange.reply.as_ref().map(|reply| message(&reply.message)),
        "reason": exchange.reply.as_ref().and_then(|reply| reply.status.canonical_reason()),
        "obstacle": obstacle,
        "curl": curl.map(|curl| json!({"command": curl.command, "bodyMasked": curl.is_body_masked})),
    })
}

fn message(message: &Message) -> Value {
    json!({"headers": fields(&message.headers), "body": body::view(message), "trailers": fields(&message.trailers)})
}

fn fields(fields: &Fields) -> Vec<(&str, String)> {
    let masked = fields.iter().map(|(name, value)| (name.as_str(), mask::header(name.as_str(), value)));
    masked.map(|(name, value)| (name, String::from_utf8_lossy(&value).into())).collect()
}
