//! The numbers behind the metrics and the status page. Each worker counts in memory of its own; readers add them up.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crate::failure::Cause;

#[derive(Debug, Default)]
pub struct Count(AtomicU64);

impl Count {
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    #[inline]
    pub fn inc(&self) {
        self.add(1);
    }

    #[inline]
    pub fn dec(&self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// What is counted away from the path of a request.
pub struct ProcessCounts {
    pub dns_found: Count,
    pub dns_not_found: Count,
    pub dns_failed: Count,
    pub reloads: Count,
    pub failed_reloads: Count,
    pub dropped_log_lines: Count,
    pub unparsed_requests: Count,
    pub evicted_connections: Count,
}

pub static PROCESS: ProcessCounts = ProcessCounts {
    dns_found: Count::new(),
    dns_not_found: Count::new(),
    dns_failed: Count::new(),
    reloads: Count::new(),
    failed_reloads: Count::new(),
    dropped_log_lines: Count::new(),
    unparsed_requests: Count::new(),
    evicted_connections: Count::new(),
};

/// Upper bounds of the latency buckets, in microseconds. One more bucket takes the rest.
pub const LATENCY_BOUNDS: [u64; 15] = [
    500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000, 5_000_000,
    10_000_000, 60_000_000,
];

/// One route on one worker. The alignment keeps workers off each other's cache lines.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct RouteCounts {
    pub open_requests: Count,
    pub open_tunnels: Count,
    pub request_bytes: Count,
    pub response_bytes: Count,
    pub reused_connections: Count,
    pub new_connections: Count,
    pub retries: Count,
    pub latency_micros: Count,
    /// 1xx to 5xx.
    pub by_class: [Count; 5],
    pub by_latency: [Count; LATENCY_BOUNDS.len() + 1],
    pub by_cause: CauseCounts,
}

#[derive(Debug)]
pub struct CauseCounts([Count; Cause::ALL.len()]);

impl Default for CauseCounts {
    fn default() -> Self {
        Self([const { Count::new() }; Cause::ALL.len()])
    }
}

impl std::ops::Index<Cause> for CauseCounts {
    type Output = Count;

    fn index(&self, cause: Cause) -> &Count {
        &self.0[cause as usize]
    }
}

impl RouteCounts {
    /// A reply has begun. Streams count here, and not hours later when they end.
    #[inline]
    pub fn count_response(&self, status: u16, latency: Duration) {
        let micros = latency.as_secs() * 1_000_000 + u64::from(latency.subsec_micros());
        self.by_class[usize::from(status / 100).clamp(1, 5) - 1].inc();
        self.by_latency[LATENCY_BOUNDS.iter().take_while(|bound| **bound < micros).count()].inc();
        self.latency_micros.add(micros);
    }
}

/// The label of requests that no route took. No configured name can look like it.
pub const NO_ROUTE: &str = "(none)";

/// Every route's counts, by name and then by worker. They outlive reloads.
#[derive(Debug, Default)]
pub struct Registry(Mutex<BTreeMap<String, Vec<Arc<RouteCounts>>>>);

/// One route's counts on all workers.
pub struct RouteTotals {
    pub name: String,
    workers: Vec<Arc<RouteCounts>>,
}

impl RouteTotals {
    /// For a route that has had no request.
    pub fn zero(name: &str) -> Self {
        Self { name: name.into(), workers: Vec::new() }
    }

    pub fn sum(&self, count: impl Fn(&RouteCounts) -> &Count) -> u64 {
        self.workers.iter().map(|counts| count(counts).get()).sum()
    }

    pub fn by_latency(&self) -> Vec<u64> {
        (0..=LATENCY_BOUNDS.len()).map(|bucket| self.sum(|counts| &counts.by_latency[bucket])).collect()
    }
}

impl Registry {
    pub fn counts(&self, route: &str, worker: usize) -> Arc<RouteCounts> {
        let mut routes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let workers = routes.entry(route.into()).or_default();
        if workers.len() <= worker {
            workers.resize_with(worker + 1, Arc::default);
        }
        workers[worker].clone()
    }

    /// Forgets the routes that a reload has removed.
    pub fn forget_all_but(&self, names: &HashSet<&str>) {
        let mut routes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        routes.retain(|name, _| name == NO_ROUTE || names.contains(name.as_str()));
    }

    /// Those of the routes that have had a request, in the order of their names.
    pub fn totals(&self) -> Vec<RouteTotals> {
        let routes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        routes.iter().map(|(name, workers)| RouteTotals { name: name.clone(), workers: workers.clone() }).collect()
    }
}
