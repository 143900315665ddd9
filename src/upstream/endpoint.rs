//! One address of a host, and the connections that wait there.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::settings::Settings;
use super::{http1, http2};
use crate::budget;
use crate::failure::{Failure, Side};
use crate::health::{AddressHealth, HealthEvent, HostHealth, LocalStats};
use crate::telemetry::UpstreamLabel;

pub struct Endpoint {
    pub address: SocketAddr,
    pub label: Rc<UpstreamLabel>,
    /// Stands for the address in an affinity cookie. Every replica of the router derives the same.
    pub token: String,
    pub(super) http1: Rc<http1::Pool>,
    pub(super) http2: http2::Pool,
    pub(super) health: Arc<AddressHealth>,
    /// Only with the admin port on.
    pub(super) stats: Option<Rc<LocalStats>>,
    /// The value of its host's counter when it was last chosen. Among addresses that are equally busy, the lowest goes next.
    pub(super) last_turn: Cell<u64>,
}

impl Endpoint {
    pub(super) fn new(
        host: &str,
        settings: &Settings,
        host_health: &HostHealth,
        address: SocketAddr,
        health: Arc<AddressHealth>,
    ) -> Rc<Self> {
        let stats = || Rc::new(LocalStats::new(health.stats.clone(), Some(host_health.stats.clone())));
        budget::note_upstream(address);
        if !settings.is_checked {
            health.forget_checks();
        }
        let mut hasher = DefaultHasher::new();
        (host, address.to_string()).hash(&mut hasher);
        Rc::new(Self {
            address,
            label: UpstreamLabel::new(host, settings.url.port, Some(address)),
            token: format!("{:016x}", hasher.finish()),
            http1: http1::Pool::new(&settings.pool, format!("{host}{}", settings.url.port_suffix())).into(),
            http2: http2::Pool::new(&settings.pool),
            stats: settings.network.is_watched.load(Ordering::Relaxed).then(stats),
            health,
            // Workers and replicas must not all begin with the same address.
            last_turn: fastrand::u64(..u64::from(u8::MAX)).into(),
        })
    }

    pub(super) fn on_unreachable(&self) {
        self.health.on_unreachable(Instant::now());
    }

    pub(super) fn on_connect_failed(&self, failure: &Failure) {
        self.on_unreachable();
        // This is the address's failure alone. No request has failed yet, since another address or a later try may serve it.
        if failure.cause.side() == Side::Upstream {
            self.health.stats.on_failed(&HealthEvent::of(failure), Duration::ZERO);
        }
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
        self.stats.iter().for_each(|stats| stats.sweep());
    }
}
