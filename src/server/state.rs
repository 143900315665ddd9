//! What the running server shows of itself, to its workers and to the admin port.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use jiff::Timestamp;
use tokio::sync::{Notify, watch};

use crate::budget::Descriptor;
use crate::proxy::Compiled;
use crate::telemetry::counters::Registry;
use crate::upstream::Network;
use crate::webhook::WebhookServices;

pub struct ServerState {
    pub source: String,
    pub started: Timestamp,
    pub config: watch::Sender<ConfigStatus>,
    pub is_draining: AtomicBool,
    pub network: Arc<Network>,
    pub webhooks: WebhookServices,
    pub registry: Arc<Registry>,
    /// Open client connections, by worker.
    pub connections: Vec<AtomicUsize>,
    /// Has the workers that sleep look at the budget.
    pub shortage: Notify,
}

/// The configuration in use.
#[derive(Clone)]
pub struct ConfigStatus {
    pub compiled: Arc<Compiled>,
    pub loaded: Timestamp,
    /// Why the files as they are now cannot be used.
    pub error: Option<String>,
}

impl ConfigStatus {
    pub fn loaded_now(compiled: Arc<Compiled>) -> Self {
        Self { compiled, loaded: Timestamp::now(), error: None }
    }
}

/// A connection's place in its worker's count.
pub struct ConnectionPermit {
    state: Arc<ServerState>,
    pub worker: usize,
    _descriptor: Descriptor,
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        self.state.connections[self.worker].fetch_sub(1, Ordering::Relaxed);
    }
}

impl ServerState {
    /// Counts one more connection, on the worker that has the fewest.
    pub fn admit(self: &Arc<Self>, descriptor: Descriptor) -> ConnectionPermit {
        let counts = &self.connections;
        let worker = (0..counts.len()).min_by_key(|index| counts[*index].load(Ordering::Relaxed)).unwrap_or(0);
        counts[worker].fetch_add(1, Ordering::Relaxed);
        ConnectionPermit { state: self.clone(), worker, _descriptor: descriptor }
    }

    pub fn open_connections(&self) -> usize {
        self.connections.iter().map(|count| count.load(Ordering::Relaxed)).sum()
    }
}
