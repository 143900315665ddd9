//! Following a webhook from its arrival to its fate.

use http::Method;

use super::answer::{ANSWERED, Answer, NO_SUCH_SOURCE, PROXY_STATUS, UNANSWERED};
use super::identity::{Identity, is_retried_by_sender, source_name};
use super::note::{Stage, WebhookNote};
use super::record::{Fate, WebhookRecord};
use super::services::WebhookServices;
use super::unproven::Standing;
use crate::config::UpstreamUrl;
use crate::failure::Cause;
use crate::message::{Fields, Reply};
use crate::proxy::failed::Failed;
use crate::route::{Forward, Request};
use crate::telemetry::{Custody, Record};
use crate::upstream::{Delivery, ReplyBody};

/// Someone who only looks at the URL has sent no webhook, and neither has `onError` when it asks for a page.
fn is_webhook(method: &Method) -> bool {
    !matches!(*method, Method::GET | Method::HEAD | Method::OPTIONS)
}

/// For a request on a route that takes webhooks.
pub fn note_arrival(record: &mut Record, url: &UpstreamUrl, named_host: Option<&str>, request: Request<'_>) {
    let fields = &request.head.fields;
    match &mut record.webhook {
        _ if !is_webhook(&request.head.method) => {}
        // A fallback gets the same webhook, which still belongs to its first source.
        Some(note) if note.stage == Stage::Unsent => note.stage = Stage::Open,
        Some(_) => {}
        None => {
            let (source, identity) = (source_name(url, named_host), Identity::of(fields));
            record.webhook = Some(Box::new(WebhookNote { source, identity, stage: Stage::Open, sends_body: true }));
            if let Some(upload) = record.upload.as_ref().filter(|_| !is_retried_by_sender(fields)) {
                upload.custody.set(Custody::Router);
            }
        }
    }
}

/// The same as it is forwarded.
pub fn note_forwarding(record: &mut Record, plan: &Forward<'_>, request: Request<'_>) {
    note_arrival(record, &plan.proxy.url, plan.host.as_deref(), request);
    if let Some(note) = &mut record.webhook {
        note.sends_body = plan.extras.as_ref().is_none_or(|extras| !extras.drops_body);
    }
}

/// A step has handed the request on, and its next route says whether it is a webhook.
pub fn forget_arrival(record: &mut Record) {
    if let Some(upload) = record.webhook.take().and(record.upload.as_ref()) {
        upload.custody.set(Custody::Client);
    }
}

/// A request was forwarded, and this has come of it.
#[inline]
pub fn note_outcome(record: &mut Record, request: Request<'_>, outcome: &Result<Reply<ReplyBody>, Box<Failed>>) {
    let is_open = record.webhook.as_ref().is_some_and(|note| matches!(note.stage, Stage::Open | Stage::Unsent));
    if is_open && is_webhook(&request.head.method) {
        set_stage(record, stage_after(record, outcome));
    }
}

pub(super) fn stage_after(record: &Record, outcome: &Result<Reply<ReplyBody>, Box<Failed>>) -> Stage {
    match outcome.as_ref().map(Answer::of_head) {
        Ok(Answer::Taken) => Stage::Ended(Fate::Delivered),
        Ok(Answer::Inactive | Answer::NotTaken(_)) => Stage::Ended(Fate::Refused),
        Ok(Answer::Unanswered) => Stage::Ended(Fate::Uncertain),
        Ok(Answer::NoSuchSource) => Stage::Disregarded,
        Err(failed) if failed.delivery == Delivery::NotSent || !has_come_whole(record) => Stage::Unsent,
        Err(_) => Stage::Ended(Fate::Uncertain),
    }
}

pub(super) fn set_stage(record: &mut Record, stage: Stage) {
    if let Some(note) = &mut record.webhook {
        note.stage = stage;
    }
}

/// No source can have acted on a webhook whose end the router itself has not read.
fn has_come_whole(record: &Record) -> bool {
    record.webhook.as_ref().is_some_and(|note| !note.sends_body)
        || record.upload.as_ref().is_none_or(|upload| upload.is_complete.get())
}

/// For the reply to a request that has failed, whether the router or a fallback has made it.
pub fn inform_router_in_front(record: &Record, cause: Cause, fields: &mut Fields) {
    match &record.webhook {
        Some(note) if cause == Cause::NameNotFound && note.stage == Stage::Unsent => {
            fields.append(PROXY_STATUS, NO_SUCH_SOURCE)
        }
        Some(note) if note.fate() == Some(Fate::Uncertain) => fields.append(PROXY_STATUS, UNANSWERED),
        _ => {}
    }
}

/// The request has ended, and its line is about to be written.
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
        match if is_real { Standing::Real } else { webhooks.unproven.standing(&note.source) } {
            Standing::Real => webhooks.ledger.add(entry),
            Standing::Unproven(name) => {
                note.stage = Stage::Disregarded;
                webhooks.unproven.hold(entry, name);
            }
            Standing::Unknown => note.stage = Stage::Disregarded,
        }
    }
    record.webhook = Some(note);
}

/// `None` if the webhook counts for nothing, or the spool accounts for it.
fn final_fate(record: &Record, stage: Stage) -> Option<Fate> {
    let cause = record.failure.as_ref().map(|failure| failure.cause);
    // A connection may also have been the one to the auth service.
    let has_left = || {
        record.attempt.connection.is_some()
            && has_come_whole(record)
            && !matches!(cause, Some(Cause::AuthUnavailable | Cause::AuthFailed))
    };
    match stage {
        Stage::Stored(_) | Stage::Disregarded => None,
        Stage::Ended(fate) => Some(fate),
        _ if matches!(cause, Some(Cause::AuthRequired | Cause::AuthDenied | Cause::AddressDenied | Cause::BadPath)) => {
            None
        }
        // These two were cut off, by a stop for example. A write that has begun cannot be taken back.
        Stage::Committing => Some(Fate::Uncertain),
        Stage::Open if has_left() => Some(Fate::Uncertain),
        Stage::Open | Stage::Unsent => Some(Fate::Lost),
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
