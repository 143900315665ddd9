//! What all routes and workers know about the network. It outlives reloads.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::runtime::Handle;
use tokio::sync::watch;

use super::dns::{Lookup, Resolver};
use super::outage::Availability;

pub struct Network {
    pub resolver: Arc<Resolver>,
    /// The router's own sockets, which no upstream may turn out to be.
    pub listening: watch::Sender<Vec<SocketAddr>>,
    /// By host and port. An entry lives for as long as some configuration names its host.
    hosts: Mutex<HashMap<(String, u16), Weak<Availability>>>,
}

impl Network {
    /// Lookups run on the current runtime.
    pub fn new(lookup: Arc<dyn Lookup>) -> Arc<Self> {
        let resolver = Resolver::new(lookup, Handle::current());
        Arc::new(Self { resolver, listening: watch::Sender::default(), hosts: Mutex::default() })
    }

    pub(super) fn availability(&self, host: &str, port: u16) -> Arc<Availability> {
        let mut hosts = self.hosts.lock().unwrap_or_else(PoisonError::into_inner);
        if hosts.len() == hosts.capacity() {
            hosts.retain(|_, known| known.strong_count() > 0);
        }
        let entry = hosts.entry((host.into(), port)).or_default();
        let availability = entry.upgrade().unwrap_or_default();
        *entry = Arc::downgrade(&availability);
        availability
    }
}
