//! What all routes and workers know about the network. It outlives reloads.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::runtime::Handle;
use tokio::sync::watch;

use super::availability::LazyAvailability;
use super::dns::{Lookup, Resolver};
use crate::health::{HostHealth, NamedHosts};
use crate::weak_map::WeakMap;

pub struct Network {
    pub resolver: Arc<Resolver>,
    /// The router's own sockets, which no upstream may turn out to be.
    pub listening: watch::Sender<Vec<SocketAddr>>,
    /// By host and port. An entry lives for as long as a configuration names its host, or a worker has a use for it.
    availability: WeakMap<(String, u16), LazyAvailability>,
    /// By route as well, since one route's failures say little of another's paths.
    pub(super) health: WeakMap<(String, String, u16), HostHealth>,
    /// By route and URL.
    pub(super) named_hosts: WeakMap<(String, String), NamedHosts>,
    /// Whether an admin port may show what upstreams do. A reload does not close that port.
    pub(super) is_watched: AtomicBool,
}

impl Network {
    /// Lookups run on the current runtime.
    pub fn new(lookup: Arc<dyn Lookup>) -> Arc<Self> {
        let resolver = Resolver::new(lookup, Handle::current());
        Arc::new(Self {
            resolver,
            listening: watch::Sender::default(),
            availability: WeakMap::default(),
            health: WeakMap::default(),
            named_hosts: WeakMap::default(),
            is_watched: AtomicBool::new(false),
        })
    }

    pub(super) fn availability(&self, host: &str, port: u16) -> Arc<LazyAvailability> {
        self.availability.get_or_insert_with((host.into(), port), LazyAvailability::default)
    }
}
