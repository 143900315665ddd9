//! Following a webhook from its arrival to its fate.

use http::Method;

use super::answer::{ANSWERED, Answer, NO_SUCH_SOURCE, PROXY_STATUS, UNANSWERED};
use super::record::WebhookRecord;
use super::services::WebhookServices;
use super::unverified::SourceStatus;
use crate::config::UpstreamUrl;
use crate::failure::Cause;
use crate::message::{Fields, Identity, Reply, is_retried_by_sender};
use crate::route::{Forward, Request};
use crate::telemetry::{Custody, Fate, Record, Stage, WebhookNote};
use crate::upstream::{Delivery, ReplyBody, is_read_only};

/// A browser that opens the URL, or `onError` fetching an error page, sends no webhook.
fn is_webhook(method: &Method) -> bool {
    !is_read_only(method)
}

/// Starts to follow a request that has come to a route that takes webhooks. If a fallback gets the same webhook, it still
/// belongs to its first source.
pub fn note_arrival(record: &mut Record, url: &UpstreamUrl, named_host: Option<&str>, request: Request<'_>) {
    if record.webhook.is_some() || !is_webhook(&request.head.method) {
        return;
    }
    let fields = &request.head.fields;
    let (source, identity) = (source_name(url, named_host), Identity::of(fields));
    record.webhook = Some(Box::new(WebhookNote { source, identity, stage: Stage::Unsent, sends_body: true }));
    if let Some(upload) = record.upload.as_ref().filter(|_| !is_retried_by_sender(fields)) {
        upload.custody.set(Custody::Router);
    }
}

/// Notes that the request is about to be forwarded, by its own route or by a fallback, and whether its body goes with it.
#[inline]
pub fn note_forwarding(record: &mut Record, plan: &Forward<'_>, request: Request<'_>) {
    if let Some(note) = &mut record.webhook
        && note.stage == Stage::Unsent
        && is_webhook(&request.head.method)
    {
        note.stage = Stage::Forwarding;
        note.sends_body = plan.extras.as_ref().is_none_or(|extras| !extras.drops_body);
    }
}

/// Undoes `note_arrival` when a step sends the request to another route, which decides anew whether it is a webhook.
pub fn forget_arrival(record: &mut Record) {
    if let Some(upload) = record.webhook.take().and(record.upload.as_ref()) {
        upload.custody.set(Custody::Client);
    }
}

/// Notes what has come of forwarding the request.
#[inline]
pub fn note_outcome(record: &mut Record, outcome: Result<&Reply<ReplyBody>, Delivery>) {
    if record.webhook.as_ref().is_some_and(|note| note.stage == Stage::Forwarding) {
        set_stage(record, stage_after(record, outcome));
    }
}

pub fn stage_after(record: &Record, outcome: Result<&Reply<ReplyBody>, Delivery>) -> Stage {
    match outcome.map(Answer::of_head) {
        Ok(Answer::Taken) => Stage::Ended(Fate::Delivered),
        Ok(Answer::Inactive | Answer::NotTaken(_)) => Stage::Ended(Fate::Refused),
        Ok(Answer::Unanswered) => Stage::Ended(Fate::Uncertain),
        Ok(Answer::NoSuchSource) => Stage::Disregarded,
        Err(delivery) if delivery == Delivery::NotSent || !is_fully_read(record) => Stage::Unsent,
        Err(_) => Stage::Ended(Fate::Uncertain),
    }
}

pub fn set_stage(record: &mut Record, stage: Stage) {
    if let Some(note) = &mut record.webhook {
        note.stage = stage;
    }
}

/// No source can have acted on a webhook whose end the router itself has not read.
fn is_fully_read(record: &Record) -> bool {
    record.webhook.as_ref().is_some_and(|note| !note.sends_body)
        || record.upload.as_ref().is_none_or(|upload| upload.is_complete.get())
}

