//! What the page gets to see of an exchange. Everything that leaves the store for the page passes `Secrets` here.

use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::body;
use super::curl::curl;
use super::exchange::{Exchange, Message};
use super::secrets::Secrets;
use crate::message::{Fields, Name};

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
    /// The sender's id for a webhook, and its name for the event.
    delivery: Option<String>,
    event: Option<String>,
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

pub fn summary(exchange: &Exchange) -> Summary {
    let (reply, handling) = (exchange.reply.as_ref(), &exchange.handling);
    Summary {
        id: exchange.id,
        replay_of: exchange.replay_of,
        time_ms: exchange.time_ms,
        method: exchange.method.as_str().chars().take(LISTED_TARGET).collect(),
        target: Secrets::Masked.target(&exchange.target).chars().take(LISTED_TARGET).collect(),
        route: handling.route.clone(),
        request_id: handling.request_id.clone(),
        delivery: exchange.webhook.delivery(),
        event: exchange.webhook.event(),
        status: reply.map(|reply| reply.status.as_u16()),
        wait_ms: reply.map(|reply| milliseconds(reply.wait)),
        duration_ms: handling.duration.map(milliseconds),
        failure: handling.failure.clone(),
        request_bytes: exchange.request.length,
        reply_bytes: reply.map_or(0, |reply| reply.message.length),
    }
}

pub fn detail(exchange: &Exchange, secrets: Secrets, ca_file: Option<&Path>) -> Value {
    let obstacle = exchange.obstacle();
    let curl = obstacle.is_none().then(|| curl(exchange, secrets, ca_file));
    json!({
        "summary": summary(exchange),
        "target": secrets.target(&exchange.target),
        "protocol": format!("{:?}", exchange.version),
        "tls": exchange.is_tls,
        "upstream": exchange.handling.upstream,
        "request": message(&exchange.request, secrets),
        "reply": exchange.reply.as_ref().map(|reply| message(&reply.message, secrets)),
        "reason": exchange.reply.as_ref().and_then(|reply| reply.status.canonical_reason()),
        "obstacle": obstacle,
        "revealed": secrets == Secrets::Revealed,
        "curl": curl.map(|curl| json!({"command": curl.command, "bodyMasked": curl.is_body_masked})),
    })
}

fn message(message: &Message, secrets: Secrets) -> Value {
    let [headers, trailers] = [&message.headers, &message.trailers].map(|it| fields(it, secrets));
    json!({"headers": headers, "body": body::view(message, secrets), "trailers": trailers})
}

fn fields(fields: &Fields, secrets: Secrets) -> Vec<(String, String)> {
    let show = |(name, value): (Name<'_>, &[u8])| {
        let name = name.to_lowercase();
        let value = String::from_utf8_lossy(&secrets.header(&name, value)).into();
        (name, value)
    };
    fields.iter().map(show).collect()
}
