//! The health of the hosts that paths name, such as event sources. Anyone can make a name up, so a host is reported on
//! only once it has proved real.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::health::HostHealth;
use crate::sync::lock;
use crate::weak_map::WeakMap;

const MAX_REAL: usize = 256;
/// After so long without a request, a host is forgotten if its name is gone, or if another needs its place.
const DISUSED_AFTER: Duration = Duration::from_secs(3600);

/// Those of one route. All workers share it, and it outlives reloads.
#[derive(Default)]
pub struct NamedHosts {
    in_use: WeakMap<String, HostHealth>,
    real: Mutex<BTreeMap<String, Arc<HostHealth>>>,
}

impl NamedHosts {
    pub(super) fn health(&self, host: &str) -> Arc<HostHealth> {
        self.in_use.get_or_insert_with(host.into(), HostHealth::default)
    }

    /// The host's name has resolved, or its address has taken a connection.
    pub(super) fn on_real(&self, host: &str, health: &Arc<HostHealth>) {
        let mut real = lock(&self.real);
        if real.contains_key(host) {
            return;
        }
        if real.len() >= MAX_REAL {
            let now = Instant::now();
            real.retain(|_, health| !is_disused(health, now));
        }
        if real.len() < MAX_REAL {
            real.insert(host.into(), health.clone());
        }
    }

    pub(super) fn real_ones(&self, now: Instant) -> Vec<(String, Arc<HostHealth>)> {
        let mut real = lock(&self.real);
        real.retain(|_, health| !(is_disused(health, now) && health.tracked().is_empty()));
        real.iter().map(|(host, health)| (host.clone(), health.clone())).collect()
    }
}

fn is_disused(health: &Arc<HostHealth>, now: Instant) -> bool {
    Arc::strong_count(health) == 1 && health.conduct.last_event().is_none_or(|at| at + DISUSED_AFTER <= now)
}