/// Adds `Proxy-Status` to the reply to a failed webhook, so that a router in front of this one gives it the right fate.
pub fn inform_router_in_front(record: &Record, cause: Cause, fields: &mut Fields) {
    match &record.webhook {
        Some(note) if cause == Cause::NameNotFound && note.stage == Stage::Unsent => {
            fields.append(PROXY_STATUS, NO_SUCH_SOURCE)
        }
        Some(note) if note.fate() == Some(Fate::Uncertain) => fields.append(PROXY_STATUS, UNANSWERED),
        _ => {}
    }
}

/// Fixes the webhook's fate when its request has ended, before the log line is written.
#[inline]
pub fn settle(webhooks: &WebhookServices, record: &mut Record) {
    let Some(note) = &record.webhook else { return };
    if note.stage != Stage::Ended(Fate::Delivered) || webhooks.records_deliveries {
        enter_in_ledger(webhooks, record);
    }
}

fn enter_in_ledger(webhooks: &WebhookServices, record: &mut Record) {
    let Some(mut note) = record.webhook.take() else { return };
    if let Some(fate) = final_fate(record, note.stage) {
        note.stage = Stage::Ended(fate);
        let entry = describe(record, &note, fate);
        // The spool remembers the names that resolved for earlier routers.
        let is_remembered = || webhooks.spool.as_ref().is_some_and(|spool| spool.source(&note.source).is_some());
        let is_real = fate == Fate::Delivered || is_remembered();
        let status = if is_real { SourceStatus::Real } else { webhooks.unverified.status_of(&note.source) };
        match status {
            SourceStatus::Real => webhooks.ledger.add(entry),
            SourceStatus::Unverified(name) => {
                note.stage = Stage::Disregarded;
                webhooks.unverified.hold(entry, name);
            }
            SourceStatus::Unknown => note.stage = Stage::Disregarded,
        }
    }
    record.webhook = Some(note);
}

/// `None` if the webhook counts for nothing, or the spool accounts for it.
fn final_fate(record: &Record, stage: Stage) -> Option<Fate> {
    let cause = record.failure.as_ref().map(|failure| failure.cause);
    match stage {
        Stage::Stored(_) | Stage::Disregarded => None,
        Stage::Ended(fate) => Some(fate),
        _ if matches!(cause, Some(Cause::AuthRequired | Cause::AuthDenied | Cause::AddressDenied | Cause::BadPath)) => {
            None
        }
        // The request was cut off, by a stop for example, while a write to the disk or the source may have gone
        // through.
        Stage::Committing => Some(Fate::Uncertain),
        Stage::Forwarding if record.attempt.may_have_run && is_fully_read(record) => Some(Fate::Uncertain),
        Stage::Forwarding | Stage::Unsent => Some(Fate::Lost),
    }
}

fn describe(record: &mut Record, note: &WebhookNote, fate: Fate) -> WebhookRecord {
    let status = record.final_status();
    // Only a webhook that has an id in the log gets one here.
    let request_id = if fate == Fate::Delivered { record.known_id_text() } else { record.id_text() };
    WebhookRecord {
        fate,
        time_ms: jiff::Timestamp::now().as_millisecond(),
        request_id,
        route: record.route_name().into(),
        source: note.source.clone(),
        identity: note.identity.clone(),
        spool_id: None,
        status,
        cause: record.failure.as_ref().map(|failure| failure.cause.code()),
        message: record.failure.as_ref().map_or_else(|| format!("{ANSWERED} {status}"), ToString::to_string),
    }
}

/// The upstream's host and port. `named_host` counts only if the route takes the host from the path.
pub fn source_name(url: &UpstreamUrl, named_host: Option<&str>) -> String {
    let host = url.host.as_literal().or(named_host).unwrap_or_default();
    String::with_capacity(host.len() + ":65535".len()) + host + ":" + itoa::Buffer::new().format(url.port)
}
