//! Following a webhook from its arrival to its end, to tell whether it was lost.

use http::{Method, StatusCode};

use super::WebhookServices;
use crate::config::UpstreamUrl;
use crate::failure::Cause;
use crate::message::{Name, Reply};
use crate::route::Request;
use crate::telemetry::{Fate, Record, WebhookNote};
use crate::webhook::{Loss, Standing, identify, source_name};

/// The router says this, in the words of RFC 9209, of a webhook whose source is not in DNS. To a router in front of it,
/// this one is a real source, and it would otherwise count every made-up name as a loss.
pub const NO_SUCH_SOURCE: (Name<'static>, &[u8]) = (Name::new("Proxy-Status"), b"internal-router; error=dns_error");

/// Someone who only looks at the URL has sent no webhook, and neither has `onError` when it asks for a page.
fn is_webhook(method: &Method) -> bool {
    !matches!(*method, Method::GET | Method::HEAD | Method::OPTIONS)
}

/// For a request on a route that takes webhooks.
pub fn note_arrival(record: &mut Record, url: &UpstreamUrl, named_host: Option<&str>, request: Request<'_>) {
    // A fallback gets the same webhook, which still belongs to its first source.
    if record.webhook.is_none() && is_webhook(&request.head.method) {
        record.webhook = Some(WebhookNote::new(source_name(url, named_host), identify(&request.head.fields)));
    }
}

/// A request was forwarded, and this is the answer.
#[inline]
pub fn note_reply<B>(record: &mut Record, request: Request<'_>, reply: &Reply<B>) {
    let is_open = |note: &&mut Box<WebhookNote>| note.fate == Fate::Open && is_webhook(&request.head.method);
    let Some(note) = record.webhook.as_mut().filter(is_open) else { return };
    let (name, no_such_source) = NO_SUCH_SOURCE;
    if reply.status.is_success() {
        note.fate = Fate::Delivered;
    } else if reply.status == StatusCode::BAD_GATEWAY && reply.fields.get(name) == Some(no_such_source) {
        note.fate = Fate::Disregarded;
    }
}

/// The request has ended, and its line is about to be written.
#[inline]
pub fn settle(webhooks: &WebhookServices, record: &mut Record) {
    if record.webhook.as_ref().is_some_and(|note| note.fate == Fate::Open) {
        count_loss(webhooks, record);
    }
}

#[cold]
fn count_loss(webhooks: &WebhookServices, record: &mut Record) {
    let Some(mut note) = record.webhook.take() else { return };
    let cause = record.failure.as_ref().map(|failure| failure.cause);
    let status = record.final_status();
    let loss = Loss {
        time_ms: jiff::Timestamp::now().as_millisecond(),
        request_id: record.id_text(),
        route: record.route_name().into(),
        source: note.source.clone(),
        delivery: note.delivery(),
        event: note.event(),
        status,
        cause: cause.map(Cause::code),
        message: record.failure.as_ref().map_or_else(|| format!("the source answered {status}"), ToString::to_string),
    };
    note.fate = Fate::Disregarded;
    match webhooks.standing(&note.source) {
        _ if matches!(cause, Some(Cause::AuthRequired | Cause::AuthDenied | Cause::AddressDenied | Cause::BadPath)) => {
        }
        Standing::Real => {
            note.fate = Fate::Lost;
            webhooks.ledger.add(loss);
        }
        Standing::Unproven(name) if cause != Some(Cause::NameNotFound) => webhooks.ledger.add_if_real(loss, name),
        Standing::Unproven(_) | Standing::Unknown => {}
    }
    record.webhook = Some(note);
}

impl WebhookServices {
    /// The spool remembers the names that resolved for earlier routers.
    fn standing(&self, source: &str) -> Standing {
        let is_remembered = self.spool.as_ref().is_some_and(|spool| spool.source(source).is_some());
        if is_remembered { Standing::Real } else { self.ledger.standing(source) }
    }
}
