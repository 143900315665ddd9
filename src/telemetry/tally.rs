//! One worker's way from requests to the numbers and notes that the admin port shows.

use std::rc::Rc;
use std::sync::Arc;

use super::attempt::ConnectionUse;
use super::counters::{NO_ROUTE, Registry, RouteCounts};
use super::failures::{FailureNote, Failures};
use super::record::{Field, Record};
use super::redact::redact;
use crate::failure::{Cause, Failure};

/// It exists only with the admin port on.
pub struct Tally {
    worker: usize,
    registry: Arc<Registry>,
    failures: Arc<Failures>,
}

impl Tally {
    pub fn new(worker: usize, registry: Arc<Registry>, failures: Arc<Failures>) -> Rc<Self> {
        Rc::new(Self { worker, registry, failures })
    }

    /// For a route, or for requests without one.
    pub(super) fn route(self: &Rc<Self>, route: Option<&crate::config::Route>) -> RouteTally {
        let name = route.map_or(NO_ROUTE, |route| &route.name);
        RouteTally { counts: self.registry.counts(name, self.worker), failures: self.failures.clone() }
    }
}

/// One route on one worker. Each request calls `on_routed`, `on_responded` and `on_finished`, once each.
pub struct RouteTally {
    counts: Arc<RouteCounts>,
    failures: Arc<Failures>,
}

impl RouteTally {
    #[inline]
    pub(super) fn on_routed(&self) {
        self.counts.open_requests.inc();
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
    }

    #[inline]
    pub(super) fn on_finished(&self, record: &Record) {
        let counts = &self.counts;
        counts.open_requests.dec();
        counts.request_bytes.add(record.bytes_in());
        counts.response_bytes.add(record.bytes_out);
        if record.status == 101 {
            counts.open_tunnels.dec();
        }
        if let Some(failure) = &record.failure {
            counts.by_cause[failure.cause].inc();
            if failure.cause != Cause::ClientGone {
                self.failures.add(note(record, failure));
            }
        }
    }

    /// A connection was closed before it had brought a request.
    pub(super) fn on_connection_refused(&self, cause: Cause) {
        self.counts.by_cause[cause].inc();
    }
}

fn note(record: &Record, failure: &Failure) -> FailureNote {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).chars().take(300).collect();
    FailureNote {
        time_ms: jiff::Timestamp::now().as_millisecond(),
        request_id: record.id.as_ref().map(|id| text(id.as_bytes())).unwrap_or_default(),
        route: record.route_name().into(),
        method: text(record.method.as_str().as_bytes()),
        target: text(&redact(record.text(Field::Target))),
        status: record.status,
        cause: failure.cause.code(),
        failed: failure.cause.side().name(),
        phase: failure.cause.phase(),
        message: failure.to_string(),
        upstream: record.upstream_name().map(String::from),
        address: record.upstream_address().map(String::from),
        count: 1,
    }
}
