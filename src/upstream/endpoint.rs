//! One address of a host, and the connections that wait there.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use super::settings::Settings;
use super::{http1, http2};
use crate::net::alarm::Moment;
use crate::telemetry::UpstreamLabel;

/// How long an address that failed is passed over.
const AVOID_FOR: Duration = Duration::from_secs(2);

pub struct Endpoint {
    pub address: SocketAddr,
    pub label: Rc<UpstreamLabel>,
    /// Stands for the address in an affinity cookie. Every replica of the router derives the same.
    pub token: String,
    pub(super) http1: Rc<http1::Pool>,
    pub(super) http2: http2::Pool,
    /// Set from a failure until the next success.
    avoid_until: Cell<Option<Moment>>,
}

impl Endpoint {
    pub(super) fn new(host: &str, address: SocketAddr, settings: &Settings) -> Rc<Self> {
        let mut hasher = DefaultHasher::new();
        (host, address.to_string()).hash(&mut hasher);
        Rc::new(Self {
            address,
            label: UpstreamLabel::new(host, settings.url.port, Some(address)),
            token: format!("{:016x}", hasher.finish()),
            http1: http1::Pool::new(&settings.pool).into(),
            http2: http2::Pool::new(&settings.pool),
            avoid_until: Cell::new(None),
        })
    }

    /// Whether a request may come here. Of those that would go to an address that failed, one is let through to see.
    pub(super) fn claim_turn(&self) -> bool {
        let Some(until) = self.avoid_until.get() else { return true };
        let is_due = Moment::now() >= until;
        if is_due {
            self.on_unreachable();
        }
        is_due
    }

    pub(super) fn avoided_until(&self) -> Option<Moment> {
        self.avoid_until.get()
    }

    pub(super) fn on_connected(&self) {
        self.avoid_until.set(None);
    }

    pub(super) fn on_unreachable(&self) {
        self.avoid_until.set(Some(Moment::now() + AVOID_FOR));
    }

    /// The other connections most likely lead to the same pod.
    pub(super) fn on_vanished(&self) {
        self.http1.clear();
        self.http2.clear();
        self.on_unreachable();
    }

    pub(super) fn sweep(&self) {
        self.http1.sweep();
        self.http2.sweep();
    }
}
