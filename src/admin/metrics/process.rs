//! The metrics of the router as a whole: its memory, connections, DNS, configuration and certificates.

use std::sync::atomic::Ordering;

use prometheus::proto::Metric;

use super::families::{Families, series};
use crate::budget;
use crate::platform;
use crate::proxy::Compiled;
use crate::server::ServerState;
use crate::telemetry::counters::{Count, PROCESS};

impl Families {
    pub fn add_certificates(&mut self, compiled: &Compiled) {
        let files = compiled.certificates.iter();
        let expiries = files.map(|it| series(&[("file", &it.file), ("role", it.role.name())], it.expires as f64));
        self.gauges("certificate_expiry_timestamp_seconds", "When a certificate file in use expires.", expiries);
    }

    pub fn add_budget(&mut self) {
        budget::review();
        let (used, limit, pressure) = (budget::used() as f64, budget::limit() as f64, budget::pressure() as u8);
        self.gauge("memory_used_bytes", "Resident memory, with the kernel's socket buffers.", used);
        self.gauge("memory_limit_bytes", "The memory budget.", limit);
        self.gauge("memory_pressure", "From 0, calm, to 5. From 4 on, requests are refused.", pressure.into());
        let evicted = PROCESS.evicted_connections.get();
        self.counter("evicted_connections_total", "Idle or stalled connections closed to make room.", evicted);
    }

    pub fn add_router(&mut self, state: &ServerState) {
        let connections = state.connections.iter().enumerate();
        let connections = connections
            .map(|(worker, count)| series(&[("worker", &worker.to_string())], count.load(Ordering::Relaxed) as f64));
        self.gauges("open_connections", "Open client connections.", connections);
        self.counter("unparsed_requests_total", "Requests that were not valid HTTP.", PROCESS.unparsed_requests.get());

        let lookups =
            [("found", &PROCESS.dns_found), ("not_found", &PROCESS.dns_not_found), ("failed", &PROCESS.dns_failed)];
        self.counters("dns_lookups_total", "Lookups of upstream names.", by("result", &lookups));
        let stale: Vec<_> = state.network.resolver.status().into_iter().filter_map(|name| name.stale_for).collect();
        self.gauge(
            "dns_stale_names",
            "Names whose expired answer is in use because DNS is failing.",
            stale.len() as f64,
        );
        let oldest = stale.iter().max().map_or(0.0, |time| time.as_secs_f64());
        self.gauge("dns_staleness_seconds", "How long ago the oldest of those answers expired.", oldest);

        let current = state.config.borrow();
        let reloads = [("success", &PROCESS.reloads), ("failure", &PROCESS.failed_reloads)];
        self.counters("config_reloads_total", "Reloads of the configuration.", by("result", &reloads));
        self.gauge("config_valid", "0 while the files on disk would fail a restart.", current.error.is_none().into());
        let loaded = current.loaded.as_second() as f64;
        self.gauge("config_loaded_timestamp_seconds", "When the configuration in use was loaded.", loaded);
        let dropped = PROCESS.dropped_log_lines.get();
        self.counter("log_lines_dropped_total", "Log lines that standard output did not take.", dropped);
        self.gauges("build_info", "The router's version.", [series(&[("version", env!("CARGO_PKG_VERSION"))], 1.0)]);
    }

    pub fn add_process(&mut self, state: &ServerState) {
        self.gauge("process_start_time_seconds", "When the process started.", state.started.as_second() as f64);
        self.gauge("process_max_fds", "The limit on open file descriptors.", budget::file_limit() as f64);
        if let Some(usage) = platform::usage() {
            self.counters("process_cpu_seconds_total", "User and system CPU time.", [series(&[], usage.cpu_seconds)]);
            self.gauge("process_resident_memory_bytes", "Resident memory.", usage.resident_bytes as f64);
            self.gauge("process_open_fds", "Open file descriptors.", usage.open_files as f64);
        }
    }
}

/// One series for each value of a label.
fn by(label: &str, counts: &[(&str, &Count)]) -> Vec<Metric> {
    counts.iter().map(|(value, count)| series(&[(label, value)], count.get() as f64)).collect()
}
