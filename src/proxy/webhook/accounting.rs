//! Following a webhook from its arrival to its end, to tell whether it was lost.

use http::{HeaderName, HeaderValue, Method, StatusCode, response};

use super::Webhooks;
use crate::failure::Cause;
use crate::route::{Forward, Request};
use crate::telemetry::{Fate, Record, WebhookNote};
use crate::webhook::{Loss, Standing, identify};

/// The router says this, in the words of RFC 9209, of a webhook whose source is not in DNS. To a router in front of it,
/// this one is a real source, and it would otherwise count every made-up name as a loss.
pub static NO_SUCH_SOURCE: (HeaderName, HeaderValue) =
    (HeaderName::from_static("proxy-status"), HeaderValue::from_static("internal-router; error=dns_error"));

/// Someone who only looks at the URL has sent no webhook.
fn is_webhook(method: &Method) -> bool {
    !matches!(*method, Method::GET | Method::HEAD | Method::OPTIONS)
}

/// For a request on a route that takes webhooks.
pub fn note_arrival(record: &mut Record, plan: &Forward<'_>, request: Request<'_>) {
    // A fallback gets the same webhook, which still belongs to its first source.
    if record.webhook.is_some() || !is_webhook(&request.head.method) {
        return;
    }
    let url = &plan.proxy.url;
    let host = plan.host.as_deref().or(url.host.as_literal()).unwrap_or_default();
    let source = [host, ":", itoa::Buffer::new().format(url.port)].concat();
    let text = |bytes: &[u8]| (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes).into_owned());
    let (delivery, event) = identify(&request.head.headers);
    record.webhook =
        Some(Box::new(WebhookNote { source, delivery: text(delivery), event: text(event), fate: Fate::Open }));
}

/// An upstream has answered. It may be one that `onError` has asked for a page, and not with the webhook.
pub fn note_reply(note: &mut WebhookNote, method: &Method, reply: &response::Parts) {
    if reply.status.is_success() && is_webhook(method) {
        note.fate = Fate::Delivered;
    } else if reply.status == StatusCode::BAD_GATEWAY && reply.headers.get(&NO_SUCH_SOURCE.0) == Some(&NO_SUCH_SOURCE.1)
    {
        note.fate = Fate::Misaddressed;
    }
}

/// The request has ended, and its line is about to be written.
#[inline]
pub fn settle(webhooks: &Webhooks, record: &mut Record) {
    if record.webhook.as_ref().is_some_and(|note| note.fate == Fate::Open) {
        count_loss(webhooks, record);
    }
}

#[cold]
fn count_loss(webhooks: &Webhooks, record: &mut Record) {
    let Some(mut note) = record.webhook.take() else { return };
    let cause = record.failure.as_ref().map(|failure| failure.cause);
    let status =
        if record.status() == 0 { cause.unwrap_or(Cause::ClientGone).status().as_u16() } else { record.status() };
    let loss = Loss {
        time_ms: jiff::Timestamp::now().as_millisecond(),
        request_id: record.id_text(),
        route: record.route_name().into(),
        source: note.source.clone(),
        delivery: note.delivery.clone(),
        event: note.event.clone(),
        status,
        cause: cause.map(Cause::code),
        message: record.failure.as_ref().map_or_else(|| format!("the source answered {status}"), ToString::to_string),
    };
    note.fate = Fate::Misaddressed;
    match webhooks.standing(&note.source) {
        Standing::Real => {
            note.fate = Fate::Lost;
            webhooks.ledger.add(loss);
        }
        Standing::Unproven(name) if cause != Some(Cause::NameNotFound) => webhooks.ledger.add_if_real(loss, name),
        Standing::Unproven(_) | Standing::Unknown => {}
    }
    record.webhook = Some(note);
}

impl Webhooks {
    /// The spool remembers the names that resolved for earlier routers.
    fn standing(&self, source: &str) -> Standing {
        let is_remembered = self.spool.as_ref().is_some_and(|spool| spool.source(source).is_some());
        if is_remembered { Standing::Real } else { self.ledger.standing(source) }
    }
}
