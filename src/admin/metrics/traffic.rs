//! The metrics of each route's requests.

use std::collections::HashSet;

use prometheus::proto::MetricType::HISTOGRAM;
use prometheus::proto::{self, Metric};

use super::families::{Families, labelled, series};
use crate::failure::{Cause, Side};
use crate::telemetry::counters::{LATENCY_BOUNDS, RouteCounts, RouteTotals, WorkerCount};

impl Families {
    pub fn add_traffic(&mut self, routes: &[RouteTotals], from_start: &HashSet<&str>) {
        let each = |labels: &[(&str, &str)], count: &dyn Fn(&RouteCounts) -> &WorkerCount| -> Vec<Metric> {
            let one = |route: &RouteTotals| {
                series(&[&[("route", route.name.as_str())], labels].concat(), route.sum(count) as f64)
            };
            routes.iter().map(one).collect()
        };
        let classes =
            (0..5).flat_map(|class| each(&[("class", &format!("{}xx", class + 1))], &|it| &it.by_class[class]));
        self.counters("requests_total", "Requests, counted when their reply begins.", classes);
        self.counters("request_bytes_total", "Body bytes from clients.", each(&[], &|it| &it.request_bytes));
        self.counters("response_bytes_total", "Body bytes to clients.", each(&[], &|it| &it.response_bytes));
        let open = routes.iter().map(|route| series(&[("route", &route.name)], route.open_requests() as f64));
        self.gauges("open_requests", "Requests in progress, streams included.", open);
        self.gauges("open_websockets", "Open WebSockets.", each(&[], &|it| &it.open_tunnels));
        let uses = [
            each(&[("connection", "reused")], &|it| &it.reused_connections),
            each(&[("connection", "new")], &|it| &it.new_connections),
        ];
        self.counters(
            "upstream_requests_total",
            "Requests sent upstream, on a reused or a new connection.",
            uses.concat(),
        );
        let retries = each(&[], &|it| &it.retries);
        self.counters("upstream_retries_total", "Requests that needed a second connection.", retries);

        let causes = |is_client: bool| {
            let causes = Cause::ALL.iter().filter(move |cause| (cause.side() == Side::Client) == is_client);
            causes.flat_map(move |cause| {
                routes.iter().filter_map(move |route| {
                    let count = route.sum(|it| &it.by_cause[*cause]);
                    // The alerts subtract a route's failures from its 5xx, which takes at least one series.
                    let starts_at_zero = from_start.contains(route.name.as_str()) || *cause == Cause::Refused;
                    let is_shown = count > 0 || (!is_client && starts_at_zero);
                    is_shown.then(|| series(&[("route", &route.name), ("cause", cause.code())], count as f64))
                })
            })
        };
        self.counters(
            "upstream_failures_total",
            "Requests that failed on the way to or from the upstream.",
            causes(false),
        );
        self.counters(
            "client_failures_total",
            "Requests that were refused, or that the client broke off.",
            causes(true),
        );
    }

    pub fn add_latency(&mut self, routes: &[RouteTotals]) {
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
}
