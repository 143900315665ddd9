//! `/metrics`. The workers only count; all the adding up happens here, at each scrape.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use prometheus::proto::MetricType::{COUNTER, GAUGE, HISTOGRAM};
use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};

use super::survey::{RouteSurvey, Survey};
use crate::budget;
use crate::failure::{Cause, Side};
use crate::health::{self, Outcomes};
use crate::net::platform;
use crate::proxy::Compiled;
use crate::route::Table;
use crate::server::State;
use crate::telemetry::counters::{Count, LATENCY_BOUNDS, PROCESS, RouteCounts, RouteTotals, WorkerCount};
use crate::upstream::Condition;

pub const CONTENT_TYPE: &str = prometheus::TEXT_FORMAT;
/// How many routes have their series from the start.
const MAX_WATCHED: usize = 100;
/// How many upstreams have series of their own.
const MAX_UPSTREAMS: usize = 1000;

pub fn render(state: &State) -> String {
    let mut families = Families(Vec::new());
    let compiled = state.config.borrow().compiled.clone();
    let Survey { routes: surveyed, totals: mut routes } = Survey::new(state, &compiled);
    let watched = watched_routes(&compiled.table);
    let unused: Vec<_> = watched.iter().filter(|name| routes.iter().all(|it| it.name != **name)).collect();
    routes.extend(unused.into_iter().map(|name| RouteTotals::zero(name)));
    families.add_traffic(&routes, &watched);
    families.add_health(&surveyed, &watched);
    families.add_outcomes(&surveyed, &watched);
    families.add_upstreams(&compiled);
    families.add_certificates(&compiled);
    families.add_webhooks(&state.webhooks, &compiled.table);
    families.add_budget();
    families.add_latency(&routes);
    families.add_router(state);
    families.add_process(state);
    // The encoder's only objection is to a family without series.
    families.0.retain(|family| !family.get_metric().is_empty());
    prometheus::TextEncoder::new().encode_to_string(&families.0).unwrap_or_default()
}

/// An alert notices a first failure only if Prometheus has seen the series at zero. That is too costly for thousands of
/// routes, so then only the webhooks get it, where a single failure matters. Other series appear with their first count.
fn watched_routes(table: &Table) -> HashSet<&str> {
    let public = table.routes().iter().filter(|route| !route.is_internal).map(|route| table.spec(route));
    let are_few = public.clone().count() <= MAX_WATCHED;
    public
        .filter(|route| are_few || route.takes_webhooks())
        .map(|route| route.name.as_str())
        .take(MAX_WATCHED)
        .collect()
}

pub(super) struct Families(Vec<MetricFamily>);

fn labelled(labels: &[(&str, &str)]) -> Metric {
    let pair = |(name, value): &(&str, &str)| {
        let mut pair = LabelPair::default();
        pair.set_name((*name).into());
        pair.set_value((*value).into());
        pair
    };
    Metric::from_label(labels.iter().map(pair).collect())
}

pub(super) fn series(labels: &[(&str, &str)], value: f64) -> Metric {
    // The family's type says which of the two is written.
    let (mut metric, mut counter, mut gauge) = (labelled(labels), proto::Counter::default(), proto::Gauge::default());
    counter.set_value(value);
    gauge.set_value(value);
    metric.set_counter(counter);
    metric.set_gauge(gauge);
    metric
}

/// Label values, each with its count.
fn by(label: &str, counts: &[(&str, &Count)]) -> Vec<Metric> {
    counts.iter().map(|(value, count)| series(&[(label, value)], count.get() as f64)).collect()
}

impl Families {
    pub(super) fn add(&mut self, kind: MetricType, name: &str, help: &str, series: impl IntoIterator<Item = Metric>) {
        let mut family = MetricFamily::default();
        family.set_name(if name.starts_with("process_") { name.into() } else { format!("internal_router_{name}") });
        family.set_help(help.into());
        family.set_field_type(kind);
        family.set_metric(series.into_iter().collect());
        self.0.push(family);
    }

    pub(super) fn add_one(&mut self, kind: MetricType, name: &str, help: &str, value: f64) {
        self.add(kind, name, help, [series(&[], value)]);
    }

