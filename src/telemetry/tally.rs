//! One worker's way from requests to the numbers and notes that the admin port shows.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::attempt::ConnectionUse;
use super::counters::{NO_ROUTE, Registry};
use super::recent::Note;
use super::record::{Field, Record};
use super::redact::redact;
use super::route_label::{RouteLabel, RouteTally};
use crate::clock::Moment;
use crate::failure::{Cause, Side};
use crate::health::LocalStats;

/// The most bytes of a request's text that a note keeps.
const NOTED_BYTES: usize = 400;

/// It exists only with the admin port on.
pub struct Tally {
    worker: usize,
    registry: Arc<Registry>,
}

impl Tally {
    pub fn new(worker: usize, registry: Arc<Registry>) -> Rc<Self> {
        Rc::new(Self { worker, registry })
    }

    /// For a route, or for requests without one.
    pub(super) fn route(&self, route: Option<&crate::config::Route>) -> RouteTally {
        let (name, action) = route.map_or((NO_ROUTE, String::new()), |route| (&route.name, route.describe_action()));
        let (counts, stats) = self.registry.enrol(name, action, self.worker);
        RouteTally {
            counts,
            health: LocalStats::new(stats, None),
            has_upstream: route.is_some_and(|route| route.urls().next().is_some()),
            recent: self.registry.recent.clone(),
        }
    }
}

impl RouteTally {
    #[inline]
    pub(super) fn on_routed(&self) {
        self.counts.requests.inc();
    }

    pub(super) fn on_handed_on(&self) {
        self.counts.requests.dec();
    }

    #[inline]
    pub(super) fn on_responded(&self, record: &Record) {
        let counts = &self.counts;
        counts.count_response(record.status, record.response_time.unwrap_or_default());
        if record.status == 101 {
            counts.open_tunnels.inc();
        }
        match record.attempt.connection {
            Some(ConnectionUse::Reused) => counts.reused_connections.inc(),
            Some(ConnectionUse::New(_)) => counts.new_connections.inc(),
            None => {}
        }
        if record.attempt.retried {
            counts.retries.inc();
        }
        // A preflight or a redirect that the router answers does not show that the route works.
        if record.failure.is_none() && (record.attempt.connection.is_some() || !self.has_upstream) {
            self.health.on_reply(Moment::now());
        }
    }

    #[inline]
    pub(super) fn on_finished(&self, record: &Record) {
        let counts = &self.counts;
        counts.finished.inc();
        counts.request_bytes.add(record.bytes_in());
        counts.response_bytes.add(record.bytes_out);
        if record.status == 101 {
            counts.open_tunnels.dec();
        }
        if record.failure.is_some() || record.status >= 400 || record.is_slow() {
            self.on_notable(record);
        }
    }

    #[cold]
    fn on_notable(&self, record: &Record) {
        if let Some(failure) = &record.failure {
            self.counts.by_cause[failure.cause].inc();
            if is_routes_own(failure.cause) {
                self.health.on_failed(failure, Duration::ZERO);
            }
        }
        if let Some(note) = note(record) {
            self.recent.add(note);
        }
    }

    /// A connection was closed before it had brought a request.
    pub(super) fn on_connection_refused(&self, cause: Cause) {
        self.counts.by_cause[cause].inc();
    }
}

/// Whether a failure bears on the route's health, and has not been counted against one of its addresses.
fn is_routes_own(cause: Cause) -> bool {
    match cause.side() {
        Side::Client => false,
        Side::Router => !matches!(cause, Cause::Shutdown | Cause::Evicted),
        // Without DNS, a host that a path names cannot prove real.
        Side::Upstream => matches!(cause.phase(), "body" | "auth") || cause == Cause::DnsUnavailable,
    }
}

/// `None` if nothing is amiss, as with a stream that its client has closed.
fn note(record: &Record) -> Option<Note> {
    let (waited, status) = (record.response_time.unwrap_or_default(), record.status);
    let has_had_reply = status != Cause::ClientGone.status().as_u16();
    let failure =
        record.failure.as_ref().filter(|it| it.cause != Cause::ClientGone || (!has_had_reply && record.is_slow()));
    let side = if record.attempt.connection.is_some() { Side::Upstream } else { Side::Router };
    let answered = || format!("the {} answered {status}", side.name());
    let (cause, side, message) = match (failure, status) {
        (Some(failure), _) => (failure.cause.code(), failure.cause.side(), failure.to_string()),
        _ if !has_had_reply => return None,
        (None, 500..) if side == Side::Upstream => (Cause::Intercepted.code(), side, answered()),
        (None, 400..) => ("error_status", Side::Client, answered()),
        _ if record.is_slow() => {
            let for_upstream = record.upstream_time().filter(|_| side == Side::Upstream).unwrap_or_default();
            let [all, part] = [waited, for_upstream].map(|time| time.as_secs_f64());
            ("slow", side, format!("the reply began after {all:.1} s, of which {part:.1} s went to the upstream"))
        }
        _ => return None,
    };
    let text = |bytes: &[u8]| String::from_utf8_lossy(&bytes[..bytes.len().min(NOTED_BYTES)]).into_owned();
    let (upstream, address) = match failure {
        Some(_) => record.failed_upstream().unzip(),
        None => (record.upstream_name(), Some(record.upstream_address())),
    };
    Some(Note {
        time_ms: jiff::Timestamp::now().as_millisecond(),
        request_id: record.id.as_ref().map(|id| text(id.as_bytes())).unwrap_or_default(),
        route: record.route_name().into(),
        method: text(record.method.as_str().as_bytes()),
        target: text(&redact(record.text(Field::Target))),
        status,
        cause,
        failed: side.name(),
        message: text(message.as_bytes()),
        upstream: upstream.map(String::from),
        address: address.flatten().map(String::from),
        response_ms: waited.as_secs_f64() * 1000.0,
    })
}

impl Record {
    /// The request has its route, or is known to have none. Steps may hand it on from one whose guards it has passed.
    #[inline]
    pub fn routed(&mut self, label: &Rc<RouteLabel>) {
        self.tally().into_iter().for_each(RouteTally::on_handed_on);
        self.route = Some(label.clone());
        self.tally().into_iter().for_each(RouteTally::on_routed);
    }

    /// The reply begins.
    #[inline]
    pub fn responded(&mut self, status: u16) {
        self.note_response(status);
        self.tally().into_iter().for_each(|tally| tally.on_responded(self));
    }
}
