//! The numbers behind the metrics and the status page. Each worker counts in memory of its own; readers add them up.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::latency::Latencies;
use super::recent::RecentRequests;
use crate::failure::Cause;
use crate::health::HealthStats;
use crate::sync::lock;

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

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// A count that only one thread changes, which spares it the locked instruction.
#[derive(Debug, Default)]
pub struct WorkerCount(AtomicU64);

impl WorkerCount {
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Ordering::Relaxed);
    }

    #[inline]
    pub fn inc(&self) {
        self.add(1);
    }

    #[inline]
    pub fn dec(&self) {
        self.0.store(self.get().saturating_sub(1), Ordering::Relaxed);
    }

    #[inline]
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
    /// They count as they arrive, so that a route which answers none still shows its traffic.
    pub requests: WorkerCount,
    pub finished: WorkerCount,
    pub open_tunnels: WorkerCount,
    pub request_bytes: WorkerCount,
    pub response_bytes: WorkerCount,
    pub reused_connections: WorkerCount,
    pub new_connections: WorkerCount,
    pub retries: WorkerCount,
    pub latency_micros: WorkerCount,
    /// 1xx to 5xx.
    pub by_class: [WorkerCount; 5],
    pub by_latency: [WorkerCount; LATENCY_BOUNDS.len() + 1],
    pub by_cause: CauseCounts,
    latencies: Latencies,
}

#[derive(Debug)]
pub struct CauseCounts([WorkerCount; Cause::ALL.len()]);

impl Default for CauseCounts {
    fn default() -> Self {
        Self(std::array::from_fn(|_| WorkerCount::default()))
    }
}

impl std::ops::Index<Cause> for CauseCounts {
    type Output = WorkerCount;

    fn index(&self, cause: Cause) -> &WorkerCount {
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
        self.latencies.add(micros);
    }
}

/// The label of requests that no route took. No configured name can look like it.
pub const NO_ROUTE: &str = "(none)";

/// All that the workers have counted and noted. It outlives reloads.
#[derive(Default)]
pub struct Registry {
    routes: Mutex<Routes>,
    pub recent: Arc<RecentRequests>,
}

#[derive(Default)]
struct Routes {
    by_name: BTreeMap<String, RouteTotals>,
    last_series: u64,
    /// The replies of routes that have been removed, from 1xx to 5xx.
    removed: [u64; 5],
    removed_requests: u64,
}

/// One route's counts on all workers.
#[derive(Clone, Default)]
pub struct RouteTotals {
    pub name: String,
    /// A route that is removed and put back counts from zero again, in a new series.
    pub series: u64,
    workers: Vec<Arc<RouteCounts>>,
    /// What the route did with requests when `health` began.
    action: String,
    health: Option<Arc<HealthStats>>,
}

impl RouteTotals {
    /// For a route that has had no request.
    pub fn zero(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn sum(&self, count: impl Fn(&RouteCounts) -> &WorkerCount) -> u64 {
        self.workers.iter().map(|counts| count(counts).get()).sum()
    }

    pub fn open_requests(&self) -> u64 {
        let open = |counts: &Arc<RouteCounts>| counts.requests.get().saturating_sub(counts.finished.get());
        self.workers.iter().map(open).sum()
    }

    pub fn by_class(&self) -> [u64; 5] {
        std::array::from_fn(|class| self.sum(|counts| &counts.by_class[class]))
    }

    pub fn by_latency(&self) -> Vec<u64> {
        (0..=LATENCY_BOUNDS.len()).map(|bucket| self.sum(|counts| &counts.by_latency[bucket])).collect()
    }

    /// Milliseconds, each with its number of replies.
    pub fn latencies(&self) -> Vec<(f64, u32)> {
        Latencies::merge(self.workers.iter().map(|counts| &counts.latencies))
    }

    /// What happened with another upstream says nothing of the present one.
    pub fn health(&self, action: &str) -> Option<&HealthStats> {
        self.health.as_deref().filter(|_| self.action == action)
    }
}

impl Registry {
    fn routes(&self) -> MutexGuard<'_, Routes> {
        lock(&self.routes)
    }

    /// Gives one worker its counts for a route, and the health that all workers share.
    pub(super) fn enrol(&self, route: &str, action: String, worker: usize) -> (Arc<RouteCounts>, Arc<HealthStats>) {
        let Routes { by_name, last_series, .. } = &mut *self.routes();
        let totals = by_name.entry(route.into()).or_insert_with(|| {
            *last_series += 1;
            RouteTotals { series: *last_series, ..RouteTotals::zero(route) }
        });
        if totals.workers.len() <= worker {
            totals.workers.resize_with(worker + 1, Arc::default);
        }
        if totals.action != action {
            (totals.action, totals.health) = (action, None);
        }
        (totals.workers[worker].clone(), totals.health.get_or_insert_default().clone())
    }

    /// Forgets the routes that a reload has removed.
    pub fn forget_all_but(&self, names: &HashSet<&str>) {
        let Routes { by_name, removed, removed_requests, .. } = &mut *self.routes();
        by_name.retain(|name, totals| {
            let is_kept = name == NO_ROUTE || names.contains(name.as_str());
            if !is_kept {
                *removed = add_classes(*removed, totals);
                *removed_requests += totals.sum(|counts| &counts.requests);
            }
            is_kept
        });
    }

    /// Those of the routes that have had a request, in the order of their names.
    pub fn totals(&self) -> Vec<RouteTotals> {
        self.routes().by_name.values().cloned().collect()
    }

    /// Every request since the start, answered or not.
    pub fn all_requests(&self) -> u64 {
        let routes = self.routes();
        routes.removed_requests + routes.by_name.values().map(|it| it.sum(|counts| &counts.requests)).sum::<u64>()
    }

    /// Every reply since the start, from 1xx to 5xx.
    pub fn all_by_class(&self) -> [u64; 5] {
        let routes = self.routes();
        routes.by_name.values().fold(routes.removed, add_classes)
    }
}

fn add_classes(sum: [u64; 5], route: &RouteTotals) -> [u64; 5] {
    let more = route.by_class();
    std::array::from_fn(|class| sum[class] + more[class])
}