    fn add_traffic(&mut self, routes: &[RouteTotals], watched: &HashSet<&str>) {
        let each = |labels: &[(&str, &str)], count: &dyn Fn(&RouteCounts) -> &WorkerCount| -> Vec<Metric> {
            let one = |route: &RouteTotals| {
                series(&[&[("route", route.name.as_str())], labels].concat(), route.sum(count) as f64)
            };
            routes.iter().map(one).collect()
        };
        let classes =
            (0..5).flat_map(|class| each(&[("class", &format!("{}xx", class + 1))], &|it| &it.by_class[class]));
        self.add(COUNTER, "requests_total", "Requests, counted when their reply begins.", classes);
        self.add(COUNTER, "request_bytes_total", "Body bytes from clients.", each(&[], &|it| &it.request_bytes));
        self.add(COUNTER, "response_bytes_total", "Body bytes to clients.", each(&[], &|it| &it.response_bytes));
        self.add(GAUGE, "open_requests", "Requests in progress, streams included.", each(&[], &|it| &it.open_requests));
        self.add(GAUGE, "open_websockets", "Open WebSockets.", each(&[], &|it| &it.open_tunnels));
        let uses = [
            each(&[("connection", "reused")], &|it| &it.reused_connections),
            each(&[("connection", "new")], &|it| &it.new_connections),
        ];
        self.add(
            COUNTER,
            "upstream_requests_total",
            "Requests sent upstream, on a reused or a new connection.",
            uses.concat(),
        );
        self.add(
            COUNTER,
            "upstream_retries_total",
            "Requests that needed a second connection.",
            each(&[], &|it| &it.retries),
        );

        let causes = |is_client: bool| {
            let causes = Cause::ALL.iter().filter(move |cause| (cause.side() == Side::Client) == is_client);
            causes.flat_map(move |cause| {
                routes.iter().filter_map(move |route| {
                    let count = route.sum(|it| &it.by_cause[*cause]);
                    // The alerts subtract a route's failures from its 5xx, which takes at least one series.
                    let is_watched = watched.contains(route.name.as_str()) || *cause == Cause::Refused;
                    let is_shown = count > 0 || (!is_client && is_watched);
                    is_shown.then(|| series(&[("route", &route.name), ("cause", cause.code())], count as f64))
                })
            })
        };
        self.add(
            COUNTER,
            "upstream_failures_total",
            "Requests that failed on the way to or from the upstream.",
            causes(false),
        );
        self.add(
            COUNTER,
            "client_failures_total",
            "Requests that were refused, or that the client broke off.",
            causes(true),
        );
    }

