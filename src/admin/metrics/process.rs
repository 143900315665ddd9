//! The metrics of the router as a whole: its memory, connections, DNS, configuration and certificates.

use std::sync::atomic::Ordering;

use prometheus::proto::Metric;
use prometheus::proto::MetricType::{COUNTER, GAUGE};

use super::families::{Families, series};
use crate::budget;
use crate::platform;
use crate::proxy::Compiled;
use crate::server::State;
use crate::telemetry::counters::{Count, PROCESS};

impl Families {
    pub fn add_certificates(&mut self, compiled: &Compiled) {
        let files = compiled.certificates.iter();
        let expiries = files.map(|it| series(&[("file", &it.file), ("role", it.role.name())], it.expires as f64));
        self.add(GAUGE, "certificate_expiry_timestamp_seconds", "When a certificate file in use expires.", expiries);
    }

    pub fn add_budget(&mut self) {
        budget::review();
        let (used, limit, pressure) = (budget::used() as f64, budget::limit() as f64, budget::pressure() as u8);
        self.add_one(GAUGE, "memory_used_bytes", "Resident memory, with the kernel's socket buffers.", used);
        self.add_one(GAUGE, "memory_limit_bytes", "The memory budget.", limit);
        self.add_one(GAUGE, "memory_pressure", "From 0, calm, to 5. From 4 on, requests are refused.", pressure.into());
        let evicted = PROCESS.evicted_connections.get() as f64;
        self.add_one(COUNTER, "evicted_connections_total", "Idle or stalled connections closed to make room.", evicted);
    }

    pub fn add_router(&mut self, state: &State) {
        let connections = state.connections.iter().enumerate();
        let connections = connections
            .map(|(worker, count)| series(&[("worker", &worker.to_string())], count.load(Ordering::Relaxed) as f64));
        self.add(GAUGE, "open_connections", "Open client connections.", connections);
        self.add_one(
            COUNTER,
            "unparsed_requests_total",
            "Requests that were not valid HTTP.",
            PROCESS.unparsed_requests.get() as f64,
        );

        let lookups =
            [("found", &PROCESS.dns_found), ("not_found", &PROCESS.dns_not_found), ("failed", &PROCESS.dns_failed)];
        self.add(COUNTER, "dns_lookups_total", "Lookups of upstream names.", by("result", &lookups));
        let stale: Vec<_> = state.network.resolver.status().into_iter().filter_map(|name| name.stale_for).collect();
        self.add_one(
            GAUGE,
            "dns_stale_names",
            "Names whose expired answer is in use because DNS is failing.",
            stale.len() as f64,
        );
        let oldest = stale.iter().max().map_or(0.0, |time| time.as_secs_f64());
        self.add_one(GAUGE, "dns_staleness_seconds", "How long ago the oldest of those answers expired.", oldest);

        let current = state.config.borrow();
        let reloads = [("success", &PROCESS.reloads), ("failure", &PROCESS.failed_reloads)];
        self.add(COUNTER, "config_reloads_total", "Reloads of the configuration.", by("result", &reloads));
        self.add_one(
            GAUGE,
            "config_valid",
            "0 while the files on disk would fail a restart.",
            current.error.is_none().into(),
        );
        self.add_one(
            GAUGE,
            "config_loaded_timestamp_seconds",
            "When the configuration in use was loaded.",
            current.loaded.as_second() as f64,
        );
        self.add_one(
            COUNTER,
            "log_lines_dropped_total",
            "Log lines that standard output did not take.",
            PROCESS.dropped_log_lines.get() as f64,
        );
        self.add(
            GAUGE,
            "build_info",
            "The router's version.",
            [series(&[("version", env!("CARGO_PKG_VERSION"))], 1.0)],
        );
    }

    pub fn add_process(&mut self, state: &State) {
        self.add_one(
            GAUGE,
            "process_start_time_seconds",
            "When the process started.",
            state.started.as_second() as f64,
        );
        self.add_one(GAUGE, "process_max_fds", "The limit on open file descriptors.", budget::file_limit() as f64);
        if let Some(usage) = platform::usage() {
            self.add_one(COUNTER, "process_cpu_seconds_total", "User and system CPU time.", usage.cpu_seconds);
            self.add_one(GAUGE, "process_resident_memory_bytes", "Resident memory.", usage.resident_bytes as f64);
            self.add_one(GAUGE, "process_open_fds", "Open file descriptors.", usage.open_files as f64);
        }
    }
}

/// Label values, each with its count.
fn by(label: &str, counts: &[(&str, &Count)]) -> Vec<Metric> {
    counts.iter().map(|(value, count)| series(&[(label, value)], count.get() as f64)).collect()
}
