//! The health of a host and of each of its addresses. All workers share it, and it outlives reloads.

use std::net::SocketAddr;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use super::outlier::{AddressHealth, Condition};
use super::stats::HealthStats;
use crate::sync::lock;

/// One host of one route.
#[derive(Default)]
pub struct HostHealth {
    addresses: Mutex<Vec<(SocketAddr, Arc<AddressHealth>)>>,
    /// These cover all its addresses, past and present.
    pub stats: Arc<HealthStats>,
    /// These count only while the route has more than one address to choose from.
    pub answered: AtomicU64,
    pub failed: AtomicU64,
}

impl HostHealth {
    /// Forgets all other addresses, and gives the health of these.
    pub fn track(&self, addresses: &[SocketAddr]) -> Vec<Arc<AddressHealth>> {
        let mut known = lock(&self.addresses);
        let health = |address| known.iter().find(|(it, _)| it == address).map(|(_, it)| it.clone()).unwrap_or_default();
        let list: Vec<Arc<AddressHealth>> = addresses.iter().map(health).collect();
        *known = addresses.iter().copied().zip(list.iter().cloned()).collect();
        list
    }

    pub(super) fn tracked(&self) -> Vec<(SocketAddr, Arc<AddressHealth>)> {
        lock(&self.addresses).clone()
    }

    pub fn addresses(&self) -> Vec<(SocketAddr, Condition)> {
        self.tracked().iter().map(|(address, health)| (*address, health.condition())).collect()
    }
}
