//! What has become of one webhook. The log, the metrics, the status page and `spool list` all tell it from this.

use serde::Serialize;

use crate::message::Identity;
use crate::telemetry::Fate;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WebhookRecord {
    pub fate: Fate,
    pub time_ms: i64,
    pub request_id: String,
    pub route: String,
    pub source: String,
    #[serde(flatten)]
    pub identity: Identity,
    /// Its number in the spool, if it is or was there.
    pub spool_id: Option<i64>,
    /// The source's last answer, or else the router's.
    pub status: u16,
    /// `None` if the source has answered, or the webhook had been stored.
    pub cause: Option<&'static str>,
    pub message: String,
}

impl WebhookRecord {
    /// Only a stored webhook gets a second record. A new store counts from 1 again, so its number is not enough.
    pub fn is_same_webhook(&self, other: &Self) -> bool {
        self.spool_id.is_some() && self.spool_id == other.spool_id && self.request_id == other.request_id
    }

    /// What a search looks at, in lower case.
    pub(super) fn searched_text(&self) -> String {
        let Self { fate, request_id, route, source, identity, status, message, .. } = self;
        let names = identity.log_fields().map(|(_, value)| String::from_utf8_lossy(value)).join(" ");
        format!("{} {request_id} {route} {source} {names} {status} {message}", fate.name()).to_lowercase()
    }

    /// Writes a log line of its own, for a fate that shows only after the webhook's request was logged.
    pub(super) fn log(&self, what: &str) {
        let Self { fate, request_id, route, source, identity, spool_id, status, cause, message, .. } = self;
        let (delivery_id, event) = (identity.delivery(), identity.event());
        let (hook_id, repository_id) = (identity.hook_id(), identity.repository_id());
        let (lost, fate, error) = (fate.needs_resending().then_some(true), fate.name(), message);
        tracing::warn!(
            request_id,
            route,
            source,
            delivery_id,
            event,
            hook_id,
            repository_id,
            spool_id,
            status,
            cause,
            error,
            fate,
            lost,
            "{what}"
        );
    }
}
