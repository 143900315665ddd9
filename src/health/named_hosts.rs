//! The health of the hosts that paths name, such as event sources. Anyone can make a name up, so a host is reported on
//! only once it has proved real.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::host::HostHealth;
use crate::sync::lock;
use crate::weak_map::WeakMap;

const MAX_REAL: usize = 256;
/// After so long without a request, a host is forgotten if its name is gone, or if another needs its place.
const DISUSED_AFTER: Duration = Duration::from_secs(3600);

/// The named hosts of one route. All workers share it, and it outlives reloads.
#[derive(Default)]
pub struct NamedHosts {
    in_use: WeakMap<String, HostHealth>,
    real: Mutex<BTreeMap<String, Arc<HostHealth>>>,
}

impl NamedHosts {
    pub fn health(&self, host: &str) -> Arc<HostHealth> {
        self.in_use.get_or_insert_with(host.into(), HostHealth::default)
    }

    /// Notes that the host exists: its name has resolved, or its address has taken a connection.
    pub fn on_real(&self, host: &str, health: &Arc<HostHealth>) {
        let mut real = lock(&self.real);
        if real.contains_key(host) {
            return;
        }
        if real.len() >= MAX_REAL {
            real.retain(|_, health| !is_disused(health));
        }
        if real.len() < MAX_REAL {
            real.insert(host.into(), health.clone());
        }
    }

    pub fn real_ones(&self) -> Vec<(String, Arc<HostHealth>)> {
        let mut real = lock(&self.real);
        real.retain(|_, health| !(is_disused(health) && health.tracked().is_empty()));
        real.iter().map(|(host, health)| (host.clone(), health.clone())).collect()
    }
}

fn is_disused(health: &Arc<HostHealth>) -> bool {
    Arc::strong_count(health) == 1 && health.stats.last_request().is_none_or(|at| at.elapsed() >= DISUSED_AFTER)
}