    fn add_health(&mut self, routes: &[RouteSurvey<'_>], watched: &HashSet<&str>) {
        let states = routes.iter().flat_map(|route| {
            let (name, now) = (route.spec.name.as_str(), route.health.verdict.state);
            let is_shown =
                move |state: &health::State| watched.contains(name) || (*state == now && now != health::State::Idle);
            let one =
                move |state: health::State| series(&[("route", name), ("state", state.name())], (state == now).into());
            health::State::ALL.into_iter().filter(is_shown).map(one)
        });
        self.add(GAUGE, "route_health", "1 for the state that the status page shows for the route.", states);
    }

    fn add_outcomes(&mut self, routes: &[RouteSurvey<'_>], watched: &HashSet<&str>) {
        let (mut states, mut outcomes, mut waits, mut seen) = (Vec::new(), Vec::new(), Vec::new(), HashSet::new());
        for route in routes {
            for upstream in &route.health.upstreams {
                let Outcomes { answered, error_replies, failed, abandoned, waited } = upstream.outcomes;
                let (name, state) = (route.spec.name.as_str(), upstream.verdict.state);
                let is_used = answered + error_replies + failed + abandoned > 0 || state != health::State::Idle;
                // Two members may differ only by their scheme or path. They share their history.
                if !(is_used || watched.contains(name))
                    || seen.len() >= MAX_UPSTREAMS
                    || !seen.insert((name, &upstream.name))
                {
                    continue;
                }
                let one = |more: &[(&str, &str)], value| {
                    series(&[&[("route", name), ("upstream", upstream.name.as_str())], more].concat(), value)
                };
                let counts =
                    [("answered", answered), ("error", error_replies), ("failed", failed), ("abandoned", abandoned)];
                outcomes.extend(counts.map(|(outcome, count)| one(&[("outcome", outcome)], count as f64)));
                waits.push(one(&[], waited.as_secs_f64()));
                states.extend((state != health::State::Idle).then(|| one(&[("state", state.name())], 1.0)));
            }
        }
        self.add(GAUGE, "upstream_health", "The state of each upstream that is not idle. Always 1.", states);
        self.add(COUNTER, "upstream_outcomes_total", "Requests to each upstream, by what became of them.", outcomes);
        self.add(COUNTER, "upstream_wait_seconds_total", "Time that those requests waited for the upstream.", waits);
    }

    fn add_certificates(&mut self, compiled: &Compiled) {
        let files = compiled.certificates.iter();
        let expiries = files.map(|it| series(&[("file", &it.file), ("role", it.role.name())], it.expires as f64));
        self.add(GAUGE, "certificate_expiry_timestamp_seconds", "When a certificate file in use expires.", expiries);
    }

    fn add_upstreams(&mut self, compiled: &Compiled) {
        let (mut addresses, mut requests) = (Vec::new(), Vec::new());
        for route in compiled.table.routes() {
            let upstreams = compiled.upstreams(route);
            for (settings, health) in upstreams.iter().filter_map(|it| Some((it, it.health.as_ref()?))) {
                let known = health.addresses();
                if known.is_empty() || (upstreams.len() == 1 && known.len() == 1 && !settings.is_checked) {
                    continue;
                }
                let name = format!("{}:{}", settings.url.host, settings.url.port);
                let one = |label, value: u64| {
                    series(&[("route", &compiled.table.spec(route).name), ("upstream", &name), label], value as f64)
                };
                let count = |wanted| known.iter().filter(|(_, condition)| *condition == wanted).count() as u64;
                addresses.extend(Condition::ALL.map(|condition| one(("state", condition.name()), count(condition))));
                requests.push(one(("outcome", "answered"), health.answered.get()));
                requests.push(one(("outcome", "failed"), health.failed.get()));
            }
        }
        self.add(GAUGE, "upstream_addresses", "Addresses of an upstream that is balanced or checked.", addresses);
        self.add(COUNTER, "upstream_attempts_total", "Requests to each upstream that is balanced.", requests);
    }

    fn add_budget(&mut self) {
        budget::review();
        let (used, limit, pressure) = (budget::used() as f64, budget::limit() as f64, budget::pressure() as u8);
        self.add_one(GAUGE, "memory_used_bytes", "Resident memory, with the kernel's socket buffers.", used);
        self.add_one(GAUGE, "memory_limit_bytes", "The memory budget.", limit);
        self.add_one(GAUGE, "memory_pressure", "From 0, calm, to 5. From 4 on, requests are refused.", pressure.into());
        let evicted = PROCESS.evicted_connections.get() as f64;
        self.add_one(COUNTER, "evicted_connections_total", "Idle or stalled connections closed to make room.", evicted);
    }

    fn add_latency(&mut self, routes: &[RouteTotals]) {
        let histogram = |route: &RouteTotals| {
            let (counts, mut below) = (route.by_latency(), 0);
            let bucket = |(bound, count): (&u64, &u64)| {
                let mut bucket = proto::Bucket::default();
                below += count;
                bucket.set_upper_bound(*bound as f64 / 1e6);
                bucket.set_cumulative_count(below);
                bucket
            };
            let (mut metric, mut histogram) = (labelled(&[("route", &route.name)]), proto::Histogram::default());
            histogram.set_bucket(LATENCY_BOUNDS.iter().zip(&counts).map(bucket).collect());
            histogram.set_sample_count(counts.iter().sum());
            histogram.set_sample_sum(route.sum(|it| &it.latency_micros) as f64 / 1e6);
            metric.set_histogram(histogram);
            metric
        };
        self.add(
            HISTOGRAM,
            "request_duration_seconds",
            "Time from a request's head to its reply's head.",
            routes.iter().map(histogram),
        );
    }

    fn add_router(&mut self, state: &State) {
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

    fn add_process(&mut self, state: &State) {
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
